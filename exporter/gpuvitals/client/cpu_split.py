"""Splits a stage's wall time into on-CPU, waiting for a core, and off-CPU.

A reading takes two system calls at each end of an item, so a fast stage is sampled, and its other
items are split in the same shares as the recent samples. Real work leaves the CPU's caches cold,
and then every function call costs microseconds. So the code that runs for each item makes few
calls, and avoids even `min` and `max`.
"""

import math
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Generator
from time import monotonic, thread_time
from typing import Any, TypeVar

from gpuvitals.client import runtime, threads
from gpuvitals.client.cells import Counters
from gpuvitals.client.event_loops import Loop
from gpuvitals.client.thread_state import local
from gpuvitals.segment.subjects import CORE_WAIT, CPU, OFF_CPU

_SAMPLE_GAP = 0.005
_MEMORY = 0.98
_READING_SECONDS = 2e-5
"""A smaller difference between wall time and CPU time is only the cost of reading the clocks."""
_THREADS_PER_TICK = 8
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
        try:
            with open(f"/proc/self/task/{self.id}/schedstat", "rb", buffering=0) as file:
                cpu, waited = (int(field) / 1e9 for field in file.read(128).split()[:2])
        except (OSError, ValueError):
            return None
        if cpu - self._last[0] > 0.001:
            self.wait = Thread.typical_wait = (waited - self._last[1]) / (cpu - self._last[0])
            self._last = cpu, waited
        return cpu


class _Local(threads.native._local):  # type: ignore[misc]
    """This is local to the real thread, because greenlets share that thread's clocks."""

    thread: Thread | None = None


_local = _Local()
_threads: deque["weakref.ref[Thread]"] = deque(maxlen=4096)
_timing: "weakref.WeakValueDictionary[int, Thread]" = weakref.WeakValueDictionary()
"""The threads that have timed an item, by their id in the system."""


def this_thread() -> Thread:
    """The `Thread` object of the current thread, which lives for as long as the thread does."""
    if _local.thread is None:
        native_id = threads.native.get_native_id()
        _local.thread = _timing[native_id] = Thread(native_id)
    return _local.thread


def update_core_wait(native_id: int) -> None:
    """Reads the scheduler's figures for that thread now, ahead of its turn."""
    if thread := _timing.get(native_id):
        thread.read()


class _Mark:
    """The clocks at the start of an item, or at its last update."""

    __slots__ = ("cpu", "sleeps", "suspended", "thread", "wall")
    wall: float
    cpu: float
    sleeps: int
    thread: Thread
    suspended: list[bool] | None
    """On an event loop, this becomes non-empty once other tasks may have run."""


class CpuSplit:
    """Its fields are shared without a lock: a lost update only shifts a sample."""

    __slots__ = ("_counters", "_gap", "_last", "_marks", "_recent", "_typical", "skip", "unsampled")

    def __init__(self, counters: Counters) -> None:
        self.skip = 0
        """Items to go before the next sample."""
        self.unsampled = 0.0
        self._counters = counters
        self._gap = 0
        self._last = 0.0
        self._typical = math.inf
        self._recent = (0.0, 0.0, 0.0, 0.0)
        self._marks: dict[object, _Mark] = {}

    def _plan_next(self, now: float) -> None:
        # Items that are long, or far apart, are all sampled.
        rate = (self._gap + 1) / max(now - self._last, (self._gap + 1) * self._typical)
        # The clock's low digits serve as a random number, so that the samples do not fall into step
        # with a periodic load.
        self.skip = self._gap = int(2 * rate * _SAMPLE_GAP * (now * 1e7 % 1))
        self._last = now

    def begin(self, item: object, start: float, thread: Thread, loop: Loop | None) -> None:
        if self._typical < 2 * _SAMPLE_GAP:
            self._plan_next(start)
        mark = _Mark()
        mark.thread, mark.suspended = thread, thread.next_turn(loop) if loop else None
        mark.wall, mark.cpu, mark.sleeps, _, _ = local.state.clocks.read(start)
        self._marks[item] = mark

    def end(self, item: object) -> float:
        """Ends a sample and returns the time.

        The kernel often preempts a thread at these system calls, so they count as part of the item.
        """
        mark = self._marks.pop(item, None)
        if mark is None or mark.thread is not _local.thread:
            return monotonic()
        _, cpu, sleeps, _, _ = local.state.clocks.read(monotonic())
        now = monotonic()
        self._settle(mark, now - mark.wall, cpu - mark.cpu, slept=sleeps != mark.sleeps)
        return now

    def cancel(self, item: object) -> None:
        self._marks.pop(item, None)

    def tick(self, is_unfinished: Callable[[Any], bool]) -> None:
        """Bring long items up to date, and make sure of a sample after a burst has ended."""
        self.skip = 0
        if self.unsampled:
            self._add(0.0, 0.0, 0.0)
        for item, mark in self._marks.copy().items():
            if not is_unfinished(item):
                self.cancel(item)
                continue
            # Until the loop has had its turn, the task that is running may be ours or another.
            if monotonic() - mark.wall < runtime.TICK / 2 or mark.suspended == []:
                continue
            cpu, now = mark.thread.read(), monotonic()
            # Whoever pops the mark owns it, so no time counts twice.
            if cpu is not None and self._marks.pop(item, None) is mark:
                wall, used = now - mark.wall, cpu - mark.cpu
                mark.wall, mark.cpu, mark.sleeps = now, cpu, -1
                self._marks[item] = mark
                self._settle(mark, wall, used, slept=True)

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
            wall = monotonic() - start
            self._record(wall, *_split(wall, cpu, this_thread(), slept=True))

    def _settle(self, mark: _Mark, wall: float, cpu: float, *, slept: bool) -> None:
        cpu, waiting, asleep = _split(wall, cpu, mark.thread, slept=slept)
        if not mark.suspended:
            self._record(wall, cpu, waiting, asleep)
        else:
            # Other tasks have run, so the CPU time may be theirs. We only know that our task slept
            # while the loop did, and that is only meaningful if it was most of the time.
            self._record(wall, 0.0, 0.0, asleep if asleep > wall / 2 else 0.0)

    def _record(self, wall: float, cpu: float, waiting: float, asleep: float) -> None:
        self._typical = wall or 1e-6
        old = self._recent
        self._recent = (
            old[0] * _MEMORY + wall,
            old[1] * _MEMORY + cpu,
            old[2] * _MEMORY + waiting,
            old[3] * _MEMORY + asleep,
        )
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


def _split(wall: float, cpu: float, thread: Thread, *, slept: bool) -> tuple[float, float, float]:
    if wall - cpu < _READING_SECONDS:
        return wall, 0.0, 0.0
    cpu = cpu if cpu > 0.0 else 0.0
    waiting = wall - cpu
    if slept:  # If it never slept, all the remaining time was a wait for a core.
        usual = thread.core_wait(cpu)
        waiting = usual if usual < waiting else waiting
    return cpu, waiting, wall - cpu - waiting


def _read_some_threads() -> None:
    for _ in range(len(_threads)):
        if (reference := _threads.popleft())():
            _threads.append(reference)
    for _ in range(min(len(_threads), _THREADS_PER_TICK)):
        if thread := _threads[0]():
            thread.read()
        _threads.rotate(-1)


def _after_fork() -> None:
    _local.thread = None
    _threads.clear()
    _timing.clear()


runtime.on_tick(_read_some_threads)
runtime.on_fork(_after_fork)
