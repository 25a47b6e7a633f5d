"""What slow items in a queue are waiting behind: a bottleneck, other slow items, or a burst."""

from typing import NamedTuple

from gpuvitals.catalog import pipelines
from gpuvitals.diagnosis.report import Code
from gpuvitals.diagnosis.tail.burst import Burst, consumer_of
from gpuvitals.diagnosis.tail.comparison import FEWEST_USUAL
from gpuvitals.diagnosis.tail.excess import held_up_by, total
from gpuvitals.diagnosis.tail.main_cause import MainCause
from gpuvitals.diagnosis.tail.sentences import SENTENCES
from gpuvitals.diagnosis.words import amount


class QueueSentence(NamedTuple):
    predicate: str
    advice: str
    code: tuple[Code, ...] = ()
    """That of the slow items ahead, if those are the reason."""


def stage_after(main: MainCause) -> str | None:
    return consumer_of(main.evidence, main.step, main.here[0].timing.steps)


def queue_sentence(main: MainCause) -> QueueSentence:
    evidence, waits = main.evidence, f"wait {main.extra} in {main.stage}"
    if evidence.bottleneck and not _clears_in_between(main):
        return QueueSentence(waits, f"Start with the bottleneck, {evidence.bottleneck}.")
    behind = [(each, held_up_by(each, evidence.culprits)) for each in main.here]
    if total(each for each, culprits in behind if culprits) >= total(main.here) / 2:
        ahead = MainCause(evidence, list({id(c): c for _, its in behind for c in its}.values()))
        predicate, advice = SENTENCES[ahead.cause](ahead)
        return QueueSentence(f"{waits}, behind a few that {predicate}", advice, ahead.code)

    burst = Burst(main)
    if not burst.explains_the_wait:
        return QueueSentence(
            f"{waits}, though few are ahead of them",
            "Its workers pause, or spend time outside their stages. Time all that they do.",
        )
    now = evidence.window.now
    capacity = now.value(pipelines.QUEUE_CAPACITY, *evidence.pipeline, burst.fullest.name)
    or_more = " or more" if capacity and burst.size >= capacity else ""
    return QueueSentence(f"{waits}, behind bursts of {amount(burst.size)}{or_more}", burst.advice)


def _clears_in_between(main: MainCause) -> bool:
    """A stage is saturated during each burst too, but then usual items come between the slow."""
    first_end = min(each.timing.end for each in main.here)
    last_start = max(each.timing.start for each in main.here)
    usual = main.evidence.comparison.usual.timings
    return sum(first_end < t.start and t.end < last_start for t in usual) >= FEWEST_USUAL
