"""Reads the GPUs one after another, and does not wait for one that is slow."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from queue import SimpleQueue

_HEAD_START_SECONDS = 0.002


class Turns:
    """One thread reads every GPU while they answer quickly, since waking a thread costs CPU time.

    When a GPU takes longer than its head start, its thread stays with it and another takes the
    GPUs that are left. The owner must run `serve` on as many threads as there are GPUs.
    """

    def __init__(self) -> None:
        self._waiting: deque[Callable[[], None]] = deque()
        self._current: Callable[[], None] | None = None
        self._deadline = 0.0
        self._for_idle_threads: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._changed = threading.Condition(threading.Lock())

    def run(self, reads: Iterable[Callable[[], None]]) -> None:
        """Returns when the last read has ended, or has had its head start."""
        with self._changed:
            self._waiting.extend(reads)
            while read := self._next():
                self._for_idle_threads.put(read)
                while self._current and (rest := self._deadline - time.monotonic()) > 0:
                    self._changed.wait(rest)

    def serve(self) -> None:
        while True:
            read: Callable[[], None] | None = self._for_idle_threads.get()
            while read:
                read()
                with self._changed:
                    # If it is no longer the current one, another thread has taken the rest.
                    read = self._next() if read is self._current else None
                    if not read:
                        self._changed.notify()

    def _next(self) -> Callable[[], None] | None:
        self._current = self._waiting.popleft() if self._waiting else None
        self._deadline = time.monotonic() + _HEAD_START_SECONDS
        return self._current
