"""The facts in a GPU's detail view on the status page.

Nothing is judged here: limits belong to the findings. A fact only stands out if most GPUs lack it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gpuvitals.catalog import Metric, driver, gpu, health, xid
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.diagnosis.load import SLOWDOWNS
from gpuvitals.diagnosis.words import amount, count, duration, listing, percent, size
from gpuvitals.snapshot import Snapshot

Rows = list[tuple[dict[str, str], float]]

_REASONS = {
    "applications_clocks": "a clock setting",
    "sw_power_cap": "the power limit",
    "sw_thermal": "heat (software)",
    "hw_thermal": "heat (hardware)",
    "hw_power_brake": "the power brake",
    "hw_slowdown": "a hardware slowdown",
}
_MEMORY_FAULTS = {
    health.ROW_REMAP_PENDING: "A row remap is pending",
    health.ROW_REMAP_FAILED: "A row remap has failed",
    health.RETIRED_PAGES_PENDING: "A page retirement is pending",
    health.REPAIR_PENDING: "A repair is pending",
    health.SRAM_THRESHOLD_EXCEEDED: "SRAM errors have passed NVIDIA's threshold",
    health.MEMORY_UNREPAIRABLE: "Some memory cannot be repaired",
}
_FABRIC_HEALTH = {
    health.FABRIC_HEALTHY: "Healthy",
    health.FABRIC_UNHEALTHY: "Unhealthy",
    health.FABRIC_LIMITED: "Limited capacity",
}


class Fact(NamedTuple):
    label: str
    text: str
    note: str = ""
    """A few words for the GPU's card, which is all that shows while the view is folded."""
    usual: bool = False
    """The note is no sign of trouble."""
    copy: bool = False


class RowsByGpu:
    """A snapshot's series, sorted to their GPUs once for all the cards."""

    def __init__(self, now: Snapshot) -> None:
        self.now = now
        self._sorted: dict[Metric, Mapping[str, Rows]] = {}

    def of(self, metric: Metric, card: GpuLabels) -> Rows:
        if metric not in self._sorted:
            groups = defaultdict(list)
            for labels, value in self.now.rows(metric):
                groups[labels["uuid"] or labels["gpu"]].append((labels, value))
            self._sorted[metric] = groups
        return self._sorted[metric].get(card.uuid or card.gpu, [])

    def totals(self, metric: Metric, card: GpuLabels, label: str) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for labels, value in self.of(metric, card):
            totals[labels[label]] += value
        return dict(totals)

    def labels(self, metric: Metric, card: GpuLabels) -> dict[str, str]:
        """Those of an info metric, which has one series for a GPU or none."""
        return next((labels for labels, _ in self.of(metric, card)), {})


def describe(rows: RowsByGpu, card: GpuLabels) -> list[dict[str, Any]]:
    """A reading that the GPU does not give is left out, and so is a group with none."""
    groups = {
        "Memory": _memory,
        "Clocks, heat and power": _speed,
        "Links": _links,
        "Xids": _xids,
        "Identity": _identity,
    }
    return [
        {"title": title, "facts": facts}
        for title, find in groups.items()
        if (facts := [fact._asdict() for fact in find(rows, card)])
    ]


def _memory(rows: RowsByGpu, card: GpuLabels) -> Iterator[Fact]:
    used, total = (rows.now.value(each, *card) for each in (gpu.MEMORY_USED, gpu.MEMORY_TOTAL))
    if used is not None and total:
        yield Fact("In use", f"{size(used)} of {size(total)} ({percent(used / total)})")
    if (mode := rows.now.value(health.ECC_MODE, *card)) is not None:
        yield Fact("ECC", "On" if mode else "Off")
    lifetime = rows.totals(health.ECC_LIFETIME_ERRORS, card, "kind")
    for kind, errors in rows.totals(health.ECC_ERRORS, card, "kind").items():
        ever = f", {amount(lifetime[kind])} in its life" if kind in lifetime else ""
        note = count(errors, f"{kind} ECC error") if errors else ""
        text = f"{amount(errors)} since the driver loaded{ever}"
        yield Fact(f"{kind.capitalize()} errors", text, note)
    repairs = {health.REMAPPED_ROWS: "remapped row", health.RETIRED_PAGES: "retired page"}
    for metric, noun in repairs.items():
        if kinds := rows.totals(metric, card, "kind"):
            causes = [f"{amount(n)} for {kind} errors" for kind, n in kinds.items() if n]
            note = count(sum(kinds.values()), noun) if causes else ""
            yield Fact(f"{noun.capitalize()}s", listing(causes) or "0", note)
    for metric, fault in _MEMORY_FAULTS.items():
        if any(value for _, value in rows.of(metric, card)):
            yield Fact("Fault", fault, fault)
    for labels, code in rows.of(health.RECOVERY_ACTION, card):
        if code:
            yield Fact("Recovery", labels["action"], f"Needs {labels['action']}")


