"""Keeps further workers from starting while a stalled call holds the driver's lock.

NVML's start wants that lock for writing, as a process list does, and would block every GPU.
"""

from gpuvitals.sources.gpus.pool import WorkerPool, WorkerSlot
from gpuvitals.sources.gpus.process import WorkerProcess


class StartGuard:
    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self._start_has_blocked = False

    def check(self, main: WorkerSlot, slots: list[WorkerSlot], now: float) -> bool:
        """Whether a worker may start beside the main one. Ends those whose start blocks it."""
        if main.worker and main.worker.stalled_calls(now):
            # A holder of the lock that sleeps does not look like one, and shows only by this.
            for slot in slots:
                if slot is not main and slot.worker and _blocks(slot.worker, main.worker, now):
                    self._pool.end(slot)
                    self._start_has_blocked = True
        else:
            self._start_has_blocked = False
        stalled = (call for slot in slots if slot.worker for call in slot.worker.progress.stalled)
        return not (self._start_has_blocked or any(call.in_kernel for call in stalled))


def _blocks(other: WorkerProcess, main: WorkerProcess, now: float) -> bool:
    """Whether the other worker is still starting, and a further call has stalled since it began."""
    _, *further = sorted(main.asked[call.gpu] for call in main.stalled_calls(now))
    return other.driver_info is None and any(since > other.started for since in further)
