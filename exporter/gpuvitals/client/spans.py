"""Running clocks in the segment: what has begun and not ended, so that a stall shows.

A clock must stop once nobody can end it. A signal handler can raise at the first line of
`__exit__`, before any `try`, and a traceback or a variable may then keep the span alive for ever.
So a span in a `with` block keeps a weak reference to the `__exit__` that the block holds, which is
freed however the block is left. A span is also the only owner of its `Clock`, so the background
thread can tell when a span was dropped without being ended.
"""

from collections import deque
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, Self
from weakref import ref

from gpuvitals.client import runtime
from gpuvitals.client.cells import Counters, drop
from gpuvitals.client.runtime import PROCESS
from gpuvitals.segment.layout import PAGE, SCRATCH

MAX_SPANS = 1 << 14


class Clock:
    """Ownership of one cell.

    It is either in its pool, or held by the span whose start is in the cell.
    """

    __slots__ = ("__weakref__", "cell", "pool")

    def __init__(self, cell: int, pool: "deque[Clock]") -> None:
        self.cell = cell
        self.pool = pool


_lost: "deque[ref[Clock]]" = deque()
_clocks: "dict[ref[Clock], tuple[Spans, int]]" = {}
by_cell: "dict[int, Spans]" = {}


class Spans:
    """The cells for the start times of one kind of span. Their time counts toward `total`."""

    __slots__ = ("_cells", "counters", "free", "total")

    def __init__(self, counters: Counters, total: int) -> None:
        self.counters = counters
        self.total = total
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forgets all clocks.

        A span that began in the parent of a fork then records nothing here.
        """
        self.free: deque[Clock] = deque()
        self._cells = 0

    def another(self) -> Clock:
        """A clock for when none is free."""
        _used.add(self)
        first = None
        if self._cells < MAX_SPANS:
            first = PROCESS.claim(lambda writer: writer.spans(self.counters.subject, self.total))
        if not first:
            drop(
                "too_many_in_flight",
                "%s has too much unfinished to show",
                self.counters.subject.labels,
            )
            return Clock(SCRATCH, self.free)
        self._cells += PAGE
        self.free.extend([self.clock_for(cell) for cell in range(first + PAGE - 1, first, -1)])
        return self.clock_for(first)

    def clock_for(self, cell: int) -> Clock:
        clock = Clock(cell, self.free)
        _clocks[ref(clock, _lost.append)] = self, cell
        by_cell[cell] = self
        return clock


_used: set[Spans] = set()


class _WatchedExit(property):
    """A property that is also callable, because `ExitStack` calls `__exit__` on the class."""

    def __call__(self, span: "Span", *exception: Any) -> None:
        span._end(*exception)


class Span:
    """A running clock. Its time counts toward the total from the start, and not only at the end."""

    __slots__ = ("_block", "_clock", "_spans", "_start")
    _spans: Spans
    _start: float
    _clock: Clock | None
    """None unless it is running."""
    _block: object
    """A weak reference to the block's `__exit__`.

    Only the span holds it, so if the garbage collector frees both together, its callback does not
    run and `__exit__` ends the span.
    """

    def __enter__(self) -> Self:
        raise NotImplementedError

    def _end(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        raise NotImplementedError

    def _stop(self) -> None:
        """Add its time to the total, unless it has ended."""
        now = monotonic()
        spans, clock = self._spans, self._clock
        if clock is not None and clock.pool is spans.free:
            # There is no call between the store and the `append`, so no signal handler can run
            # there.
            PROCESS.writer.cells[clock.cell] = 0.0
            self._clock = None
            if clock.cell != SCRATCH:
                clock.pool.append(clock)
            spans.counters.add((spans.total, now - self._start))

    def _exit_for_block(self) -> Any:
        # Use a partial, which Python frees just after it has run. A bound method would be freed
        # just before.
        end = partial(type(self)._end, self)
        if self._clock is None:
            self._block = ref(end, self._end_interrupted)
        return end

    def _end_interrupted(self, _: object) -> None:
        """The block has been left, by an exception that was raised inside the span's own calls."""
        self._end(BaseException, None, None)

    if TYPE_CHECKING:
        __exit__ = _end
    else:
        __exit__ = _WatchedExit(_exit_for_block)


class Wait(Span):
    """Time blocked on a queue."""

    __slots__ = ()

    def __init__(self, spans: Spans) -> None:
        self._spans = spans
        self._clock = None

    def __enter__(self) -> Self:
        try:
            clock = self._spans.free.pop()
        except IndexError:
            clock = self._spans.another()
        self._start, self._clock = monotonic(), clock
        PROCESS.writer.cells[clock.cell] = self._start
        return self

    def _end(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        self._stop()
        self._block = None


def _end_abandoned() -> None:
    """Ends dropped spans.

    We do not know when they ended, so they count as busy time but no item.
    """
    while _lost:
        spans, cell = _clocks.pop(_lost.popleft())
        start, PROCESS.writer.cells[cell] = PROCESS.writer.cells[cell], 0.0
        spans.free.append(spans.clock_for(cell))
        if start:
            spans.counters.add((spans.total, monotonic() - start))
            name = spans.counters.subject.labels
            drop("abandoned_timer", "a timer of %r was begun and never ended", name)


def _after_fork() -> None:
    _clocks.clear()
    by_cell.clear()
    _lost.clear()
    while _used:
        _used.pop().start_afresh()


runtime.on_tick(_end_abandoned)
runtime.on_fork(_after_fork)
