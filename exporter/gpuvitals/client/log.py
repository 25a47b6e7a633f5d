"""The client's log. Each problem gets one line, on the logger `gpuvitals`."""

import contextlib
import sys
from collections import deque
from collections.abc import Iterator

from gpuvitals.client import threads
from gpuvitals.text import printable

pending: deque[tuple[str, tuple[object, ...]]] = deque()
"""Lines that wait for a moment, or a thread, in which it is safe to log."""

_local = threads.native._local()
_warned: dict[str, object] = {}


def warn_once(key: str, message: str, *arguments: object) -> None:
    """Logs the message once for each key. A forked child does not repeat its parent's warnings."""
    mine = object()
    if _warned.setdefault(key, mine) is mine:
        pending.append((message, arguments))
        flush()


@contextlib.contextmanager
def held_back() -> Iterator[None]:
    """Delays logging until the block ends.

    Use it around our lock, because a log handler has a lock of its own and may write to a wrapped
    queue.
    """
    before = getattr(_local, "held", False)
    try:
        _local.held = True
        yield
    finally:
        _local.held = before
        if pending:
            flush()


def flush() -> None:
    # An eventlet lock that a second real thread takes can leave its greenlets waiting for ever.
    unsafe = threads.are_greenlets() and threads.in_ours()
    while pending and not (unsafe or getattr(_local, "held", False)):
        # The application's handlers may raise, or it may be shutting down.
        with contextlib.suppress(Exception):
            message, arguments = pending.popleft()
            text = printable(message % arguments)
            # `logging` would add this thread to those that the program sees, and a fork during its
            # import would leave the child unable to import it.
            if threads.in_unlisted():
                print(f"gpuvitals: {text}", file=sys.stderr, flush=True)
                continue
            import logging

            logging.getLogger("gpuvitals").warning("gpuvitals: %s", text)
