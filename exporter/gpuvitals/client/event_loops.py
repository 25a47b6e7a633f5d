"""Finds the event loop or greenlet hub of this thread, without importing any of their libraries."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Loop(NamedTuple):
    schedule: Callable[..., object] | None = None
    """Schedules a function to run before the current task resumes.

    None if the loop cannot do that.
    """
    delay: tuple[int, ...] = ()
    """The arguments that `schedule` takes before that function."""


def running() -> Loop | None:
    for name, find in _FINDERS:
        if module := sys.modules.get(name):
            try:
                if loop := find(module):
                    return loop
            except (AttributeError, RuntimeError):  # It is half imported, or does not run here.
                pass
    return None


def _asyncio(events: Any) -> Loop | None:
    loop = events._get_running_loop()
    return loop and Loop(loop.call_soon)


def _gevent(hub_local: Any) -> Loop | None:
    hub = hub_local.get_hub_if_exists()
    return None if hub is None else Loop(hub.loop.run_callback)


def _eventlet(hubs: Any) -> Loop:
    return Loop(hubs._threadlocal.hub.schedule_call_global, (0,))


def _trio(lowlevel: Any) -> Loop:
    lowlevel.current_trio_token()
    return Loop()


def _greenlet(greenlet: Any) -> Loop | None:
    return None if greenlet.getcurrent().parent is None else Loop()


_FINDERS: tuple[tuple[str, Callable[[Any], Loop | None]], ...] = (
    ("asyncio.events", _asyncio),
    ("gevent._hub_local", _gevent),
    ("eventlet.hubs", _eventlet),
    ("trio.lowlevel", _trio),
    ("greenlet", _greenlet),
)