def _speed(rows: RowsByGpu, card: GpuLabels) -> Iterator[Fact]:
    value = rows.now.value
    for clock, label in {"sm": "SM clock", "memory": "Memory clock"}.items():
        if (hertz := value(gpu.CLOCK, *card, clock)) is not None:
            most = value(gpu.CLOCK_MAX, *card, clock)
            of = f" of {amount(most / 1e6)}" if most else ""
            yield Fact(label, f"{amount(hertz / 1e6)}{of} MHz")
    if reasons := rows.totals(gpu.THROTTLED, card, "reason"):
        held = [each for each in (*SLOWDOWNS, "applications_clocks") if reasons.get(each)]
        why = listing([_REASONS.get(each, each) for each in held])
        hertz = value(gpu.CLOCK, *card, "sm")
        at = f" at {amount(hertz / 1e6)} MHz" if hertz else ""
        if held == ["sw_power_cap"]:
            yield Fact("Held down by", why.capitalize(), "At its power limit", usual=True)
        else:
            yield Fact("Held down by", why.capitalize() or "Nothing", why and f"Held{at} by {why}")
    limits = rows.totals(gpu.TEMPERATURE_THRESHOLD, card, "threshold")
    if (die := value(gpu.TEMPERATURE, *card)) is not None:
        margin = value(gpu.THERMAL_MARGIN, *card)
        room = "" if margin is None else f", with a margin of {margin:.0f} °C"
        yield Fact("Die temp", f"{die:.0f} °C{room}")
    if (memory := value(gpu.MEMORY_TEMPERATURE, *card)) is not None:
        limit = f", with a limit of {limits['memory_max']:.0f} °C" if "memory_max" in limits else ""
        yield Fact("Memory temp", f"{memory:.0f} °C{limit}")
    if watts := value(gpu.POWER_LIMIT, *card):
        default = value(gpu.POWER_LIMIT_DEFAULT, *card) or watts
        text = f"{amount(watts)} W"
        if watts < default:
            text += f", down from {amount(default)} W"
        yield Fact("Power limit", text)
    if fans := rows.of(gpu.FAN_SPEED, card):
        yield Fact("Fans", ", ".join(percent(speed) for _, speed in fans))


def _links(rows: RowsByGpu, card: GpuLabels) -> Iterator[Fact]:
    def pcie(generation: Metric, width: Metric) -> str:
        parts = {"Gen ": rows.now.value(generation, *card), "x": rows.now.value(width, *card)}
        return " ".join(f"{prefix}{value:.0f}" for prefix, value in parts.items() if value)

    # Healthy links have a few errors too, so these get no note.
    def errors(name: str, kinds: Mapping[str, float]) -> Iterator[Fact]:
        if kinds:
            seen = [f"{amount(n)} {kind.replace('_', ' ')}" for kind, n in kinds.items() if n]
            yield Fact(f"{name} errors", ", ".join(seen) or "0")

    if link := pcie(health.PCIE_GENERATION, health.PCIE_WIDTH):
        best = pcie(health.PCIE_GENERATION_MAX, health.PCIE_WIDTH_MAX)
        yield Fact("PCIe", link if best in ("", link) else f"{link}, of at most {best}")
    if (replays := rows.now.value(health.PCIE_REPLAYS, *card)) is not None:
        yield Fact("PCIe replays", amount(replays))
    yield from errors("PCIe", rows.totals(health.PCIE_ERRORS, card, "kind"))
    if states := rows.totals(health.NVLINK_STATE, card, "link"):
        # A link that sleeps wakes when it is needed.
        text = f"{sum(state in (1, 2) for state in states.values())} of {len(states)} usable"
        missing = [key for key, n in rows.totals(health.NVLINK_MISSING, card, "link").items() if n]
        note = f"{count(len(missing), 'NVLink')} missing" if missing else ""
        yield Fact("NVLinks", f"{text}; missing: {listing(missing)}" if missing else text, note)
    yield from errors("NVLink", rows.totals(health.NVLINK_ERRORS, card, "kind"))
    if fabric := _FABRIC_HEALTH.get(int(rows.now.value(health.FABRIC_HEALTH, *card) or 0)):
        yield Fact("Fabric", fabric)


def _xids(rows: RowsByGpu, card: GpuLabels) -> Iterator[Fact]:
    totals = rows.totals(xid.XID_ERRORS, card, "xid")
    last_seen = rows.totals(xid.XID_LAST_SEEN, card, "xid")
    for code in sorted(last_seen, key=last_seen.__getitem__, reverse=True):
        age = duration(max(1, round(rows.now.timestamp - last_seen[code])))
        times = count(totals.get(code, 1), "time")
        text = f"{xid.describe(int(code)).name}: {times}, last {age} ago"
        yield Fact(f"Xid {code}", text, f"Xid {code}")
    if totals and not last_seen:
        yield Fact("Seen", "None")
    if totals and rows.now.value(xid.KERNEL_LOG_READABLE) == 0:
        yield Fact("Kernel log", "Cannot be read, and some Xids appear only there")


def _identity(rows: RowsByGpu, card: GpuLabels) -> Iterator[Fact]:
    info = rows.labels(gpu.INFO, card)
    versions = next((labels for labels, _ in rows.now.rows(driver.NVML_INFO)), {})
    facts = (
        Fact("UUID", card.uuid, copy=True),
        Fact("Serial", info.get("serial", ""), copy=True),
        Fact("PCI address", info.get("pci_bus_id", ""), copy=True),
        Fact("Driver", info.get("driver_version", "")),
        Fact("CUDA", versions.get("cuda_version", "")),
        Fact("VBIOS", info.get("vbios_version", "")),
    )
    return (fact for fact in facts if fact.text)
