"""Heat, power and sensors."""

import textwrap

from gpuvitals.catalog import gpu
from gpuvitals.catalog.alerts.affected import GPU_FAULT, SLOW_GPU
from gpuvitals.catalog.alerts.model import Limit, Rule, RuleGroup
from gpuvitals.catalog.alerts.shared import GPU_DASHBOARD, unless_after

_THROTTLED = Limit(
    "throttled_ratio",
    0.1,
    "The share of the time for which it is throttled",
    "2m",
    [gpu.THROTTLED_SECONDS],
)


IDLE_RATIO = 0.1
"""A GPU that is less busy than this lowers its clock by choice, so it loses none."""
DESKTOP_MARGIN_CELSIUS = -2
"""A card that holds its target swings around it by a degree or two."""

_CLOCK = """
    {{- range printf "gpuvitals_gpu_clock_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
    $labels.job $labels.instance $labels.uuid | query }} Its SM clock is {{ .Value }} MHz
    {{- range printf "gpuvitals_gpu_clock_max_hertz{job=%q, instance=%q, uuid=%q, clock='sm'} / 1e6"
    $labels.job $labels.instance $labels.uuid | query }} of {{ .Value }} MHz
    {{- range printf "100 * gpu:gpuvitals_gpu_clock_lost:ratio{job=%q, instance=%q, uuid=%q}"
    $labels.job $labels.instance $labels.uuid | query }}: {{ .Value | printf "%.0f" }}% of its clock is lost
    {{- else }}, and it is idle{{ end }}{{ end }}.{{ end }}
"""


def _with_clock(description: str) -> str:
    return textwrap.dedent(description).rstrip() + textwrap.dedent(_CLOCK)


def _throttled(how: str) -> str:
    return _with_clock(
        """
        GPU {{ $labels.gpu }} on {{ $labels.instance }} was HOW
        {{ $value | humanizePercentage }} of the last two minutes.
        """.replace("HOW", how)
    )


_throttling = RuleGroup(
    "gpuvitals-gpu-throttling",
    "30s",
    "Each waits longer than its window, so that a blip is out of the window before it can fire.",
    annotations=GPU_FAULT,
    outlasts_outage=True,
)

