"""Which items are slow, which are usual, and whether that amounts to a tail.

With an objective, the slow items are those over the pipeline's or over a stage's. They are no tail
if they are rarer than `_RAREST` and do not recur, as after a warm-up.

With no objective, they are those that `slow_from` calls slow, or the slowest 5% if there are over
twice that many. They are a tail only if they are at least `_RAREST` of all items, add
`_SMALLEST_EXCESS` to the time of all items, and come from `_FEWEST_APART` separate moments.

The slow items of the last minute are compared, or else the last `_WANTED` of the past hour. The
tail goes once several more were due and none came.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from gpuvitals.segment.code import Site
from gpuvitals.segment.item_ring import QUEUE, Parts, Step, Timing
from gpuvitals.segment.slowness import slow_from, weighted_median, weighted_quantile
from gpuvitals.snapshot import MOST_SLOW, Timings

FEWEST_SLOW = 5
FEWEST_USUAL = 3
_FEWEST_APART = 3
"""Without an objective, slow items that all overlap are one hiccup, and no tail."""
_WANTED, _MOST_COMPARED = 12, 64
_RECENT_SECONDS, _OLDEST_SECONDS = 60.0, 3600.0
_RAREST = 0.005
"""Fewer slow items than this share of all are far from showing in the p99."""
_SMALLEST_EXCESS = 0.03
"""Without an objective, as a share of the time of all items."""
_SLOWEST_FEW = 0.05
_GONE_AFTER_GAPS = 6
_SPELL_GAP = 2.0
"""Slow items within this many seconds may all be from one event, such as a start-up."""

StepKey = tuple[int, str]


class Usual:
    """The medians of the items that are not slow."""

    def __init__(self, timings: Sequence[Timing]) -> None:
        self.timings = timings
        self.seconds = weighted_median([(t.seconds, t.sample_weight) for t in timings])

    @cached_property
    def steps(self) -> dict[StepKey, Step]:
        return median_steps(self.timings)

    @cached_property
    def sizes(self) -> dict[StepKey, list[tuple[float, float]]]:
        """Each one's input size and its own seconds in the step."""
        found = defaultdict(list)
        for timing in self.timings:
            for step in timing.steps:
                if size := input_size(timing, step):
                    found[step.kind, step.name].append((size, step.own))
        return found

    def never_runs(self, step: Step) -> bool:
        """Whether the step's main line is one that enough of these have been seen not to run."""
        seen = [each for each in self._all_steps.get((step.kind, step.name), ()) if each.sites]
        lines = {each.site[:3] for other in seen for each in other.sites}
        return (
            bool(step.sites) and len(seen) >= FEWEST_USUAL and step.sites[0].site[:3] not in lines
        )

    def seconds_at(self, key: StepKey, site: Site) -> float:
        seen = [step for step in self._all_steps.get(key, ()) if step.sites]
        total = sum(each.seconds for step in seen for each in step.sites if each.site == site)
        return total / len(seen) if seen else 0.0

    @cached_property
    def _all_steps(self) -> dict[StepKey, list[Step]]:
        return _by_key(self.timings)


def median_steps(timings: Sequence[Timing]) -> dict[StepKey, Step]:
    """Those that most of the items have."""
    return {
        key: _medians(steps)
        for key, steps in _by_key(timings).items()
        if 2 * len(steps) > len(timings)
    }


def _by_key(timings: Sequence[Timing]) -> dict[StepKey, list[Step]]:
    steps = defaultdict(list)
    for timing in timings:
        for step in timing.steps:
            steps[step.kind, step.name].append(step)
    return steps


def input_size(timing: Timing, step: Step) -> float:
    """The first size that an item was given stands for the steps that have none."""
    sizes = (each.size for each in (step, *timing.steps) if each.kind != QUEUE)
    return next(filter(None, sizes), 0.0)


def _medians(steps: Sequence[Step]) -> Step:
    start, seconds, own, size = map(median, zip(*(step[2:6] for step in steps), strict=True))
    parts = Parts._make(map(median, zip(*(step.parts for step in steps), strict=True)))
    return Step(steps[0].kind, steps[0].name, start, seconds, own, size, parts)


