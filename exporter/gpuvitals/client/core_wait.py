"""Reads how long the calling thread has waited for a core.

Python's own file calls release the GIL, and getting it back would delay the item, so this calls
the C library. Opening the file costs more than reading it, so some threads keep theirs open.
"""

import functools
import math
import os
import weakref
from collections.abc import Callable
from typing import Any

from gpuvitals.client import threads

_MOST_KEPT = 16


class _KeptFile:
    """It is closed when its thread ends, and in a forked child."""

    def __init__(self, descriptor: int, buffer: Any) -> None:
        self.descriptor = descriptor
        self.buffer = buffer
        self._status = os.fstat(descriptor)
        _kept.add(self)

    def __del__(self) -> None:
        # A program that closes every descriptor may get the same number for a file of its own.
        try:
            if os.path.samestat(os.fstat(self.descriptor), self._status):
                os.close(self.descriptor)
        except Exception:  # At the exit, even `os` may be gone.
            pass


class _Local(threads.native._local):  # type: ignore[misc]
    file: _KeptFile | None = None


_kept: "weakref.WeakSet[_KeptFile]" = weakref.WeakSet()
_local = _Local()


@functools.cache
def reader() -> Callable[[], float]:
    """A function that gives the seconds so far, or NaN.

    Call this first on one of the program's threads. If the program forked while ours was importing
    a module, the child could never import that.
    """
    try:
        import ctypes

        libc: Any = ctypes.PyDLL(None)
    except (ImportError, OSError):
        return lambda: math.nan
    open_file, pread, close, buffer = libc.open, libc.pread, libc.close, ctypes.c_char * 64

    def seconds_in(descriptor: int, text: Any) -> float:
        try:
            if pread(descriptor, text, 63, 0) > 0:
                return int(text.value.split()[1]) / 1e9
        except (IndexError, ValueError):
            pass
        _local.file = None
        return math.nan

    def read() -> float:
        if file := _local.file:
            return seconds_in(file.descriptor, file.buffer)
        if (descriptor := open_file(b"/proc/thread-self/schedstat", os.O_CLOEXEC)) < 0:
            return math.nan
        # The number of a standard stream that the program has closed is left free.
        if descriptor > 2 and len(_kept) < _MOST_KEPT:
            _local.file = _KeptFile(descriptor, buffer())
            return read()
        try:
            return seconds_in(descriptor, buffer())
        finally:
            close(descriptor)

    return read


def _after_fork() -> None:
    _local.file = None


os.register_at_fork(after_in_child=_after_fork)
