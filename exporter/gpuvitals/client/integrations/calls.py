"""Times calls into image libraries. A call that passes through several of them counts once.

A call on a batch of images counts once too.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

from gpuvitals.client.integrations import session
from gpuvitals.client.integrations.patching import Function
from gpuvitals.client.timer import Pixels, Timer


class _CallState(threading.local):
    stage: str | None = None
    """The stage of the call that this thread is in."""
    timer: Timer | None = None
    restarted = False


_thread = _CallState()


def start(stage: str) -> Timer:
    timer = session.current.stage(stage).time()
    timer.__enter__()
    return timer


def timed(
    integration: str,
    stage: str,
    original: Function,
    failed: Callable[[Any], bool] | None = None,
    *,
    pixels: Callable[[Any], int | None],
) -> Function:
    """Wrap a function as a stage. `failed` tells a failure that is returned and not raised.

    `pixels` gives those of one of the library's images, and None for anything else.
    """

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        thread = _thread
        if thread.stage is not None:
            # An inner call is part of the outer one. Only a lazy decode is work of its own.
            if stage == "decode" != thread.stage:
                return _outside_current_call(call, args, kwargs)
            return original(*args, **kwargs)
        if not session.current.records(integration):
            return original(*args, **kwargs)

        error: type[BaseException] | None = None
        try:
            thread.stage, thread.timer, thread.restarted = stage, start(stage), False
            result = original(*args, **kwargs)
            if failed and failed(result):
                error = OSError
            # A decoder's image is its result, and the others' is among their first arguments.
            if thread.timer and (count := next(filter(None, map(pixels, (*args[:2], result))), 0)):
                thread.timer._size = Pixels(count)
            return result
        except BaseException as raised:
            error = type(raised)
            raise
        finally:
            # Drop the thread's reference to the timer, so that it is noticed as abandoned if its
            # end is interrupted.
            timer, thread.stage, thread.timer = thread.timer, None, None
            if timer:
                timer.__exit__(error, None, None)

    return call


def _outside_current_call(decode: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Times a lazy decode on its own, and then restarts the outer call's timer.

    Until the first decode, the outer call has only checked its arguments. The timer is restarted
    only once, because saving an animation decodes frame after frame.
    """
    thread = _thread
    stage, timer, restart = thread.stage, thread.timer, not thread.restarted
    if restart and timer:
        timer.cancel()  # If the decode fails, the timer is not restarted, so the error counts once.
    try:
        thread.stage = None
        result = decode(*args, **kwargs)
        if restart and stage:
            timer = start(stage)
        return result
    finally:
        thread.stage, thread.timer, thread.restarted = stage, timer, True


def count_failure(integration: str, stage: str, error: Exception) -> None:
    """Count an item that failed before its work could begin."""
    if _thread.stage is None and session.current.records(integration):
        start(stage).__exit__(type(error), None, None)
