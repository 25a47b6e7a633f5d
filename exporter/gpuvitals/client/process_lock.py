"""Lets one interpreter of a process report the figures of the whole process."""

import contextlib
import fcntl
import os

_PATH = "/proc/self/fd"
"""The same file for every interpreter of a process, and one that other users cannot open."""


class ProcessLock:
    def __init__(self) -> None:
        self.held = False
        self._descriptor: int | None = None

    def take(self) -> bool:
        """Returns False while another interpreter holds it.

        If locking is unavailable, it succeeds.
        """
        if not self.held:
            with contextlib.suppress(OSError):
                descriptor = os.open(_PATH, os.O_RDONLY)
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self._descriptor = descriptor
                except BlockingIOError:
                    return False
                finally:
                    if self._descriptor is None:
                        os.close(descriptor)
            self.held = True
        return True

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        with contextlib.suppress(OSError):
            # A program that daemonises closes every descriptor, and may then get the same number
            # for a file of its own.
            if descriptor is not None and os.path.samestat(os.fstat(descriptor), os.stat(_PATH)):
                os.close(descriptor)
