"""The figures that runs are compared by, each with its range of uncertainty.

One run is one sample, so the ranges come from within it: from the spread and the number of its
items, the width of the histogram's buckets, and the time that other programs kept it from a core.

A figure whose range lacks an end cannot count as a regression. A mean needs 5 items, a p50 10, a
p95 60 and a p99 300. Throughput, run time and CPU time need a run with a bottleneck, since the
input sets the pace of any other run. The error rate is always judged.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from gpuvitals.catalog import pipelines
from gpuvitals.diagnosis.report import Verdict
from gpuvitals.diagnosis.verdict import FEWEST_SECONDS
from gpuvitals.histogram import Histogram, upper_edge
from gpuvitals.run.contention import Contention
from gpuvitals.run.results import Figure
from gpuvitals.snapshot import Snapshot

_SIGMAS = 2.58
"""Chance takes a figure further than this many standard errors in one run of a hundred."""
_FEWEST_ITEMS = 5
_FEWEST_SLOWER = 3
"""A quantile is judged once this many items are slower: a p99 from 300 items."""
_QUANTILES = {"p50_seconds": 0.5, "p95_seconds": 0.95, "p99_seconds": 0.99}
_BETWEEN_RUNS = 1.15
"""A run's total has no spread to go by. The same work can differ this much for no visible cause."""
_LEADING_ROLES = ("step", "handler", "task")

_FEW_ITEMS = "too few items"
_SPREAD = "its items vary too much"
_BUSY = "other programs used the cores"
_HAS_ROOM = "its input may have set the pace"
_A_WAIT = "a wait, which also grows when the step gets faster"


def pipeline_figures(
    verdict: Verdict, last: Snapshot, seconds: float, contention: Contention
) -> Iterator[Figure]:
    """`last` has the totals of the run, which took `seconds`."""
    # With workers, a loader only waits for them. Without, its time is the loading itself.
    loads_itself = bool(verdict.loaders) and not any(each.workers for each in verdict.loaders)
    by_stage: dict[str | None, list[Figure]] = {}
    if whole := last.histogram(pipelines.PIPELINE_DURATION, verdict.key):
        by_stage[None] = list(_times(whole, contention.delay(whole, None, seconds)))
    timed = {
        stage.stage: observed
        for stage in verdict.stages
        if (observed := last.histogram(pipelines.STAGE_DURATION, (*verdict.key, stage.stage)))
        and observed.observations
    }
    leading = _leading_stage(verdict)
    for stage in verdict.stages:
        if not (observed := timed.get(stage.stage)):
            continue
        cpu = last.value(pipelines.STAGE_CPU, *verdict.key, stage.stage) if stage.split else None
        figures = list(_times(observed, contention.delay(observed, cpu, seconds)))
        if stage.role == "loader" and not loads_itself:
            figures = [replace(each, low=None, high=None, doubt=_A_WAIT) for each in figures]
        if stage.stage == leading and stage.items_per_second:
            figures.insert(
                0, _throughput(verdict, stage.items_per_second, timed.values(), contention)
            )
        by_stage[stage.stage] = [*figures, _errors(stage.errors, observed.observations)]
    for name, figures in by_stage.items():
        for each in figures:
            yield replace(each, pipeline=verdict.pipeline, variant=verdict.variant, stage=name)


def run_figures(
    verdicts: Sequence[Verdict], last: Snapshot, seconds: float, contention: Contention
) -> Iterator[Figure]:
    """Its time and its CPU time, which compare only between runs with the same number of items.

    They go under the first pipeline's name, so that they are never compared with another program's.
    """
    items = sum(stage.latency.count for each in verdicts for stage in each.stages if stage.latency)
    cpu = sum(last.family(pipelines.PROGRAM_CPU).values())
    paced = any(map(_sets_its_own_pace, verdicts))
    for name, value, low in (
        ("run_seconds", seconds, seconds * (1 - contention.share)),
        # This shows more work even when a busy machine has blurred every other figure.
        ("run_cpu_seconds", cpu, cpu * (1 - contention.share) if contention.spins else cpu),
    ):
        if verdicts and value:
            yield Figure(
                pipeline=verdicts[0].pipeline,
                variant=verdicts[0].variant,
                figure=name,
                value=value,
                low=low / _BETWEEN_RUNS if paced else None,
                high=value,
                items=items,
                doubt=_BUSY if paced else _HAS_ROOM,
            )


