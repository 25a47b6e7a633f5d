"""Heat and power."""

from gpuvitals.catalog import gpu
from gpuvitals.catalog.alerts.model import Limit, Rule, RuleGroup
from gpuvitals.catalog.alerts.shared import GPU_DASHBOARD

_THROTTLED = Limit(
    "throttled_ratio",
    0.1,
    "The share of the time for which it is throttled",
    "2m",
    [gpu.THROTTLED_SECONDS],
)


def _throttled(how: str) -> str:
    return """
        GPU {{ $labels.gpu }} on {{ $labels.instance }} was HOW
        {{ $value | humanizePercentage }} of the last two minutes.
        {{- range printf "gpuvitals_gpu_clock_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
        $labels.job $labels.instance $labels.uuid | query }} Its SM clock is {{ .Value }} MHz
        {{- range printf "gpuvitals_gpu_clock_max_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
        $labels.job $labels.instance $labels.uuid | query }} of {{ .Value }} MHz{{ end }}.{{ end }}
    """.replace("HOW", how)


_throttling = RuleGroup(
    "gpuvitals-gpu-throttling",
    "30s",
    "Each waits longer than its window, so that a blip is out of the window before it can fire.",
)


GPU_THERMAL_THROTTLING = _throttling.alert(
    "GpuThermalThrottling",
    "Heat holds a GPU's clocks down.",
    Rule(
        severity="critical",
        wait="3m",
        labels={"reason": "hw_thermal"},
        when="Hardware thermal slowdown, over <<throttled_ratio%>> of the time",
        expr="""
            gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="hw_thermal"} > <<throttled_ratio>>
        """,
        description=_throttled("throttled ({{ $labels.reason }})"),
        next_step="Check the airflow and the fans, or lower its power limit.",
    ),
    Rule(
        severity="warning",
        wait="10m",
        labels={"reason": "sw_thermal"},
        when="Software thermal slowdown, over <<throttled_ratio%>> of the time",
        expr="""
            gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="sw_thermal"} > <<throttled_ratio>>
        """,
        description=_throttled("throttled ({{ $labels.reason }})"),
        next_step="Check the airflow and the fans, or lower its power limit.",
    ),
    limits=[_THROTTLED],
    dashboard=GPU_DASHBOARD,
    check="heat",
)


GPU_POWER_BRAKE = _throttling.alert(
    "GpuPowerBrake",
    "The server's power brake holds a GPU's clocks down.",
    Rule(
        severity="critical",
        wait="3m",
        when="The power brake, over <<throttled_ratio%>> of the time",
        expr="""
            gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="hw_power_brake"} > <<throttled_ratio>>
        """,
        description=_throttled("braked"),
        next_step="Check the power supplies and cables.",
    ),
    limits=[_THROTTLED],
    dashboard=GPU_DASHBOARD,
    check="power",
)


GPU_HARDWARE_SLOWDOWN = _throttling.alert(
    "GpuHardwareSlowdown",
    "The hardware holds a GPU's clocks down and names no cause.",
    Rule(
        severity="warning",
        wait="10m",
        when="Hardware slowdown with neither cause, over <<throttled_ratio%>> of the time",
        expr="""
            gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="hw_slowdown"} > <<throttled_ratio>>
            unless ignoring (reason)
            gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason=~"hw_thermal|hw_power_brake"} > 0
        """,
        description=_throttled("in hardware slowdown"),
        next_step="Check its temperature, then its power supply.",
    ),
    limits=[_THROTTLED],
    dashboard=GPU_DASHBOARD,
    check="power",
)


GPU_THERMAL_MARGIN_LOW = _throttling.alert(
    "GpuThermalMarginLow",
    "A GPU is close to the temperature at which it throttles.",
    Rule(
        severity="warning",
        wait="10m",
        when="Under <<margin_celsius>> °C are left before this model throttles",
        expr="""
            avg_over_time(gpuvitals_gpu_thermal_margin_celsius[<<margin_celsius.window>>]) < <<margin_celsius>>
        """,
        description="""
            GPU {{ $labels.gpu }} on {{ $labels.instance }} had {{ $value | printf "%.1f" }} °C left
            before this model throttles, on average over five minutes.
        """,
        next_step="Check the airflow and the inlet temperature.",
    ),
    limits=[
        Limit(
            "margin_celsius",
            5,
            "The mean of the degrees left before throttling",
            "5m",
            [gpu.THERMAL_MARGIN],
            bounds=gpu.MARGIN,
        )
    ],
    dashboard=GPU_DASHBOARD,
    check="heat",
)
