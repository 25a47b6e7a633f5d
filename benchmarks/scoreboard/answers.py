"""Reduces a run's many verdicts to one answer for each job."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from benchmarks.scoreboard.model import Verdict

_HEADLINE = re.compile(
    r"(?m)^\S.*?: (?:(?P<stage>\S+) is the bottleneck|(?P<clear>No bottleneck)|Too little evidence)"
)


def choose(polls: list[list[Verdict]]) -> list[Verdict]:
    """Each job's commonest verdict. A job that most readings lack has none."""
    jobs: dict[Hashable, list[Verdict]] = defaultdict(list)
    for poll in polls:
        for verdict in poll:
            jobs[verdict["pipeline"], verdict["job"]].append(verdict)
    answers = []
    for verdicts in jobs.values():
        alike = _commonest(verdicts, lambda v: (v["state"], v["bottleneck"], v["bound"]))
        if len(alike) >= len(polls) - len(verdicts):
            answers.append(_typical(alike))
    # A hand-instrumented program may leave the pipeline of `run` with nothing to do.
    return [answer for answer in answers if answer["state"] != "idle"] or answers


def top_code(verdict: Verdict) -> tuple[str, str]:
    """The function that takes the most time, and the library function that it calls."""
    code = (verdict["code"] or [{}])[0]
    return code.get("function") or "", code.get("calls") or ""


def headlines(output: str) -> list[re.Match[str]]:
    """The first line of each verdict that `--summary` printed."""
    return list(_HEADLINE.finditer(output))


def _typical(verdicts: list[Verdict]) -> Verdict:
    """Of verdicts that agree, one with the commonest code and advice, and the median forecast."""
    verdicts = _commonest(verdicts, lambda verdict: top_code(verdict)[0])
    verdicts = _commonest(verdicts, top_code)
    verdicts = _commonest(verdicts, _change)
    verdicts.sort(key=lambda verdict: (verdict["forecast"] or {}).get("speedup", 0))
    return verdicts[len(verdicts) // 2]


def _change(verdict: Verdict) -> Hashable:
    forecast = verdict["forecast"]
    return forecast and (forecast["stage"], forecast["workers"], forecast["processes"])


def _commonest(verdicts: list[Verdict], key: Callable[[Verdict], Hashable]) -> list[Verdict]:
    # A tie goes to the later verdict, which has seen more.
    winner = Counter(map(key, reversed(verdicts))).most_common(1)[0][0]
    return [verdict for verdict in verdicts if key(verdict) == winner]
