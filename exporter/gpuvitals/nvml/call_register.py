"""Shows each worker the calls that the others have under way, as the driver's lock spans processes.

During a call, a worker locks one byte of a descriptor that all of them inherit. Its offset is the
time at which the call began. A process never conflicts with its own locks, and the kernel drops
them only when it has really ended, so a killed worker that is stuck in the driver still counts.
"""

import fcntl
import struct

_FLOCK = struct.Struct("hhqqi4x")
_LAST_OFFSET = 2**62


class CallRegister:
    """Times are on the monotonic clock, which all processes share."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def add(self, started: float) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_SH, 1, _offset(started))

    def remove(self, started: float) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, _offset(started))

    def another_began_by(self, moment: float) -> bool:
        """Whether another worker is still in a call that it began by then."""
        question = _FLOCK.pack(fcntl.F_WRLCK, 0, 0, _offset(moment) + 1, 0)
        answer = fcntl.fcntl(self._descriptor, fcntl.F_GETLK, question)
        return bool(_FLOCK.unpack(answer)[0] != fcntl.F_UNLCK)


def _offset(moment: float) -> int:
    return int(min(max(moment * 1e9, 0), _LAST_OFFSET))
