"""Why a pipeline's slowest items are slow: they are compared with its usual ones.

An item's excess is the time that it takes beyond the usual item. `comparison` chooses the items,
`excess` splits their excess by step and cause, `coincidence` gives some of it to a GPU or an
allocator, and `explanation` names the main cause.

The client keeps the items, since only it has its threads' clocks. The exporter compares them, since
only it sees the GPU and the other processes.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gpuvitals.catalog import pipelines
from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.diagnosis.report import Tail, TailCause
from gpuvitals.diagnosis.tail import coincidence, excess, explanation, views
from gpuvitals.diagnosis.tail.comparison import FEWEST_USUAL, Comparison, compare, usual_of
from gpuvitals.diagnosis.tail.ended_causes import positions_of_ended
from gpuvitals.diagnosis.tail.excess import Excess
from gpuvitals.diagnosis.tail.main_cause import Evidence
from gpuvitals.diagnosis.window import Window
from gpuvitals.segment import item_ring
from gpuvitals.segment.item_ring import Timing
from gpuvitals.snapshot import ITEMS, Timings

_EXPECTED_TO_VARY = ("loader", "checkpoint")
"""A loop waits for its loader only now and then, and the verdict already says what that costs."""
_OUTLIERS = 2
"""No item counts for more than the third slowest, so that one first request does not decide."""


@dataclass(frozen=True)
class PipelineTail:
    """A pipeline's tail, from which both the sentence and the metric are taken."""

    window: Window
    pipeline: PipelineLabels
    comparison: Comparison

    @cached_property
    def _passes(self) -> list[list[Excess]]:
        """The slow passes through stages that were kept apart from any item."""
        found, items_usual = [], self.comparison.usual
        since = min(timing.start for timing in self.comparison.slow)
        for name, timings in self.window.now.items[self.pipeline].timings.items():
            if name in (ITEMS, self.comparison.name):
                continue
            usual, _ = usual_of(timings, has_objective=False)
            if (item_ring.STAGE, name) in items_usual.steps:
                usual = items_usual
            if len(usual.timings) >= FEWEST_USUAL:
                found += [excess.of_timing(t, usual) for t in timings.slow if t.end > since]
        return list(filter(None, found))

    @cached_property
    def excesses(self) -> list[list[Excess]]:
        """Those of each slow item."""
        comparison = self.comparison
        items = [
            excess.with_passes(timing, excess.of_timing(timing, comparison.usual), self._passes)
            for timing in comparison.slow
        ]
        culprits = self._culprits(items)
        items = [excess.with_culprits(its, culprits) for its in items]
        for spells in coincidence.spells_of(self.window, self.pipeline, comparison):
            items = coincidence.attribute(items, spells, comparison, self._last_end)
        return items

    @property
    def _last_end(self) -> float:
        return max(t.end for t in (*self.comparison.slow, *self.comparison.usual.timings))

    def _culprits(self, items: Sequence[list[Excess]]) -> list[Excess]:
        everything = (each for its in (*self._passes, *items) for each in its)
        return list(filter(excess.may_hold_others_up, everything))

    def seconds_by_cause(self, start: float, end: float) -> dict[TailCause, float]:
        """The excess of the slow items that ended in that period.

        The kept items stand for the rest, by their weights. They are not saved, so the metric
        starts from zero when the exporter does.
        """
        comparison = self.comparison
        found: dict[TailCause, float] = defaultdict(float)
        compared: dict[TailCause, float] = defaultdict(float)
        for timing, its in zip(comparison.slow, self.excesses, strict=True):
            for each in its:
                compared[each.cause] += each.seconds * timing.slow_weight
                if start < timing.end <= end:
                    found[each.cause] += each.seconds * timing.slow_weight
        rest = sum(
            max(timing.seconds - comparison.usual.seconds, 0.0) * timing.slow_weight
            for timing in comparison.uncompared
            if start < timing.end <= end
        )
        for cause, seconds in compared.items():
            found[cause] += rest * seconds / sum(compared.values())
        return found

    def explained(self, bottleneck: str | None = None) -> Tail:
        """Without the items to look at."""
        comparison = self.comparison
        if not comparison.is_enough:
            return explanation.too_few(comparison)
        ended = positions_of_ended(comparison.slow, self.excesses)
        current: list[Excess] = []
        earlier: list[Excess] = []
        for position, its in enumerate(_weighted(comparison.slow, self.excesses)):
            (earlier if position in ended else current).extend(its)
        culprits = self._culprits(self.excesses)
        return explanation.explain(
            Evidence(self.window, self.pipeline, comparison, current, culprits, bottleneck), earlier
        )

    def tail(self, bottleneck: str | None) -> Tail:
        comparison = self.comparison
        excesses = self.excesses if comparison.is_enough else [[] for _ in comparison.slow]
        return replace(
            self.explained(bottleneck),
            slow_items=len(comparison.slow),
            slowest=views.slowest(comparison.slow, excesses, self.window.now),
            usual=views.usual(comparison.usual),
        )


def find_slow_items(
    window: Window, pipeline: PipelineLabels, *, as_of_last_item: bool = False
) -> PipelineTail | None:
    """None if the pipeline has no tail.

    A pipeline with no end-to-end items is judged by the passes through its worst stage. A loader or
    a checkpoint is left out of that unless it has an objective.
    """
    kept = window.now.items.get(pipeline)
    if not kept:
        return None
    at = _last_end(kept.timings) if as_of_last_item else window.now.monotonic
    of_stages = pipelines.STAGE_OBJECTIVE
    objectives = {of_stages.label("stage", key) for key in window.under(of_stages, pipeline)}
    if window.under(pipelines.PIPELINE_OBJECTIVE, pipeline):
        objectives.add(ITEMS)

    def compared(name: str) -> Comparison | None:
        return compare(name, kept.timings[name], at, has_objective=name in objectives)

    has_items = ITEMS in kept.timings
    if has_items and (of_items := compared(ITEMS)):
        return PipelineTail(window, pipeline, of_items)
    info, names = pipelines.STAGE_INFO, objectives & kept.timings.keys() - {ITEMS}
    if not has_items:
        stages = window.under(info, pipeline)
        varying = {
            info.label("stage", k) for k in stages if info.label("role", k) in _EXPECTED_TO_VARY
        }
        names |= kept.timings.keys() - varying
    found = filter(None, map(compared, sorted(names)))
    worst = max(found, key=lambda each: (each.late, each.is_enough, each.excess_rate), default=None)
    return PipelineTail(window, pipeline, worst) if worst else None


def _last_end(timings: Mapping[str, Timings]) -> float:
    return max((t.end for kept in timings.values() for t in (*kept.slow, *kept.usual)), default=0)


def _weighted(slow: Sequence[Timing], items: Sequence[list[Excess]]) -> Iterator[list[Excess]]:
    totals = [excess.total(its) for its in items]
    most = sorted(totals)[-_OUTLIERS - 1]
    for timing, its, seconds in zip(slow, items, totals, strict=True):
        weight = timing.slow_weight * min(most / seconds, 1) if seconds else 0.0
        yield [each._replace(seconds=each.seconds * weight) for each in its if weight]