def _times(observed: Histogram, delay: float) -> Iterator[Figure]:
    if not (items := observed.observations):
        return
    mean = Figure(figure="mean_seconds", value=observed.sum / items, items=items, doubt=_FEW_ITEMS)
    if items >= _FEWEST_ITEMS:
        error = _error_of_mean(observed)
        mean = _within(mean, mean.value - error, mean.value + error, delay, _SPREAD)
    yield mean
    for name, share in _QUANTILES.items():
        # Which item is the quantile is a matter of chance, by this many places either way.
        places = _SIGMAS * math.sqrt(items * share * (1 - share)) + 0.5
        first = _bucket_at(observed, math.floor(share * items - places))
        last = _bucket_at(observed, min(math.ceil(share * items + places), items))
        if round(items * (1 - share), 6) < _FEWEST_SLOWER:
            last = None
        yield _within(
            Figure(figure=name, value=observed.quantile(share) or 0.0, items=items),
            None if first is None else upper_edge(first - 1),
            None if last is None else upper_edge(last),
            delay / (1 - share),  # All of the waits may have fallen on the slowest items.
            _FEW_ITEMS if None in (first, last) else _SPREAD,
        )


def _within(
    figure: Figure, low: float | None, high: float | None, delay: float, doubt: str
) -> Figure:
    if low is None or high is None:
        return replace(figure, doubt=doubt)
    busy = delay > figure.value - low
    low *= max(1 - delay / figure.value, 0) if figure.value else 0
    return replace(figure, low=max(low, 0.0), high=high, doubt=_BUSY if busy else doubt)


def _error_of_mean(observed: Histogram) -> float:
    items, mean = observed.observations, observed.sum / observed.observations
    squares = sum(
        count * (math.sqrt(upper_edge(bucket - 1) * upper_edge(bucket)) - mean) ** 2
        for bucket, count in observed.buckets.items()
    )
    # Close to Student's t, which widens the range for few items.
    return _SIGMAS * (1 + 4 / items) * math.sqrt(squares / max(items - 1, 1) / items)


def _bucket_at(observed: Histogram, place: int) -> int | None:
    """Of the item in that place, counted from 1 for the quickest."""
    seen = 0
    for bucket, count in sorted(observed.buckets.items()):
        if seen < place <= (seen := seen + count):
            return bucket
    return None


def _leading_stage(verdict: Verdict) -> str | None:
    """The stage whose items stand for the pipeline's: its steps or requests, or else its last."""
    stages = [stage for stage in verdict.stages if stage.latency]
    by_role = (stage for role in _LEADING_ROLES for stage in stages if stage.role == role)
    if leading := next(by_role, None):
        return leading.stage
    # A stage that few items reach, such as a checkpoint, says little about the pace.
    counts = {stage.stage: stage.latency.count for stage in stages if stage.latency}
    common = [name for name, count in counts.items() if count >= max(counts.values()) / 2]
    return common[-1] if common else None


def _throughput(
    verdict: Verdict, rate: float, stages: Collection[Histogram], contention: Contention
) -> Figure:
    items = round(rate * verdict.window_seconds)
    figure = Figure(figure="items_per_second", value=rate, items=items, doubt=_FEW_ITEMS)
    if items < _FEWEST_ITEMS or verdict.window_seconds < FEWEST_SECONDS:
        return figure
    # The window's edges cut through an item each. A stage's spread counts by its share of the time.
    many = [each for each in stages if each.observations >= _FEWEST_ITEMS]
    spread = max((_error_of_mean(each) * each.observations for each in many), default=0)
    error = 2 / items + spread / (max(each.sum for each in stages) or 1)
    figure = replace(figure, low=rate / (1 + error), doubt=_HAS_ROOM)
    if not _sets_its_own_pace(verdict):
        return figure
    doubt = _BUSY if contention.share > error else _SPREAD
    return replace(figure, high=rate * (1 + error) / (1 - contention.share), doubt=doubt)


def _sets_its_own_pace(verdict: Verdict) -> bool:
    return verdict.state == "bottleneck"


def _errors(errors: int, items: int) -> Figure:
    """A stage that fails at once looks fast. The range is Wilson's."""
    share, weight = min(errors / items, 1), _SIGMAS**2 / items
    middle = (share + weight / 2) / (1 + weight)
    error = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Figure(
        figure="error_ratio",
        value=share,
        low=max(middle - error, 0.0),
        high=middle + error,
        items=items,
        doubt=_FEW_ITEMS,
    )
