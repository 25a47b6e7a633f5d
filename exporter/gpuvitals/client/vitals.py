"""The figures of the process as a whole, read once a second in the background."""

import contextlib
import functools
import os
import resource
import threading
from collections import deque

from gpuvitals.client import cgroup, procfs, runtime, threads
from gpuvitals.client.cells import Counters, Gauges
from gpuvitals.client.process_lock import ProcessLock
from gpuvitals.client.stacks import registry
from gpuvitals.segment import subjects
from gpuvitals.segment.layout import Subject

_TICKS_BETWEEN_LIMITS = 10
_PROBES_PER_TICK = 4
_PROBE_GAP = 0.01
_PROBES_KEPT = 20
_NEARLY_IDLE = 0.1


class Vitals:
    def __init__(self) -> None:
        subject = Subject(subjects.PROGRAM, (runtime.program(),))
        self.gauges = Gauges(subject)
        self._counters = Counters(subject)
        self._lock = ProcessLock()
        # Usage from before this sub-interpreter started, or before we got the lock, may have been
        # counted by another interpreter.
        first = self._lock.take() and not threads.in_subinterpreter()
        self._totals = dict.fromkeys(_usage(), 0.0) if first else _usage()
        self._ticks = 0
        self._limit: cgroup.CpuLimit | None = None
        self._gil_taken: deque[bool] = deque(maxlen=_PROBES_KEPT)

    def show(self) -> None:
        if self._lock.held:
            self.gauges.show()

    def finish(self) -> None:
        if self._lock.held:
            self._add_totals()
            if threads.in_subinterpreter():
                self._lock.release()

    def tick(self) -> None:
        if not self._lock.held:
            self._totals = _usage()
            if not self._lock.take():
                return
        self.gauges.show()
        cpu = self._add_totals()
        with contextlib.suppress(OSError):
            self._read_limits()
        if pages := procfs.read("/proc/self/statm").split():
            self.gauges.set(subjects.RESIDENT, int(pages[1]) * resource.getpagesize())
        # A nearly idle process cannot be short of the GIL, so we avoid waking it with probes.
        busy = cpu > _NEARLY_IDLE * runtime.TICK
        self._gil_taken.extend([busy and _gil_is_taken() for _ in range(_PROBES_PER_TICK)])
        registry.gil_taken.clear()
        self.gauges.set(subjects.GIL_TAKEN, sum(self._gil_taken) / len(self._gil_taken))

    def _add_totals(self) -> float:
        """Returns the CPU time since the last call."""
        with runtime.PROCESS.locked():
            before, self._totals = self._totals, _usage()
        growth = {index: max(self._totals[index] - old, 0) for index, old in before.items()}
        self._counters.add(*growth.items())
        return growth[subjects.PROGRAM_CPU]

    def _read_limits(self) -> None:
        self._ticks += 1
        # Also read on the first few ticks, since a worker often pins itself just after it has
        # started.
        if self._ticks <= 3 or self._ticks % _TICKS_BETWEEN_LIMITS == 0:
            mask = sum(1 << core for core in _cores_allowed())
            for position in subjects.AFFINITY:
                mask, part = divmod(mask, 1 << subjects.CORES_PER_CELL)
                self.gauges.set(position, part)
            limit = cgroup.cpu_limit()
            if limit != self._limit:
                self._limit = limit
                self.gauges.set(subjects.CGROUP_THROTTLED, None)
                self.gauges.set(subjects.CGROUP, limit and limit.id)
                self.gauges.set(subjects.CGROUP_CORES, limit and limit.cores)
        if self._limit:
            self.gauges.set(subjects.CGROUP_THROTTLED, self._limit.throttled_seconds())


@functools.cache
def _vitals() -> Vitals:
    return Vitals()


def of_this_process() -> Vitals:
    with runtime.PROCESS.locked():  # A second object would never get the process's lock.
        return _vitals()


def show() -> None:
    of_this_process().show()


def _usage() -> dict[int, float]:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return {
        subjects.PROGRAM_CPU: usage.ru_utime + usage.ru_stime,
        subjects.VOLUNTARY: usage.ru_nvcsw,
        subjects.INVOLUNTARY: usage.ru_nivcsw,
    }


def _cores_allowed() -> set[int]:
    """The cores that the program's threads may use.

    Affinity is set for each thread, and our own thread inherited its mask before the others were
    pinned.
    """
    # Avoid `threading.enumerate`, because under eventlet only greenlets may take its lock.
    known = threading._active.copy().values()  # type: ignore[attr-defined]
    cores: set[int] = set()
    for native_id in {os.getpid(), *(getattr(thread, "native_id", None) for thread in known)}:
        if native_id and not threads.is_ours(native_id):
            with contextlib.suppress(OSError):
                cores |= os.sched_getaffinity(native_id)
    return cores or os.sched_getaffinity(0)


def _gil_is_taken() -> bool:
    """Each recent look of the stack sampler is such a probe, and saves a wake-up of our own.

    A sleep is one voluntary switch, so a second one means a wait for the GIL.
    """
    if registry.gil_taken:
        return registry.gil_taken.pop()
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    threads.sleep(_PROBE_GAP)
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before > 1


runtime.on_tick(lambda: of_this_process().tick())
runtime.on_exit(lambda: of_this_process().finish())
runtime.on_fork(_vitals.cache_clear)
