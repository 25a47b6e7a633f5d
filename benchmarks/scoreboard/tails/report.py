"""The table, the totals and the details."""

import itertools
import json
import statistics
import textwrap
from collections.abc import Iterator

from benchmarks.scoreboard.report import are_right_enough, count_grades, markdown
from benchmarks.scoreboard.tails.model import TailTruth
from benchmarks.scoreboard.tails.scoring import Answer, Poll, TailOutcome

COLUMNS = ("Program", "Truth", "Answer", "Score", "Right after", "Polls with a wrong cause")


def table(outcomes: list[TailOutcome]) -> str:
    return markdown(COLUMNS, map(_row, outcomes))


def totals(outcomes: list[TailOutcome]) -> str:
    lines = [
        f"Programs: {len(outcomes)}. {count_grades(each.score for each in outcomes)}",
        f"Polls with a wrong cause: {sum(outcome.wrong_polls for outcome in outcomes)} "
        f"of {sum(len(outcome.polls) for outcome in outcomes)}.",
    ]
    if delays := [delay for delay in map(_delay, outcomes) if delay is not None]:
        lines.append(
            f"From the tenth slow item to a lasting right answer: "
            f"{statistics.median(delays):.1f} s at the median, and {max(delays):.1f} s at most."
        )
    return "\n".join(lines)


def passed(outcomes: list[TailOutcome]) -> bool:
    return are_right_enough(outcome.score for outcome in outcomes)


def details(outcome: TailOutcome) -> str:
    return textwrap.indent("\n".join(_details(outcome)), "    ")


def _details(outcome: TailOutcome) -> Iterator[str]:
    if verdict := outcome.polls[-1].verdict:
        yield f"verdict: {verdict['summary']}"
        if tail := verdict["tail"]:
            yield f"summary: {tail['summary']}"
            yield f"advice: {tail['advice']}"
            shares = ", ".join(f"{cause} {share:.0%}" for cause, share in tail["causes"].items())
            yield f"causes: {shares or 'none'}, over {tail['slow_items']} slow items"
            yield from (f"code: {json.dumps(entry)}" for entry in tail["code"])
    for text, polls in itertools.groupby(outcome.polls, _answer):
        yield f"from {next(polls).seconds:.1f} s: {text}"


def _row(outcome: TailOutcome) -> tuple[str, ...]:
    delay = _delay(outcome)
    return (
        outcome.case.name,
        _truth(outcome.case.truth),
        _answer(outcome.polls[-1]),
        ": ".join(filter(None, outcome.score)),
        "" if delay is None else f"{delay:.1f} s",
        f"{outcome.wrong_polls} of {len(outcome.polls)}",
    )


def _delay(outcome: TailOutcome) -> float | None:
    return outcome.right_after if outcome.case.truth.cause else None


def _truth(truth: TailTruth) -> str:
    stages = "` or `".join(truth.stages)
    return _describe(Answer(truth.cause, stages, truth.queue, truth.function, truth.bottleneck))


def _answer(poll: Poll) -> str:
    return _describe(poll.answer) if poll.verdict else "no verdict"


def _describe(answer: Answer) -> str:
    parts = (
        answer.cause or "no tail",
        answer.queue and f"queue `{answer.queue}`",
        answer.stage and f"`{answer.stage}`",
        answer.function and f"in `{answer.function}`",
        answer.bottleneck and f"bottleneck `{answer.bottleneck}`",
    )
    return ", ".join(filter(None, parts))
