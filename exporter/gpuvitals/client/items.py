"""One item's way through a pipeline, across threads, processes and hosts."""

import functools
import math
import operator
import os
import time
import zlib
from typing import Any, Self

from gpuvitals.client import arguments, event_loops
from gpuvitals.client.cells import drop
from gpuvitals.client.latency import LONGEST, active_trace_id
from gpuvitals.client.pickling import WhenUnpickled
from gpuvitals.client.slow_items import in_hand, visits
from gpuvitals.client.slow_items.visits import GREENLET, LATE, SUBJECT, THREAD, Fields, Visit
from gpuvitals.client.thread_clocks import Reading, ThreadClocks
from gpuvitals.client.thread_state import current_task, local
from gpuvitals.segment.item_ring import Parts
from gpuvitals.segment.layout import Subject
from gpuvitals.segment.slowness import SHORTEST_EXCESS

_TOKEN_VERSION = "gv1"
_IS_LATE = operator.itemgetter(LATE)
_MOST_VISITS = 128
"""The time of any more counts for the stage around them, or as untimed."""


class Item:
    """Made by `Pipeline.begin` or `Pipeline.resume`. It pickles, to travel with its work."""

    __slots__ = (
        *("_began", "_clock", "_ended_at", "_monotonic", "_name", "_pipeline"),
        *("_queued", "_taken_by", "_unkept", "_untouched_by", "_visits", "_wall", "trace_id"),
    )
    _in_use = False
    """Whether this process has had any item."""

    def __init__(
        self, pipeline: Any, clock: str, monotonic: float, wall: float, trace_id: str | None
    ) -> None:
        self.trace_id = trace_id
        self._pipeline = pipeline
        self._clock = clock
        self._monotonic = monotonic
        self._wall = wall
        self._ended_at = math.inf if clock else -math.inf
        self._name = pipeline.name, pipeline.variant
        self._visits: list[Fields] = []
        self._began: tuple[float, ThreadClocks | None, Reading | None] = monotonic, None, None
        """When `begin` was called, which may be after it was due, and on which thread."""
        self._queued: tuple[float, float] | None = None
        """When it was put in a queue, and how many were ahead of it."""
        self._taken_by = self._untouched_by = 0
        """The thread or task that took it from a queue. The second is 0 once a stage has run."""
        self._unkept: float | None = None
        """Its seconds, if it ended in time: a stage around its end may yet turn out to be late."""
        if not Item._in_use:
            Item._in_use = True

    def end(self) -> None:
        """Record the time since `begin`. A second call on the same object does nothing."""
        now = time.monotonic()
        # With no call between these two lines, only one of two threads gets past them.
        if self._ended_at == math.inf:
            self._ended_at = now
            local.state.pass_item_on()
            if self._clock == _this_clock():
                seconds = now - self._monotonic
            else:
                seconds = time.time() - self._wall
                self._began = now - seconds, None, None
            self._pipeline._latency.observe(seconds, self.trace_id)
            in_hand.let_go((self,))
            selection = self._pipeline._latency._selection
            selection.count += 1
            late = seconds > selection.objective or any(map(_IS_LATE, self._visits))
            self._unkept = None if late or seconds > selection.threshold else seconds
            if self._unkept is None or selection.count >= selection.next_sample:
                self._offer(seconds, late=late)

    def token(self) -> str:
        """The item as text, for `Pipeline.resume` in any process on any host."""
        times = f"{self._monotonic:.7f}:{self._wall:.6f}"
        return f"{_TOKEN_VERSION}:{self._clock}:{times}:{self.trace_id or ''}"

    def __reduce__(self) -> tuple[Any, ...]:
        plain = self._arguments()
        if self._ended or not (self._visits or self._queued):
            return Item, plain
        past = self._began[0], self._queued, tuple(map(_portable, self._visits.copy()))
        # An earlier release lacks the method, and calls `{}.get(past, item)`, which gives the item.
        restore = WhenUnpickled(getattr, Item, "_with_past", {}.get)
        return operator.call, (restore, past, WhenUnpickled(Item, *plain))

    def __copy__(self) -> "Item":
        return Item(*self._arguments())

    @property
    def _ended(self) -> bool:
        return self._ended_at != math.inf

    def _arguments(self) -> tuple[Any, str, float, float, str | None]:
        """Those of a copy. With no clock, it records nothing."""
        clock = "" if self._ended else self._clock
        return self._pipeline, clock, self._monotonic, self._wall, self.trace_id

    @staticmethod
    def _with_past(past: tuple[Any, ...], item: "Item") -> "Item":
        began, queued, portable = past
        if item._clock == _this_clock():
            item._began, item._queued = (began, None, None), queued
            item._visits = [
                Visit(Subject(*subject), *figures)._replace(measured=Parts(*parts))
                for subject, figures, parts in portable
            ]
        return item

    def _id(self) -> int:
        """The same for all its copies, whether they came from a pickle or from a token."""
        return zlib.crc32(self.token().encode(errors="replace")) + 1

    def _add(self, visit: Fields, *, shared: bool = False) -> None:
        past = self._visits
        # A worker with a batch may run a stage for each item in turn. This one's is the last.
        if shared and past and past[-1][SUBJECT] == visit[SUBJECT]:
            past.pop()
        if len(past) < _MOST_VISITS:
            past.append(visit)
        if visit[LATE] and (seconds := self._unkept) is not None:
            self._unkept = None
            self._offer(seconds, late=True, counted=False)

    def _offer(self, seconds: float, *, late: bool, counted: bool = True) -> None:
        recorder, state, now = self._pipeline._latency, local.state, self._ended_at
        if not (recorder._joined and 0 <= seconds < LONGEST):
            return
        began, clocks, first = self._began
        task = THREAD
        if state.on_loop:
            task = id(running) if (running := current_task()) else GREENLET
        subject, same_thread = recorder._counters.subject, clocks is state.clocks
        last = state.clocks.recent(time.monotonic()) if same_thread else None
        its_clocks = clocks if same_thread else None
        whole = Visit(subject, began, now - began, 0.0, False, late, its_clocks, task, first, last)
        lateness = None
        if began - (due := now - seconds) >= SHORTEST_EXCESS:
            lateness = Visit(subject, due, began - due, clocks=clocks, task=task and GREENLET)
        slow = self._unkept is None
        recorder._selection.offer((self, whole, lateness), seconds, slow=slow, counted=counted)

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
        state = local.state
        if not state.items_taken:
            state.on_loop = event_loops.running() is not None
        state.take_item()
        wall = time.time() - (now - start)
        item = cls(pipeline, _this_clock(), start, wall, trace_id or active_trace_id())
        if state.on_loop or started is not None:
            state.clocks.keep_stretches()
        item._began = max(now, start), state.clocks, state.clocks.recent(now)
        in_hand.take_new(item)
        return item

    @classmethod
    def _resume(cls, pipeline: Any, token: object) -> Self:
        """A bad token gives an item that records nothing, since only set-up may raise."""
        try:
            text = token.decode() if isinstance(token, bytes) else token
            if isinstance(text, str):
                version, clock, monotonic, wall, trace_id = text.split(":", 4)
                if version == _TOKEN_VERSION:
                    local.state.take_item()
                    item = cls(pipeline, clock, float(monotonic), float(wall), trace_id or None)
                    # If it came through a wrapped queue of this process, its visits are here.
                    for held in in_hand.current():
                        if held._name == item._name and held.token() == text:
                            item._visits, item._began = held._visits, held._began
                    in_hand.take_new(item)
                    return item
        except ValueError:
            pass
        drop("invalid_token", "resume was given something that is no token from Item.token")
        return cls(pipeline, "", 0.0, 0.0, None)


def _portable(fields: Fields) -> tuple[Any, ...]:
    visit = Visit(*fields)
    return tuple(visit.subject), visit[1:6], tuple(visits.split(visit, slow=visit.late))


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
