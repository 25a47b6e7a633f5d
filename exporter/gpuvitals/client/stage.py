"""One step of a pipeline, and the timer for an item in it."""

import functools
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from gpuvitals.client import cpu_split, event_loops, log, runtime
from gpuvitals.client.cells import Gauges, drop
from gpuvitals.client.cpu_split import CpuSplit
from gpuvitals.client.items import Item
from gpuvitals.client.latency import LatencyRecorder
from gpuvitals.client.runtime import PROCESS
from gpuvitals.client.slow_items import keeper
from gpuvitals.client.spans import Clock, Spans
from gpuvitals.client.stage_gpus import StageGpus
from gpuvitals.client.thread_clocks import Reading
from gpuvitals.client.thread_state import ThreadState
from gpuvitals.client.timer import RefusedTimer, Timer
from gpuvitals.segment import subjects
from gpuvitals.segment.layout import Subject

_P = ParamSpec("_P")
_R = TypeVar("_R")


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
    ) -> Timer:
        """A context manager that times one item. An exception that leaves it counts as an error.

        It never synchronises a GPU: without the program's own wait, it times only the launch.

        The item shows while it is unfinished, so a stall is visible. In `with stage.time() as
        timer`, call `timer.cancel()` for work that turns out not to be an item. Its time still
        counts as busy.

        If a signal handler raises as the block ends, as a time-out or Ctrl-C does after a long call
        into C, the item counts as an error at once. An exception in the microsecond in which an
        item is being recorded can lose that one item. A timer that you enter by hand and then let
        go is ended within about a second, and counts as busy time and as an `abandoned_timer` drop.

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
        self._joined = True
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

    def _begin_sample(self, state: ThreadState, cell: int, start: float) -> Reading:
        loop, thread = event_loops.running(), state.worker or cpu_split.this_thread()
        state.note_loop(on_loop=loop is not None)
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
        first = self._split.begin(cell, start, thread, state.clocks, loop)
        if log.pending:
            log.flush()
        return first

    def _count_workers(self) -> None:
        self._gauges.set(subjects.WORKERS, self._workers or len(self._threads) or None)
        # A process is on standby if it has never used the stage and is a parent that only starts
        # workers, or a child that only imported the declaration.
        standby = not self._joined and PROCESS.has_relatives
        state = subjects.STANDBY if standby else subjects.IN_USE
        if self._had_threads and not self._threads:
            state = subjects.THREADS_ENDED
        self._gauges.set(subjects.STAGE_STATE, state)

    def _tick(self) -> None:
        if self._gauges.first:
            super()._tick()
            self._count_workers()
            self._split.tick()

    def _after_fork(self) -> None:
        super()._after_fork()
        self._had_threads = False
        self._split = CpuSplit(self._counters)
        self._threads: weakref.WeakSet[cpu_split.Thread] = weakref.WeakSet()


class RefusedStage(Stage):
    """A stage that is over the limit. It accepts the same calls, and counts them as dropped."""

    __slots__ = ()

    def time(
        self, trace_id: str | None = None, *, item: Item | None = None, size: float | None = None
    ) -> Timer:
        timer = RefusedTimer()
        timer._stage, timer._spans, timer._clock = self, self._spans, None
        return timer

    def _join(self) -> bool:
        drop("over_limit", "the stage %r is over the limit", self.name)
        return False

    def _show(self) -> None:
        pass
