"""What `--metrics.lean` leaves out: series that no alert or dashboard needs."""

from typing import NamedTuple

from gpuvitals.catalog import gpu, health, host, xid
from gpuvitals.catalog.metric import Metric

LEFT_OUT = frozenset(
    {
        *(gpu.PERSISTENCE_MODE, gpu.PERFORMANCE_STATE, gpu.GRAPHICS_ACTIVITY, gpu.SM_OCCUPANCY),
        *(gpu.MEMORY_RESERVED, gpu.MEMORY_USED_PEAK, gpu.BAR1_USED, gpu.BAR1_TOTAL),
        *(gpu.TEMPERATURE_PEAK, gpu.MARGIN_THRESHOLD, gpu.POWER_PEAK),
        *(gpu.POWER_LIMIT_MIN, gpu.POWER_LIMIT_MAX, gpu.POWER_LIMIT_DEFAULT),
        *(health.ECC_MODE_PENDING, health.ECC_LOCATION_ERRORS, health.ECC_LOCATION_LIFETIME_ERRORS),
        health.PCIE_WIDTH_MAX,
        *(host.CPUS, host.CPU_BUSY, host.SWAPPED_OUT, host.MEMORY_TOTAL, host.MEMORY_AVAILABLE),
        health.NVLINK_STATE,  # NVLINK_MISSING lists the links that are down.
    }
)

SUMMED_OVER_LINKS = (health.NVLINK_TRANSMIT, health.NVLINK_RECEIVE)


class Kept(NamedTuple):
    """The series of a metric that stay, by the value of one label."""

    label: str
    values: tuple[str, ...]
    others_unless_zero: bool = False


_SLOWDOWNS = (*gpu.FAULTY_THROTTLE_REASONS, "sw_power_cap")
KEPT: dict[Metric, Kept] = {
    gpu.CLOCK: Kept("clock", ("sm", "memory")),
    gpu.CLOCK_MAX: Kept("clock", ("sm",)),
    gpu.TEMPERATURE_THRESHOLD: Kept("threshold", ("gpu_max", "memory_max")),
    gpu.THROTTLED: Kept("reason", _SLOWDOWNS, others_unless_zero=True),
    gpu.THROTTLED_SECONDS: Kept("reason", (*_SLOWDOWNS, "applications_clocks")),
    # The rules read an Xid's timestamp, and one zero tells the dashboards that Xids are watched.
    xid.XID_ERRORS: Kept("xid", ("79",), others_unless_zero=True),
}


def describe(metric: Metric) -> str:
    """What becomes of the metric, or an empty string if it is served whole."""
    if metric in LEFT_OUT:
        return "Left out"
    if metric in SUMMED_OVER_LINKS:
        return "Summed over each GPU's links, with no `link` label"
    if metric is health.NVLINK_ERRORS:
        return "Only counts above 0 keep their `link`. A series with no `link` repeats each link's first errors, so that `rate` sees them"
    if kept := KEPT.get(metric):
        others = ", and others while they are above 0" if kept.others_unless_zero else ""
        return f"Only `{kept.label}` {', '.join(kept.values)}{others}"
    return ""
