"""What slow items in a queue wait behind: a bottleneck, a burst, an overload, or other items.

A queue's depth does not say why it is deep. How the wait grows from one arrival to the next does:

- burst: the wait grows by a second or more in each second, or the queue is full.
- overload: it grows more slowly. That usually takes far fewer workers to cure than a burst.
- slow items: it comes from one long pass, or from a stage that would keep up at its usual speed.
- pause: it is long from the first item, which has few ahead of it. This cannot be told of a stage
  that reads several queues.

If a stage is the bottleneck, the advice is to start with that, unless the backlog comes from
repeated bursts. If too few items of the backlog's start were kept, no reason is given.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from gpuvitals.catalog import pipelines
from gpuvitals.diagnosis.report import Code
from gpuvitals.diagnosis.tail.backlogs import Backlog, QueuedItem, find_backlogs
from gpuvitals.diagnosis.tail.comparison import median_steps
from gpuvitals.diagnosis.tail.excess import Excess, distinct, may_hold_others_up, of_timing, total
from gpuvitals.diagnosis.tail.main_cause import MainCause
from gpuvitals.diagnosis.tail.sentences import SENTENCES
from gpuvitals.diagnosis.tail.workers import Route, consumer_of
from gpuvitals.diagnosis.words import amount, duration, percent
from gpuvitals.segment.item_ring import QUEUE, STAGE

_Reason = Literal["burst", "overload", "slow items", "pause"]
_BURST_GROWTH = 1.0
_CLEARLY_SLOWER = 1.25
_ENOUGH_EXPLAINED = 1 / 3
"""Of the excess. Of a backlog with few items kept, the reason often cannot be told."""


class QueueSentence(NamedTuple):
    predicate: str
    advice: str
    code: tuple[Code, ...] = ()
    """That of the slow items ahead, if those are the reason."""


def stage_after(main: MainCause) -> str | None:
    return consumer_of(main.evidence, main.step, main.here[0].timing.steps)


def queue_sentence(main: MainCause) -> QueueSentence:
    evidence, route, waits = main.evidence, Route(main), f"wait {main.extra} in {main.stage}"
    culprits = _possible_culprits(main)
    by_reason: dict[_Reason | None, list[Backlog]] = defaultdict(list)
    for backlog in find_backlogs(main):
        by_reason[_reason(main, route, backlog, culprits)].append(backlog)
    excess = {key: sum(each.excess for each in its) for key, its in by_reason.items()}
    reason = max(filter(None, excess), key=excess.__getitem__, default=None)
    if reason and excess[reason] < _ENOUGH_EXPLAINED * total(main.here):
        reason = None
    backlogs = by_reason[reason]

    # A stage is saturated during each burst too, but then the backlog clears in between.
    bursts = sum(each.growth >= _BURST_GROWTH for each in backlogs) if reason == "burst" else 0
    if evidence.bottleneck and bursts < 2:
        return QueueSentence(waits, f"Start with the bottleneck, {evidence.bottleneck}.")
    if reason == "slow items":
        ahead = MainCause(evidence, distinct(c for b in backlogs for c in _ahead_of(b, culprits)))
        predicate, advice = SENTENCES[ahead.cause](ahead)
        return QueueSentence(f"{waits}, behind a few that {predicate}", advice, ahead.code)
    if reason == "pause":
        return QueueSentence(
            f"{waits}, though few are ahead of the first of them",
            "Its workers pause, or spend time outside their stages. Time all that they do.",
        )
    if reason == "overload":
        worst = max(backlogs, key=lambda each: each.excess)
        return QueueSentence(
            f"{waits}. For up to {duration(worst.rising_seconds)}, they arrive "
            f"{percent(worst.growth)} faster than they are finished",
            route.advice(backlogs),
        )
    if reason == "burst":
        steps = (step for each in backlogs for item in each.items for step in item.timing.steps)
        fullest = max((step for step in steps if step.kind == QUEUE), key=lambda step: step.size)
        size = f" of {amount(fullest.size + 1)}" if fullest.size else ""
        or_more = " or more" if route.was_full(fullest.name) else ""
        return QueueSentence(f"{waits}, behind bursts{size}{or_more}", route.advice(backlogs))
    return QueueSentence(
        waits,
        "The items that were kept do not show how the backlog began: with a burst, an overload or "
        "a pause. Look at the queue's depth and the throughput at that time.",
    )


def _reason(
    main: MainCause, route: Route, backlog: Backlog, culprits: Sequence[Excess]
) -> _Reason | None:
    ahead = _ahead_of(backlog, culprits)
    if ahead and _grew_as_a_stage_slowed(main, route, backlog):
        return "slow items"
    paused = any(_has_few_ahead(main, route, each) for each in (backlog.items[0], backlog.peak))
    if backlog.growth >= _BURST_GROWTH and not paused:
        return "burst"
    if total(ahead) >= backlog.peak.waited / 2 > 0:
        return "slow items"
    if paused:
        return "pause"
    if route.was_full(main.step.name):
        return "burst"
    return "overload" if backlog.growth else None


def _grew_as_a_stage_slowed(main: MainCause, route: Route, backlog: Backlog) -> bool:
    """At its usual speed, the slowest stage would have kept up with those arrivals."""
    steps = median_steps([each.timing for each in backlog.rise])
    usual = main.evidence.comparison.usual.steps
    intervals = {
        key: steps[key].own / (each.workers or 1)
        for each in route.onward
        if (key := (STAGE, each.stage)) in steps
    }
    slowest = max(intervals, key=intervals.__getitem__, default=None)
    if slowest is None or slowest not in usual or not backlog.growth:
        return False
    return steps[slowest].own >= usual[slowest].own * max(1 + backlog.growth, _CLEARLY_SLOWER)


def _has_few_ahead(main: MainCause, route: Route, item: QueuedItem) -> bool:
    """Too few to explain its wait, even if each took as long as in the slowest stage."""
    now, pipeline = main.evidence.window.now, main.evidence.pipeline
    if now.value(pipelines.QUEUE_DEPTH, *pipeline, main.step.name) is None:
        return False
    # Then it is not known how many of the workers serve this queue.
    if any(each.other_queues for each in route.onward):
        return False
    longest = max((item.step.size * c.interval + c.seconds for c in route.onward), default=0.0)
    return 0 < longest < item.step.own / 2


def _possible_culprits(main: MainCause) -> list[Excess]:
    evidence, info = main.evidence, pipelines.STAGE_INFO
    # A backlog may have begun before the oldest of the items that are compared.
    oldest = evidence.comparison.slow[0].end
    earlier = (timing for timing in evidence.kept.slow if timing.end < oldest)
    found = [each for timing in earlier for each in of_timing(timing, evidence.comparison.usual)]
    # A stage around the wait, such as a request's handler, is slow only because of it.
    keys = evidence.window.under(info, evidence.pipeline)
    around = {info.label("stage", key) for key in keys if info.label("role", key) == "handler"}
    steps = main.here[0].timing.steps
    around |= {step.name for step in steps if step.kind == STAGE and step.start < main.step.start}
    around -= {stage_after(main)}
    culprits = (*filter(may_hold_others_up, found), *evidence.culprits)
    return distinct(each for each in culprits if each.step.name not in around)


def _ahead_of(backlog: Backlog, culprits: Sequence[Excess]) -> list[Excess]:
    """The extra time in stages while it grew. A backlog outlasts the pass that caused it."""
    peak = backlog.peak
    start, end = backlog.items[0].start, peak.start + peak.step.start + peak.step.seconds
    return [each for each in culprits if each.start < end and each.end + each.seconds > start]
