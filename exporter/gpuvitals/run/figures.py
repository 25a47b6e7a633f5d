"""The figures that runs are compared by, each with the range in which it could as well have been.

One run is one sample, so the ranges come from within it: from the spread and the number of its
items, the width of the histogram's buckets, and the time that other programs kept it from a core.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gpuvitals.catalog import pipelines
from gpuvitals.diagnosis.report import Verdict
from gpuvitals.diagnosis.verdict import FEWEST_SECONDS
from gpuvitals.histogram import Histogram, upper_edge
from gpuvitals.run.results import Figure
from gpuvitals.snapshot import Snapshot

_SIGMAS = 2.58
"""Chance takes a figure further than this many standard errors in one run of a hundred."""
_FEWEST_ITEMS = 5
_FEWEST_SLOWER = 3
"""A quantile is judged once this many items are slower: a p99 from 300 items."""
_QUANTILES = {"p50_seconds": 0.5, "p95_seconds": 0.95, "p99_seconds": 0.99}
_LEADING_ROLES = ("step", "handler", "task")

_FEW_ITEMS = "too few items"
_SPREAD = "its items vary too much"
_BUSY = "other programs used the cores"
_HAS_ROOM = "its input may have set the pace"
_A_WAIT = "a wait, which also grows when the step gets faster"


class _Contention(NamedTuple):
    seconds: float
    """That the pipeline's threads waited for a core, as far as other programs can be the cause."""
    share: float
    """The most that this can have taken off the pipeline's pace."""


def pipeline_figures(
    verdict: Verdict, last: Snapshot, seconds: float, others_cpu: float
) -> Iterator[Figure]:
    """`last` has the run's totals. `others_cpu` is the CPU time of all other programs meanwhile."""
    contention = _contention(verdict, last, seconds, others_cpu)
    # With workers, a loader only waits for them. Without, its time is the loading itself.
    loads_itself = bool(verdict.loaders) and not any(each.workers for each in verdict.loaders)
    by_stage: dict[str | None, list[Figure]] = {None: [_run_time(verdict, seconds, contention)]}
    if whole := last.histogram(pipelines.PIPELINE_DURATION, verdict.key):
        by_stage[None] += _times(whole, _delay(whole, None, contention, seconds))
    leading = _leading_stage(verdict)
    for stage in verdict.stages:
        labels = (*verdict.key, stage.stage)
        observed = last.histogram(pipelines.STAGE_DURATION, labels)
        if not (observed and observed.observations):
            continue
        cpu = last.value(pipelines.STAGE_CPU, *labels) if stage.split else None
        figures = list(_times(observed, _delay(observed, cpu, contention, seconds)))
        if stage.role == "loader" and not loads_itself:
            figures = [replace(each, low=None, high=None, doubt=_A_WAIT) for each in figures]
        if stage.stage == leading and stage.items_per_second:
            figures.insert(0, _throughput(verdict, stage.items_per_second, observed, contention))
        by_stage[stage.stage] = [*figures, _errors(stage.errors, observed.observations)]
    for name, figures in by_stage.items():
        for each in figures:
            yield replace(each, pipeline=verdict.pipeline, variant=verdict.variant, stage=name)


def _contention(verdict: Verdict, last: Snapshot, seconds: float, others_cpu: float) -> _Contention:
    detail = last.details.get(verdict.key)
    sampled = list(detail.code.values()) if detail else []
    stages = [(*verdict.key, stage.stage) for stage in verdict.stages]
    timed = [last.value(pipelines.STAGE_CORE_WAIT, *stage) or 0.0 for stage in stages]
    # Stages run inside each other, so their sum is used only where there are no stack samples.
    waited = max([sum(times.core_wait for times in sampled), *timed]) if sampled else sum(timed)
    if not waited:
        return _Contention(0.0, 0.0)
    worked = max(
        [sum(times.cpu for times in sampled)]
        + [last.value(pipelines.STAGE_CPU, *stage) or 0.0 for stage in stages]
    )
    # On a machine that is otherwise idle, a program that waits for cores does that to itself.
    caused = min(waited, others_cpu * max((waited + worked) / seconds, 1))
    return _Contention(caused, min(caused / seconds, caused / (waited + worked), 0.99))


def _delay(observed: Histogram, cpu: float | None, lost: _Contention, seconds: float) -> float:
    """The most that waits for a core can have added to the mean item.

    An item also waits for other threads that wait for a core. Only its own CPU time is safe.
    """
    # Items that have no thread of their own share one, so each wait holds up all in flight.
    held_up = max(observed.sum / seconds, 1) if cpu is None else 1
    delay = min(lost.seconds * held_up, max(observed.sum - (cpu or 0), 0))
    return delay / max(observed.observations, 1)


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
    return replace(figure, low=max(low - delay, 0.0), high=high, doubt=_BUSY if busy else doubt)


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


def _throughput(verdict: Verdict, rate: float, observed: Histogram, lost: _Contention) -> Figure:
    items = round(rate * verdict.window_seconds)
    figure = Figure(figure="items_per_second", value=rate, items=items, doubt=_FEW_ITEMS)
    if items < _FEWEST_ITEMS or verdict.window_seconds < FEWEST_SECONDS:
        return figure
    # The window's edges cut through an item each.
    error = 2 / items + _error_of_mean(observed) * observed.observations / (observed.sum or 1)
    figure = replace(figure, low=rate / (1 + error), doubt=_HAS_ROOM)
    if not _sets_its_own_pace(verdict):
        return figure
    doubt = _BUSY if lost.share > error else _SPREAD
    return replace(figure, high=rate * (1 + error) / (1 - lost.share), doubt=doubt)


def _run_time(verdict: Verdict, seconds: float, lost: _Contention) -> Figure:
    """With the number of all items, since it compares only between runs that did the same work."""
    counts = [stage.latency.count for stage in verdict.stages if stage.latency]
    figure = Figure(figure="run_seconds", value=seconds, high=seconds, items=sum(counts))
    if not _sets_its_own_pace(verdict):
        return replace(figure, doubt=_HAS_ROOM)
    return replace(figure, low=seconds * (1 - lost.share), doubt=_BUSY)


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
