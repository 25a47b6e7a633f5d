"""Tells when the node is so quiet that the journal can work out the findings less often.

It is quiet when the last report found nothing, no pipeline reports, and only the readings below
have changed. The price is that a finding that rests on those alone is recorded some seconds later,
and is missed if it is over by then.
"""

from gpuvitals.catalog import TOPICS, Metric, driver, exporter, gpu, health, host, workloads
from gpuvitals.diagnosis.report import Report
from gpuvitals.snapshot import Family
from gpuvitals.sources.source import Draft

_ALWAYS_MOVING = frozenset(
    {
        *(gpu.LAST_REFRESH, gpu.UTILIZATION, gpu.MEMORY_UTILIZATION, gpu.BUSY),
        *(gpu.MEMORY_USED, gpu.MEMORY_FREE, gpu.MEMORY_USED_PEAK, gpu.BAR1_USED),
        *(gpu.TEMPERATURE, gpu.TEMPERATURE_PEAK, gpu.MEMORY_TEMPERATURE, gpu.THERMAL_MARGIN),
        *(gpu.FAN_SPEED, gpu.POWER, gpu.POWER_PEAK, gpu.ENERGY, gpu.CLOCK, gpu.THROTTLED_SECONDS),
        *(gpu.ENGINE_UTILIZATION, gpu.GRAPHICS_ACTIVITY, gpu.SM_ACTIVITY, gpu.SM_OCCUPANCY),
        *(gpu.TENSOR_ACTIVITY, gpu.DRAM_ACTIVITY),
        *(health.PCIE_TRANSMIT, health.PCIE_RECEIVE, health.NVLINK_TRANSMIT, health.NVLINK_RECEIVE),
        *(workloads.PROCESS_MEMORY, workloads.PROCESS_UTILIZATION),
        *(workloads.WORKLOAD_MEMORY, workloads.WORKLOAD_UTILIZATION),
        *(host.CPU_BUSY, host.PRESSURE, host.MEMORY_AVAILABLE, driver.NVML_CALLS),
        *TOPICS["exporter"],
    }
)


def states(draft: Draft) -> dict[Metric, Family]:
    """All that stays the same on a quiet node."""
    still = {metric: each for metric, each in draft.series.items() if metric not in _ALWAYS_MOVING}
    return still | {exporter.COLLECTOR_SUCCESS: draft.successes()}


def is_all_well(report: Report) -> bool:
    checks_are_whole = all(check.complete for check in report.checks)
    return checks_are_whole and not (report.findings or report.pipelines)
