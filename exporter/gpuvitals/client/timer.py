"""The timer for one item in a stage."""

import types
import weakref
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

from gpuvitals.client import arguments, thread_state
from gpuvitals.client.cells import drop
from gpuvitals.client.cpu_split import CpuSplit
from gpuvitals.client.items import Item
from gpuvitals.client.runtime import PROCESS
from gpuvitals.client.slow_items import in_hand, keeper
from gpuvitals.client.slow_items.visits import GREENLET, THREAD
from gpuvitals.client.spans import Span
from gpuvitals.client.thread_clocks import GAP, Reading, ThreadClocks
from gpuvitals.client.thread_state import local
from gpuvitals.segment import subjects
from gpuvitals.segment.layout import SCRATCH

if TYPE_CHECKING:
    from gpuvitals.client.stage import Stage

_LARGEST_SIZE = 1e18
_held_items = in_hand.items.get


class Pixels(float):
    """The size of an image."""


class Timer(Span):
    """It may end on another thread. A second end, or one in a forked child, does nothing."""

    __slots__ = (
        *("_clocks", "_first", "_held", "_item", "_sampled", "_size", "_stage", "_task"),
        "_trace_id",
    )
    _stage: "Stage"
    _item: Item | None
    _size: float | None
    _held: in_hand.Items
    _task: object
    """The asyncio task that began it, or else whether its thread has an event loop."""
    _clocks: ThreadClocks
    _first: Reading | None
    _trace_id: str | None
    _sampled: bool
    """Whether its time is being split."""

    # This and `_end` are the hot path, so they spell out what `Wait` leaves to `Span._stop`.
    def __enter__(self) -> Self:
        stage = self._stage
        try:
            clock = self._spans.free.pop()
        except IndexError:
            clock = stage._another_clock()
        state = local.state
        clocks = self._clocks = state.clocks
        self._held = _held_items()
        self._task = self._sampled = False
        self._first = None
        start = self._start = monotonic()
        self._clock = clock
        cell = clock.cell
        PROCESS.writer.cells[cell] = start
        split = stage._split
        if split.skip > 0 and state.worker:
            split.skip -= 1
            first = clocks.latest
            first = self._first = first if start - first[0] < GAP else clocks.read()
            if not state.on_loop:
                split.marks[cell] = start, start, first, clocks, None
        else:
            self._sampled = True
            self._first = stage._begin_sample(state, cell, start)
        if state.on_loop:
            state.timers[cell] = start, thread_state.task_frame()
            self._task = (task := thread_state.current_task()) or True
            if task:
                state.timer_tasks[cell] = weakref.ref(task)
                self._held = in_hand.current(task)
        else:
            state.timers[cell] = start, 0
        return self

    def _end(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        clock = self._clock
        if clock is None:
            self._block = None
            return
        stage = self._stage
        split, start = stage._split, self._start
        seconds = monotonic() - start
        if self._sampled or seconds > split.long:
            seconds = split.end(clock.cell, start, sampled=self._sampled) - start
        else:
            split.unsampled += seconds
        # Looked up again, since another thread may have ended it during those calls.
        clock = self._clock
        if clock is None or clock.pool is not self._spans.free:
            self._block = None
            return
        # Cleared before the time is added, so that no reading counts it twice.
        PROCESS.writer.cells[clock.cell] = 0.0
        self._clock = self._block = None
        if clock.cell != SCRATCH:
            clock.pool.append(clock)
        stage.observe(seconds, self._trace_id)
        if kind is not None and kind is not GeneratorExit:
            stage._counters.add((subjects.ERRORS, 1))
        selection = stage._selection
        selection.count += 1
        chosen = seconds > selection.threshold or selection.count >= selection.next_sample
        if chosen or self._held or self._item is not None:
            self._note_visit(seconds, chosen=chosen)

    def _note_visit(self, seconds: float, *, chosen: bool) -> None:
        stage, size, item, task = self._stage, self._size, self._item, self._task
        selection, clocks = stage._selection, local.state.clocks
        held, self._held, self._task = self._held, (), False
        if type(item) is Item:
            held = (item,)
        elif item is not None:
            drop("invalid_item", "%r was given an item that is not from Pipeline.begin", stage.name)
        number = 0.0 if size is None else arguments.measurement(size, _LARGEST_SIZE)
        if number is None:
            drop("invalid_size", "%r was given a size that is no number from 0 up", stage.name)
        same_thread = clocks is self._clocks
        visit = (
            stage._counters.subject,
            self._start,
            seconds,
            number or 0.0,
            type(size) is Pixels,
            seconds > selection.objective,
            clocks if same_thread else None,
            THREAD if not task else GREENLET if task is True else id(task),
            self._first,
            clocks.recent(self._start + seconds) if same_thread else None,
        )
        item = in_hand.tie(visit, held, None if task is True else task) if held else None
        if chosen:
            kept = keeper.Pass(visit, item, self._trace_id)
            selection.offer(kept, seconds, slow=seconds > selection.threshold)

    def cancel(self) -> None:
        """End it with no observation, as for work that turned out not to be an item."""
        self._cancel_sample()
        self._stop()

    def _cancel_sample(self) -> None:
        if clock := self._clock:
            self._stage._split.cancel(clock.cell)

    def _move_start(self, start: float) -> None:
        """Call it on the thread that began the timer."""
        if clock := self._clock:
            self._cancel_sample()
            # The thread's clocks were not read at that moment.
            self._sampled, self._start, self._first = False, start, None
            PROCESS.writer.cells[clock.cell] = start
            local.state.timers[clock.cell] = start, 0

    def _metered(self, awaitable: Any) -> Any:
        """Measures the CPU time of the coroutine's own steps.

        A `with` block cannot do this, because it cannot tell them from the steps of other tasks.
        """
        if not self._sampled:
            return awaitable
        self._cancel_sample()
        return _meter(self._stage._split, awaitable)


class RefusedTimer(Timer):
    __slots__ = ()

    def __enter__(self) -> Self:
        self._sampled = False
        self._stage._join()
        return self


@types.coroutine
def _meter(split: CpuSplit, awaitable: Any) -> Any:
    return (yield from split.meter(awaitable))