_throttling.record(
    "gpu:gpuvitals_gpu_clock_lost:ratio",
    """
        clamp_min(
          1 - gpuvitals_gpu_clock_hertz{clock="sm"} / ignoring (clock) (
            gpuvitals_gpu_clock_boost_hertz
            or ignoring (clock) gpuvitals_gpu_clock_max_hertz{clock="sm"} > 0
          ),
          0
        )
        unless gpuvitals_gpu_utilization_ratio < IDLE
    """.replace("IDLE", str(IDLE_RATIO)),
    meaning="The share of its SM clock that a working GPU lacks",
)
_throttling.record(
    "gpu:gpuvitals_gpu_desktop:info",
    f"""
        group without (name, serial, minor, pci_bus_id, driver_version, vbios_version, architecture, simulated) (
          gpuvitals_gpu_info{{name=~"{gpu.DESKTOP_MODELS}", name!~"{gpu.SERVER_MODELS}"}}
        )
    """,
)
_throttling.record(
    "gpu:gpuvitals_gpu_holds_target:info",
    """
        gpu:gpuvitals_gpu_desktop:info
        unless avg_over_time(gpu:gpuvitals_gpu_clock_lost:ratio[2m]) >= <<GpuThermalThrottling.clock_lost_ratio>>
    """,
    comment="A desktop card gives up some of its clock to hold its temperature target, by design.",
)
_throttling.record(
    "gpu:gpuvitals_gpu_cold:info",
    """
        group without () (
          min_over_time(gpuvitals_gpu_thermal_margin_celsius[2m]) > <<GpuThrottledWhileCold.margin_celsius>>
          or max_over_time(gpuvitals_gpu_temperature_celsius[2m]) < <<GpuThrottledWhileCold.die_celsius>>
            unless min_over_time(gpuvitals_gpu_thermal_margin_celsius[2m])
        )
        unless max_over_time(gpuvitals_gpu_memory_temperature_celsius[2m]) >= <<GpuThrottledWhileCold.memory_celsius>>
    """,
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
            unless ignoring (reason) gpu:gpuvitals_gpu_cold:info
        """,
        description=_throttled("throttled ({{ $labels.reason }})"),
        next_step="Check the airflow and the fans, or lower its power limit.",
    ),
    Rule(
        severity="warning",
        wait="10m",
        labels={"reason": "sw_thermal"},
        when="Software thermal slowdown, over <<throttled_ratio%>> of the time; on a desktop card, with "
        "<<clock_lost_ratio%>> of the clock lost",
        expr="""
            gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="sw_thermal"} > <<throttled_ratio>>
            unless ignoring (reason) (gpu:gpuvitals_gpu_cold:info or gpu:gpuvitals_gpu_holds_target:info)
        """,
        description=_throttled("throttled ({{ $labels.reason }})"),
        next_step="Check the airflow and the fans, or lower its power limit.",
    ),
    limits=[
        _THROTTLED,
        Limit(
            "clock_lost_ratio",
            0.2,
            "The share of its clock that a desktop card may give up to hold its temperature",
            "2m",
            [gpu.CLOCK, gpu.UTILIZATION],
        ),
    ],
    annotations=SLOW_GPU,
    dashboard=GPU_DASHBOARD,
    check="heat",
)


GPU_THROTTLED_WHILE_COLD = _throttling.alert(
    "GpuThrottledWhileCold",
    "A thermal flag holds a cold GPU's clocks down.",
    Rule(
        severity="warning",
        wait="10m",
        when="Thermal slowdown over <<throttled_ratio%>> of the time, with over <<margin_celsius>> °C to spare",
        expr="""
            max without (reason) (
              gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="hw_thermal"}
              or gpu:gpuvitals_gpu_throttled_seconds:rate2m{reason="sw_thermal"}
                unless ignoring (reason) gpu:gpuvitals_gpu_holds_target:info
            ) > <<throttled_ratio>>
            and gpu:gpuvitals_gpu_cold:info
        """,
        description=_throttled("cold, yet slowed by a thermal flag,"),
        next_step="Power-cycle the node and update its firmware. If the flag returns, have the "
        "card's sensors and thermal pads checked.",
    ),
    limits=[
        _THROTTLED,
        Limit(
            "margin_celsius",
            30,
            "A GPU is cold with more degrees than this left before throttling",
            "2m",
            [gpu.THERMAL_MARGIN],
        ),
        Limit(
            "die_celsius",
            55,
            "One that reports no margin is cold under this temperature",
            "2m",
            [gpu.TEMPERATURE],
        ),
        Limit(
            "memory_celsius",
            75,
            "Its memory must be under this temperature too",
            "2m",
            [gpu.MEMORY_TEMPERATURE],
        ),
    ],
    annotations=SLOW_GPU,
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
    annotations=SLOW_GPU,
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
    annotations=SLOW_GPU,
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
        comment="A desktop card's target may be that very temperature, so it has to be past it.",
        expr="""
            avg_over_time(gpuvitals_gpu_thermal_margin_celsius[<<margin_celsius.window>>]) < <<margin_celsius>>
            unless (
              gpu:gpuvitals_gpu_desktop:info
              and avg_over_time(gpuvitals_gpu_thermal_margin_celsius[<<margin_celsius.window>>]) >= PAST
            )
        """.replace("PAST", str(DESKTOP_MARGIN_CELSIUS)),
        unless=unless_after("GpuThermalThrottling", "GpuThermalMarginLow"),
        description=_with_clock("""
            GPU {{ $labels.gpu }} on {{ $labels.instance }} had {{ $value | printf "%.1f" }} °C left
            before this model throttles, on average over five minutes.
        """),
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


GPU_MEMORY_HOT = _throttling.alert(
    "GpuMemoryHot",
    "A GPU's memory is close to its temperature limit.",
    Rule(
        severity="warning",
        wait="10m",
        when="Its memory is within <<margin_celsius>> °C of its limit",
        comment="From Hopper on, the driver gives no limit as a temperature. A desktop card's "
        "memory is built to run hotter than HBM, so none is assumed for it.",
        expr="""
            avg_over_time(gpuvitals_gpu_memory_temperature_celsius[<<margin_celsius.window>>])
            > (
              max without (threshold) (gpuvitals_gpu_temperature_threshold_celsius{threshold="memory_max"})
              or <<assumed_limit_celsius>> * gpuvitals_gpu_up > 0 unless gpu:gpuvitals_gpu_desktop:info
            ) - <<margin_celsius>>
        """,
        unless=unless_after("GpuThermalThrottling", "GpuMemoryHot"),
        description=_with_clock("""
            The memory of GPU {{ $labels.gpu }} on {{ $labels.instance }} was at
            {{ $value | printf "%.0f" }} °C on average over five minutes, close to its limit.
        """),
        next_step="Check the airflow, and the heat sink if its neighbours are cooler.",
    ),
    limits=[
        Limit(
            "margin_celsius",
            5,
            "The mean of the degrees left before the memory's limit",
            "5m",
            [gpu.MEMORY_TEMPERATURE],
        ),
        Limit("assumed_limit_celsius", 95, "The limit of a GPU that does not report one"),
    ],
    dashboard=GPU_DASHBOARD,
    check="heat",
)


GPU_STUCK_AT_IDLE_CLOCK = _throttling.alert(
    "GpuStuckAtIdleClock",
    "A GPU is fully busy at its idle clock.",
    Rule(
        severity="warning",
        wait="5m",
        when="Over <<busy_ratio%>> busy at under <<clock_ratio%>> of its top clock, with no slowdown to explain it",
        expr="""
            max_over_time(gpuvitals_gpu_clock_hertz{clock="sm"}[<<clock_ratio.window>>])
              / ignoring (clock) gpuvitals_gpu_clock_max_hertz{clock="sm"} > 0 < <<clock_ratio>>
            and avg_over_time(gpuvitals_gpu_utilization_ratio[<<busy_ratio.window>>]) > <<busy_ratio>>
            unless ignoring (reason) gpu:gpuvitals_gpu_throttled_seconds:rate2m > 0
        """,
        description="""
            GPU {{ $labels.gpu }} on {{ $labels.instance }} is fully busy at only
            {{ $value | humanizePercentage }} of its top clock.
        """,
        next_step="Undo any clock lock (nvidia-smi -rgc), and check its power limit and power "
        "reading. If it stays, power-cycle the node.",
    ),
    limits=[
        Limit("busy_ratio", 0.85, "Its mean utilisation", "2m", [gpu.UTILIZATION]),
        Limit("clock_ratio", 0.25, "Its highest SM clock, against the maximum", "2m", [gpu.CLOCK]),
    ],
    annotations=SLOW_GPU,
    dashboard=GPU_DASHBOARD,
    check="power",
)


GPU_SENSOR_FAILING = _throttling.alert(
    "GpuSensorFailing",
    "A GPU's sensor has stopped giving readings.",
    Rule(
        severity="warning",
        wait="5m",
        when="A temperature, fan, power or clock reading that worked has stopped",
        expr="gpuvitals_gpu_sensor_failing == 1",
        description="""
            The {{ $labels.sensor }} reading of GPU {{ $labels.gpu }} on {{ $labels.instance }} used
            to work and now fails. That can come before the GPU hangs.
        """,
        next_step="Look for Xids, and reset the GPU when its job ends.",
    ),
    dashboard=GPU_DASHBOARD,
    check="gpus",
)
