"""The ring in which a process keeps its slow items, and a few others to compare them with.

A page's first cell is the stamp of its newest frame. Frames follow, each with a stamp that is
later than the last and a checksum, so a reader finds the new ones and skips any that is half
overwritten.
"""

import contextlib
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gpuvitals.segment import subjects
from gpuvitals.segment.code import Site
from gpuvitals.segment.layout import (
    CELL,
    MAX_TRACE_ID_BYTES,
    Subject,
    Unreadable,
    pack_labels,
    unpack_labels,
)

PAGE_BYTES = (1 << 10, 1 << 10, 2 << 10, 4 << 10, 8 << 10, 16 << 10)
"""The ring's pages, each a record. A process claims only as many as it needs."""
MOST_STEPS = 24
MOST_SITES = 3

STAGE, QUEUE, UNTIMED, LATE = range(4)
"""The kinds of step. The numbers are stored, so never change one.

UNTIMED is an item's time in no stage or queue, and LATE the time from when it was due until it
began.
"""
_TIMING, _POOL = range(2)


class Parts(NamedTuple):
    """What a step's own seconds were. Any rest could not be measured."""

    cpu: float = 0.0
    asleep: float = 0.0
    core: float = 0.0
    """Waiting for a core."""
    gil: float = 0.0
    loop: float = 0.0
    """Waiting for a turn on an event loop that many short tasks keep busy."""
    gc: float = 0.0


class SiteTime(NamedTuple):
    site: Site
    seconds: float
    blocks_loop: bool


class Step(NamedTuple):
    """An item's time in one stage or queue, summed if it was there several times."""

    kind: int
    name: str
    start: float
    """Seconds after the item began."""
    seconds: float
    own: float
    """Without the steps inside it."""
    size: float
    """Of a stage's input, or the number of items ahead in a queue. 0 is unknown."""
    parts: Parts
    sites: tuple[SiteTime, ...] = ()


class Timing(NamedTuple):
    """One end-to-end item, or one pass through a stage."""

    subject: Subject
    item: int
    """The same for an item and for its passes in other processes. 0 for a pass with no item."""
    pid: int
    thread: int
    start: float
    """On the monotonic clock."""
    seconds: float
    slow: bool
    """As far as its process could tell. Before that knows the usual time, every item is."""
    late: bool
    """It is over an objective, or one of its stages is."""
    sample_weight: float
    """How many items it stands for in a random sample of all of them. 0 if it is not in that."""
    slow_weight: float
    """How many it stands for among those as slow as it is."""
    pixels: bool
    """Its sizes are those of images."""
    trace_id: str
    steps: tuple[Step, ...]

    @property
    def end(self) -> float:
        return self.start + self.seconds


class PoolChange(NamedTuple):
    """What a GPU memory pool did between two readings."""

    pid: int
    start: float
    end: float
    retries: float
    grown_bytes: float


_MARK = b"\xfe\xfdit"
_FRAME = struct.Struct("<4sIdII")
"""The mark, the body's length, the stamp, the body's kind and its checksum."""
_HEAD = struct.Struct("<IIQQddff???B")
_STEP = struct.Struct(f"<BBI{4 + len(Parts._fields)}f")
_SITE = struct.Struct("<If?")
_POOL_CHANGE = struct.Struct("<Idddd")
_STAMP = struct.Struct("<d")
_LONGEST_NAME = 80
_LARGEST = 2.0**62
_SUBJECT_KINDS = {STAGE: subjects.STAGE, QUEUE: subjects.QUEUE}


def pack(entry: Timing | PoolChange, stamp: float, offset_of: Callable[[Subject], int]) -> bytes:
    if isinstance(entry, PoolChange):
        kind, body = _POOL, _POOL_CHANGE.pack(*entry)
    else:
        kind, body = _TIMING, _pack_timing(entry, offset_of)
    checksum = zlib.crc32(_STAMP.pack(stamp) + body)
    return _FRAME.pack(_MARK, len(body), stamp, kind, checksum) + body


def _pack_timing(timing: Timing, offset_of: Callable[[Subject], int]) -> bytes:
    t, pipeline = timing, timing.subject.labels[:2]
    figures = t.start, t.seconds, t.sample_weight, t.slow_weight, t.slow, t.late, t.pixels
    parts = [_HEAD.pack(offset_of(t.subject), t.pid, t.item, t.thread, *figures, len(t.steps))]
    texts = [t.trace_id[:MAX_TRACE_ID_BYTES]]
    for step in t.steps:
        kind = _SUBJECT_KINDS.get(step.kind)
        subject = offset_of(Subject(kind, (*pipeline, step.name))) if kind else 0
        times = step.start, step.seconds, step.own, step.size
        parts.append(_STEP.pack(step.kind, len(step.sites), subject, *times, *step.parts))
        for site, seconds, blocks_loop in step.sites:
            parts.append(_SITE.pack(site.line, seconds, blocks_loop))
            texts += [name[:_LONGEST_NAME] for name in (site.function, site.file, site.calls)]
    return b"".join(parts) + pack_labels(tuple(texts))


