"""Keeps further workers from starting while a stalled call holds the driver's lock.

Initialising NVML takes that lock for writing, as listing processes does, so a new worker would
block every GPU.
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
            # A call that sleeps while it holds the lock does not look as if it were in the kernel.
            # The only sign is that starting another worker blocks the main one.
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
