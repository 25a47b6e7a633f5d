"""Follows one segment from reading to reading. It trusts nothing in it."""

import math
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import compress, count
from operator import ne

from gpuvitals.histogram import TOP_BUCKET, ZERO_BUCKET, Exemplar
from gpuvitals.segment import code, layout, rank, subjects
from gpuvitals.segment.code_reader import CodeGrowth, CodeReader
from gpuvitals.segment.item_ring import PoolChange, RingReader, Timing
from gpuvitals.segment.layout import CELL, PAGE, Header, Record, Subject, Unreadable

ONE = 1 << 40
"""Totals are integers in this unit, so that they add up to the same in any order."""

Counts = dict[int, int]
"""By index: observations in each bucket, and from FIRST_TOTAL on, totals in units of ONE."""

_PAGE = struct.Struct(f"<{PAGE}d")
_EMPTY_PAGE = bytes(_PAGE.size)
_LARGEST = 2.0**62
_TOTALS = range(subjects.FIRST_TOTAL, subjects.FIRST_TOTAL + PAGE)
_PAGES = {*range(ZERO_BUCKET, TOP_BUCKET + 1, PAGE), subjects.FIRST_TOTAL}
_OLDEST_RANK_SECONDS = 5.0
_EXEMPLAR_SLOTS = range(ZERO_BUCKET // PAGE, TOP_BUCKET // PAGE + 1)


@dataclass(slots=True)
class _Watched:
    """A record, and its bytes when they were last taken in."""

    where: slice
    argument: int
    seen: bytes = _EMPTY_PAGE


@dataclass(slots=True, eq=False)
class GaugeRecord:
    """One record of gauges. NaN is unknown."""

    details: tuple[str, ...]
    where: slice
    seen: bytes = b""
    state: float = layout.ABSENT
    values: tuple[float, ...] = ()


@dataclass(slots=True, eq=False)
class Entry:
    """All that the segment says about one subject."""

    subject: Subject
    counts: Counts = field(default_factory=dict)
    growth: Counts = field(default_factory=dict)
    """What the latest reading added to `counts`."""
    gauges: list[GaugeRecord] = field(default_factory=list)
    unfinished: int = 0
    oldest: float = 0.0
    exemplars: list[Exemplar] = field(default_factory=list)
    """Those that are new in the latest reading."""

    _pages: list[_Watched] = field(default_factory=list)
    _spans: list[_Watched] = field(default_factory=list)
    _exemplars: list[_Watched] = field(default_factory=list)
    _advance: Counts = field(default_factory=dict)
    """The part of `counts` that comes from spans and is not in a page yet."""


class Reader:
    def __init__(self) -> None:
        self.entries: dict[Subject, Entry] = {}
        self.by_kind: defaultdict[int, list[Entry]] = defaultdict(list)
        self.records = 0
        self._named: dict[int, tuple[Entry, tuple[str, ...]]] = {}
        self._parsed = layout.HEADER_BYTES
        self._code = CodeReader()
        self.code_growth: list[CodeGrowth] = []
        """What the latest reading added to the stack sampler's rows."""
        self._ring = RingReader()
        self.new_items: list[Timing | PoolChange] = []
        """What the latest reading added to the ring of slow items."""
        self.rank: rank.RankRecord | None = None
        self._rank_at: slice | None = None

    def update(self, data: bytes, header: Header, now: float, *, alive: bool) -> None:
        """Take in a reading that was begun at `now`. If it is Unreadable, no count changes."""
        if len(data) < max(header.used, self._parsed):
            raise Unreadable("truncated")
        for record in layout.records(data, self._parsed, header.used):
            self._add(data, record)
            self._parsed = record.end
            self.records += 1

        changed = [
            (entry, page, _checked(data[page.where]))
            for entry in self.entries.values()
            for page in entry._pages
            if data[page.where] != page.seen
        ]
        for entry in self.entries.values():
            entry.growth = {}
        for entry, page, values in changed:
            _take_page(entry.growth, page, values)
        end = now if alive else header.end_of_spans(now)
        for entry in self.entries.values():
            _finish(entry, data, end)
        self.code_growth = list(self._code.growth(data, self._subject_at))
        self.new_items = self._ring.new_entries(data, self._subject_at)
        if self._rank_at:
            found = rank.parse(data[self._rank_at]) or self.rank
            fresh = found and header.heartbeat - found.written_at < _OLDEST_RANK_SECONDS
            self.rank = found if fresh else None

    def _subject_at(self, offset: int) -> Subject | None:
        return self._named[offset][0].subject if offset in self._named else None

    def _add(self, data: bytes, record: Record) -> None:
        """Adds a record. Unknown records are ignored, since a later version may have added them."""
        if self.records >= layout.MAX_RECORDS:
            raise Unreadable("too_large")
        if record.type == layout.SUBJECT:
            self._name(record.offset, layout.parse_subject(data, record))
        elif record.type == layout.CODE and record.end - record.start >= code.ROW_BYTES:
            self._code.add(_body(record, code.ROW_BYTES))
        elif record.type == layout.ITEMS:
            self._ring.add(slice(record.start, record.end))
        elif record.type == layout.RANK and record.end - record.start >= rank.RECORD_BYTES:
            self._rank_at = _body(record, rank.RECORD_BYTES)
        elif record.subject in self._named:
            entry, details = self._named[record.subject]
            if record.type == layout.GAUGES:
                cells = 1 + subjects.GAUGE_COUNTS.get(entry.subject.kind, 0)
                entry.gauges.append(GaugeRecord(details, _body(record, cells * CELL)))
            elif record.type == layout.COUNTS and record.argument in _PAGES:
                entry._pages.append(_Watched(_body(record, _PAGE.size), record.argument))
            elif record.type == layout.SPANS and record.argument in _TOTALS:
                entry._spans.append(_Watched(_body(record, _PAGE.size), record.argument))
            elif record.type == layout.EXEMPLAR and record.argument in _EXEMPLAR_SLOTS:
                size = layout.EXEMPLAR_BODY.size + layout.CHECKSUM.size
                entry._exemplars.append(_Watched(_body(record, size), record.argument))

    def _name(self, offset: int, subject: Subject) -> None:
        if kind := subjects.KINDS.get(subject.kind):
            split = len(kind.identity)
            if len(subject.labels) < split:
                raise Unreadable("garbage")
            identity = Subject(subject.kind, subject.labels[:split])
            details = (*subject.labels[split:], *[""] * len(kind.details))[: len(kind.details)]
            if (entry := self.entries.get(identity)) is None:
                entry = self.entries[identity] = Entry(identity)
                self.by_kind[identity.kind].append(entry)
            self._named[offset] = entry, details


def add_counts(totals: Counts, more: Counts, sign: int = 1) -> None:
    for index, amount in more.items():
        if total := totals.get(index, 0) + sign * amount:
            totals[index] = total
        else:
            totals.pop(index, None)


def _body(record: Record, size: int) -> slice:
    if record.start + size > record.end:
        raise Unreadable("garbage")
    return slice(record.start, record.start + size)


def _checked(page: bytes) -> tuple[float, ...]:
    values = _PAGE.unpack(page)
    if not (sum(values) < _LARGEST and min(values) >= 0):  # NaN fails the first comparison.
        raise Unreadable("garbage")
    return values


def _take_page(growth: Counts, page: _Watched, values: tuple[float, ...]) -> None:
    before = _PAGE.unpack(page.seen)
    for position in compress(count(), map(ne, values, before)):
        index, value, old = page.argument + position, values[position], before[position]
        if value < old:  # Keep the higher value, so that no total falls or counts twice.
            values = (*values[:position], old, *values[position + 1 :])
        elif index >= subjects.FIRST_TOTAL:
            growth[index] = growth.get(index, 0) + int(value * ONE) - int(old * ONE)
        elif index <= TOP_BUCKET:
            growth[index] = growth.get(index, 0) + int(value) - int(old)
    page.seen = _PAGE.pack(*values)


def _finish(entry: Entry, data: bytes, end: float) -> None:
    growth = entry.growth
    if subjects.SUM in growth and entry.subject.kind == subjects.STAGE:
        # The busy time includes the sum of the durations. Adding it here saves the application one
        # addition for each item.
        growth[subjects.BUSY] = growth.get(subjects.BUSY, 0) + growth[subjects.SUM]
    if entry._spans:
        _take_spans(entry, data, end)
    add_counts(entry.counts, growth)
    for record in entry.gauges:
        if (cells := data[record.where]) != record.seen:
            record.state, *values = memoryview(cells).cast("d")
            record.values = tuple([v if 0 <= v < _LARGEST else math.nan for v in values])
            record.seen = cells
    if entry._exemplars:
        entry.exemplars = [found for each in entry._exemplars if (found := _exemplar(data, each))]


def _take_spans(entry: Entry, data: bytes, end: float) -> None:
    """Count unfinished time in advance, and take it off again as the finished time arrives."""
    open_time = dict.fromkeys(entry._advance, 0)
    entry.unfinished, entry.oldest = 0, 0.0
    for page in entry._spans:
        if (cells := data[page.where]) != _EMPTY_PAGE:
            ages = [max(end - start, 0.0) for start in _PAGE.unpack(cells) if start > 0]
            open_time[page.argument] = open_time.get(page.argument, 0) + int(sum(ages) * ONE)
            entry.unfinished += len(ages)
            entry.oldest = max([entry.oldest, *ages])
    for index, time in open_time.items():
        finished, before = entry.growth.get(index, 0), entry._advance.pop(index, 0)
        if advance := max(time, before - finished):
            entry._advance[index] = advance
        if advance != before:
            entry.growth[index] = finished + advance - before


def _exemplar(data: bytes, record: _Watched) -> Exemplar | None:
    if (raw := data[record.where]) == record.seen:
        return None
    record.seen = raw
    if (body := layout.checked_body(raw)) is None:
        return None
    seconds, timestamp, trace_id = layout.EXEMPLAR_BODY.unpack(body)
    text = trace_id.rstrip(b"\0").decode(errors="replace")
    sane = 0 <= seconds < _LARGEST and 0 < timestamp < 2**33 and text.isprintable()
    return Exemplar(text, seconds, timestamp) if text and sane else None
