"""Names the cause that explains most of the slow items' extra time, and says what to do."""

from collections.abc import Sequence

from gpuvitals.diagnosis.report import Tail, TailCause
from gpuvitals.diagnosis.tail.comparison import FEWEST_SLOW, Comparison
from gpuvitals.diagnosis.tail.excess import Excess, shares, total
from gpuvitals.diagnosis.tail.main_cause import Evidence, MainCause
from gpuvitals.diagnosis.tail.queues import queue_sentence, stage_after
from gpuvitals.diagnosis.tail.sentences import SENTENCES
from gpuvitals.diagnosis.words import duration, listing, percent
from gpuvitals.segment import item_ring
from gpuvitals.snapshot import ITEMS

_MOST = 0.5
"""The cause is `unknown` unless one has this share of the excess."""
_NEGLIGIBLE = 0.01
_WORTH_A_MENTION = 0.2
"""The advice also mentions any other cause that has this share of the excess."""
_NAMES: dict[TailCause, str] = {
    "queue": "time in a queue",
    "input": "larger inputs",
    "compute": "more CPU time",
    "wait": "waiting",
    "gc": "garbage collection",
    "contention": "waiting to run",
    "gpu": "the GPU",
    "allocator": "the GPU memory allocator",
    "unknown": "unexplained",
}


def too_few(comparison: Comparison) -> Tail:
    if len(comparison.slow) < FEWEST_SLOW:
        return Tail(
            cause="unknown",
            summary=f"Too few slow items to say why they are slow: {len(comparison.slow)} so far.",
            advice=f"A cause needs at least {FEWEST_SLOW}.",
        )
    return Tail(
        cause="unknown",
        summary="Nearly every item misses its objective, so too few are usual to compare with.",
        advice="This is no tail. Make the longest step faster, or check the objective.",
    )


def explain(evidence: Evidence, earlier: Sequence[Excess]) -> Tail:
    """`earlier` has the excess of causes that have stopped."""
    if not evidence.excesses:
        return Tail(
            cause="unknown",
            summary="The slow items take no longer than the usual ones in any step.",
            advice="The objective is close to the usual time. Make the longest step faster.",
        )
    causes = shares(evidence.excesses, lambda each: each.cause)
    main = MainCause(evidence, evidence.excesses)
    share = causes[main.cause]
    causes = {cause: part for cause, part in causes.items() if part >= _NEGLIGIBLE}
    if share < _MOST or main.cause == "unknown":
        summary, advice = _unexplained(main) if share >= _MOST else _mixed(causes)
        known = max((part for cause, part in causes.items() if cause != "unknown"), default=0.0)
        return Tail(cause="unknown", share=known, summary=summary, advice=advice, causes=causes)

    stage: str | None = main.stage
    queue, code = None, main.code
    if main.cause == "queue":
        predicate, advice, code = queue_sentence(main)
    else:
        predicate, advice = SENTENCES[main.cause](main)
    if main.step.kind == item_ring.QUEUE:
        stage, queue = stage_after(main), main.stage
    name = evidence.comparison.name
    subject = "Slow items" if name == ITEMS else f"Slow passes through {name}"
    for cause, part in causes.items():
        if cause not in (main.cause, "unknown") and part >= _WORTH_A_MENTION:
            other = MainCause(evidence, [each for each in evidence.excesses if each.cause == cause])
            if not (code and other.code and other.code[0].where == code[0].where):
                advice += (
                    f" Another {percent(part)} of their extra time is {_NAMES[cause]}, {other.at}."
                )
    return Tail(
        cause=main.cause,
        stage=stage,
        queue=queue,
        share=share,
        code=code,
        summary=f"{subject} {predicate}.",
        advice=advice + _earlier_cause(main, earlier),
        causes=causes,
    )


def _earlier_cause(main: MainCause, earlier: Sequence[Excess]) -> str:
    """It still shows in the p99, and it may only be rare."""
    evidence = main.evidence
    if total(earlier) <= _WORTH_A_MENTION * total([*earlier, *evidence.excesses]):
        return ""
    other = MainCause(evidence, earlier)
    if other.cause == "unknown":
        return ""
    ago = duration(evidence.window.now.monotonic - max(each.timing.end for each in other.here))
    return f" Until {ago} ago, there was another cause: {_NAMES[other.cause]}, {other.at}."


def _mixed(causes: dict[TailCause, float]) -> tuple[str, str]:
    parts = [f"{percent(part)} is {_NAMES[cause]}" for cause, part in causes.items() if part >= 0.1]
    return (
        f"No cause explains most of the slow items' extra time: {listing(parts)}.",
        "Look at the slowest items one by one.",
    )


def _unexplained(main: MainCause) -> tuple[str, str]:
    start = f"No cause explains most of the slow items' extra time, which is {main.extra}"
    if main.detail:
        return (
            f"{start} {main.place}. They coincide with {main.detail}, but that may be chance.",
            "More slow items may settle it.",
        )
    if main.step.kind == item_ring.LATE:
        return (
            f"{start} between when they were due and when they began.",
            "They may arrive in bursts. Pass them through a wrapped queue, to see what is ahead.",
        )
    if main.step.kind == item_ring.UNTIMED:
        return (
            f"{start} in no stage and no wrapped queue.",
            "They may wait in a pool's backlog or a queue that is not wrapped, or in a stage on "
            "another thread that lacks item=.",
        )
    return f"{start} {main.place}.", (
        "Their thread's clocks do not show what that time was. If the work is done on another "
        "thread, time it there as a stage."
    )
