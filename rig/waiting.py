"""Waits for conditions, never for fixed times."""

import time


def wait_for(condition, timeout=60, interval=0.1, what=None):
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
