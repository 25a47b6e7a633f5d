"""The table, the totals and the details."""

import itertools
import textwrap

from benchmarks.scoreboard.ranks.scoring import Poll, RankOutcome
from benchmarks.scoreboard.report import are_right_enough, count_grades, markdown

COLUMNS = ("Job", "Answer", "Score", "Right after", "Stated gain", "Measured")


def table(outcomes: list[RankOutcome]) -> str:
    return markdown(COLUMNS, map(_row, outcomes))


def totals(outcomes: list[RankOutcome]) -> str:
    return f"Jobs: {len(outcomes)}. {count_grades(each.score for each in outcomes)}"


def passed(outcomes: list[RankOutcome]) -> bool:
    return are_right_enough(outcome.score for outcome in outcomes)


def details(outcome: RankOutcome) -> str:
    """The first reading of each answer, and the last reading."""
    changes = [next(polls) for _, polls in itertools.groupby(outcome.polls, _answer)]
    lines = [
        f"{poll.seconds:3.0f} s: {_answer(poll)}: {' '.join(v['summary'] for v in poll.verdicts)}"
        for poll in (*changes, outcome.polls[-1])
    ]
    return textwrap.indent("\n".join(lines), "    ")


def _answer(poll: Poll) -> str:
    return "; ".join(
        verdict["state"]
        + ("" if verdict["rank"] is None else f", rank {verdict['rank']}, {verdict['rank_cause']}")
        for verdict in poll.verdicts
    )


def _row(outcome: RankOutcome) -> tuple[str, ...]:
    after, gain = outcome.right_after, outcome.stated_gain
    return (
        outcome.case.name,
        _answer(outcome.polls[-1]),
        ": ".join(filter(None, outcome.score)),
        "" if after is None or outcome.case.kind == "healthy" else f"{after:.0f} s",
        f"{gain}×" if gain else "",
        f"{outcome.slowdown:.1f}×" if gain and outcome.slowdown else "",
    )
