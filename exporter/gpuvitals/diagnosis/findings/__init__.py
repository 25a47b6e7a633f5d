"""What is wrong with the node, under the names of the alerts that would say so.

An alert waits for some minutes before it fires. A finding does not, so it comes first.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from gpuvitals.catalog import allocators, driver, exporter, gpu, health, pipelines
from gpuvitals.diagnosis.findings import device, drivers, flow, heat, links, memory
from gpuvitals.diagnosis.findings.readings import Readings
from gpuvitals.diagnosis.report import Check, Finding, Status, worst

__all__ = ["CHECKS", "HARDWARE", "METRICS", "SLOW_METRICS", "Readings", "examine"]

_ANY_AGE = (gpu.UP, gpu.BUSY, gpu.POWER, gpu.MEMORY_UTILIZATION, health.ECC_ERRORS)
METRICS = (
    *(*_ANY_AGE, gpu.THROTTLED_SECONDS, gpu.THERMAL_MARGIN, allocators.FRAGMENTATION),
    *(health.NVLINK_ERRORS, health.PCIE_REPLAYS, health.PCIE_GENERATION),
    *(pipelines.PIPELINE_ITEMS, pipelines.PIPELINE_OVER_OBJECTIVE, pipelines.STAGE_OVER_OBJECTIVE),
)
"""What the checks read from the last minute, beside what a verdict does."""
SLOW_METRICS = (
    *(*_ANY_AGE, health.RECOVERY_ACTION, health.NVLINK_STATE, health.PCIE_ERRORS),
    *(allocators.OOMS, allocators.RETRIES),
)
"""What they read from the last half hour: events that outlast their minute."""


class Checklist(NamedTuple):
    find: Callable[[Readings], Iterable[Finding]]
    overview: Callable[[Readings], str | None]
    """What was seen, in a line; None if there was nothing to look at."""
    collectors: tuple[str, ...] = ()
    needs_gpus: bool = True
    nothing: str = "These GPUs do not report it."
    doubt: Callable[[Readings], str | None] = lambda _: None
    """Why having found nothing proves nothing yet."""
    hint: Callable[[Readings], str | None] = lambda _: None
    """What to try when the check could not be made."""


CHECKS = {
    "gpus": Checklist(device.find_absent, device.describe_gpus),
    "heat": Checklist(heat.find_hot, heat.describe_heat, ("thermal", "throttle"), doubt=heat.doubt),
    "ecc": Checklist(device.find_ecc, device.describe_ecc, ("ecc",), nothing="No GPU has ECC on."),
    "power": Checklist(heat.find_braked, heat.describe_power, ("throttle",), doubt=heat.doubt),
    "xid": Checklist(device.find_xids, device.describe_xids, ("xid",)),
    "links": Checklist(links.find_degraded, links.describe_links, ("pcie", "nvlink")),
    "driver": Checklist(drivers.find_broken, drivers.describe_driver, hint=drivers.hint),
    "memory": Checklist(memory.find_short, memory.describe_memory, needs_gpus=False),
    "debug": Checklist(
        drivers.find_debug_settings,
        drivers.describe_debug_settings,
        ("pipelines",),
        needs_gpus=False,
        nothing="No program reports its CUDA settings.",
    ),
    "pipelines": Checklist(
        flow.find_slow,
        flow.describe_pipelines,
        ("pipelines",),
        needs_gpus=False,
        nothing="No program reports a pipeline.",
    ),
}
"""In the order in which an expert looks: a fault here often explains those below it."""
HARDWARE = ("gpus", "heat", "ecc", "power", "xid", "links")


def examine(
    readings: Readings, collectors: Collection[str]
) -> tuple[tuple[Finding, ...], tuple[Check, ...]]:
    """The findings, critical ones first, and how each check went."""
    findings: list[Finding] = []
    checks = []
    for name, checklist in CHECKS.items():
        found = [replace(finding, check=name) for finding in checklist.find(readings)]
        findings += found
        status, detail = _overview(checklist, readings, collectors)
        if status == "unknown" and not found and (hint := checklist.hint(readings)):
            detail = f"{detail} {hint}"
        checks.append(Check(name, worst(found) or status, detail))
    findings.sort(key=lambda finding: finding.severity != "critical")
    return tuple(findings), tuple(checks)


def _overview(
    checklist: Checklist, readings: Readings, collectors: Collection[str]
) -> tuple[Status, str]:
    """How a check that has found nothing went."""
    if checklist.collectors and not any(each in collectors for each in checklist.collectors):
        return "skipped", f"The {checklist.collectors[0]} collector is off."
    if doubt := (checklist.needs_gpus and _blindness(readings)) or checklist.doubt(readings):
        return "unknown", doubt
    if overview := checklist.overview(readings):
        return "ok", overview
    for collector in checklist.collectors:
        if readings.now.value(exporter.COLLECTOR_SUCCESS, collector) == 0:
            return "unknown", f"The {collector} collector fails."
    return "skipped", checklist.nothing


def _blindness(readings: Readings) -> str | None:
    """Why the GPUs cannot be judged, if they cannot."""
    now = readings.now
    if now.value(driver.NVML_RELEASED):
        return "NVML is closed, by gpuvitals release."
    if now.value(driver.NVML_GPUS_AWAITED):  # such a one may be the sick one
        return "Not every GPU has answered yet."
    if readings.gpus():
        return None
    if reason := drivers.nvml_error(now):
        return f"NVML is down ({reason})."
    return "No GPU answers." if now.value(driver.NVML_UP) else "The driver has not answered yet."
