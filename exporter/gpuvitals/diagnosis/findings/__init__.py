"""What is wrong with the node, under the names of the alerts that would say so.

An alert waits for some minutes before it fires. Most findings do not, so they come first.

A finding looks at the last minute, and at its rule's own window or the part of it that the exporter
has seen. Whenever a rule that one node can judge fires, that node has the finding. A check with no
finding is `ok` only if it could see all that it covers.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gpuvitals.catalog import NVML_COLLECTORS, driver, exporter
from gpuvitals.catalog.alerts import ALERTS
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.diagnosis.findings import (
    device,
    drivers,
    ecc,
    flow,
    heat,
    jobs,
    latency,
    links,
    memory,
    ports,
    ranks,
    reporting,
    xids,
)
from gpuvitals.diagnosis.findings.context import Context, Doubt
from gpuvitals.diagnosis.report import Check, Finding, NotJudged, worst
from gpuvitals.diagnosis.words import duration

__all__ = ["CHECKS", "HARDWARE", "CheckKind", "Context", "examine", "find_faults", "not_judged"]

_FINDERS = (
    device.find_absent,
    device.find_failing_sensors,
    device.find_recurring,
    ecc.find_ecc,
    heat.find_throttled,
    heat.find_hot,
    heat.find_hot_memory,
    heat.find_stuck_clock,
    xids.find_xids,
    xids.find_sxids,
    links.find_degraded,
    ports.find_bad_ports,
    drivers.find_broken,
    drivers.find_debug_settings,
    memory.find_short,
    ranks.find_hung_jobs,
    jobs.find_hung,
    latency.find_late,
    flow.find_failing,
    flow.find_stalled,
    jobs.find_starved,
    reporting.find_gaps,
    reporting.find_failing_collectors,
)


class CheckKind(NamedTuple):
    """An alert's declaration says which check its findings belong to."""

    overview: Callable[[Context], str | None]
    """What was seen, in a line; None if there was nothing to look at."""
    collectors: tuple[str, ...] = ()
    """With all of these off it is skipped, and if one fails it is unknown."""
    also_reads: tuple[str, ...] = ()
    """Further collectors whose failure makes it unknown."""
    needs_driver: bool = True
    needs_every_gpu: bool = True
    needs_rates: bool = True
    nothing: str = "These GPUs do not report it."
    doubts: tuple[Callable[[Context], Doubt | None], ...] = ()
    hint: Callable[[Context], str | None] = lambda _: None
    """What to try when the check could not be made."""


CHECKS = {
    "gpus": CheckKind(
        device.describe_gpus, needs_every_gpu=False, needs_rates=False, doubts=(device.doubt,)
    ),
    "heat": CheckKind(heat.describe_heat, ("thermal", "throttle"), doubts=(heat.doubt,)),
    "ecc": CheckKind(ecc.describe_ecc, ("ecc",), nothing="No GPU has ECC on."),
    "power": CheckKind(
        heat.describe_power, ("throttle",), ("power", "clocks"), doubts=(heat.doubt,)
    ),
    "xid": CheckKind(xids.describe_xids, ("xid",), needs_rates=False),
    "links": CheckKind(links.describe_links, ("pcie", "nvlink", "infiniband")),
    "driver": CheckKind(
        drivers.describe_driver,
        also_reads=("host",),
        needs_every_gpu=False,
        needs_rates=False,
        hint=drivers.hint,
    ),
    "memory": CheckKind(
        memory.describe_memory, also_reads=("memory", "host", "pipelines"), needs_driver=False
    ),
    "debug": CheckKind(
        drivers.describe_debug_settings,
        ("pipelines",),
        needs_driver=False,
        needs_every_gpu=False,
        needs_rates=False,
        nothing="No program reports its CUDA settings.",
    ),
    "pipelines": CheckKind(
        flow.describe_pipelines,
        ("pipelines",),
        also_reads=("utilization", "power"),
        needs_driver=False,
        needs_every_gpu=False,
        nothing="No program reports a pipeline.",
        doubts=(flow.doubt, ranks.doubt, jobs.doubt, latency.doubt),
    ),
}
"""In the order in which an expert looks: a fault here often explains those below it."""
HARDWARE = ("gpus", "heat", "ecc", "power", "xid", "links")


