"""Adds up the CPU time of a program's own work, in which none of our code runs."""

import functools
import time
from collections.abc import Callable
from typing import Any


class Meter:
    def __init__(self) -> None:
        self._seconds = 0.0

    def around(self, work: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(work)
        def metered(*args: Any, **kwargs: Any) -> Any:
            started = time.thread_time()
            result = work(*args, **kwargs)
            self._seconds += time.thread_time() - started
            return result

        return metered

    def take(self) -> float:
        """The seconds since the last call."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds
