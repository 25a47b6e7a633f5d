"""Judges a run against its baseline.

A figure is worse if its whole range is past the baseline's range by more than the tolerance, plus
the slack in `KINDS`. The ranges are first widened by any difference in the speed of the cores. Run
time and CPU time are compared only if both runs succeeded and had the same number of items.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpuvitals.diagnosis.words import (
    amount,
    count,
    duration,
    listing,
    percent,
    pipeline_title,
    size,
)
from gpuvitals.reports.baselines import JITTER_SECONDS
from gpuvitals.run.baseline import Baseline, is_judged
from gpuvitals.run.results import Change, Comparison, Figure, Outcome, RunReport


class Kind(NamedTuple):
    name: str
    spell: Callable[[float], str]
    slack: float
    """A difference that is allowed on top of the tolerance, however small the figure is."""


KINDS = {
    "items_per_second": Kind("throughput", lambda rate: f"{amount(rate)}/s", 0),
    "run_seconds": Kind("run time", duration, 1),
    "run_cpu_seconds": Kind("CPU time", duration, 0.5),
    "mean_seconds": Kind("mean", duration, 0.0002),
    "p50_seconds": Kind("p50", duration, 0.0002),
    "p95_seconds": Kind("p95", duration, JITTER_SECONDS),
    "p99_seconds": Kind("p99", duration, JITTER_SECONDS),
    "error_ratio": Kind("error rate", lambda share: f"{amount(100 * share)}%", 0),
    "peak_memory_bytes": Kind("peak memory", size, 32 << 20),
    "peak_gpu_memory_bytes": Kind("peak GPU memory", size, 32 << 20),
}
_NOTICEABLE = 0.1
_FASTER = "the pipeline as a whole is faster"
_OF_THE_RUN = ("run_seconds", "run_cpu_seconds")
_Pair = tuple[Figure, Figure]
"""The baseline's, and this run's."""


def compare(baseline: Baseline, report: RunReport, tolerance: float) -> Comparison:
    earlier = _under_todays_variants(baseline.figures, report.figures)
    succeeded = report.ending.exit_code == 0 and not report.ending.interrupted_by
    pairs = _pairs(earlier, report.figures, both_succeeded=baseline.succeeded and succeeded)
    if not any(now.pipeline for _, now in pairs):
        pairs = []  # The baseline is of another program, so even its memory is not compared.
    slower = _core_slowdown(baseline, report)
    pairs = [(_widened(before, 1 / slower), _widened(now, slower)) for before, now in pairs]
    faster = {_pipeline(now) for before, now in pairs if _is_faster(before, now)}
    changes = [_change(*pair, tolerance, _pipeline(pair[1]) in faster) for pair in pairs]
    judged = [c for c, pair in zip(changes, pairs, strict=True) if all(map(is_judged, pair))]
    comparison = Comparison(
        outcome="incomparable",
        summary=f"Cannot compare with the baseline: {_why_not(earlier, report.figures)}.",
        notes=(*_came_and_went(earlier, report.figures), *_circumstances(baseline, report)),
        tolerance=tolerance,
        baseline_started=baseline.started,
        baseline_verdicts=baseline.verdicts,
        changes=tuple(changes),
    )
    if worse := [change for change in changes if change.outcome == "worse"]:
        return replace(comparison, outcome="worse", summary=f"Regression: {_sentence(worse)}.")
    if not any(change.pipeline for change in judged):
        return comparison
    unsure = [each for each in judged if each.outcome == "unsure" and each.doubt != _FASTER]
    if seeming := list(filter(_is_loss, unsure)):
        summary = f"No clear regression, but {_sentence(seeming)}; {seeming[0].doubt}."
        return replace(comparison, outcome="unsure", summary=summary)
    if better := [change for change in changes if change.outcome == "better"]:
        summary = f"Better than the baseline: {_sentence(better)}."
        return replace(comparison, outcome="better", summary=summary)
    if max(baseline.contention_ratio, 1 - slower) > max(tolerance, _NOTICEABLE):
        summary = "No clear regression, but the baseline's machine was slower, which can hide one."
        return replace(comparison, outcome="unsure", summary=summary)
    summary = f"No regression against the baseline, at a tolerance of {percent(tolerance)}."
    return replace(comparison, outcome="same", summary=summary)


def subject(change: Change) -> str:
    """Such as `p99 of resize`."""
    name = KINDS[change.figure].name
    if change.stage is not None:
        return f"{name} of {change.stage}"
    return f"end-to-end {name}" if change.pipeline and change.figure not in _OF_THE_RUN else name


def _pipeline(figure: Figure) -> str | None:
    return figure.pipeline and pipeline_title(figure.pipeline, figure.variant or "default")


def _under_todays_variants(earlier: Sequence[Figure], now: Sequence[Figure]) -> list[Figure]:
    """A pipeline that has one variant in each run is compared, whatever the variants' names."""

    def variants(figures: Sequence[Figure], pipeline: str | None) -> list[str | None]:
        return list({each.variant for each in figures if each.pipeline == pipeline})

    renamed = {}
    for pipeline in {each.pipeline for each in now}:
        if len(todays := variants(now, pipeline)) == len(variants(earlier, pipeline)) == 1:
            renamed[pipeline] = todays[0]
    return [replace(each, variant=renamed.get(each.pipeline, each.variant)) for each in earlier]


def _pairs(earlier: Sequence[Figure], now: Sequence[Figure], both_succeeded: bool) -> list[_Pair]:
    by_key = {(_pipeline(each), each.stage, each.figure): each for each in earlier}
    pairs = []
    for figure in now:
        before = by_key.get((_pipeline(figure), figure.stage, figure.figure))
        if not before or (figure.figure == "error_ratio" and not (figure.value or before.value)):
            continue
        if figure.figure in _OF_THE_RUN and not (both_succeeded and before.items == figure.items):
            figure = replace(figure, low=None, high=None, doubt="the runs did different work")
        pairs.append((before, figure))
    return sorted(pairs, key=lambda pair: pair[1].figure != "items_per_second")


