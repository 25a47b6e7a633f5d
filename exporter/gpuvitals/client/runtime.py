"""The state that a reporting process has one of: its segment, background threads and warnings.

Nothing starts before the first use. A forked child starts afresh, at its own first use.
"""

import atexit
import functools
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from gpuvitals.client import jobs, log, threads
from gpuvitals.client.log import held_back, warn_once
from gpuvitals.client.placement import Placement
from gpuvitals.programs import own_program
from gpuvitals.segment.writer import Writer

__all__ = [
    "PROCESS",
    "TICK",
    "held_back",
    "on_exit",
    "on_fork",
    "on_tick",
    "poll",
    "program",
    "warn_once",
]

TICK = 1.0
_FIRST_TICK = 0.1
Callback = Callable[[], object]
_T = TypeVar("_T")

_tick_callbacks: list[Callback] = []
_fork_callbacks: list[Callback] = []
_exit_callbacks: list[Callback] = []
_polled: list[tuple[Callback, Callable[[], float]]] = []


class Process:
    writer: Writer
    """An empty stand-in until the first `claim`."""
    _lock: AbstractContextManager[object]
    _claiming: bool
    _has_thread: bool
    _postponed: list[Callback]
    _placement: Placement | None

    def __init__(self) -> None:
        self.forked = False
        self.hides_threads = False
        """True under `gpuvitals run`, where the program does not know that we are there."""
        self._reset()

    @property
    def has_relatives(self) -> bool:
        """Whether this process has started workers, or is itself a worker."""
        processes = sys.modules.get("multiprocessing.process")
        children = getattr(processes, "_children", None)  # active_children() would reap them.
        return self.forked or bool(children or getattr(processes, "_parent_process", None))

    @property
    def reports(self) -> bool:
        return self._placement is not None

    def locked(self) -> AbstractContextManager[object]:
        """The lock itself, so that a signal handler's exception cannot leave it held.

        Do not log while you hold it.

        It is a real lock under gevent and eventlet too, so code that holds it must not switch
        greenlets.
        """
        if sys.is_finalizing():  # Other threads have stopped for good, maybe with the lock.
            self._lock = threads.native.RLock()
        return self._lock

    def claim(self, take: Callable[[Writer], _T]) -> _T | None:
        """Takes records from the segment.

        Returns None in a signal handler that interrupted a claim.
        """
        with held_back(), self.locked():
            if self._claiming:
                return None
            self._claiming = True
            try:
                if self._placement is None:
                    self.writer = Writer(os.environ.get("GPUVITALS_OWNER", ""))
                    self.writer.set_job(jobs.current())
                    self._placement = Placement(self.writer)
                    self._placement.start(announce=not self.has_relatives)
                taken = take(self.writer)
            finally:
                self._claiming = False
                while self._postponed:
                    postponed, self._postponed = self._postponed, []
                    for callback in postponed:
                        callback()
            starting, self._has_thread = not self._has_thread, True
        if starting:  # If it cannot start now, the next claim tries again.
            self._has_thread = threads.start(
                "gpuvitals", self._run_ticks, listed=not self.hides_threads
            )
        return taken

    def postpone(self, callback: Callback) -> bool:
        """If a signal handler or a finalizer has interrupted a claim, call back once that ends."""
        with self.locked():
            if self._claiming:
                self._postponed.append(callback)
            return self._claiming

    def _tick(self) -> None:
        self.writer.beat()
        for callback in (self._stay_in_folder, *_tick_callbacks):
            contain(callback)

    def _stay_in_folder(self) -> None:
        placement = self._placement
        if placement and not placement.is_sound():
            self.claim(lambda _: placement.repair())

    def _run_ticks(self, pause: threads.Pause) -> None:
        seconds = _FIRST_TICK
        while pause(seconds):
            self._tick()
            seconds = TICK

    def _finish(self) -> None:
        # The process outlives a sub-interpreter, and must not keep its threads or its file.
        leaving = bool(self._placement or _polled) and threads.in_subinterpreter()
        if leaving:
            self._has_thread = True  # so that a late claim starts no other
            # Stop the threads first. Otherwise a last tick could take the process's lock, and
            # nothing would release it.
            threads.stop_all()
        if self._placement:
            for callback in (*_exit_callbacks, self._stay_in_folder, log.flush):
                contain(callback)
        if leaving and self.writer.backing:
            self.writer.backing.close()

    def _reset(self) -> None:
        self.writer = Writer("")
        self._lock = threads.native.RLock()
        self._claiming = self._has_thread = False
        self._postponed = []
        self._placement = None

    def _after_fork_in_parent(self) -> None:
        self.forked = True

    def _after_fork_in_child(self) -> None:
        self.forked = True
        if self.writer.backing:
            # Otherwise our copy of the lock would make the parent seem alive for as long as we are.
            self.writer.backing.close()
        self._reset()
        log.pending.clear()
        for callback in _fork_callbacks:
            contain(callback)
        for polled in _polled:
            _start_polling(*polled)


PROCESS = Process()
os.register_at_fork(
    after_in_parent=PROCESS._after_fork_in_parent, after_in_child=PROCESS._after_fork_in_child
)
atexit.register(PROCESS._finish)

program = functools.cache(own_program)


def on_tick(callback: Callback) -> None:
    """Call it about once a second, on the thread that they all share: it must not wait."""
    _tick_callbacks.append(callback)


def on_fork(callback: Callback) -> None:
    """Call it in a forked child, before anything else runs there."""
    _fork_callbacks.append(callback)


def on_exit(callback: Callback) -> None:
    """Call it at a normal exit, if this process has reported anything."""
    _exit_callbacks.append(callback)


def poll(callback: Callback, period: Callable[[], float] = lambda: TICK) -> None:
    """Call it now and then once a second or each `period`, here and in forked children.

    It gets a thread of its own, so it may raise or hang at no cost to anything else.
    """
    _polled.append((callback, period))
    _start_polling(callback, period)


def contain(callback: Callback) -> None:
    try:
        callback()
    except BaseException as error:
        # Our own threads must survive even a `sys.exit`. On one of the program's threads, the
        # exception belongs to the program.
        if not (isinstance(error, Exception) or threads.in_ours()):
            raise
        name = getattr(callback, "__qualname__", type(callback).__name__)
        warn_once(f"failure {name}", "%s failed, and the rest goes on: %r", name, error)


def _start_polling(callback: Callback, period: Callable[[], float]) -> None:
    def run(pause: threads.Pause) -> None:
        contain(callback)
        while pause(period()):
            contain(callback)

    threads.start("gpuvitals-poll", run, listed=not PROCESS.hides_threads)
