"""Splits a stage's wall time into on-CPU, waiting for a core, and off-CPU.

Real work leaves the CPU's caches cold, and then every further line and object costs time. So a
stage that has many items a second is sampled, and its other items are split in the same shares as
the recent samples. Every timer has a reading from its start, so an item that turns out to be much
longer than the samples is measured as well. It does not count toward the shares. Where all items
are samples, this code runs for each, so it avoids even `min` and `max`.

There is a sample about every 5 ms, or for every eighth item if that is rarer, but at least about
ten a second. Items that are 0.2 s long or apart are all samples.

If an item never slept, its wait for a core is exact. Otherwise the wait is estimated from the
thread's latest scheduler statistics. An unfinished item is brought up to date every second.
"""

import math
import weakref
from collections import deque
from collections.abc import Awaitable, Generator
from time import monotonic, thread_time
from typing import Any, TypeVar

from gpuvitals.client import procfs, runtime
from gpuvitals.client.cells import Counters
from gpuvitals.client.event_loops import Loop, running
from gpuvitals.client.runtime import PROCESS
from gpuvitals.client.thread_clocks import (
    GAP,
    NO_DETAIL,
    NO_READING,
    READING_SECONDS,
    Reading,
    ThreadClocks,
)
from gpuvitals.client.thread_state import local
from gpuvitals.segment.subjects import CORE_WAIT, CPU, OFF_CPU

_SAMPLE_GAP = 0.005
_FIRST_SAMPLES, _MOST_SKIPPED, _LATER_GAP = 50, 7, 0.1
"""After its first samples, a stage may skip that many items, if they come within the later gap.

On an event loop it may not, since only a sample can tell whether other tasks ran during an item.
"""
_LONG_BY = 0.005
_MEMORY_SECONDS = 0.25
_MOST_STALE = 0.02
"""A sample may begin from a reading that is older than it by this share of an item's time."""
_THREADS_PER_TICK = 8
_Parts = tuple[float, float, float]
"""Seconds on a CPU, waiting for a core, and asleep."""
_T = TypeVar("_T")


class Thread:
    """An application's thread. The scheduler's figures for it are read in the background."""

    typical_wait = 0.0

    def __init__(self, native_id: int) -> None:
        self.id = native_id
        self.wait: float | None = None
        """Seconds that it has lately waited for a core, for each second on one."""
        self.stages: set[object] = set()
        """The stages that have counted this thread as a worker."""
        self._last = (0.0, 0.0)
        self._turn: list[bool] = []
        self._loop: Loop | None = None
        _threads.append(weakref.ref(self))

    def core_wait(self, cpu: float) -> float:
        """How long it usually waits for a core, to get that much time on one."""
        return cpu * (Thread.typical_wait if self.wait is None else self.wait)

    def next_turn(self, loop: Loop) -> list[bool]:
        """A list that becomes non-empty when the event loop next runs, before this task resumes.

        Items share one list until then. Otherwise callbacks would pile up in a notebook, whose loop
        does not run for as long as a cell does.
        """
        if loop.schedule is None:
            return [True]
        if self._loop != loop:
            self._loop, self._turn = loop, []
            loop.schedule(*loop.delay, self._take_turn, self._turn)
        return self._turn

    def _take_turn(self, turn: list[bool]) -> None:
        turn.append(True)
        if turn is self._turn:
            self._loop = None

    def read(self) -> float | None:
        """Its CPU time so far."""
        fields = procfs.read(f"/proc/self/task/{self.id}/schedstat").split()
        if len(fields) < 2:
            return None
        cpu, waited = int(fields[0]) / 1e9, int(fields[1]) / 1e9
        if cpu - self._last[0] > 0.001:
            self.wait = Thread.typical_wait = (waited - self._last[1]) / (cpu - self._last[0])
            self._last = cpu, waited
        return cpu


_threads: deque["weakref.ref[Thread]"] = deque(maxlen=4096)
_timing: "weakref.WeakValueDictionary[int, Thread]" = weakref.WeakValueDictionary()
"""The threads that have timed an item, by their id in the system."""


