"""Reads a thread's clocks at the ends of its timers, so that any slow one can be explained.

Whether an item is slow is known only at its end, so the reading from its start must be there
already. Timers that follow each other closely share one, which bounds the cost.
"""

import math
from collections import deque
from collections.abc import Callable
from resource import RUSAGE_THREAD, getrusage
from time import monotonic, process_time, thread_time

from gpuvitals.client import core_wait, threads

GAP = 0.0005
"""A reading serves for this many seconds."""
DETAIL_GAP = 0.004
LONG_STRETCH = 0.002
_STRETCHES_KEPT = 1024
_RARELY = 1.0
READING_SECONDS = 2e-5
"""A smaller difference between wall time and CPU time is only the cost of reading the clocks."""
_INTERRUPTS = 0.005
"""The share of its time that a thread may lose to interrupts, without ever leaving its core."""

# These are plain tuples, since one is made for most timers.
Detail = tuple[float, float, float]
"""The time, the thread's wait for a core, and the CPU time of the other threads.

It tells a wait for a core or for the GIL from sleep, and costs more to read.
"""
Reading = tuple[float, float, int, int, Detail]
"""The time, the thread's CPU time, its sleeps and preemptions so far, and the last detail."""
NO_DETAIL = (-math.inf, 0.0, 0.0)
NO_READING = (-math.inf, 0.0, 0, 0, NO_DETAIL)

_read_core_wait: Callable[[], float] | None = None
"""None until the process has had a slow item that waited."""
_details_until = 0.0


class ThreadClocks:
    """Only its thread reads the clocks. Items keep it, so it must not keep the thread's state."""

    __slots__ = (
        "_off_when_counted",
        "_off_when_detailed",
        "ident",
        "latest",
        "native_id",
        "stretches",
    )

    def __init__(self) -> None:
        self.ident: int = threads.native.get_ident()
        self.native_id: int = threads.native.get_native_id()
        self.latest: Reading = NO_READING
        self.stretches: deque[tuple[Reading, Reading]] | None = None
        """The long times with no reading, in which the thread was either idle or held up."""
        self._off_when_counted = self._off_when_detailed = -math.inf

    def keep_stretches(self) -> None:
        """For a thread on which one item can be held up by the code of another."""
        if self.stretches is None:
            self.stretches = deque(maxlen=_STRETCHES_KEPT)

    def read(self) -> Reading:
        """A thread that has stayed on its core has not slept or waited, so that is not asked.

        The kernel often preempts a thread as it gives its CPU time, so the time is read after that.
        """
        cpu, now = thread_time(), monotonic()
        then, _, sleeps, preemptions, detail = before = self.latest
        off = now - cpu
        if off - self._off_when_counted >= READING_SECONDS + _INTERRUPTS * (now - then):
            usage = getrusage(RUSAGE_THREAD)
            sleeps, preemptions, self._off_when_counted = usage.ru_nvcsw, usage.ru_nivcsw, off
        if _read_core_wait and now - detail[0] > (DETAIL_GAP if now < _details_until else _RARELY):
            waited = detail[1]
            if off - self._off_when_detailed >= GAP:
                waited, self._off_when_detailed = _read_core_wait(), off
            detail = now, waited, process_time() - cpu
        self.latest = reading = now, cpu, sleeps, preemptions, detail
        if self.stretches is not None and now - then >= LONG_STRETCH:
            self.stretches.append((before, reading))
        return reading

    def recent(self, now: float) -> Reading:
        return self.latest if now - self.latest[0] < GAP else self.read()


def read_details_for(seconds: float) -> None:
    global _read_core_wait, _details_until
    _details_until = max(_details_until, monotonic() + seconds)
    _read_core_wait = core_wait.reader()
