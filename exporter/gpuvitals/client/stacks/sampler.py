"""Looks at the program's threads many times a second.

A thread that has just woken finds the CPU's caches cold, and then each line costs many times what
it usually does. So a look only copies what it sees, and several are interpreted together.
"""

import threading
from time import monotonic, process_time, thread_time

from gpuvitals.client import cpu_split, thread_state, threads
from gpuvitals.client.stacks import frames, registry, watched
from gpuvitals.client.stacks.accounting import Accounting, Look
from gpuvitals.client.stacks.schedule import Schedule
from gpuvitals.client.stacks.watched import ThreadSample, Watched

_BATCH_SECONDS = 0.5
_QUIET = 0.01
"""A program that uses less of a core than this, and waits for nothing, is idle."""
_QUIET_LOADER = 0.25
"""The same for a DataLoader's worker. Its code matters only if it has little time to spare."""
_WHOLE_CORE = 0.9


class Sampler:
    def __init__(self, main_ident: int) -> None:
        self._main_ident = main_ident
        self._threads: list[Watched] = []
        self._known: object = None
        """What the threads were when they were last listed."""
        self._last = monotonic()
        self._process_cpu = process_time() - thread_time()
        self._list_threads(first=True)

    def run(self, pause: threads.Pause) -> None:
        schedule, accounting = Schedule(pause), Accounting()
        looks: list[Look] = []
        began = active_at = counted_at = self._last
        while schedule.wait(counted_at - active_at):
            registry.gil_taken.append(schedule.gil_was_held)
            if not frames.are_safe_to_read():
                continue
            looks.append(self._look(schedule))
            if on_look := registry.on_look:
                on_look(looks[-1])
            # The first batches are short, since a worker may not live for long.
            due = counted_at + min(_BATCH_SECONDS, counted_at - began)
            if self._last >= due or _cannot_wait(looks[-1]):
                quiet = _QUIET_LOADER if "fetch" in registry.roles.values() else _QUIET
                busy = sum(look.cpu for look in looks) > quiet * (self._last - counted_at)
                counted_at = self._last
                if accounting.add(looks) or busy:
                    active_at = counted_at
                looks.clear()

    def _look(self, schedule: Schedule) -> Look:
        now = monotonic()
        before, self._process_cpu = self._process_cpu, process_time() - thread_time()
        cpu = self._process_cpu - before
        # A long gap with no CPU time means that the process was stopped.
        seconds, self._last = min(now - self._last, 2 * schedule.period + cpu + 0.25), now
        if self._known != _thread_identities():
            self._list_threads()
        used = {}
        for thread in self._threads:
            if (its_cpu := thread.read_cpu()) is None:
                self._known = None
            if its_cpu or its_cpu is None or thread.needs_a_look():
                used[thread] = its_cpu or 0.0
        stacks = frames.of_threads([thread.ident for thread in used]) if used else {}
        moved = {thread: thread.sample(used[thread], stacks[thread.ident]) for thread in used}
        if schedule.gil_was_held:
            _update_interrupted_thread(moved, seconds)
        return Look(now, seconds, cpu, schedule.gil_was_held, self._threads, moved)

    def _list_threads(self, *, first: bool = False) -> None:
        self._known = _thread_identities()
        old = {(thread.ident, thread.native_id): thread for thread in self._threads}
        self._threads = [
            old.get(ids) or Watched(*ids, self._last, new=not first)
            for ids in watched.native_ids(self._main_ident).items()
        ]


def _thread_identities() -> object:
    active = threading._active  # type: ignore[attr-defined]
    return [*active, *thread_state.by_ident]


def _update_interrupted_thread(moved: dict[Watched, ThreadSample], seconds: float) -> None:
    """Taking the GIL puts its holder to sleep, so that item's wait for a core must be estimated.

    An estimate from before the core became crowded would count the wait as sleep. Reading the
    figures releases the GIL, so we skip it while the threads get a whole core between them.
    """
    timing = {thread: sample.cpu for thread, sample in moved.items() if sample.timers}
    if timing and sum(timing.values()) < _WHOLE_CORE * seconds:
        cpu_split.update_core_wait(max(timing, key=timing.__getitem__).native_id)


def _cannot_wait(look: Look) -> bool:
    """Suspended tasks are read as the look is counted, and a late step may have left its loop."""
    states = (thread_state.of(thread.ident) for thread in look.threads if thread.pipeline)
    return any(
        state and (state.tasks or state.timer_tasks or state.step_overdue_at < look.now)
        for state in states
    )
