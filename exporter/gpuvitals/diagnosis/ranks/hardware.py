"""Compares one rank's GPU with those of the other ranks: its clock, and its links."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

from gpuvitals.catalog import gpu, health
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.catalog.labels import DeviceLabels, GpuLabels
from gpuvitals.diagnosis import clocks, load
from gpuvitals.diagnosis.ranks.job import Rank
from gpuvitals.diagnosis.report import RankCause
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import count, listing

READS = (
    *(gpu.UTILIZATION, gpu.CLOCK, gpu.THROTTLED_SECONDS, gpu.TEMPERATURE),
    *(gpu.MEMORY_TEMPERATURE, gpu.THERMAL_MARGIN),
)
"""The metrics that are read over a window."""
_SLOW_CLOCK = 0.75
"""A clock under this share of the others' is slow. A GPU that works is often a tenth slower than
one that only waits.
"""


class Trouble(NamedTuple):
    cause: RankCause
    reason: str
    advice: str


def slow_clocks(ranks: Sequence[Rank], window: Window) -> dict[Rank, float]:
    """The ranks whose GPU works at a much lower clock than the others', with the ratio."""
    lost = {rank: clocks.clock_lost(window, rank.card) for rank in ranks if rank.host.uuid}
    paces = {rank: 1 - share for rank, share in lost.items() if share is not None}
    usual = sorted(paces.values())[len(paces) // 2] if paces else 0.0
    return {rank: pace / usual for rank, pace in paces.items() if 0 < pace < _SLOW_CLOCK * usual}


def compare(
    odd: Rank, others: Sequence[Rank], window: Window, config: AlertConfig
) -> Trouble | None:
    name, now = f"GPU {odd.host.gpu}", window.now

    def values(read: Callable[[GpuLabels], float | None]) -> tuple[float, float]:
        theirs = [value for each in others if (value := read(each.card))]
        return read(odd.card) or 0.0, median(theirs) if theirs else 0.0

    if odd in slow_clocks([odd, *others], window):
        ours, theirs = values(lambda card: window.mean(gpu.CLOCK, (*card, "sm")))
        held = load.measure_gpu(window, DeviceLabels(odd.host.uuid, ""), config).slowdowns
        command = f"nvidia-smi -i {odd.host.gpu} -q -d CLOCK,POWER"
        advice = f"See if its clocks were left locked, or its power limit low ({command})."
        if held:
            advice = f"It is held down by {listing([*held])}: check its cooling and its power."
        reason = f"its {name} has a clock of {ours / 1e6:.0f} MHz, theirs {theirs / 1e6:.0f} MHz"
        return Trouble("gpu_clock", reason, advice)

    def nvlinks(card: GpuLabels) -> float | None:
        keys = window.latest(0).under(health.NVLINK_STATE, card)
        return sum(bool(now.value(health.NVLINK_STATE, *key)) for key in keys)

    for link, read in (
        ("PCIe lane", lambda card: now.value(health.PCIE_WIDTH, *card)),
        ("working NVLink", nvlinks),
    ):
        ours, theirs = values(read)
        if odd.host.gpu and ours < theirs and now.value(health.PCIE_WIDTH, *odd.card):
            return Trouble(
                "gpu_link",
                f"the link of its {name} has {count(ours, link)}, theirs {theirs:.0f}",
                f"Move the job off {name}, and have its link checked.",
            )
    return None
