"""Times a fixed piece of work throughout a run.

A virtual machine's neighbours can slow its cores by half with no sign in any counter, and CI's
runners differ in their CPUs. The same work then takes more CPU time, here as in the program.
"""

import time

from gpuvitals.snapshot import Snapshot

_FEWEST_PROBES = 8


class SpeedProbe:
    def __init__(self) -> None:
        self._seconds = 0.0
        self._probes = 0

    def take(self, _: Snapshot) -> None:
        _work(1_000)  # The core may have been asleep, with cold caches.
        started = time.thread_time()
        _work(10_000)
        self._seconds += time.thread_time() - started
        self._probes += 1

    @property
    def seconds(self) -> float | None:
        """The mean CPU time of one probe. Stored reports hold it, so the work must not change."""
        return self._seconds / self._probes if self._probes >= _FEWEST_PROBES else None


def _work(steps: int) -> int:
    return sum(step * step for step in range(steps))
