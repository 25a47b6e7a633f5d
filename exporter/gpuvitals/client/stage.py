"""One step of a pipeline, and the timer for an item in it."""

import functools
import types
import weakref
from collections.abc import Callable
from time import monotonic
from typing import Any, ParamSpec, Self, TypeVar, cast

from gpuvitals.client import arguments, cpu_split, event_loops, log, runtime, thread_state
from gpuvitals.client.cells import Gauges, drop
from gpuvitals.client.cpu_split import CpuSplit
from gpuvitals.client.items import Item
from gpuvitals.client.latency import LatencyRecorder
from gpuvitals.client.runtime import PROCESS
from gpuvitals.client.slow_items import in_hand, keeper
from gpuvitals.client.slow_items.visits import GREENLET, THREAD, Visit
from gpuvitals.client.spans import Clock, Span, Spans
from gpuvitals.client.stage_gpus import StageGpus
from gpuvitals.client.thread_clocks import GAP, Reading, ThreadClocks
from gpuvitals.client.thread_state import local
from gpuvitals.segment import subjects
from gpuvitals.segment.layout import SCRATCH, Subject

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Sample = tuple[int, float]
"""A sampled item's cell and its start."""
_LARGEST_SIZE = 1e18
_held_items = in_hand.items.get


class Stage(LatencyRecorder):
    """Made by `Pipeline.stage`. Threads, tasks and child processes may share it, and it pickles."""

    __slots__ = (
        "_gpus",
        "_had_threads",
        "_pipeline",
        "_spans",
        "_split",
        "_threads",
        "_unlimited",
        "_used",
        "_workers",
    )

    def __init__(self, pipeline: Any, name: str) -> None:
        subject = Subject(subjects.STAGE, (pipeline.name, pipeline.variant, name))
        self._pipeline = pipeline
        self._workers: int | None = None
        self._unlimited = False
        """Each item gets a new thread, so the number of threads is no limit."""
        self._gpus = StageGpus(subject.labels)
        super().__init__(subject, (runtime.program(), "work"))
        self._spans = Spans(self._counters, subjects.BUSY)

    @property
    def name(self) -> str:
        return self._counters.subject.label("stage")

    def time(
        self, trace_id: str | None = None, *, item: Item | None = None, size: float | None = None
    ) -> "Timer":
        """A context manager that times one item. An exception that leaves it counts as an error.

        It never synchronises a GPU: without the program's own wait, it times only the launch.

        Args:
            trace_id: The exemplar if the item is slow. By default the active OpenTelemetry trace.
            item: The end-to-end item that this time is a part of. By default the one that this
                thread or task has begun, resumed or taken from a wrapped queue.
            size: The size of the input, in any unit that the stage keeps to.
        """
        timer = Timer()
        timer._stage = self
        timer._spans = self._spans
        timer._trace_id = trace_id
        timer._item = item
        timer._size = size
        timer._clock = None
        return timer

    def timed(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        """A decorator that times each call of a `def` or an `async def`."""
        import inspect

        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("timed cannot time a generator: use Pipeline.iterate for its items")
        if not callable(function):
            raise TypeError(f"timed needs a function, not {function!r}")

        if any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):

            @functools.wraps(function)
            async def timed_coroutine(*args: _P.args, **kwargs: _P.kwargs) -> Any:
                with self.time() as timer:
                    return await timer._metered(function(*args, **kwargs))

            return cast(Callable[_P, _R], timed_coroutine)

        @functools.wraps(function)
        def timed_function(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            with self.time():
                return function(*args, **kwargs)

        return timed_function

    def __repr__(self) -> str:
        return f"<Stage {self.name!r} of {self._pipeline!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        p95, p99 = (value if value > 0 else None for value in self._gauges.values[:2])
        role = self._gauges.subject.label("role")
        options = (role, self._workers, p95, p99, self._gpus.declared)
        return self._pipeline._restore_stage, (self.name, *options)

    def _configure(
        self, role: str | None, workers: int | None, p95: float | None, p99: float | None
    ) -> None:
        self._set_objectives(p95, p99)
        if workers is not None:
            self._workers = workers
            self._count_workers()
        subject = self._gauges.subject
        if role and role != subject.label("role"):
            labels = (*subject.without_details().labels, subject.label("program"), role)
            old, self._gauges = self._gauges, Gauges(Subject(subjects.STAGE, labels))
            self._gauges.values = old.values
            if old.first:
                self._gauges.show()
                old.hide()

    def _join(self) -> bool:
        self._joined = self._used = True
        keeper.keep_from(self._selection)
        self._count_workers()
        self._show()
        return True

    def _show(self) -> None:
        self._pipeline._show()
        self._gauges.show()
        self._gpus.show()

    def _another_clock(self) -> Clock:
        """Gets a new clock.

        Each process calls this for its first item, so it also joins the stage.
        """
        if not self._joined:
            self._join()
        return self._spans.another()

    def _begin_sample(self, item: _Sample) -> None:
        loop, thread = event_loops.running(), cpu_split.this_thread()
        local.state.note_loop(on_loop=loop is not None)
        # A thread that runs tasks or greenlets can have any number of items in the stage.
        countable = not (loop or self._unlimited)
        if not countable and self in thread.stages:
            thread.stages.discard(self)
            self._threads.discard(thread)
            self._had_threads = False
            self._count_workers()
        elif countable and self not in thread.stages:
            thread.stages.add(self)
            self._threads.add(thread)
            self._had_threads = True
            self._count_workers()
        self._split.begin(item, item[1], thread, loop)
        if log.pending:
            log.flush()

    def _count_workers(self) -> None:
        self._gauges.set(subjects.WORKERS, self._workers or len(self._threads) or None)
        # A process is on standby if it has never used the stage and is a parent that only starts
        # workers, or a child that only imported the declaration.
        state = subjects.STANDBY if not self._used and PROCESS.has_relatives else subjects.IN_USE
        if self._had_threads and not self._threads:
            state = subjects.THREADS_ENDED
        self._gauges.set(subjects.STAGE_STATE, state)

    def _tick(self) -> None:
        if self._gauges.first:
            super()._tick()
            self._count_workers()
            self._split.tick(lambda item: PROCESS.writer.cells[item[0]] == item[1])

    def _after_fork(self) -> None:
        super()._after_fork()
        self._used = self._had_threads = False
        self._split = CpuSplit(self._counters)
        self._threads: weakref.WeakSet[cpu_split.Thread] = weakref.WeakSet()


class RefusedStage(Stage):
    """A stage that is over the limit. It accepts the same calls, and counts them as dropped."""

    __slots__ = ()

    def time(
        self, trace_id: str | None = None, *, item: Item | None = None, size: float | None = None
    ) -> "Timer":
        timer = _RefusedTimer()
        timer._stage, timer._spans, timer._clock = self, self._spans, None
        return timer

    def _join(self) -> bool:
        drop("over_limit", "the stage %r is over the limit", self.name)
        return False

    def _show(self) -> None:
        pass


class Pixels(float):
    """The size of an image."""


class Timer(Span):
    """It may end on another thread. A second end, or one in a forked child, does nothing."""

    __slots__ = (
        *("_clocks", "_first", "_held", "_item", "_sample", "_size", "_stage", "_task"),
        "_trace_id",
    )
    _stage: Stage
    _item: Item | None
    _size: float | None
    _held: in_hand.Items
    _task: object
    """The asyncio task that began it, or else whether its thread has an event loop."""
    _clocks: ThreadClocks
    _first: Reading | None
    _trace_id: str | None
    _sample: _Sample | None

    # This and `_end` are the hot path, so they spell out what `Wait` leaves to `Span._stop`.
    def __enter__(self) -> Self:
        stage = self._stage
        try:
            clock = self._spans.free.pop()
        except IndexError:
            clock = stage._another_clock()
        state = local.state
        clocks = self._clocks = state.clocks
        self._held, self._task, self._first = _held_items(), False, None
        start = self._start = monotonic()
        self._clock, self._sample = clock, None
        PROCESS.writer.cells[clock.cell] = start
        split = stage._split
        if split.skip > 0:
            split.skip -= 1
        else:
            self._sample = clock.cell, start
            stage._begin_sample(self._sample)
        first = clocks.latest
        self._first = first if start - first[0] < GAP else clocks.read(start)
        if state.on_loop:
            state.timers[clock.cell] = start, thread_state.task_frame()
            self._task = (task := thread_state.current_task()) or True
            if task:
                state.timer_tasks[clock.cell] = weakref.ref(task)
                self._held = in_hand.current(task)
        else:
            state.timers[clock.cell] = start, 0
        return self

    def _end(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        if self._clock is None:
            self._block = None
            return
        stage = self._stage
        if self._sample:
            seconds = stage._split.end(self._sample) - self._start
        else:
            seconds = monotonic() - self._start
            stage._split.unsampled += seconds
        # Looked up again, since another thread may have ended it during those calls.
        clock: Clock | None = self._clock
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
        visit = Visit(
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
        if self._clock is not None:
            self._stop()
            self._stage._split.cancel(self._sample)

    def _move_start(self, start: float) -> None:
        """Call it on the thread that began the timer."""
        if clock := self._clock:
            self._stage._split.cancel(self._sample)
            # The thread's clocks were not read at that moment.
            self._sample, self._start, self._first = None, start, None
            PROCESS.writer.cells[clock.cell] = start
            local.state.timers[clock.cell] = start, 0

    def _metered(self, awaitable: Any) -> Any:
        """Measures the CPU time of the coroutine's own steps.

        A `with` block cannot do this, because it cannot tell them from the steps of other tasks.
        """
        if not self._sample:
            return awaitable
        self._stage._split.cancel(self._sample)
        return _meter(self._stage._split, awaitable)


class _RefusedTimer(Timer):
    __slots__ = ()

    def __enter__(self) -> Self:
        self._sample = None
        self._stage._join()
        return self


@types.coroutine
def _meter(split: CpuSplit, awaitable: Any) -> Any:
    return (yield from split.meter(awaitable))
