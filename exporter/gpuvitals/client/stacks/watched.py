"""The program's threads, as the sampler knows them from one look to the next."""

import math
import os
import threading
import time
from typing import NamedTuple

from gpuvitals.client import cpu_split, spans, thread_state, threads
from gpuvitals.client.runtime import PROCESS
from gpuvitals.client.stacks import activity, registry
from gpuvitals.client.stacks.frames import Stack
from gpuvitals.segment import code
from gpuvitals.segment.layout import Subject

FLAT_OUT = 0.85
"""A thread that has lately been at work for this share of the time has none to spare."""
_MEMORY_SECONDS = 1.0
_SHORTEST_HISTORY = 0.25


class ThreadSample(NamedTuple):
    """One thread at one moment."""

    cpu: float
    stack: Stack
    state: thread_state.ThreadState | None
    timers: list[tuple[int, float, int]]
    """The cell, the start and the `task_frame` of each that is running."""
    has_item: bool
    helps: Subject | None


class Watched:
    def __init__(self, ident: int, native_id: int, now: float, *, new: bool) -> None:
        self.ident = ident
        self.native_id = native_id
        self.scheduled: cpu_split.Thread | None = None
        """Made when it first works, since the scheduler's figures are read for only a few."""
        self.activity = activity.IDLE
        self.stages: tuple[Subject, ...] = ()
        self.pipeline: registry.PipelineName | None = None
        """That of the last stage that it ran."""
        self.moved_at = now
        self.cpu = 0.0
        """Since the look before the one that is being counted."""
        self.uncounted_cpu = 0.0
        """What it used in intervals that ended with it asleep."""
        # Linux derives a thread's CPU clock from its id. `pthread_getcpuclockid` would give the
        # same, but can crash if the thread has ended.
        self._clock = (~native_id << 3) | 6
        self._total_cpu = 0.0
        self._last_cell = 0
        self.running: list[tuple[int, float, int]] | None = None
        self._timers: dict[int, list[tuple[float, Subject]]] = {}
        """The start and the stage of each running timer, by its `task_frame`."""
        self._busy = self._known = 0.0
        if not new:
            self.read_cpu()

    def read_cpu(self) -> float | None:
        """Its CPU time since the last call. None if the thread has ended."""
        before = self._total_cpu
        try:
            self._total_cpu = time.clock_gettime(self._clock)
        except OSError:
            return None
        return self._total_cpu - before

    def note_busy(self, seconds: float, busy: float) -> bool:
        """Returns whether it runs flat out."""
        kept = math.exp(-seconds / _MEMORY_SECONDS)
        self._busy, self._known = self._busy * kept + busy, self._known * kept + seconds
        return self._known >= _SHORTEST_HISTORY and self._busy >= FLAT_OUT * self._known

    def core_wait(self, cpu: float) -> float:
        self.scheduled = self.scheduled or cpu_split.Thread(self.native_id)
        return self.scheduled.core_wait(cpu)

    def needs_a_look(self) -> bool:
        """Although it has not run: it is new, or another thread has ended one of its timers."""
        cells = PROCESS.writer.cells
        return self.running is None or any(cells[cell] != at for cell, at, _ in self.running)

    def sample(self, cpu: float, stack: Stack) -> ThreadSample:
        """Call it just after the stack was read."""
        helps, self.running = registry.helpers.get(self.ident), []
        state = thread_state.of(self.ident)
        if state is None:
            return ThreadSample(cpu, stack, None, [], False, helps)
        cells, running = PROCESS.writer.cells, self.running
        for cell, timer in state.timers.copy().items():
            if cells[cell] == timer[0]:
                running.append((cell, *timer))
            else:
                self._last_cell = cell
                if (newer := state.timers.pop(cell)) is not timer:
                    state.timers.setdefault(cell, newer)
        return ThreadSample(cpu, stack, state, running, state.works_on_an_item, helps)

    def note_timers(self, sample: ThreadSample) -> None:
        self._timers = {0: [(0.0, sample.helps)]} if sample.helps else {}
        for cell, start, frame in [(self._last_cell, 0.0, 0), *sample.timers]:
            if owner := spans.by_cell.get(cell):
                self.pipeline = owner.counters.subject.labels[:2]
                if start:
                    self._timers.setdefault(frame, []).append((start, owner.counters.subject))

    def stages_of(self, stack: Stack) -> tuple[Subject, ...]:
        """The stages that the thread, or one of its tasks, is in. The outermost is first."""
        running = list(self._timers.get(0, ()))
        if self._timers.keys() - {0}:
            running += [each for frame in stack for each in self._timers.get(frame[2], ())]
        return tuple(dict.fromkeys(stage for _, stage in sorted(running)))


def by_pipeline(stages: tuple[Subject, ...]) -> dict[registry.PipelineName, tuple[Subject, ...]]:
    """Of deeply nested stages, it keeps the outermost and the innermost ones."""
    found: dict[registry.PipelineName, tuple[Subject, ...]] = {}
    for stage in stages:
        outer = found.get(stage.labels[:2], ())
        found[stage.labels[:2]] = (*outer[:1], *outer[1:][2 - code.MOST_STAGES :], stage)
    return found


def native_ids(main_ident: int) -> dict[int, int]:
    """Of the program's threads, by their identity in Python."""
    found = {}
    if not threads.are_greenlets():
        # Avoid `threading.enumerate`, which takes a lock that a fork could leave held.
        for ident, thread in threading._active.copy().items():  # type: ignore[attr-defined]
            found[ident] = getattr(thread, "_native_id", None)
    for ident, reference in thread_state.by_ident.copy().items():
        if state := reference():
            found[ident] = state.clocks.native_id
        elif (newer := thread_state.by_ident.pop(ident)) is not reference:
            thread_state.by_ident.setdefault(ident, newer)
    if main_ident:  # After a fork, `threading` may still have the parent's id for it.
        found[main_ident] = os.getpid()
    return {ident: each for ident, each in found.items() if each and not threads.is_ours(each)}
