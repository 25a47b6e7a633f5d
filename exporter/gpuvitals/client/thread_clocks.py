"""Reads a thread's clocks at the ends of its timers, so that any slow one can be explained.

Whether an item is slow is known only at its end, so the reading from its start must be there
already. Timers that follow each other closely share one, which bounds the cost.
"""

import functools
import math
import os
import resource
from collections import deque
from collections.abc import Callable
from time import monotonic, process_time, thread_time
from typing import Any, NamedTuple

from gpuvitals.client import threads

GAP = 0.0005
"""A reading serves for this many seconds."""
DETAIL_GAP = 0.004
LONG_STRETCH = 0.002
_STRETCHES_KEPT = 1024
_RARELY = 1.0


class Detail(NamedTuple):
    """What tells a wait for a core or for the GIL from sleep. It costs more to read."""

    wall: float
    core_wait: float
    other_threads_cpu: float


Reading = tuple[float, float, int, int, Detail]
"""The time, the thread's CPU time, how often it has slept and been preempted, and the last detail.

It is a plain tuple, since one is made for most timers.
"""
NO_DETAIL = Detail(-math.inf, 0.0, 0.0)


class ThreadClocks:
    """Only its thread reads the clocks. Items keep it, so it must not keep the thread's state."""

    __slots__ = ("ident", "latest", "stretches")

    def __init__(self) -> None:
        self.ident: int = threads.native.get_ident()
        self.latest: Reading = (-math.inf, 0.0, 0, 0, NO_DETAIL)
        self.stretches: deque[tuple[Reading, Reading]] | None = None
        """The long times with no reading, in which the thread was either idle or held up."""

    def keep_stretches(self) -> None:
        """For a thread on which one item can be held up by the code of another."""
        if self.stretches is None:
            self.stretches = deque(maxlen=_STRETCHES_KEPT)

    def read(self, now: float) -> Reading:
        before = self.latest
        cpu, usage, detail = thread_time(), resource.getrusage(resource.RUSAGE_THREAD), before[4]
        if _details.read and now - detail[0] > (DETAIL_GAP if now < _details.until else _RARELY):
            detail = Detail(now, _details.read(), process_time() - cpu)
        self.latest = reading = now, cpu, usage.ru_nvcsw, usage.ru_nivcsw, detail
        if self.stretches is not None and now - before[0] >= LONG_STRETCH:
            self.stretches.append((before, reading))
        return reading

    def recent(self, now: float) -> Reading:
        return self.latest if now - self.latest[0] < GAP else self.read(now)


class _Details:
    read: Callable[[], float] | None = None
    until = 0.0


_details = _Details()


def read_details_for(seconds: float) -> None:
    _details.until = max(_details.until, monotonic() + seconds)
    _details.read = core_wait_reader()


@functools.cache
def core_wait_reader() -> Callable[[], float]:
    """Python's own file calls release the GIL, and getting it back would delay the item.

    Call it first on one of the program's threads. If the program forked while ours was importing
    a module, the child could never import that.
    """
    try:
        import ctypes

        libc: Any = ctypes.PyDLL(None)
    except (ImportError, OSError):
        return lambda: math.nan
    open_file, read, close, buffer = libc.open, libc.read, libc.close, ctypes.c_char * 64

    def read_core_wait() -> float:
        text = buffer()
        if (descriptor := open_file(b"/proc/thread-self/schedstat", os.O_CLOEXEC)) < 0:
            return math.nan
        try:
            read(descriptor, text, 63)
        finally:
            close(descriptor)
        fields = text.value.split()
        return int(fields[1]) / 1e9 if len(fields) > 1 else math.nan

    return read_core_wait
