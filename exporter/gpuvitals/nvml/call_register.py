"""Shows each worker the calls that the others have under way, as the driver's lock spans processes.

During a call, a worker locks one byte of a descriptor that all of them inherit. Its offset is the
time at which the call began. A process never conflicts with its own locks, and the kernel drops
them only when it has really ended, so a killed worker that is stuck in the driver still counts.
"""

import fcntl

from gpuvitals import file_locks

_LAST_OFFSET = 2**62


class CallRegister:
    """Times are on the monotonic clock, which all processes share."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def add(self, started: float) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_SH, 1, int(started * 1e9))

    def remove(self, started: float) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, int(started * 1e9))

    def another_began_by(self, moment: float) -> bool:
        """Whether another worker is still in a call that it began by then."""
        last_offset = int(min(max(moment * 1e9, 0), _LAST_OFFSET))
        until_then = file_locks.request(fcntl.F_WRLCK, last_offset + 1)
        return file_locks.conflicts(self._descriptor, fcntl.F_GETLK, until_then)