def this_thread() -> Thread:
    """The `Thread` object of the current thread, which lives for as long as the thread does."""
    state = local.state
    if state.worker is None:
        native_id = state.clocks.native_id
        state.worker = _timing[native_id] = Thread(native_id)
    return state.worker


def update_core_wait(native_id: int) -> None:
    """Reads the scheduler's figures for that thread now, ahead of its turn."""
    if thread := _timing.get(native_id):
        thread.read()


_Mark = tuple[float, float, Reading, ThreadClocks, list[bool] | None]
"""An unfinished item: its start, the time up to which it is counted, the reading from then, its
thread's clocks, and on an event loop the list from `Thread.next_turn`.
"""


class CpuSplit:
    """Its fields are shared without a lock: a lost update only shifts a sample."""

    __slots__ = (
        *("_counters", "_gap", "_last", "_recent", "_recent_at", "_samples", "_typical"),
        *("long", "marks", "skip", "unsampled"),
    )

    def __init__(self, counters: Counters) -> None:
        self.skip = 0
        """Items to go before the next sample."""
        self.long = _LATER_GAP
        """An item that takes more seconds than this is measured, even if it is no sample."""
        self.unsampled = 0.0
        self.marks: dict[int, _Mark] = {}
        """By the timer's cell. An item that is not measured leaves its mark here when it ends."""
        self._counters = counters
        self._gap = self._samples = 0
        self._last = self._recent_at = 0.0
        self._typical = math.inf
        self._recent = (0.0, 0.0, 0.0, 0.0)

    def _plan_next(self, now: float, *, on_loop: bool) -> None:
        # Items that are long, or far apart, are all sampled.
        apart = (now - self._last) / (self._gap + 1)
        apart = apart if apart > self._typical else self._typical
        skipped = _SAMPLE_GAP / apart
        self._samples += 1
        if self._samples > _FIRST_SAMPLES and skipped < _MOST_SKIPPED and not on_loop:
            skipped = _MOST_SKIPPED if apart * _MOST_SKIPPED < _LATER_GAP else _LATER_GAP / apart
        # The clock's low digits serve as a random number, so that the samples do not fall into step
        # with a periodic load.
        self.skip = self._gap = int(2 * skipped * (now * 1e7 % 1))
        self._last = now

    def begin(
        self, cell: int, start: float, thread: Thread, clocks: ThreadClocks, loop: Loop | None
    ) -> Reading:
        """Begins a sample. Items that follow each other closely share the reading between them."""
        self._plan_next(start, on_loop=loop is not None)
        turn = thread.next_turn(loop) if loop else None
        first = clocks.latest
        age = start - first[0]
        if age >= GAP or age >= _MOST_STALE * self._typical:
            first = clocks.read()
        self.marks[cell] = start, start, first, clocks, turn
        return first

    def end(self, cell: int, start: float, *, sampled: bool) -> float:
        """Ends a sample or a long item. Returns the time, so that the reading is a part of it."""
        mark = self.marks.pop(cell, None)
        began, since, first, clocks, turn = mark or (math.nan, start, NO_READING, None, None)
        # A thread's loop is noticed only at a sample, so it may have begun one since.
        if began != start or clocks is not local.state.clocks or (not sampled and running()):
            now = monotonic()
            self.unsampled += 0.0 if sampled else now - (since if began == start else start)
            return now
        now, cpu, sleeps, _, _ = clocks.read()
        parts = _split(
            now - since, cpu - _cpu_at(since, first), this_thread(), turn, slept=sleeps != first[2]
        )
        self._record(now, now - since, parts, sampled=sampled)
        return now

    def cancel(self, cell: int) -> None:
        self.marks.pop(cell, None)

    def tick(self) -> None:
        """Bring long items up to date, and make sure of a sample after a burst has ended."""
        self.skip = 0
        if self.unsampled:
            self._add(0.0, 0.0, 0.0)
        for cell, mark in self.marks.copy().items():
            start, since, first, clocks, turn = mark
            if PROCESS.writer.cells[cell] != start:
                self._take(cell, mark)
            # Until the loop has had its turn, the task that is running may be ours or another.
            elif monotonic() - since >= runtime.TICK / 2 and turn != []:
                thread = _timing.get(clocks.native_id)
                cpu, now = thread.read() if thread else None, monotonic()
                if thread and cpu is not None and self._take(cell, mark):
                    reading = now, cpu, -1, 0, NO_DETAIL
                    self.marks.setdefault(cell, (start, now, reading, clocks, turn))
                    used = cpu - _cpu_at(since, first)
                    self._add(*_split(now - since, used, thread, turn, slept=True))

    def _take(self, cell: int, mark: _Mark) -> bool:
        """Whoever removes a mark owns it, so no time counts twice."""
        return self.marks.get(cell) is mark and self.marks.pop(cell, None) is mark

    def meter(self, awaitable: Awaitable[_T]) -> Generator[Any, Any, _T]:
        """Await it, and count only the CPU time of its own steps."""
        steps = awaitable.__await__()
        resume: Any = steps.send
        message: Any = None
        start, cpu = monotonic(), 0.0
        try:
            while True:
                before = thread_time()
                try:
                    signal = resume(message)
                except StopIteration as stop:
                    return stop.value  # type: ignore[no-any-return]
                finally:
                    cpu += thread_time() - before
                try:
                    resume, message = steps.send, (yield signal)
                except GeneratorExit:
                    steps.close()
                    raise
                except BaseException as error:
                    resume, message = steps.throw, error
        finally:
            message = None  # An exception here would keep this frame in a cycle.
            wall = (now := monotonic()) - start
            self._record(
                now, wall, _split(wall, cpu, this_thread(), None, slept=True), sampled=True
            )

    def _record(self, now: float, wall: float, parts: _Parts, *, sampled: bool) -> None:
        cpu, waiting, asleep = parts
        if sampled:
            # On an event loop, a long item is measured only as a sample.
            if wall <= self.long or local.state.on_loop or not self._recent[0]:
                age, self._recent_at, old = now - self._recent_at, now, self._recent
                kept = _MEMORY_SECONDS / (_MEMORY_SECONDS + age) if age > 0.0 else 1.0
                self._recent = (
                    old[0] * kept + wall,
                    old[1] * kept + cpu,
                    old[2] * kept + waiting,
                    old[3] * kept + asleep,
                )
            self._typical = wall or 1e-6
            self.long = _LONG_BY + 2 * wall if 2 * wall < _LATER_GAP else _LATER_GAP
        self._add(cpu, waiting, asleep)

    def _add(self, cpu: float, waiting: float, asleep: float) -> None:
        """Adds these times, plus the time of the unsampled items split in the recent shares."""
        recent, unsampled, self.unsampled = self._recent, self.unsampled, 0.0
        scale = unsampled / recent[0] if recent[0] else 0.0
        self._counters.add(
            (CPU, cpu + recent[1] * scale),
            (CORE_WAIT, waiting + recent[2] * scale),
            (OFF_CPU, asleep + recent[3] * scale),
        )


