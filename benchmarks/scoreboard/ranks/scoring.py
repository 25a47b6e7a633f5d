"""Compares what the diagnosis said of a job's ranks with the truth.

An answer is right if it has the rank, the cause and, where the truth has one, the function. For a
death or a port, any rank of that half of the job is right.
"""

import re
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from benchmarks.scoreboard.answers import top_code
from benchmarks.scoreboard.model import Verdict
from benchmarks.scoreboard.ranks.cases import RankCase
from benchmarks.scoreboard.scoring import Score

_OPEN = ("unknown", "stalled")


class Poll(NamedTuple):
    # Since the fault began.
    seconds: float
    verdicts: list[Verdict]


@dataclass(frozen=True)
class RankOutcome:
    case: RankCase
    polls: list[Poll]
    # How many times slower the job's steps became, by its own clock.
    slowdown: float | None

    @property
    def verdict(self) -> Verdict | None:
        return next(iter(self.polls[-1].verdicts), None)

    @property
    def score(self) -> Score:
        """One wrong answer on the way makes it wrong, since someone may have acted on it."""
        scores = [score(self.case, poll) for poll in self.polls]
        # A verdict on the whole job stands for the first seconds of a fault, but not to the end.
        if scores[-1].grade == "unknown" and self.verdict and self.verdict["state"] not in _OPEN:
            return Score("wrong", "no rank")
        return next((each for each in scores if each.grade == "wrong"), scores[-1])

    @property
    def right_after(self) -> float | None:
        """The seconds until the answer became right and stayed so."""
        right = takewhile(lambda p: score(self.case, p).grade == "right", reversed(self.polls))
        return min((poll.seconds for poll in right), default=None)

    @property
    def stated_gain(self) -> str:
        """With its "at least" or "up to"."""
        stated = self.verdict and re.search(r"would be (.+) times faster", self.verdict["summary"])
        return stated[1] if stated else ""


def score(case: RankCase, poll: Poll) -> Score:
    if len(poll.verdicts) != 1:
        return Score("wrong", "more than one verdict") if poll.verdicts else Score("unknown")
    [verdict] = poll.verdicts
    stalled, rank = verdict["state"] == "stalled", verdict["rank"]
    if not stalled and rank is None:
        return Score("right" if case.kind == "healthy" and verdict["ranks"] else "unknown")
    if case.kind != ("hung" if stalled else "slow"):
        return Score("wrong", "state")
    if rank is None:
        return Score("unknown" if case.cause else "right")
    # A port is its node's, and torchrun ends the other ranks of a node on which one has died.
    first = case.size // 2 if case.cause in ("network", "ended") else case.size - 1
    if not case.cause or rank < first:
        return Score("wrong", "rank")
    if verdict["rank_cause"] != case.cause:
        return Score("wrong", "cause")
    if case.function and top_code(verdict)[0].rpartition(".")[2] != case.function:
        return Score("wrong", "code")
    return Score("right")
