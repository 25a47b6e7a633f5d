"""Counters and gauges in the process's segment, for any number of threads.

A thread takes a slab of counters from a deque, adds to it, and puts it back. So no two threads
ever add to one cell, none waits, and there are only as many slabs as were ever in use at once.
"""

import math
import weakref
from collections import Counter, deque
from collections.abc import Iterator
from functools import partial
from typing import TypeVar

from gpuvitals.client import runtime
from gpuvitals.client.runtime import PROCESS
from gpuvitals.histogram import PER_DOUBLING, TOP_BUCKET, ZERO_BUCKET
from gpuvitals.segment import subjects
from gpuvitals.segment.layout import PAGE, Subject
from gpuvitals.segment.writer import Writer

Slab = dict[int, int]
"""The cell of each counter, by its index."""

_BEYOND = {
    ZERO_BUCKET: range(ZERO_BUCKET - 12 * PER_DOUBLING, ZERO_BUCKET),
    TOP_BUCKET: range(TOP_BUCKET, TOP_BUCKET + PAGE),
}
"""Out-of-range buckets that map to the first or last one, so the hot path needs no bounds check."""

_everything: "weakref.WeakSet[Counters | Gauges]" = weakref.WeakSet()
_admitted: Counter[int] = Counter()
_drops: dict[str, "Counters"] = {}


_T = TypeVar("_T")


def taking_from(pool: deque[_T]) -> Iterator[_T]:
    """`for one in taking: break` pops one, or raises IndexError.

    A signal handler can raise between a call to `pop` and the assignment, and the popped item would
    then be lost for good. In a `for` loop, Python runs no handler between those two steps.
    """
    return iter(pool.pop, None)


class Counters:
    """The counters of one subject."""

    __slots__ = ("__weakref__", "slabs", "subject", "taking")

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.forget()
        _everything.add(self)

    def add(self, *amounts: tuple[int, float]) -> bool:
        """Add each amount to the counter of that index: all, or none if there is no room."""
        slabs = self.slabs
        try:
            for slab in self.taking:  # noqa: B007
                break
        except IndexError:
            slab = {}
        try:
            for index, _ in amounts:
                if index not in slab:
                    if PROCESS.postpone(partial(self.add, *amounts)):
                        return True
                    if not self._extend(slab, index):
                        return False
            for index, amount in amounts:
                PROCESS.writer.cells[slab[index]] += amount
            return True
        finally:
            if slab:
                slabs.append(slab)

    def _extend(self, slab: Slab, index: int) -> bool:
        first = index - index % PAGE
        cell = PROCESS.claim(lambda writer: writer.counts(self.subject, first))
        if cell:
            slab.update(zip(range(first, first + PAGE), range(cell, cell + PAGE), strict=True))
            slab.update(dict.fromkeys(_BEYOND.get(first, ()), cell))
        elif self.subject.kind != subjects.DROPS:
            _no_room()
        return bool(cell)

    def forget(self) -> None:
        self.slabs: deque[Slab] = deque()
        self.taking = taking_from(self.slabs)


class Gauges:
    """Gauges of one subject. They are in the segment from `show` until `hide` or the exit."""

    __slots__ = ("__weakref__", "first", "subject", "values")

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.values = [math.nan] * subjects.GAUGE_COUNTS.get(subject.kind, 0)
        self.first = 0
        _everything.add(self)

    def set(self, position: int, value: float | None) -> None:
        self.values[position] = value = math.nan if value is None else value
        if first := self.first:
            PROCESS.writer.cells[first + position] = value

    def show(self) -> None:
        if not (self.first or PROCESS.postpone(self.show) or PROCESS.claim(self._claim)):
            _no_room()

    def hide(self) -> None:
        """Takes no lock, so a finalizer may call it."""
        first, self.first = self.first, 0
        if first:
            PROCESS.writer.release_gauges(self.subject, first, len(self.values))

    def _claim(self, writer: Writer) -> int:
        self.first = self.first or writer.gauges(self.subject, self.values) or 0
        return self.first

    def forget(self) -> None:
        self.first = 0


def admit(subject: Subject) -> bool:
    """Whether this process may have one more subject of that kind.

    Call it once for each subject.
    """
    kind = subjects.KINDS[subject.kind]
    if _admitted[subject.kind] >= kind.limit:
        what = kind.identity[-1] if subject.kind in (subjects.STAGE, subjects.QUEUE) else "name"
        message = (
            "the limit of %d for a process is reached, so the %s %r and later ones are left out"
        )
        drop("over_limit", message, kind.limit, what, subject.labels)
        return False
    _admitted[subject.kind] += 1
    return True


def drop(reason: str, message: str, *arguments: object) -> None:
    """Count something that was left out, and say so the first time.

    The reasons are:

    - `invalid_duration`: a duration is NaN, negative, over 30 years, or not a number. A tensor is
      not a number. An item from a host whose clock is ahead also counts here.
    - `invalid_token`: `resume` was given something that is not from `Item.token`.
    - `invalid_trace_id`: a trace id is not a string of up to 64 bytes.
    - `invalid_item`, `invalid_size`: `Stage.time` was given something that is not an item, or not a
      number from 0 up. The time still counts.
    - `queue_callable_failed`, `queue_callable_hung`, `invalid_depth`: the function of `watch_queue`
      raised, hung, or gave no count.
    - `invalid_allocator_reading`: an allocator's reader gave an impossible figure.
    - `over_limit`, `too_many_in_flight`: a limit was reached.
    - `abandoned_timer`: a timer was entered by hand, and let go without an end.
    - `no_room`: the segment is full, or its program ended while the folder was full.
    """
    counters = _drops.get(reason) or _drops.setdefault(
        reason, Counters(Subject(subjects.DROPS, (reason,)))
    )
    counters.add((subjects.DROPPED, 1))
    runtime.warn_once(reason, message, *arguments)


def _no_room() -> None:
    drop("no_room", "a value was left out, since the segment had no room for it")


def _forget_everything() -> None:
    for each in _everything:
        each.forget()


runtime.on_fork(_forget_everything)
