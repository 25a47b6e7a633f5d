"""Linux's `struct flock`, which Python's `fcntl` leaves to its caller. The client imports this."""

import fcntl
import os
import struct

_FLOCK = struct.Struct("@hhqqi4x")


def request(kind: int, length: int = 0) -> bytes:
    """A lock on a file's first `length` bytes, or on all of it for 0."""
    return _FLOCK.pack(kind, os.SEEK_SET, 0, length, 0)


def conflicts(descriptor: int, command: int, wanted: bytes) -> bool:
    """Whether another's lock stands in the way. `command` is F_GETLK or F_OFD_GETLK."""
    answer = fcntl.fcntl(descriptor, command, wanted)
    return bool(_FLOCK.unpack(answer)[0] != fcntl.F_UNLCK)
