"""What slow items in a queue are waiting behind, and what would shorten the wait."""

import math
from typing import NamedTuple

from gpuvitals.catalog import pipelines
from gpuvitals.diagnosis.report import Code
from gpuvitals.diagnosis.tail.comparison import FEWEST_USUAL
from gpuvitals.diagnosis.tail.excess import held_up_by, total
from gpuvitals.diagnosis.tail.main_cause import MainCause
from gpuvitals.diagnosis.tail.sentences import SENTENCES
from gpuvitals.diagnosis.words import amount, count, duration
from gpuvitals.segment import item_ring
from gpuvitals.segment.slowness import weighted_median


class QueueSentence(NamedTuple):
    predicate: str
    advice: str
    code: tuple[Code, ...] = ()
    """That of the slow items ahead, if those are the reason."""


def consumer_of(main: MainCause) -> str | None:
    """As declared, or else the stage that its items go to next."""
    info, labels = pipelines.QUEUE_INFO, (*main.evidence.pipeline, main.step.name)
    declared = (info.label("consumer", key) for key in main.evidence.window.under(info, labels))
    later = (
        step
        for step in main.here[0].timing.steps
        if step.kind == item_ring.STAGE and step.start > main.step.start
    )
    return next(filter(None, declared), None) or next((step.name for step in later), None)


def queue_sentence(main: MainCause) -> QueueSentence:
    evidence, waits = main.evidence, f"wait {main.extra} in {main.stage}"
    if evidence.bottleneck and not _clears_in_between(main):
        return QueueSentence(waits, f"Start with the bottleneck, {evidence.bottleneck}.")
    behind = [(each, held_up_by(each, evidence.culprits)) for each in main.here]
    if total(each for each, culprits in behind if culprits) >= total(main.here) / 2:
        ahead = MainCause(evidence, list({id(c): c for _, its in behind for c in its}.values()))
        predicate, advice = SENTENCES[ahead.cause](ahead)
        return QueueSentence(f"{waits}, behind a few that {predicate}", advice, ahead.code)

    now, stage = evidence.window.now, consumer_of(main)
    workers = now.value(pipelines.STAGE_WORKERS, *evidence.pipeline, stage or "")
    burst = max(each.step.size for each in main.here) + 1
    if burst * _usual_work(main) / (workers or 1) < main.typical(lambda each: each.step.own) / 2:
        return QueueSentence(
            f"{waits}, though few are ahead of them",
            "Its workers pause, or spend time outside their stages. Time all that they do.",
        )
    capacity = now.value(pipelines.QUEUE_CAPACITY, *evidence.pipeline, main.step.name)
    or_more = " or more" if capacity and burst >= capacity else ""
    return QueueSentence(
        f"{waits}, behind bursts of {amount(burst)}{or_more}",
        _workers_for(main, stage, workers, burst),
    )


def _clears_in_between(main: MainCause) -> bool:
    """A stage is saturated during each burst too, but then usual items come between the slow."""
    first_end = min(each.timing.end for each in main.here)
    last_start = max(each.timing.start for each in main.here)
    usual = main.evidence.comparison.usual.timings
    return sum(first_end < t.start and t.end < last_start for t in usual) >= FEWEST_USUAL


def _usual_work(main: MainCause) -> float:
    steps = main.evidence.comparison.usual.steps.values()
    return sum(step.own for step in steps if step.kind != item_ring.QUEUE)


def _workers_for(main: MainCause, stage: str | None, workers: float | None, burst: float) -> str:
    evidence, work = main.evidence, _usual_work(main)
    for name in ("p99", "p95"):
        objective = evidence.window.now.value(
            pipelines.PIPELINE_OBJECTIVE, *evidence.pipeline, name
        )
        if objective:
            break
    if not (workers and objective and objective > work):
        return f"Give {stage or 'it'} more workers, or spread the arrivals."
    # With a bound on the queue, the rest of a burst waits in the queues before it.
    longest = weighted_median([(e.timing.seconds, e.seconds) for e in main.here], 0.9) - work
    needed = max(min(math.ceil(workers * longest / (objective - work)), burst), workers + 1)
    its = evidence.comparison.usual.steps.get((item_ring.STAGE, stage or ""))
    cores = ", each with a core of its own," if its and its.parts.cpu > its.own / 2 else ""
    goal = f"the {name} under {duration(objective)}"
    return f"{count(needed, 'worker')} for {stage}{cores} would keep {goal}."
