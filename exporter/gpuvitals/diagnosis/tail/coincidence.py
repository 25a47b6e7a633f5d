"""Whether slow steps fall in a GPU's or an allocator's bad spells more often than by chance.

A spell is a time of throttling or of another process's work on a GPU, or of retries or growth in a
memory pool. The share of slow steps that overlap a spell must be `_ABOVE_CHANCE` above what steps
at random times would have, with odds under `_BY_CHANCE` of that being chance. So a GPU that is
throttled all the time explains no difference between items.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from gpuvitals.catalog import pipelines
from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.diagnosis.load import find_gpu
from gpuvitals.diagnosis.report import TailCause
from gpuvitals.diagnosis.tail.comparison import FEWEST_SLOW, Comparison, count_apart
from gpuvitals.diagnosis.tail.excess import Excess, total
from gpuvitals.diagnosis.window import Window
from gpuvitals.programs import UNKNOWN
from gpuvitals.segment import item_ring

Interval = tuple[float, float]
RETRIES, GROWTH = "retries of the GPU memory allocator", "new allocations of GPU memory"
THROTTLING = "throttling"
_BY_CHANCE = 0.01
_ABOVE_CHANCE = 0.2
_HALF, _NEARLY_ALL = 0.5, 0.8
_ALWAYS = 0.9
_WORTH_TESTING = 0.2
"""Of the longest step's excess. Slight delays in other steps would only thin the evidence."""
_GPU_GAP = 0.25
_REASONS = {
    "hw_thermal": "heat",
    "sw_thermal": "heat",
    "hw_power_brake": "the power brake",
    "hw_slowdown": "a hardware slowdown",
    "sw_power_cap": "its power limit",
}


class Spells(NamedTuple):
    cause: TailCause
    words: str
    intervals: Sequence[Interval]
    stages: frozenset[str] | None = None
    pid: int | None = None
    steady: bool = False
    """They have no gaps that are too short for the readings to show."""
    sure: bool = True

    def may_delay(self, excess: Excess) -> bool:
        # A thread that waits for a GPU either sleeps or spins.
        in_stage = excess.step.kind == item_ring.STAGE and excess.step.name in (self.stages or ())
        return (
            excess.cause in ("wait", "compute", "unknown")
            and not excess.detail
            and (in_stage or (self.stages is None and excess.timing.pid == self.pid))
        )


def spells_of(window: Window, pipeline: PipelineLabels, comparison: Comparison) -> Iterator[Spells]:
    now = window.now
    kept = now.items[pipeline]
    pids = {t.pid for each in kept.timings.values() for t in (*each.slow, *each.usual)}
    for words, field in ((RETRIES, "retries"), (GROWTH, "grown_bytes")):
        by_pid = defaultdict(list)
        for change in kept.pool_changes:
            if change.pid in pids and getattr(change, field):
                by_pid[change.pid].append((change.start, change.end))
        for pid, intervals in by_pid.items():
            yield Spells("allocator", words, intervals, pid=pid)

    stages = defaultdict(set)
    label = pipelines.STAGE_GPU_INFO.label
    for key in window.under(pipelines.STAGE_GPU_INFO, pipeline):
        stages[label("uuid", key)].add(label("stage", key))
    info = pipelines.STAGE_INFO
    ours = {info.label("program", key) for key in window.under(info, pipeline)}
    for uuid, names in stages.items():
        card, spells = find_gpu(now, uuid), kept.gpu_spells.get(uuid, ())
        name = f"GPU {card.gpu}" if card else uuid
        # In a container our processes have other ids, and then only their names tell them apart.
        found_ours = bool(pids & {*(p.pid for p in now.processes), *(s.pid for s in spells)})
        groups = defaultdict(list)
        for spell in spells:
            named = spell.program not in ("", UNKNOWN)
            if spell.reason:
                groups[f"{THROTTLING} of {name} by {_REASONS[spell.reason]}", True].append(spell)
            elif spell.pid not in pids and (found_ours or spell.program not in ours):
                who = spell.program if named else f"process {spell.pid}"
                groups[f"the work of {who} on {name}", found_ours or named].append(spell)
        for (words, sure), its in groups.items():
            recent = [spell for spell in its if spell.end > comparison.since]
            steady = sum((s.end - s.start) * (1 if s.steady else -1) for s in recent) > 0
            intervals = [(spell.start, spell.end) for spell in its]
            yield Spells("gpu", words, intervals, frozenset(names), steady=steady, sure=sure)


