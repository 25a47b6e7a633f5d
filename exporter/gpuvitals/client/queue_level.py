"""What is reported for one queue, of whatever kind: its depth, its peak and its waits."""

import functools
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from time import monotonic
from typing import NamedTuple

from gpuvitals.client import arguments, runtime, threads
from gpuvitals.client.cells import Levels, Tally, admit, drop
from gpuvitals.client.spans import Spans, Wait
from gpuvitals.segment import subjects
from gpuvitals.segment.layout import Subject

PEAK_SECONDS = 60
HUNG_SECONDS = 3.0
MAX_POLLED = 256
DEEPEST = 2.0**53


class _Waits(NamedTuple):
    put: Spans
    get: Spans


_waits: dict[Subject, _Waits] = {}
_levels: set["weakref.ref[QueueLevel]"] = set()


class QueueLevel:
    """It is reported from the first use in each process, until it is withdrawn or collected."""

    def __init__(self, labels: tuple[str, ...], on_join: Callable[[], None]) -> None:
        """`labels` are the identity and the details of a queue."""
        self.labels = labels
        self.read: Callable[[], float | None] | None = None
        """Gives the depth, at once and without fail. Asked every second."""
        self._on_join = on_join
        self._levels = Levels(Subject(subjects.QUEUE, labels))
        self._waits = _waits_of(Subject(subjects.QUEUE, labels[:3]))
        self._peaks: deque[tuple[float, float]] = deque()
        self._peak_now = self._peak = -1.0
        _levels.add(weakref.ref(self, _levels.discard))
        weakref.finalize(self, self._levels.hide).atexit = False

    @property
    def admitted(self) -> bool:
        return self._waits is not None

    def set(self, depth: float | None, capacity: float | None) -> None:
        self.set_capacity(capacity)
        self.set_depth(depth)

    def set_capacity(self, capacity: float | None) -> None:
        self._levels.set(subjects.CAPACITY, capacity or None)

    def set_depth(self, depth: float | None) -> None:
        levels = self._levels
        levels.set(subjects.DEPTH, depth)
        levels.set(subjects.READ_AT, monotonic())
        if depth is not None and depth > self._peak_now:
            self._peak_now = depth
            if depth > self._peak:
                self._peak = depth
                levels.set(subjects.PEAK, depth)
        if not levels.first:
            self.show()

    def show(self) -> None:
        if self._waits and not self._levels.first:
            self._on_join()
            self._levels.show()

    def withdraw(self) -> None:
        self._levels.hide()

    def waiting_to_put(self) -> AbstractContextManager[object]:
        self.show()
        return Wait(self._waits.put) if self._waits else nullcontext()

    def waiting_to_get(self) -> AbstractContextManager[object]:
        self.show()
        return Wait(self._waits.get) if self._waits else nullcontext()

    def _tick(self) -> None:
        if not self._levels.first:
            return
        if self.read:
            self.set_depth(self.read())
        now, peaks = monotonic(), self._peaks
        peaks.append((now, self._peak_now))
        depth = self._levels.values[subjects.DEPTH]
        self._peak_now = depth if depth >= 0 else -1.0
        while peaks[0][0] < now - PEAK_SECONDS:
            peaks.popleft()
        self._peak = max(self._peak_now, *(peak for _, peak in peaks))
        self._levels.set(subjects.PEAK, self._peak if self._peak >= 0 else None)


class PolledDepth:
    """Asks for a depth that may be slow, fail or hang, on a thread of its own.

    Only this process asks: the connection behind the question may not survive a fork.
    """

    running: "set[PolledDepth]" = set()  # noqa: RUF012

    def __init__(self, level: QueueLevel, ask: Callable[[], object]) -> None:
        self.ask = ask
        self._level = weakref.ref(level)
        self._name = level.labels[2]
        self._asked: float | None = None
        if len(self.running) >= MAX_POLLED:
            drop("over_limit", "a process can watch %d queues, and not %r", MAX_POLLED, self._name)
        elif level.admitted:
            self.running.add(self)
            level.show()
            threads.start("gpuvitals-queue", self._run, program_code=True)

    def check(self) -> None:
        if self._asked and monotonic() - self._asked > HUNG_SECONDS:
            self._asked = None
            self._fail("queue_callable_hung", "does not answer")

    def _run(self, pause: threads.Pause) -> None:
        # Unlike a thread, a greenlet lives on in a forked child, where `running` is emptied.
        while self._level() and self in self.running:
            self._poll()
            if not pause(runtime.TICK):
                break
        self.running.discard(self)

    def _poll(self) -> None:
        self._asked = monotonic()
        try:
            depth = arguments.measurement(self.ask(), DEEPEST)
        except BaseException as error:
            # In a greenlet, these come from the program's signal handlers.
            if isinstance(error, SystemExit | KeyboardInterrupt) and not threads.in_ours():
                raise
            self._fail("queue_callable_failed", f"raised {type(error).__name__}")
        else:
            if depth is None:
                self._fail("invalid_depth", "gave something that is no count")
            elif level := self._level():
                level.set_depth(depth)
        self._asked = None

    def _fail(self, reason: str, what: str) -> None:
        if level := self._level():
            level.set_depth(None)
            drop(reason, "the depth of the queue %r is unknown: asking %s", self._name, what)


def _waits_of(subject: Subject) -> _Waits | None:
    if subject not in _waits:
        with runtime.held_back(), runtime.PROCESS.locked():
            if subject not in _waits and admit(subject):
                spans = functools.partial(Spans, Tally(subject))
                _waits[subject] = _Waits(spans(subjects.PUT_BLOCKED), spans(subjects.GET_BLOCKED))
    return _waits.get(subject)


def _tick() -> None:
    for reference in _levels.copy():
        if level := reference():
            runtime.contain(level._tick)
    for polled in PolledDepth.running.copy():
        polled.check()


runtime.on_tick(_tick)
runtime.on_fork(PolledDepth.running.clear)
