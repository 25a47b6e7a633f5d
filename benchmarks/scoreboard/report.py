"""The table, the totals and the details."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from benchmarks.scoreboard.answers import headlines, top_code
from benchmarks.scoreboard.following import TOLERANCE, Trial
from benchmarks.scoreboard.model import Case, Truth, Verdict
from benchmarks.scoreboard.running import Run
from benchmarks.scoreboard.scoring import Score

COLUMNS = ("Program", "Truth", "Answer", "Score", "Advice", "Forecast", "Measured")
LEAST_RIGHT = 0.9


@dataclass(frozen=True)
class Outcome:
    case: Case
    run: Run
    answers: list[Verdict]
    score: Score
    trials: list[Trial]


def table(outcomes: list[Outcome]) -> str:
    return markdown(COLUMNS, map(_row, outcomes))


def markdown(columns: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [columns, ("---",) * len(columns), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def totals(outcomes: list[Outcome]) -> str:
    trials = [trial for outcome in outcomes for trial in outcome.trials]
    followed = [trial for trial in trials if trial.gain is not None]
    return (
        f"Programs: {len(outcomes)}. {count_grades(each.score for each in outcomes)}\n"
        f"Forecasts: {len(trials)}. Followed: {len(followed)}, "
        f"within {TOLERANCE:.0%}: {sum(not trial.missed for trial in followed)}, "
        f"slower: {sum(trial.slower for trial in followed)}, "
        f"cannot be followed: {sum(not trial.followable for trial in trials)}."
    )


def count_grades(scores: Iterable[Score]) -> str:
    grades = Counter(score.grade for score in scores)
    return f"Right: {grades['right']}, unknown: {grades['unknown']}, wrong: {grades['wrong']}."


def passed(outcomes: list[Outcome]) -> bool:
    trials = (trial for outcome in outcomes for trial in outcome.trials)
    failed = any(trial.slower or trial.missed for trial in trials)
    return are_right_enough(outcome.score for outcome in outcomes) and not failed


def are_right_enough(scores: Iterable[Score]) -> bool:
    grades = Counter(score.grade for score in scores)
    return grades["right"] >= LEAST_RIGHT * grades.total() and not grades["wrong"]


def details(outcome: Outcome) -> str:
    return textwrap.indent("\n".join(_details(outcome)), "    ")


def _details(outcome: Outcome) -> Iterator[str]:
    yield f"rate: {outcome.run.rate:.1f} items a second"
    for answer in outcome.answers:
        yield f"summary: {answer['summary']}"
        yield f"advice: {answer['advice']}"
        yield from (f"evidence: {sentence}" for sentence in answer["evidence"])
        yield from (f"code: {json.dumps(entry)}" for entry in answer["code"] or [])
        yield f"forecast: {json.dumps(answer.get('forecast'))}"
    tally = Counter("; ".join(map(_answer, poll)) or "no verdict" for poll in outcome.run.polls)
    yield from (f"polled {count} times: {text}" for text, count in tally.most_common())
    found = headlines(outcome.run.output)
    # With no verdict to start from, the end of the output says why there is none.
    yield "--summary:"
    yield textwrap.indent(outcome.run.output[found[0].start() if found else -500 :], "    ")


def _row(outcome: Outcome) -> tuple[str, ...]:
    return (
        outcome.case.name,
        "; ".join(map(_truth, outcome.case.truths)),
        "; ".join(map(_answer, outcome.answers)) or "no verdict",
        ": ".join(filter(None, outcome.score)),
        "; ".join(map(_advice, outcome.trials)),
        "; ".join(f"{trial.forecast['speedup']:.2f}×" for trial in outcome.trials),
        "; ".join(map(_measured, outcome.trials)),
    )


def _truth(truth: Truth) -> str:
    if not truth.stages:
        return "clear"
    stages, functions = (
        " or ".join(f"`{name}`" for name in names) for names in (truth.stages, truth.functions)
    )
    return f"{stages}, {' or '.join(truth.bounds)}, in {functions}"


def _answer(verdict: Verdict) -> str:
    if verdict["state"] != "bottleneck":
        return str(verdict["state"])
    function, _ = top_code(verdict)
    place = f", in `{function}`" if function else ""
    return f"`{verdict['bottleneck']}`, {verdict['bound']}{place}"


def _advice(trial: Trial) -> str:
    forecast = trial.forecast
    purpose = (forecast["loader"] or {}).get("purpose")
    kind = "processes" if forecast["processes"] else "workers"
    target = f"the {purpose} loader" if purpose else f"`{forecast['stage']}`"
    return f"{forecast['workers']} {kind} for {target}"


def _measured(trial: Trial) -> str:
    if trial.gain is None:
        return "not tried" if trial.followable else "cannot be followed"
    closeness = f"{'not ' if trial.missed else ''}within {TOLERANCE:.0%}"
    return f"{trial.gain:.2f}×, {closeness}{', slower' if trial.slower else ''}"
