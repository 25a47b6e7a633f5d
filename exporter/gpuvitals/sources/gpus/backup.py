"""A backup worker, which reads the healthy GPUs while a hung GPU blocks calls in the main worker.

Calls that are not thread-safe must never overlap within a process. So when a GPU hangs inside one,
the other GPUs in that process lose every reading that has no other source.
"""

from gpuvitals.nvml.library import NOT_THREAD_SAFE
from gpuvitals.nvml.messages import SYSTEM
from gpuvitals.sources.gpus.pool import WorkerPool, WorkerSlot
from gpuvitals.sources.gpus.process import WorkerProcess


class BackupWorker:
    def __init__(self, pool: WorkerPool) -> None:
        self.slot: WorkerSlot | None = None
        """None while no backup worker is needed."""
        self.left_out: set[int] = set()
        """The GPUs that stay with the main worker, because they stall or fail."""
        self._pool = pool

    @property
    def worker(self) -> WorkerProcess | None:
        return self.slot.worker if self.slot else None

    def check(self, main: WorkerProcess | None, now: float) -> None:
        stalled = main.stalled_calls(now) if main else []
        if not any(call.call in NOT_THREAD_SAFE and call.alone for call in stalled):
            self.stop()
            return
        self.slot = self.slot or WorkerSlot()
        self.left_out.update(call.gpu for call in stalled)
        calls = self.worker.stalled_calls(now) if self.worker else []
        if also_stalled := {call.gpu for call in calls} - {SYSTEM}:
            self.left_out |= also_stalled
            self._pool.end(self.slot)

    def stop(self) -> None:
        if self.slot:
            self._pool.end(self.slot)
        self.slot = None
        self.left_out.clear()