@dataclass(frozen=True)
class Comparison:
    name: str
    """The stage whose passes are compared, or ITEMS."""
    slow: Sequence[Timing]
    """The recent ones, the oldest first."""
    usual: Usual
    since: float
    """No other slow item is known to have ended after this time."""
    uncompared: Sequence[Timing]
    """Slow items that are recent too, where there are more than need comparing."""
    excess_rate: float
    """Seconds of excess in each second."""

    @property
    def late(self) -> bool:
        return any(timing.late for timing in self.slow)

    @property
    def is_enough(self) -> bool:
        return len(self.slow) >= FEWEST_SLOW and len(self.usual.timings) >= FEWEST_USUAL


def usual_of(timings: Timings, *, has_objective: bool) -> tuple[Usual, float]:
    """Also gives the seconds above which an item is slow even though it is not late."""
    everything = Usual(timings.usual)
    if has_objective or not timings.usual:
        return everything, float("inf")
    limit = slow_from(everything.seconds)
    return Usual([timing for timing in timings.usual if timing.seconds <= limit]), limit


def compare(name: str, timings: Timings, now: float, *, has_objective: bool) -> Comparison | None:
    """None if there is no tail."""
    if not timings.slow:
        return None
    usual, limit = usual_of(timings, has_objective=has_objective)
    known = (*timings.slow, *(timing for timing in timings.usual if not timing.slow))
    slow = sorted((t for t in known if t.late or t.seconds > limit), key=lambda t: t.end)
    recent = sum(timing.end > now - _RECENT_SECONDS for timing in slow)
    chosen = [t for t in slow[-max(recent, _WANTED) :] if t.end > now - _OLDEST_SECONDS]
    if not chosen or _has_gone(chosen, usual, now):
        return None

    began = min(timing.start for timing in known)
    if len(chosen) < len(slow):
        began = slow[-len(chosen) - 1].end
    elif len(timings.slow) >= MOST_SLOW:
        began = min(timing.end for timing in timings.slow)
    span = max(max(timing.end for timing in known) - began, 1e-3)
    slow_rate = sum(timing.slow_weight for timing in chosen) / span
    rate = slow_rate + _rate(usual.timings, began, span)
    excess_rate = sum(t.slow_weight * max(t.seconds - usual.seconds, 0) for t in chosen) / span
    if any(timing.late for timing in chosen):
        recurs = count_apart([(timing.start, timing.end) for timing in chosen], _SPELL_GAP) > 1
        if slow_rate < _RAREST * rate and not (recurs and len(chosen) >= FEWEST_SLOW):
            return None
    elif (
        slow_rate < _RAREST * rate
        or excess_rate < _SMALLEST_EXCESS * rate * usual.seconds
        or count_apart([(timing.start, timing.end) for timing in chosen]) < _FEWEST_APART
    ):
        return None
    elif slow_rate > 2 * _SLOWEST_FEW * rate and len(chosen) > _WANTED:
        weighted = [(timing.seconds, timing.slow_weight) for timing in chosen]
        lowest = weighted_quantile(weighted, 1 - _SLOWEST_FEW * rate / slow_rate)
        lowest = min(lowest, sorted(weighted)[-_WANTED][0])
        chosen = [timing for timing in chosen if timing.seconds >= lowest]
    uncompared, compared = chosen[:-_MOST_COMPARED], chosen[-_MOST_COMPARED:]
    since = uncompared[-1].end if uncompared else began
    return Comparison(name, compared, usual, since, uncompared, excess_rate)


def count_apart(intervals: Sequence[tuple[float, float]], gap: float = 0.0) -> int:
    """How many of them there are, if each must begin that long after the last has ended."""
    count, free_from = 0, float("-inf")
    for start, end in sorted(intervals, key=lambda interval: interval[1]):
        if start >= free_from:
            count, free_from = count + 1, end + gap
    return count


def _has_gone(slow: Sequence[Timing], usual: Usual, now: float) -> bool:
    """Several more were due by now, and the items since have all been usual."""
    last = slow[-1].end
    gap = (last - slow[0].end) / max(len(slow) - 1, 1) if len(slow) > 1 else 0.0
    since = _rate(usual.timings, last, max(now - last, 1e-3)) * (now - last)
    quiet = now - last > max(_RECENT_SECONDS, _GONE_AFTER_GAPS * gap)
    return quiet and (since >= 1 / _RAREST / 2 or now - last > _RECENT_SECONDS * 10)


def _rate(usual: Sequence[Timing], began: float, span: float) -> float:
    """Items a second. The sample may reach less far back than the slow items do."""
    oldest = min((timing.start for timing in usual), default=began)
    if oldest > began:
        began, span = oldest, max(began + span - oldest, 1e-3)
    return sum(timing.sample_weight for timing in usual if timing.end >= began) / span