def _core_slowdown(baseline: Baseline, report: RunReport) -> float:
    """How many times as long the same work took in this run. Under 1, its cores were faster."""
    if not (baseline.probe_seconds and report.probe_seconds):
        return 1.0
    return min(max(report.probe_seconds / baseline.probe_seconds, 0.5), 2)


def _widened(figure: Figure, slower: float) -> Figure:
    """Its range takes in what it might have been on the faster cores of the other run."""
    if slower <= 1 or figure.low is None or figure.high is None:
        return figure
    doubt = "the cores' speed differed" if slower > 1 + _NOTICEABLE else figure.doubt
    if figure.figure == "items_per_second":
        return replace(figure, high=figure.high * slower, doubt=doubt)
    if figure.figure.endswith("_seconds"):
        return replace(figure, low=figure.low / slower, doubt=doubt)
    return figure


def _is_faster(before: Figure, now: Figure) -> bool:
    if now.figure == "items_per_second":
        return now.value > (before.high or now.value)
    return now.figure == "run_seconds" and (now.high or math.inf) < (before.low or 0)


def _change(before: Figure, now: Figure, tolerance: float, pipeline_is_faster: bool) -> Change:
    def exceeds(larger: float | None, smaller: float | None) -> bool:
        if larger is None or smaller is None:
            return False
        if now.figure == "items_per_second":
            return smaller < larger * (1 - tolerance)
        return larger > smaller * (1 + tolerance) + KINDS[now.figure].slack

    rose, fell = exceeds(now.low, before.high), exceeds(before.low, now.high)
    unbounded = [each for each in (now, before) if None in (each.low, each.high)]
    outcome: Outcome = "unsure"
    if rose or fell:
        outcome = "better" if rose == (now.figure == "items_per_second") else "worse"
    elif not (unbounded or exceeds(now.value, before.value) or exceeds(before.value, now.value)):
        outcome = "same"
    doubt = (unbounded or [max(now, before, key=_width)])[0].doubt
    # More workers often take longer for each item, and still finish more of them.
    of_a_part = now.figure == "run_cpu_seconds" or (now.stage and now.figure.endswith("_seconds"))
    if outcome == "worse" and pipeline_is_faster and of_a_part:
        outcome, doubt = "unsure", _FASTER
    return Change(
        pipeline=now.pipeline,
        variant=now.variant,
        stage=now.stage,
        figure=now.figure,
        baseline=before.value,
        now=now.value,
        outcome=outcome,
        doubt=doubt if outcome == "unsure" else None,
    )


def _width(figure: Figure) -> float:
    return (figure.high or 0) - (figure.low or 0)


def _is_loss(change: Change) -> bool:
    return (change.now < change.baseline) == (change.figure == "items_per_second")


def _sentence(changes: Sequence[Change]) -> str:
    first, spell = changes[0], KINDS[changes[0].figure].spell
    more = f" ({count(len(changes) - 1, 'more figure')} too)" if len(changes) > 1 else ""
    return f"the {subject(first)} is {spell(first.now)}, and was {spell(first.baseline)}{more}"


def _titles(figures: Sequence[Figure]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(_pipeline, figures))))


def _why_not(earlier: Sequence[Figure], now: Sequence[Figure]) -> str:
    before, today = _titles(earlier), _titles(now)
    if not today:
        return "this run timed nothing"
    if not set(before) & set(today):
        return f"it is of {listing(before)}, and this run of {listing(today)}"
    return "no stage has enough items in both runs"


def _came_and_went(earlier: Sequence[Figure], now: Sequence[Figure]) -> Iterator[str]:
    def stages(figures: Sequence[Figure], title: str) -> list[str]:
        timed = (each for each in figures if each.figure == "mean_seconds")
        return [each.stage or "end to end" for each in timed if _pipeline(each) == title]

    shared = [title for title in _titles(now) if title in _titles(earlier)]
    for where, one, other in (("this run", now, earlier), ("the baseline", earlier, now)):
        if shared and (alone := [title for title in _titles(one) if title not in shared]):
            yield f"Pipelines that only {where} has: {listing(alone)}."
        for title in shared:
            known = stages(other, title)
            if alone := [stage for stage in stages(one, title) if stage not in known]:
                yield f"Stages of {title} that only {where} has: {listing(alone, 12)}."


def _circumstances(baseline: Baseline, report: RunReport) -> Iterator[str]:
    if not baseline.succeeded:
        yield f"In the baseline, {baseline.ending[:1].lower()}{baseline.ending[1:]}"
    for name, run in (("the baseline", baseline), ("this run", report)):
        if run.contention_ratio > _NOTICEABLE:
            share = percent(run.contention_ratio)
            yield f"Other programs took up to {share} off the pace of {name}."
    if abs(slower := _core_slowdown(baseline, report) - 1) > _NOTICEABLE:
        longer = "more" if slower > 0 else "less"
        yield f"The same work took {percent(abs(slower))} {longer} time on this run's cores."
    if baseline.cores != report.cores:
        yield f"The baseline had {count(baseline.cores, 'core')}, and this run {report.cores}."
    models = [use.name for use in report.gpus if use.name]
    if sorted(models) != sorted(baseline.gpu_models):
        yield f"The baseline used {_gpus(baseline.gpu_models)}, and this run {_gpus(models)}."


def _gpus(models: Sequence[str]) -> str:
    return listing([f"{models.count(name)} × {name}" for name in sorted(set(models))]) or "no GPU"
