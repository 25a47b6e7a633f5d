"""When the sampler wakes: often enough for the shares, within its budget, and without bias.

A thread that wakes must wait for the GIL. It gets it after the switch interval of 5 ms, or sooner
if the holder calls something that releases it. So it would find the program in such calls far too
often, and would never see Python code that runs for under 5 ms between two of them. Once that is
seen to happen, it wakes a little early and shortens the interval until the sample is due.
"""

import resource
import sys
from random import Random
from time import monotonic, thread_time

from gpuvitals.client import runtime, threads

BUDGET = 0.0043
"""The share of a core that sampling may take."""
_SHORTEST, _LONGEST_WHEN_IDLE = 0.025, 1.0
_QUIET_PER_PERIOD = 5
_SHORT_INTERVAL = 0.000_217
"""An odd number, so that it is not taken for the program's own choice."""
_LONGEST_HANDOVER = 0.002
"""A longer wait was for one call that kept the GIL, or for a core."""
_MOST_LATE, _LATE_MEMORY = 0.03, 0.96
"""The share of recent samples that may land late, in a call that has released the GIL."""
_COST_MEMORY = 0.9
_SPIKE = 0.001
_CREDIT = 0.04
"""Seconds of CPU time that it may use ahead of its budget, as when it first reads some bytecode."""


class Schedule:
    def __init__(self, pause: threads.Pause) -> None:
        self.gil_was_held = False
        self.period = _SHORTEST
        self._pause = pause
        self._random = Random().random  # The program's own generator must not be advanced.
        self._cpu = thread_time()
        self._cost = self._debt = 0.0
        self._late_share = 0.0
        self._handover = _SHORT_INTERVAL
        """How long it usually takes to get the GIL from its holder, with the short interval."""

    def wait(self, quiet_seconds: float) -> bool:
        """Returns when the next sample is due. False means that the thread must end."""
        before, self._cpu = self._cpu, thread_time()
        # One dear look must not slow the next ones. The debt catches those that keep coming.
        usual = min(self._cpu - before, 2 * self._cost + _SPIKE)
        self._cost = self._cost * _COST_MEMORY + usual * (1 - _COST_MEMORY)
        idle = min(quiet_seconds / _QUIET_PER_PERIOD, _LONGEST_WHEN_IDLE)
        self._debt = max(self._debt + self._cpu - before - self.period * BUDGET, 0.0)
        # A debt is paid gradually, since one garbage collection can cost half a minute's budget.
        slower = max(self._debt / _CREDIT, 1.0)
        self.period = max(slower * max(_SHORTEST, self._cost / BUDGET), idle)
        now = monotonic()
        # At random, so that the samples do not fall into step with a periodic load.
        due = now + self.period * (0.6 + 0.8 * self._random())
        interval = sys.getswitchinterval()
        lead = min(1.2 * interval, self.period / 2) if self._late_share > _MOST_LATE else 0.0

        switches = _switches()
        if not self._pause(due - lead - now):
            return False
        late = monotonic() - (due - lead)
        self.gil_was_held = _switches() - switches > 1
        released_early = self.gil_was_held and late < interval
        self._late_share += (released_early - self._late_share) * (1 - _LATE_MEMORY)
        if late >= lead:
            return True
        _interval.shorten()
        try:
            return self._wait_without_bias(lead - late)
        finally:
            _interval.restore()

    def _wait_without_bias(self, seconds: float) -> bool:
        """Delays a sample that finds the GIL free by as much as one that finds it held.

        Otherwise the end of each stretch of Python code would go to the call that follows it.
        """
        due, switches = monotonic() + seconds, _switches()
        if not self._pause(seconds):
            return False
        late = monotonic() - due
        if _switches() - switches <= 1:
            return late >= self._handover or self._pause(self._handover - late)
        self._handover += (min(late, _LONGEST_HANDOVER) - self._handover) * (1 - _LATE_MEMORY)
        return True


class _SwitchInterval:
    def __init__(self) -> None:
        self._programs = sys.getswitchinterval()

    def shorten(self) -> None:
        if not self._is_ours():
            self._programs = sys.getswitchinterval()
        if self._programs > _SHORT_INTERVAL:
            sys.setswitchinterval(_SHORT_INTERVAL)

    def restore(self) -> None:
        if self._is_ours():
            # Python rounds down to whole microseconds.
            sys.setswitchinterval(self._programs + 1e-7)

    def _is_ours(self) -> bool:
        return abs(sys.getswitchinterval() - _SHORT_INTERVAL) < 1.5e-6


def _switches() -> int:
    """A sleep is one voluntary switch, so a second one means a wait for the GIL."""
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


_interval = _SwitchInterval()
runtime.on_fork(_interval.restore)
