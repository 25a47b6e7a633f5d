"""Pipelines that miss an objective, and the full queues in them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gpuvitals.catalog import Metric, pipelines
from gpuvitals.catalog.alerts import Alert
from gpuvitals.catalog.alerts.latency import PIPELINE_LATE, STAGE_LATE
from gpuvitals.catalog.alerts.pipeline import QUEUE_SATURATED
from gpuvitals.catalog.labels import PipelineLabels, QueueLabels, StageLabels
from gpuvitals.diagnosis.findings.context import Context, Doubt
from gpuvitals.diagnosis.findings.flow import next_step_from, running
from gpuvitals.diagnosis.report import Finding, StageView, Verdict
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import amount, duration, last, percent


class _Counts(NamedTuple):
    items: float
    late: float

    @property
    def share(self) -> float:
        return self.late / max(self.items, self.late, 1)


class _Objective(NamedTuple):
    """One objective of a stage, or of a whole pipeline."""

    alert: Alert
    name: str
    subject: str
    view: StageView | Verdict
    labels: StageLabels | PipelineLabels
    items: Metric
    late: Metric

    def counts(self, window: Window) -> _Counts:
        late = window.gained(self.late, (*self.labels, self.name))
        return _Counts(window.gained(self.items, self.labels), late)


def find_late(context: Context) -> Iterator[Finding]:
    for verdict in running(context):
        late = [
            _finding(context, verdict, objective, window)
            for objective in _objectives(context, verdict)
            if (window := _window_in_which_late(context, objective))
        ]
        if late:
            late += _full_queues(context, verdict)
        yield from (replace(finding, job=verdict.job) for finding in late)


def doubt(context: Context) -> Doubt | None:
    """Until the hour has been seen, the rule may be counting late items from before our start.

    So a program that was late before the start, and still is on too few items to judge, makes the
    check `unknown`.
    """
    for verdict in running(context):
        for each in _objectives(context, verdict):
            totals, limit = _totals_in_place_of_the_hour(context, each), each.alert["late_ratio"]
            hour = each.counts(context.long[each.alert["items"]])
            if (
                not totals
                or not context.config.is_on(each.alert)
                or totals.late == hour.late
                or totals.late < context.config[each.alert["late_items"]]
                or totals.items < context.config[each.alert["items"]]
            ):
                continue
            seen = each.counts(context.long[limit])
            age = context.now.value(pipelines.STAGE_OLDEST_IN_FLIGHT, *each.labels) or 0
            first_is_late = not seen.items and age > each.view.objectives.get(each.name, age)
            if first_is_late or min(seen.share, hour.share) > context.config[limit]:
                return Doubt(
                    f"It is too early to tell: {each.subject} has missed its {each.name} objective "
                    "both before and since the readings began, which have too few items to judge.",
                    too_early=True,
                )
    return None


def _objectives(context: Context, verdict: Verdict) -> Iterator[_Objective]:
    """Those that an item has ever missed."""
    counters = pipelines.PIPELINE_ITEMS, pipelines.PIPELINE_OVER_OBJECTIVE
    for name, alert in PIPELINE_LATE.items():
        if context.now.value(pipelines.PIPELINE_OVER_OBJECTIVE, *verdict.key, name):
            yield _Objective(alert, name, verdict.title, verdict, verdict.key, *counters)
    counters = pipelines.STAGE_ITEMS, pipelines.STAGE_OVER_OBJECTIVE
    for stage in verdict.stages:
        labels = StageLabels(*verdict.key, stage.stage)
        for name, alert in STAGE_LATE.items():
            if context.now.value(pipelines.STAGE_OVER_OBJECTIVE, *labels, name):
                subject = f"Stage {stage.stage} of {verdict.title}"
                yield _Objective(alert, name, subject, stage, labels, *counters)


def _window_in_which_late(context: Context, objective: _Objective) -> Window | None:
    """The last minute, if that alone has enough late items. Otherwise this is the rule's test."""
    alert, config = objective.alert, context.config
    hour = objective.counts(context.long[alert["items"]])
    totals = _totals_in_place_of_the_hour(context, objective) or hour
    minute = objective.counts(context.minute)
    if totals.items >= config[alert["items"]] and _is_too_late(context, objective, minute, 0):
        return context.minute
    window = context.long[alert["late_ratio"]]
    goes_on = objective.counts(window).share > config[alert["late_ratio"]]
    lasted = _is_too_late(context, objective, hour) or _is_too_late(context, objective, totals)
    return window if goes_on and lasted else None


def _is_too_late(
    context: Context, objective: _Objective, counts: _Counts, fewest_items: float | None = None
) -> bool:
    alert, config = objective.alert, context.config
    return (
        counts.items >= (config[alert["items"]] if fewest_items is None else fewest_items)
        and counts.late >= config[alert["late_items"]]
        and counts.share > config[alert["late_ratio"]]
    )


def _totals_in_place_of_the_hour(context: Context, objective: _Objective) -> _Counts | None:
    """The program's counts since it started, for as long as we have seen less than the hour."""
    limit, now = objective.alert["items"], context.now
    if context.long[limit].seconds >= limit.seconds:
        return None
    late = now.value(objective.late, *objective.labels, objective.name) or 0
    return _Counts(now.value(objective.items, *objective.labels) or 0, late)


def _finding(context: Context, verdict: Verdict, objective: _Objective, window: Window) -> Finding:
    name, view, counts = objective.name, objective.view, objective.counts(window)
    goal = f" of {duration(view.objectives[name])}" if name in view.objectives else ""
    tail = ""
    if view.latency:
        tail = f"; the {name} of the last minute is {duration(getattr(view.latency, name))}"
    return context.finding(
        objective.alert,
        f"{objective.subject} missed its {name} objective{goal} with {amount(counts.late)} of the "
        f"{amount(counts.items)} items in {last(window.seconds)}{tail}.",
        next_step_from(verdict),
        **objective.labels._asdict(),
        objective=name,
    )


def _full_queues(context: Context, verdict: Verdict) -> Iterator[Finding]:
    limit = QUEUE_SATURATED["full_ratio"]
    for queue in verdict.queues:
        labels = QueueLabels(*verdict.key, queue.queue)
        for window in context.windows(limit):
            depth = window.mean(pipelines.QUEUE_DEPTH, labels)
            if depth and queue.capacity and depth / queue.capacity > context.config[limit]:
                yield context.finding(
                    QUEUE_SATURATED,
                    f"Queue {queue.queue} of {verdict.title} was {percent(depth / queue.capacity)} "
                    f"full on average over {last(window.seconds)}, and each item waits behind the "
                    "rest.",
                    **labels._asdict(),
                )
                break
