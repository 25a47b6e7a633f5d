"""Starts and ends workers. Restarts back off, and wait while too many killed workers remain."""

import math
import os
import selectors
import time
from dataclasses import dataclass

from gpuvitals.nvml.messages import Setup
from gpuvitals.sources.gpus.process import WorkerProcess

_LONGEST_BACKOFF_SECONDS = 15
_SHORTEST_LIFE_SECONDS = 1
_MOST_DYING = 1
_DEATH_SECONDS = 2


@dataclass(eq=False, slots=True)
class WorkerSlot:
    """A place for one worker. When the worker ends, its replacement takes the same slot."""

    gpu: int | None = None
    """The GPU that a retry worker reads. It is None for the main worker and the backup worker."""
    worker: WorkerProcess | None = None
    failures: int = 0
    next_start: float = 0.0


class WorkerPool:
    def __init__(self, setup: Setup, selector: selectors.BaseSelector) -> None:
        self._setup, self._selector = setup, selector
        self._dying: list[tuple[WorkerProcess, float]] = []
        # The workers' `CallRegister` needs something to lock, and a pipe needs no folder.
        self._register_fd, writing_end = os.pipe()
        os.close(writing_end)

    def close(self) -> None:
        os.close(self._register_fd)

    def start_if_due(self, slot: WorkerSlot, now: float) -> None:
        """Raises OSError if the system refuses a process."""
        # A process that is in an uninterruptible driver call survives SIGKILL, and a new worker
        # would get stuck in the same way.
        most_dying = _MOST_DYING if slot.gpu is None else 0
        if slot.worker or now < slot.next_start or len(self._dying) > most_dying:
            return
        slot.next_start = now + _LONGEST_BACKOFF_SECONDS
        slot.worker = WorkerProcess(self._setup, self._register_fd)
        self._selector.register(slot.worker.socket, selectors.EVENT_READ, slot)

    def end(self, slot: WorkerSlot, *, failed: bool = True) -> None:
        worker, slot.worker = slot.worker, None
        now = slot.next_start = time.monotonic()
        if worker is None:
            return
        self._selector.unregister(worker.socket)
        worker.kill()
        self._dying.append((worker, now))
        if worker.first_report is not None or not failed:
            slot.failures = 0
        if failed:
            backoff = min(2**slot.failures - 1, _LONGEST_BACKOFF_SECONDS)
            slot.next_start = max(now + backoff, worker.started + _SHORTEST_LIFE_SECONDS)
            slot.failures = min(slot.failures + 1, 10)

    def reap(self) -> list[int]:
        """The PIDs of the killed workers that are still there."""
        self._dying = [(each, since) for each, since in self._dying if each.popen.poll() is None]
        return [worker.popen.pid for worker, _ in self._dying]

    def jammed(self, now: float) -> bool:
        """Whether so many killed workers are stuck that a new main worker cannot start."""
        return sum(now - since > _DEATH_SECONDS for _, since in self._dying) > _MOST_DYING

    def seconds_to_next_reap(self, now: float) -> float:
        """Check soon after a kill, and less often the longer the worker takes to die."""
        return min((max(0.01, (now - since) / 2) for _, since in self._dying), default=math.inf)
