"""Compares answers with the truth.

An answer is right if its state, stage, bound and busiest function all match the truth, and so does
the library call where the truth names one. Any other answer but `unknown` is wrong. So is a
`--summary` that names another stage, misses a bottleneck or covers another job.
"""

from typing import Literal, NamedTuple

from benchmarks.scoreboard.answers import headlines, top_code
from benchmarks.scoreboard.model import Case, Truth, Verdict


class Score(NamedTuple):
    grade: Literal["right", "unknown", "wrong"]
    # What was wrong.
    fault: str = ""


def score(case: Case, answers: list[Verdict], output: str) -> Score:
    sure = [answer for answer in answers if answer["state"] != "unknown"]
    unmet = case.truths
    for answer in sure:
        # Two jobs must each meet a truth of their own.
        candidates = unmet if case.neighbour and unmet else case.truths
        truth = next((t for t in candidates if answer["bottleneck"] in t.stages), candidates[0])
        if fault := _fault(truth, answer):
            return Score("wrong", fault)
        unmet = [other for other in unmet if other is not truth]
    if case.neighbour and len(answers) == len(sure) == 1:
        return Score("wrong", "one verdict for two jobs")
    if fault := _summary_fault(case, output):
        return Score("wrong", fault)
    return Score("unknown" if unmet else "right")


def _fault(truth: Truth, verdict: Verdict) -> str | None:
    if verdict["state"] != ("bottleneck" if truth.stages else "clear"):
        return "state"
    if not truth.stages:
        return None
    if verdict["bottleneck"] not in truth.stages:
        return "stage"
    if verdict["bound"] not in truth.bounds:
        return "bound"
    function, calls = top_code(verdict)
    # A method may come with its class's name.
    if function.rpartition(".")[2] not in truth.functions or truth.calls not in calls:
        return "code"
    return None


def _summary_fault(case: Case, output: str) -> str | None:
    found = headlines(output)
    if not found:
        return None
    if case.neighbour and len(found) > 1:
        return "--summary covers another job"
    if (stage := found[0]["stage"]) and stage not in case.truth.stages:
        return f"--summary names {stage}"
    if found[0]["clear"] and case.truth.stages:
        return "--summary finds no bottleneck"
    return None