def _cpu_at(time: float, reading: Reading) -> float:
    """The thread is taken to have run in the moment since an earlier reading."""
    return reading[1] + (time - reading[0] if time > reading[0] else 0.0)


def _split(
    wall: float, cpu: float, thread: Thread, turn: list[bool] | None, *, slept: bool
) -> _Parts:
    cpu = wall if wall - cpu < READING_SECONDS else cpu if cpu > 0.0 else 0.0
    waiting = wall - cpu
    # If it never slept, all the remaining time was a wait for a core.
    if slept and (usual := thread.core_wait(cpu)) < waiting:
        waiting = usual
    asleep = wall - cpu - waiting
    if not turn:
        return cpu, waiting, asleep
    # Other tasks have run, so the CPU time may be theirs. We only know that our task slept while
    # the loop did, and that is only meaningful if it was most of the time.
    return 0.0, 0.0, asleep if asleep > wall / 2 else 0.0


def _read_some_threads() -> None:
    for _ in range(len(_threads)):
        if (reference := _threads.popleft())():
            _threads.append(reference)
    for _ in range(min(len(_threads), _THREADS_PER_TICK)):
        if thread := _threads[0]():
            thread.read()
        _threads.rotate(-1)


def _after_fork() -> None:
    _threads.clear()
    _timing.clear()


runtime.on_tick(_read_some_threads)
runtime.on_fork(_after_fork)