def attribute(
    items: list[list[Excess]], spells: Spells, comparison: Comparison, now: float
) -> list[list[Excess]]:
    """Gives the spells' cause to the excess that coincides with them.

    Where the coincidence may be chance, the cause becomes `unknown`. For a GPU it stays as it was
    if the slow items run a line that the usual ones do not.
    """
    suspects = _main_steps(items, spells)
    timeline = _Timeline(spells.intervals)
    hits = [each for each in suspects if timeline.overlaps(*each)]
    if not hits:
        return items
    length = median(end - start for start, end in suspects)
    chance = timeline.chance(length, min(comparison.since, min(suspects)[0]), now)
    usual = comparison.usual.timings
    if usual and sum(timing.start > comparison.since for timing in usual) < FEWEST_SLOW:
        # Nearly every item is slow by now, so the usual ones are from before.
        chance = min(chance, sum(timeline.overlaps(t.start, t.end) for t in usual) / len(usual))
    share = len(hits) / len(suspects)
    trials = count_apart(suspects, _GPU_GAP * (spells.cause == "gpu"))
    surprising = _at_least(round(share * trials), trials, max(chance, 0.05)) < _BY_CHANCE
    cause: TailCause = spells.cause
    if not (surprising and share - chance >= _ABOVE_CHANCE and spells.sure):
        # What is always there cannot be why some items are slower than others.
        suggestive = share >= _NEARLY_ALL or (share >= _HALF and share - chance >= _ABOVE_CHANCE)
        if not suggestive or (chance >= _ALWAYS and spells.steady):
            return items
        seen = [each for its in items for each in its if spells.may_delay(each) and each.step.sites]
        own_code = (each for each in seen if comparison.usual.never_runs(each.step))
        if spells.cause == "gpu" and total(own_code) > _NEARLY_ALL * total(seen):
            return items
        cause = "unknown"
    return [
        [
            each._replace(cause=cause, detail=spells.words)
            if spells.may_delay(each) and timeline.overlaps(each.start, each.end)
            else each
            for each in its
        ]
        for its in items
    ]


def _main_steps(items: Iterable[list[Excess]], spells: Spells) -> list[Interval]:
    found = set()
    for its in items:
        if suspects := list(filter(spells.may_delay, its)):
            main = max(suspects, key=lambda each: each.seconds)
            if total(suspects) >= _WORTH_TESTING * total(e for e in its if e.cause != "queue"):
                found.add((main.start, main.end))
    return sorted(found)


class _Timeline:
    def __init__(self, intervals: Iterable[Interval]) -> None:
        self._intervals = sorted(intervals)
        self._latest_ends = list(accumulate((end for _, end in self._intervals), max))

    def overlaps(self, start: float, end: float) -> bool:
        begun = bisect_left(self._intervals, (end,))
        return begun > 0 and self._latest_ends[begun - 1] > start

    def chance(self, length: float, start: float, end: float) -> float:
        """That a step of this length, at a random time in the period, overlaps one of them."""
        covered, at = 0.0, start
        for first, last in self._intervals:
            first, last = max(first - length, at), min(last, end)
            if last > first:
                covered, at = covered + last - first, last
        return covered / (end - start) if end > start else 1.0


def _at_least(hits: int, trials: int, chance: float) -> float:
    return sum(
        math.comb(trials, k) * chance**k * (1 - chance) ** (trials - k)
        for k in range(hits, trials + 1)
    )
