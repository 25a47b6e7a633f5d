"""One item's way through a pipeline, across threads, processes and hosts."""

import functools
import os
import time
from typing import Any, Self

from gpuvitals.client import arguments
from gpuvitals.client.cells import drop
from gpuvitals.client.latency import LONGEST, active_trace_id
from gpuvitals.client.thread_state import local

_TOKEN_VERSION = "gv1"


class Item:
    """Made by `Pipeline.begin` or `Pipeline.resume`. It pickles, to travel with its work."""

    __slots__ = ("_clock", "_ended", "_monotonic", "_pipeline", "_wall", "trace_id")

    def __init__(
        self, pipeline: Any, clock: str, monotonic: float, wall: float, trace_id: str | None
    ) -> None:
        self.trace_id = trace_id
        self._pipeline = pipeline
        self._clock = clock
        self._monotonic = monotonic
        self._wall = wall
        self._ended = not clock

    def end(self) -> None:
        """Record the time since `begin`. A second call on the same object does nothing."""
        if not self._ended:
            self._ended = True
            local.state.pass_item_on()
            if self._clock == _this_clock():
                seconds = time.monotonic() - self._monotonic
            else:
                seconds = time.time() - self._wall
            self._pipeline._latency.observe(seconds, self.trace_id)

    def token(self) -> str:
        """The item as text, for `Pipeline.resume` in any process on any host."""
        times = f"{self._monotonic:.7f}:{self._wall:.6f}"
        return f"{_TOKEN_VERSION}:{self._clock}:{times}:{self.trace_id or ''}"

    def __reduce__(self) -> tuple[Any, ...]:
        clock = "" if self._ended else self._clock
        return Item, (self._pipeline, clock, self._monotonic, self._wall, self.trace_id)

    @classmethod
    def _begin(cls, pipeline: Any, trace_id: str | None, started: float | None) -> Self:
        now = time.monotonic()
        # The clock starts at boot, so an item that was due before then has a negative start.
        start = now if started is None else arguments.measurement(started, now + 86400, -LONGEST)
        if start is None:
            drop("invalid_duration", "started must be a reading of time.monotonic()")
            return cls(pipeline, "", 0.0, 0.0, None)
        if trace_id is not None and not isinstance(trace_id, str):
            drop("invalid_trace_id", "a trace id must be a string of at most 64 bytes")
            trace_id = None
        local.state.take_item()
        wall = time.time() - (now - start)
        return cls(pipeline, _this_clock(), start, wall, trace_id or active_trace_id())

    @classmethod
    def _resume(cls, pipeline: Any, token: object) -> Self:
        """A bad token gives an item that records nothing, since only set-up may raise."""
        try:
            text = token.decode() if isinstance(token, bytes) else token
            if isinstance(text, str):
                version, clock, monotonic, wall, trace_id = text.split(":", 4)
                if version == _TOKEN_VERSION:
                    local.state.take_item()
                    return cls(pipeline, clock, float(monotonic), float(wall), trace_id or None)
        except ValueError:
            pass
        drop("invalid_token", "resume was given something that is no token from Item.token")
        return cls(pipeline, "", 0.0, 0.0, None)


@functools.cache
def _this_clock() -> str:
    """Equal wherever time.monotonic() is the same clock: one boot, and one time namespace."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:
            boot = file.read().replace("-", "")[:12]
    except OSError:
        return os.urandom(6).hex()
    try:
        return f"{boot}{os.stat('/proc/self/ns/time').st_ino:x}"
    except OSError:
        return boot
