"""One pass of an item through a stage or a queue, and what its thread's clocks say of it."""

import math
import sys
from collections.abc import Iterator
from operator import sub
from typing import Any, NamedTuple

from gpuvitals.client.slow_items import garbage_collections
from gpuvitals.client.thread_clocks import DETAIL_GAP, GAP, LONG_STRETCH, Reading, ThreadClocks
from gpuvitals.segment import subjects
from gpuvitals.segment.item_ring import Parts
from gpuvitals.segment.layout import Subject

THREAD, GREENLET = 0, 1
"""In place of a task's id: it has its thread to itself, or shares it in a way that has no tasks."""
_HOLDS_UP = 0.2
"""A stretch of this share of a visit, with no other timer's start or end, has held it up."""
_FLAT_OUT = 0.8
_GIL_HELD = 0.7
_SWITCHES_PER_PREEMPTION = 4


class Visit(NamedTuple):
    subject: Subject
    start: float
    seconds: float
    size: float = 0.0
    pixels: bool = False
    late: bool = False
    clocks: ThreadClocks | None = None
    """None unless it began and ended on one thread of this process."""
    task: int = THREAD
    first: Reading | None = None
    last: Reading | None = None
    measured: Parts | None = None
    """For a visit that another process made."""

    @property
    def end(self) -> float:
        return self.start + self.seconds


Fields = tuple[Any, ...]
"""The first fields of a `Visit`, up to `late` at least. Only an item that is kept gets a Visit."""
SUBJECT, START, LATE = map(Visit._fields.index, ("subject", "start", "late"))


def split(visit: Visit, *, slow: bool) -> Parts:
    """The time of a garbage collection is given as that, and is also still in the other parts."""
    if visit.measured:
        return visit.measured
    # A queue's backlog outlasts the collection that caused it.
    start = visit.start - visit.seconds * (visit.subject.kind == subjects.QUEUE)
    gc = min(garbage_collections.seconds_between(start, visit.end), visit.seconds)
    if not (visit.first and visit.last):
        return Parts(gc=gc)
    parts = _of_thread(visit.seconds, visit.first, visit.last, slow=slow and not visit.task)
    if visit.task:
        # A loop wakes for its other tasks too, so only wake-ups that never stop point to the GIL.
        if parts.gil < _FLAT_OUT * (parts.gil + parts.asleep):
            parts = parts._replace(gil=0.0, asleep=parts.asleep + parts.gil)
        # The thread's CPU time is that of all its tasks, and most of it delays none of them.
        held = sum(min(b[1] - a[1], overlap) for a, b, overlap in long_stretches(visit))
        held, busy = min(held, parts.cpu), parts.cpu + parts.core >= _FLAT_OUT * visit.seconds
        others = parts.cpu - held
        parts = parts._replace(
            cpu=held, loop=others * busy, asleep=parts.asleep + others * (not busy)
        )
    return parts._replace(gc=gc)


def split_lateness(visit: Visit) -> Parts:
    """Before an item begins, only a long stretch of work says why its thread did not begin it."""
    stretches = [
        (_of_thread(last[0] - first[0], first, last, slow=True), overlap)
        for first, last, overlap in long_stretches(visit)
    ]
    # A stretch may begin with idle time, before the item was due.
    cpu, core, gil = (
        sum(min(getattr(parts, name), overlap) for parts, overlap in stretches)
        for name in ("cpu", "core", "gil")
    )
    asleep = max(sum(overlap for _, overlap in stretches) - cpu - core - gil, 0.0)
    gc = garbage_collections.seconds_between(visit.start, visit.end)
    return Parts(cpu, asleep, core, gil, gc=gc)


def other_threads_were_busy(visit: Visit) -> bool:
    if not (visit.first and visit.last):
        return False
    (read_at, _, before), (_, _, after) = visit.first[4], visit.last[4]
    return read_at >= visit.start - DETAIL_GAP and after - before >= visit.seconds / 2


def long_stretches(visit: Visit) -> Iterator[tuple[Reading, Reading, float]]:
    """Each with the seconds for which it overlaps the visit."""
    stretches = visit.clocks and visit.clocks.stretches
    shortest, start, end = max(_HOLDS_UP * visit.seconds, LONG_STRETCH), visit.start, visit.end
    for first, last in reversed(list(stretches)) if stretches and visit.seconds >= shortest else ():
        if last[0] <= start:
            return
        if first[0] < end and (overlap := min(last[0], end) - max(first[0], start)) >= shortest:
            yield first, last, overlap


def _of_thread(seconds: float, first: Reading, last: Reading, *, slow: bool) -> Parts:
    cpu = min(max(last[1] - first[1], 0.0), seconds)
    off, sleeps, preemptions = seconds - cpu, last[2] - first[2], last[3] - first[3]
    if off < GAP:
        return Parts(cpu, off) if sleeps else Parts(seconds)
    if not sleeps:
        return Parts(cpu, core=off)
    # A thread that waits for the GIL wakes once in each switch interval, to ask for it again.
    # A loop that polls every few milliseconds beside a busy thread looks the same.
    interval, before, after = sys.getswitchinterval(), first[4], last[4]
    _, core, others = map(sub, after, before)
    fresh = max(first[0] - before[0], last[0] - after[0]) <= DETAIL_GAP
    if not fresh or before is after or math.isnan(core):
        switches = sleeps + _SWITCHES_PER_PREEMPTION * preemptions
        in_doubt = DETAIL_GAP < off <= 2 * switches * interval
        return Parts(cpu, 0.0 if slow and in_doubt else off)
    core = min(max(core, 0.0), off)
    off -= core
    gil = min(off, 1.2 * (sleeps - 1) * interval)
    # The holder may itself be waiting for a core, which is why part of the time is enough.
    gil = min(gil, others / _GIL_HELD) if others >= _GIL_HELD * gil / 2 else 0.0
    return Parts(cpu, off - gil, core, gil)
