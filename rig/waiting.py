"""Waits for conditions, never for fixed times."""

import time
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")


def wait_for(
    condition: Callable[[], _T | None],
    timeout: float = 60,
    interval: float = 0.1,
    what: str | None = None,
) -> _T:
    """The first true result of `condition()`. An AssertionError or OSError means "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        error = result = None
        try:
            if result := condition():
                return result
        except (AssertionError, OSError) as caught:
            error = caught
        if time.monotonic() > deadline:
            last = result if error is None else error
            what = what or getattr(condition, "__name__", "a condition")
            raise AssertionError(f"waited {timeout} s for {what}; last: {last!r}") from error
        time.sleep(interval)
