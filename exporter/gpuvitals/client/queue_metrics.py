"""What is reported for one queue, of whatever kind: its depth, its peak and its waits."""

import functools
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from operator import itemgetter
from time import monotonic
from typing import NamedTuple

from gpuvitals.client import arguments, runtime, threads
from gpuvitals.client.cells import Counters, Gauges, admit, drop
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
_instances: set["weakref.ref[QueueMetrics]"] = set()


class QueueMetrics:
    """It is reported from the first use in each process, until it is withdrawn or collected."""

    def __init__(self, labels: tuple[str, ...], on_join: Callable[[], None]) -> None:
        """`labels` are the identity and the details of a queue."""
        self.subject = Subject(subjects.QUEUE, labels)
        self.read: Callable[[], float | None] | None = None
        """Gives the depth, at once and without fail. Asked every second."""
        self._on_join = on_join
        self._gauges = Gauges(self.subject)
        self._waits = _waits_of(self.subject.without_details())
        self._peaks: deque[tuple[float, float]] = deque()
        self._peak_now = self._peak = -1.0
        _instances.add(weakref.ref(self, _instances.discard))
        weakref.finalize(self, self._gauges.hide).atexit = False

    @property
    def admitted(self) -> bool:
        return self._waits is not None

    def set_capacity(self, capacity: float | None) -> None:
        self._gauges.set(subjects.CAPACITY, capacity or None)

    def set_depth(self, depth: float | None) -> None:
        gauges = self._gauges
        gauges.set(subjects.DEPTH, depth)
        gauges.set(subjects.READ_AT, monotonic())
        if depth is not None and depth > self._peak_now:
            self._peak_now = depth
            if depth > self._peak:
                self._peak = depth
                gauges.set(subjects.PEAK, depth)
        if not gauges.first:
            self.show()

    def show(self) -> None:
        if self._waits and not self._gauges.first:
            self._on_join()
            self._gauges.show()

    def withdraw(self) -> None:
        self._gauges.hide()

    def waiting_to_put(self) -> AbstractContextManager[object]:
        self.show()
        return Wait(self._waits.put) if self._waits else nullcontext()

    def waiting_to_get(self) -> AbstractContextManager[object]:
        self.show()
        return Wait(self._waits.get) if self._waits else nullcontext()

    def _tick(self) -> None:
        if not self._gauges.first:
            return
        if self.read:
            self.set_depth(self.read())
        now, peaks = monotonic(), self._peaks
        peaks.append((now, self._peak_now))
        depth = self._gauges.values[subjects.DEPTH]
        self._peak_now = depth if depth >= 0 else -1.0
        while peaks[0][0] < now - PEAK_SECONDS:
            peaks.popleft()
        self._peak = max(self._peak_now, *map(itemgetter(1), peaks))
        self._gauges.set(subjects.PEAK, self._peak if self._peak >= 0 else None)


class PolledDepth:
    """Asks for a depth that may be slow, fail or hang, on a thread of its own.

    A forked child does not ask, because the callable may use a connection that does not survive a
    fork.
    """

    running: "set[PolledDepth]" = set()  # noqa: RUF012

    def __init__(self, metrics: QueueMetrics, ask: Callable[[], object]) -> None:
        self.ask = ask
        self._metrics = weakref.ref(metrics)
        self._name = metrics.subject.label("queue")
        self._asked: float | None = None
        if len(self.running) >= MAX_POLLED:
            drop("over_limit", "a process can watch %d queues, and not %r", MAX_POLLED, self._name)
        elif metrics.admitted:
            self.running.add(self)
            metrics.show()
            threads.start("gpuvitals-queue", self._run, program_code=True)

    def check(self) -> None:
        if self._asked and monotonic() - self._asked > HUNG_SECONDS:
            self._asked = None
            self._fail("queue_callable_hung", "does not answer")

    def _run(self, pause: threads.Pause) -> None:
        # Unlike a thread, a greenlet lives on in a forked child, where `running` is emptied.
        while self._metrics() and self in self.running:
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
            elif metrics := self._metrics():
                metrics.set_depth(depth)
        self._asked = None

    def _fail(self, reason: str, what: str) -> None:
        if metrics := self._metrics():
            metrics.set_depth(None)
            drop(reason, "the depth of the queue %r is unknown: asking %s", self._name, what)


def _waits_of(subject: Subject) -> _Waits | None:
    if subject not in _waits:
        with runtime.held_back(), runtime.PROCESS.locked():
            if subject not in _waits and admit(subject):
                spans = functools.partial(Spans, Counters(subject))
                _waits[subject] = _Waits(spans(subjects.PUT_BLOCKED), spans(subjects.GET_BLOCKED))
    return _waits.get(subject)


def _tick() -> None:
    for reference in _instances.copy():
        if metrics := reference():
            runtime.contain(metrics._tick)
    for polled in PolledDepth.running.copy():
        polled.check()


runtime.on_tick(_tick)
runtime.on_fork(PolledDepth.running.clear)
