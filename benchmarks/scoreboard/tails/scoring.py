"""Compares what the diagnosis said of a tail with the truth.

An answer is right if it has the cause, and the stage, queue and function where the truth has them.
Its code may be empty, except for a blocked event loop.
"""

from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.scoreboard.answers import top_code
from benchmarks.scoreboard.model import Verdict
from benchmarks.scoreboard.scoring import Score
from benchmarks.scoreboard.tails.model import TailCase, TailTruth


class Answer(NamedTuple):
    """The parts of a verdict that are scored. `cause` is None if it has no tail."""

    cause: str | None = None
    stage: str | None = None
    queue: str | None = None
    function: str | None = None
    bottleneck: str | None = None

    @property
    def names_cause(self) -> bool:
        return self.cause not in (None, "unknown")


class Poll(NamedTuple):
    # Since the tenth slow item or, in a program with no tail, since its first verdict.
    seconds: float
    verdict: Verdict | None

    @property
    def answer(self) -> Answer:
        if self.verdict is None:
            return Answer()
        bottleneck = self.verdict["bottleneck"]
        if not (tail := self.verdict["tail"]):
            return Answer(bottleneck=bottleneck)
        # A method may come with its class's name.
        function = top_code(tail)[0].rpartition(".")[2] or None
        return Answer(tail["cause"], tail["stage"], tail["queue"], function, bottleneck)


@dataclass(frozen=True)
class TailOutcome:
    case: TailCase
    polls: list[Poll]

    @property
    def score(self) -> Score:
        return score(self.case.truth, self.polls[-1])

    @property
    def right_after(self) -> float | None:
        """The seconds until the answer became right and stayed so."""
        seconds = None
        for poll in reversed(self.polls):
            if score(self.case.truth, poll).grade != "right":
                break
            seconds = poll.seconds
        return seconds

    @property
    def wrong_polls(self) -> int:
        """How many polls named a cause other than the true one."""
        answers = (poll.answer for poll in self.polls)
        return sum(each.names_cause and each.cause != self.case.truth.cause for each in answers)


def score(truth: TailTruth, poll: Poll) -> Score:
    answer = poll.answer
    if poll.verdict is None:
        return Score("unknown")
    if truth.bottleneck and answer.bottleneck != truth.bottleneck:
        return Score("wrong", "bottleneck")
    if not answer.names_cause:
        return Score("right" if truth.cause is None or truth.bottleneck else "unknown")
    fault = _fault(truth, answer)
    return Score("wrong", fault) if fault else Score("right")


def _fault(truth: TailTruth, answer: Answer) -> str | None:
    if answer.cause != truth.cause:
        return "cause"
    if truth.stages and answer.stage not in truth.stages:
        return "stage"
    if truth.queue and answer.queue != truth.queue:
        return "queue"
    if answer.function is None:
        return "no code" if truth.needs_code else None
    return "code" if truth.function and answer.function != truth.function else None
