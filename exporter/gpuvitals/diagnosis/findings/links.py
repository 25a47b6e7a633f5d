"""PCIe, NVLink and its fabric."""

from collections.abc import Iterator

from gpuvitals.catalog import gpu, health, infiniband
from gpuvitals.catalog.alerts.fabric import GPU_FABRIC_UNHEALTHY
from gpuvitals.catalog.alerts.interconnect import GPU_NVLINK_DEGRADED, GPU_PCIE_DEGRADED
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.diagnosis.findings.context import Context
from gpuvitals.diagnosis.report import Finding
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import amount, count, last, listing

SHORTEST_RATE_SECONDS = 10
"""Errors are spread over at least this long, so that a few in a short window make no high rate."""
_WIDTH_EVIDENCE = {
    "slot": "that it and its slot have",
    "history": "that it has had",
    "flag": "that --expect.pcie-width asks for",
}


def find_degraded(context: Context) -> Iterator[Finding]:
    for card in context.gpus():
        for alert, troubles in (
            (GPU_PCIE_DEGRADED, _pcie),
            (GPU_NVLINK_DEGRADED, _nvlink),
            (GPU_FABRIC_UNHEALTHY, _fabric),
        ):
            causes: dict[str, str] = {}
            for cause, trouble in troubles(context, card):
                causes.setdefault(cause, trouble)
            for cause, trouble in causes.items():
                yield context.gpu_finding(alert, card, trouble, cause=cause)


def _pcie(context: Context, card: GpuLabels) -> Iterator[tuple[str, str]]:
    now, config = context.now, context.config
    width = now.value(health.PCIE_WIDTH, *card)
    for evidence, source in _WIDTH_EVIDENCE.items():
        expected = now.value(health.PCIE_WIDTH_EXPECTED, *card, evidence)
        if width and expected and width < expected:
            yield "width", f"runs on {width:.0f} of the {expected:.0f} PCIe lanes {source}"

    # An idle GPU lowers its generation to save power.
    limit, fastest = GPU_PCIE_DEGRADED["busy_ratio"], now.value(health.PCIE_GENERATION_MAX, *card)
    for window in context.windows(limit):
        generation = max(window.values(health.PCIE_GENERATION, card), default=None)
        busy = (window.rate(gpu.BUSY, card) or 0) > config[limit]
        if generation and fastest and generation < fastest and busy:
            slot = f"in a Gen{fastest:.0f} slot"
            yield "generation", f"stays at PCIe Gen{generation:.0f} under load, {slot}"

    limit = GPU_PCIE_DEGRADED["fatal_errors"]
    window = context.long[limit]
    if (fatal := window.increase(health.PCIE_ERRORS, (*card, "fatal")) or 0) > config[limit]:
        yield "errors", f"had {count(fatal, 'fatal PCIe error')} in {last(window.seconds)}"

    limit = GPU_PCIE_DEGRADED["replays_per_second"]
    for window in context.windows(limit):
        replays = _per_second(window, window.increase(health.PCIE_REPLAYS, card))
        if replays > config[limit]:
            lately = last(window.seconds)
            yield "errors", f"replayed {amount(replays)} PCIe packets a second over {lately}"


def _nvlink(context: Context, card: GpuLabels) -> Iterator[tuple[str, str]]:
    now, config, missing = context.now, context.config, health.NVLINK_MISSING
    keys = (key for key in now.family(missing) if missing.pick(GpuLabels, key) == card)
    links = [missing.label("link", key) for key in keys]
    expected = now.value(health.NVLINKS_EXPECTED, *card)
    up_ratio = config[GPU_NVLINK_DEGRADED["links_up_ratio"]]
    if links and expected and 1 - len(links) / expected < up_ratio:
        trained = any(now.value(health.NVLINK_STATE, *card, link) for link in links)
        state = "not usable for traffic" if trained else "down"
        yield (
            "link_down",
            f"has {len(links)} of its {expected:.0f} NVLinks {state} ({listing(links)})",
        )

    # A GPU has a status once its registration has ended, and no state where there is no fabric.
    unanswered = now.value(health.FABRIC_STATUS, *card) in (None, health.FABRIC_NOT_SUPPORTED)
    if now.value(health.FABRIC_STATE, *card) and unanswered and not now.value(gpu.MIG_MODE, *card):
        yield "fabric", "has not joined the NVLink fabric"

    limit, errors = GPU_NVLINK_DEGRADED["crc_errors_per_second"], health.NVLINK_ERRORS
    for window in context.windows(limit):
        if not window.has_changed(errors):
            continue
        failing = {}
        for key in window.under(errors, card):
            kind, number = errors.label("kind", key), window.increase(errors, key)
            if (kind == "crc" and _per_second(window, number) > config[limit]) or (
                kind in ("recovery", "recovery_failed") and number
            ):
                failing[errors.label("link", key)] = True
        if failing:
            yield "errors", f"had errors on NVLink {listing([*failing])} in {last(window.seconds)}"


def _fabric(context: Context, card: GpuLabels) -> Iterator[tuple[str, str]]:
    now = context.now
    if now.value(gpu.MIG_MODE, *card):
        return
    status, summary = (now.value(m, *card) for m in (health.FABRIC_STATUS, health.FABRIC_HEALTH))
    if status and status != health.FABRIC_NOT_SUPPORTED:
        effect = "so CUDA programs fail with error 802"
        yield "refused", f"was refused by the NVLink fabric (NVML code {status:.0f}), {effect}"
    elif summary == health.FABRIC_UNHEALTHY:
        yield (
            "unhealthy",
            "finds the NVLink fabric unhealthy, so its traffic to other GPUs may fail",
        )
    if summary == health.FABRIC_LIMITED:
        yield "limited_capacity", "has limited capacity on the NVLink fabric"


def _per_second(window: Window, errors: float | None) -> float:
    return (errors or 0) / max(window.seconds, SHORTEST_RATE_SECONDS)


def describe_links(context: Context) -> str | None:
    now = context.now
    parts = []
    if widths := now.family(health.PCIE_WIDTH).values():
        parts.append("PCIe " + listing([f"x{width:.0f}" for width in sorted(set(widths))]))
    if states := now.family(health.NVLINK_STATE).values():
        parts.append(f"{sum(state > 0 for state in states)} of {len(states)} NVLinks up")
    if ports := now.family(infiniband.ACTIVE).values():
        parts.append(f"{amount(sum(ports))} of {count(len(ports), 'network port')} active")
    return f"{'; '.join(parts)}." if parts else None