def examine(context: Context) -> tuple[tuple[Finding, ...], tuple[Check, ...]]:
    """The findings, critical ones first, and how each check went."""
    found: dict[str, list[Finding]] = {name: [] for name in CHECKS}
    for finding in (finding for find in _FINDERS for finding in find(context)):
        if context.config.is_on(ALERTS[finding.alert]):
            found[finding.check].append(finding)
    findings = [finding for its_findings in found.values() for finding in its_findings]
    findings.sort(key=lambda it: (it.severity != "critical", ALERTS[it.alert].role == "past"))
    context = replace(context, verdicts=flow.trouble_first(context.verdicts, findings))
    return tuple(findings), tuple(_check(name, found[name], context) for name in CHECKS)


def find_faults(context: Context) -> list[Finding]:
    """Those of the hardware that can hang a rank. They need no verdict."""
    finders = (device.find_absent, ecc.find_ecc, xids.find_xids, links.find_degraded)
    return [finding for find in (*finders, ports.find_bad_ports) for finding in find(context)]


def not_judged(config: AlertConfig) -> tuple[NotJudged, ...]:
    return tuple(
        NotJudged(name, alert.not_judged if config.is_on(alert) else "It is turned off.")
        for name, alert in ALERTS.items()
        if alert.not_judged or not config.is_on(alert)
    )


def _check(name: str, found: list[Finding], context: Context) -> Check:
    kind, severity = CHECKS[name], worst(found)
    if kind.collectors and not any(each in context.collectors for each in kind.collectors):
        return Check(name, severity or "skipped", f"The {kind.collectors[0]} collector is off.")
    if reason := _why_unreadable(kind, context):
        hint = None if found else kind.hint(context)
        return Check(name, severity or "unknown", f"{reason} {hint}" if hint else reason, False)
    overview = kind.overview(context)
    doubts = [doubt(context) for doubt in kind.doubts]
    if overview and kind.needs_rates:
        doubts.append(_warming_up(context))
    if doubt := next(filter(None, doubts), None):
        detail = overview if found and overview else doubt.reason
        return Check(name, severity or "unknown", detail, False, doubt.too_early)
    return Check(name, severity or ("ok" if overview else "skipped"), overview or kind.nothing)


def _why_unreadable(kind: CheckKind, context: Context) -> str | None:
    if kind.needs_driver and (reason := _why_no_gpus(context)):
        return reason
    if kind.needs_every_gpu and (doubt := device.doubt(context)):
        return doubt.reason
    for collector in (*kind.collectors, *kind.also_reads):
        # On a node with no GPU, these always fail.
        expected = collector in NVML_COLLECTORS and not context.now.value(driver.NVML_UP)
        if not expected and context.now.value(exporter.COLLECTOR_SUCCESS, collector) == 0:
            return f"The {collector} collector fails."
    return None


def _why_no_gpus(context: Context) -> str | None:
    now = context.now
    if now.value(driver.NVML_RELEASED):
        return "NVML is closed, by gpuvitals release."
    if now.value(driver.NVML_GPUS_AWAITED):  # The one that is late may be the broken one.
        return "Not every GPU has answered yet."
    if context.answering_gpus():
        return None
    if reason := drivers.nvml_error(now):
        return f"NVML is down ({reason})."
    return "No GPU answers." if now.value(driver.NVML_UP) else "The driver has not answered yet."


def _warming_up(context: Context) -> Doubt | None:
    seen = context.watched_seconds
    if seen >= context.warm_up:
        return None
    so_far = f"cover only {duration(round(seen))}" if seen >= 1 else "have only just begun"
    return Doubt(f"It is too early to tell: the readings {so_far}.", too_early=True)
