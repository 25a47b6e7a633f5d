"""GPUs that wear out, and their repair."""

from gpuvitals.catalog import health
from gpuvitals.catalog.alerts.affected import GPU_FAULT
from gpuvitals.catalog.alerts.model import Limit, Rule, RuleGroup
from gpuvitals.catalog.alerts.shared import GPU_DASHBOARD
from gpuvitals.catalog.journal import RECENT_FAULTS_DAYS

_repairs = RuleGroup("gpuvitals-gpu-repairs", "30s", annotations=GPU_FAULT, outlasts_outage=True)


GPU_SRAM_THRESHOLD_EXCEEDED = _repairs.alert(
    "GpuSramThresholdExceeded",
    "A GPU has had more SRAM errors than NVIDIA allows.",
    Rule(
        severity="critical",
        wait="2m",
        when="The SRAM error threshold flag is set",
        expr="last_over_time(gpuvitals_gpu_ecc_sram_threshold_exceeded[5m]) == 1",
        description="""
            The uncorrected SRAM errors of GPU {{ $labels.gpu }} on {{ $labels.instance }} have
            passed NVIDIA's threshold, and no reset cures that.
        """,
        next_step="Take it out of service and ask for an RMA.",
    ),
    dashboard=GPU_DASHBOARD,
    check="ecc",
)


GPU_MEMORY_UNREPAIRABLE = _repairs.alert(
    "GpuMemoryUnrepairable",
    "A GPU has bad memory that it cannot repair.",
    Rule(
        severity="critical",
        wait="2m",
        when="The unrepairable memory flag is set",
        expr="last_over_time(gpuvitals_gpu_memory_unrepairable[5m]) == 1",
        description="""
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has bad memory that it cannot repair.
        """,
        next_step="Take it out of service and run the field diagnostic for an RMA.",
    ),
    dashboard=GPU_DASHBOARD,
    check="ecc",
)


GPU_REPAIR_PENDING = _repairs.alert(
    "GpuRepairPending",
    "A GPU waits to replace a bad part with a spare.",
    Rule(
        severity="warning",
        wait="5m",
        when="A memory channel or a TPC waits for its repair",
        expr="gpuvitals_gpu_repair_pending == 1",
        description="""
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has a {{ $labels.kind }} repair pending.
        """,
        next_step="Reboot the node when its jobs end.",
    ),
    dashboard=GPU_DASHBOARD,
    check="ecc",
)


GPU_ECC_DISABLED = _repairs.alert(
    "GpuEccDisabled",
    "ECC is off on a GPU that had it on.",
    Rule(
        severity="warning",
        wait="5m",
        when="ECC is off, and has been on",
        expr="gpuvitals_gpu_ecc_mode < gpuvitals_gpu_ecc_mode_expected",
        description="""
            ECC has been turned off on GPU {{ $labels.gpu }} on {{ $labels.instance }}, so memory
            errors go unnoticed.
        """,
        next_step="Turn it on with nvidia-smi -e 1 and reboot, or run gpuvitals ack --intended.",
    ),
    dashboard=GPU_DASHBOARD,
    check="ecc",
)


GPU_ROW_REMAP_PENDING = _repairs.alert(
    "GpuRowRemapPending",
    "A GPU needs a reset to stop using bad memory.",
    Rule(
        severity="warning",
        wait="5m",
        when="A bad row or page waits for a reset",
        expr="""
            gpuvitals_gpu_row_remap_pending == 1 or gpuvitals_gpu_retired_pages_pending == 1
        """,
        description="""
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has a bad row or page that stays in use
            until a reset.
        """,
        next_step="Reset it when the current job ends.",
    ),
    dashboard=GPU_DASHBOARD,
    check="ecc",
)


GPU_ECC_CORRECTED_STORM = _repairs.alert(
    "GpuEccCorrectedStorm",
    "A GPU corrects ECC errors at a high rate.",
    Rule(
        severity="warning",
        wait="5m",
        when="Over <<corrected_errors>> corrected ECC errors",
        expr="""
            increase(gpuvitals_gpu_ecc_errors_total{kind="corrected"}[<<corrected_errors.window>>]) > <<corrected_errors>>
        """,
        description="""
            GPU {{ $labels.gpu }} on {{ $labels.instance }} corrected {{ $value | printf "%.0f" }}
            ECC errors in ten minutes.
        """,
        next_step="No data is harmed. Check its row remaps, and plan a reset.",
    ),
    limits=[Limit("corrected_errors", 100, "Corrected errors", "10m", [health.ECC_ERRORS])],
    dashboard=GPU_DASHBOARD,
    check="ecc",
)


GPU_FAULTS_RECURRING = _repairs.alert(
    "GpuFaultsRecurring",
    "A GPU keeps failing.",
    Rule(
        severity="warning",
        wait="5m",
        when=f"<<faults>> or more separate failures in {RECENT_FAULTS_DAYS} days",
        expr="last_over_time(gpuvitals_gpu_recent_faults[5m]) >= <<faults>>",
        description=f"""
            GPU {{{{ $labels.gpu }}}} on {{{{ $labels.instance }}}} has failed {{{{ $value }}}} times in
            {RECENT_FAULTS_DAYS} days.
        """,
        next_step="Resets have not cured it. Write its history with gpuvitals report --gpu, and have it checked.",
    ),
    limits=[Limit("faults", 3, "Separate failures", bounds=(2, 1000), whole=True)],
    dashboard=GPU_DASHBOARD,
    check="gpus",
    role="past",
)