class RingReader:
    def __init__(self) -> None:
        self._stamps: dict[tuple[int, int], float] = {}
        """The newest frame that has been read from each page, by the page's start and end."""

    def add(self, page: slice) -> None:
        if CELL < page.stop - page.start <= PAGE_BYTES[-1] and len(self._stamps) < len(PAGE_BYTES):
            self._stamps[page.start, page.stop] = 0.0

    def new_entries(
        self, data: bytes, subject_at: Callable[[int], Subject | None]
    ) -> list[Timing | PoolChange]:
        """Those since the last call, the oldest first. One that makes no sense is passed over."""
        frames = []
        for (start, stop), stamp in self._stamps.items():
            if _STAMP.unpack_from(data, start)[0] > stamp and (
                new := sorted(_frames(data[start:stop], stamp))
            ):
                frames += new
                self._stamps[start, stop] = new[-1][0]
        entries: list[Timing | PoolChange] = []
        for _, kind, body in sorted(frames):
            with contextlib.suppress(struct.error, Unreadable):
                if kind == _TIMING:
                    entries.append(_parse_timing(body, subject_at))
                elif kind == _POOL:
                    entries.append(PoolChange(*_checked(*_POOL_CHANGE.unpack_from(body))))
        return entries


def _frames(page: bytes, after: float) -> Iterator[tuple[float, int, bytes]]:
    at, checked = CELL, 0
    # Sound frames do not overlap, so little more than the page's bytes need checking.
    while 0 <= (at := page.find(_MARK, at)) <= len(page) - _FRAME.size:
        _, length, stamp, kind, checksum = _FRAME.unpack_from(page, at)
        at += _FRAME.size
        if after < stamp < _LARGEST and checked < 2 * len(page):
            body = page[at : at + length]
            checked += len(body)
            if zlib.crc32(_STAMP.pack(stamp) + body) == checksum:
                yield stamp, kind, body


def _parse_timing(body: bytes, subject_at: Callable[[int], Subject | None]) -> Timing:
    offset, pid, item, thread, start, *figures, slow, late, pixels, count = _HEAD.unpack_from(body)
    subject = subject_at(offset)
    sane = 0 < count <= MOST_STEPS and abs(start) < _LARGEST
    if not (sane and subject and subject.kind in (subjects.PIPELINE, subjects.STAGE)):
        raise Unreadable("garbage")
    at, raw = _HEAD.size, []
    for _ in range(count):
        kind, site_count, *rest = _STEP.unpack_from(body, at)
        first, at = at + _STEP.size, at + _STEP.size + site_count * _SITE.size
        raw.append((kind, rest, list(_SITE.iter_unpack(body[first:at]))[:MOST_SITES]))
    texts = iter(unpack_labels(body[at:]))
    trace_id = next(texts, "")[:MAX_TRACE_ID_BYTES]
    steps = []
    for kind, (offset, *numbers), raw_sites in raw:
        named = subject_at(offset)
        if kind > LATE or _SUBJECT_KINDS.get(kind) != (named.kind if named else None):
            raise Unreadable("garbage")
        sites = []
        for line, seconds, blocks_loop in raw_sites:
            function, file, calls = (next(texts, "")[:_LONGEST_NAME] for _ in range(3))
            site = Site(function, file, line, calls)
            sites.append(SiteTime(site, _checked(seconds)[0], blocks_loop))
        begin, seconds, own, size, *parts = _checked(*numbers)
        name = named.labels[-1] if named else ""
        steps.append(Step(kind, name, begin, seconds, own, size, Parts(*parts), tuple(sites)))
    seconds, sample_weight, slow_weight = _checked(*figures)
    return Timing(
        subject,
        item,
        pid,
        thread,
        start,
        seconds,
        slow,
        late,
        sample_weight,
        slow_weight,
        pixels,
        trace_id,
        tuple(steps),
    )


def _checked(*numbers: float) -> tuple[Any, ...]:
    if not all(0 <= number < _LARGEST for number in numbers):
        raise Unreadable("garbage")
    return numbers
