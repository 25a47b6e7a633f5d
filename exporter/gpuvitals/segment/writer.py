"""Hands out the records of one process's segment, and moves it between memory and a file."""

import math
import mmap
import os
import time
from collections import defaultdict
from contextlib import suppress

from gpuvitals.segment import code, files, layout, rank, subjects
from gpuvitals.segment.backing import Backing
from gpuvitals.segment.layout import CELL, PAGE, Subject, Unreadable
from gpuvitals.segment.overflow import Overflow

_Use = tuple[Subject, int, int, int]
"""What a record serves: its subject, type, argument and size in cells."""

_NO_ROOM = Subject(subjects.DROPS, ("no_room",))
_PROCESS = Subject(subjects.PROCESS, ())
_EXEMPLAR_CELLS = (layout.EXEMPLAR_BODY.size + layout.CHECKSUM.size) // CELL


class Writer:
    """Claiming and moving need the caller's lock. Writing to a cell or releasing one does not.

    Cells keep their positions when the segment moves, so look `cells` up for each write.
    """

    cells: "memoryview[float] | Overflow"

    def __init__(self, owner: str) -> None:
        self.owner = owner
        self.backing: Backing | None = None
        self._subjects: dict[Subject, int] = {}
        self._reusable: defaultdict[_Use, list[int]] = defaultdict(list)
        self._records = 0
        self.overflow: Overflow | None = None
        """Set from when the file fails to grow until `catch_up` succeeds."""
        self._memory = _private_memory()
        self._memory[: layout.HEADER_BYTES] = layout.pack_header(os.urandom(16), owner)
        self.cells = memoryview(self._memory).cast("d")

    def counts(self, subject: Subject, first: int) -> int | None:
        """The first of a page of counters, for the indexes from `first`; None if there is no room.

        It may hold an earlier process's counts: add to it, and never set it.
        """
        return self._claim((subject, layout.COUNTS, first, PAGE))

    def spans(self, subject: Subject, total: int) -> int | None:
        """The first of a page of cells for start times. Time since each counts toward `total`."""
        return self._claim((subject, layout.SPANS, total, PAGE))

    def gauges(self, subject: Subject, values: list[float]) -> int | None:
        """The first of the cells that hold these gauges, for as long as this process lives."""
        cell = self._claim((subject, layout.GAUGES, 0, len(values) + 1))
        if cell is None:
            return None
        for position, value in enumerate(values, cell + 1):
            self.cells[position] = value
        self.cells[cell] = layout.PRESENT
        return cell + 1

    def release_gauges(self, subject: Subject, first: int, count: int) -> None:
        self.cells[first - 1] = layout.ABSENT
        self._reusable[subject, layout.GAUGES, 0, count + 1].append(first - 1)

    def exemplar(self, subject: Subject, slot: int) -> int | None:
        return self._claim((subject, layout.EXEMPLAR, slot, _EXEMPLAR_CELLS))

    def write_exemplar(self, cell: int, trace_id: bytes, seconds: float) -> None:
        body = layout.EXEMPLAR_BODY.pack(seconds, time.time(), trace_id)
        self._write(cell * CELL, layout.with_checksum(body))

    def code_row(self) -> int | None:
        """The first of the cells of a row's `Times`. As with counts, only add to them."""
        return self._claim((_PROCESS, layout.CODE, 0, code.ROW_CELLS))

    def describe_row(self, cell: int, description: code.Description) -> None:
        self._write(cell * CELL + code.TIMES.size, code.pack(description))

    def item_page(self, size: int) -> int | None:
        return self._claim((_PROCESS, layout.ITEMS, 0, size // CELL))

    def write_frame(self, page: int, position: int, frame: bytes, stamp: float) -> None:
        self._write(page * CELL + position, frame)
        self.cells[page] = stamp

    def rank_record(self) -> int | None:
        return self._claim((_PROCESS, layout.RANK, 0, rank.RECORD_CELLS))

    def write_rank(self, cell: int, record: bytes) -> None:
        self._write(cell * CELL, record)

    def set_job(self, job: str) -> None:
        size = layout.JOB.stop - layout.JOB.start
        self._write(layout.JOB.start, layout.stored_job(job).encode().ljust(size, b"\0"))

    def offset_of(self, subject: Subject) -> int | None:
        """Where the subject's record is. It is added if there is none yet."""
        if subject not in self._subjects:
            labels = layout.pack_labels(subject.labels)
            if offset := self._append(layout.SUBJECT, 0, subject.kind, labels):
                self._subjects[subject] = offset
        return self._subjects.get(subject)

    def beat(self) -> None:
        self.cells[layout.UNWRITTEN_AS_OF] = self.cells[layout.HEARTBEAT] = time.monotonic()

    def content(self) -> bytes:
        """The whole segment, with any records that its file lacks."""
        content = bytearray(self._memory[: int(self.cells[layout.USED])])
        if overflow := self.overflow:
            content += overflow.memory[len(content) : self._end()]
            header = memoryview(content).cast("d")
            header[layout.USED], header[layout.UNWRITTEN] = len(content), 0
        return bytes(content)

    def publish(self, folder: str) -> None:
        """Move to a new file, with all that has been written so far. Raises OSError."""
        self.beat()
        content = self._stamped(self.content())
        backing = Backing.create(folder, self.owner, content)
        self._move_to(backing.memory, len(content))
        self.backing = backing

    def catch_up(self) -> None:
        """Write the records that had no room in the file. Raises OSError if there is none yet."""
        if self.overflow and self.backing:
            end = self._end()
            self.backing.reserve(end)
            cells = memoryview(self._memory).cast("d")
            self.overflow.move_to_file(end)
            cells[layout.USED], cells[layout.UNWRITTEN] = end, 0
            self.cells, self.overflow = cells, None

    def withdraw(self) -> None:
        """Removes the file and keeps counting in memory, until `publish` succeeds again."""
        backing, self.backing = self.backing, None
        if backing:
            memory, content = _private_memory(), self.content()
            memory[: len(content)] = content
            self._move_to(memory, len(content))
            backing.remove()

    def adopt(self, paths: list[str]) -> bool:
        """Continues in a dead writer's file, if there is one.

        Call it only before the first claim.
        """
        for backing, content in Backing.orphans(paths):
            with suppress(Unreadable):
                self._take_over(backing, content)
                return True
            backing.close()
        return False

    def _take_over(self, backing: Backing, content: bytes) -> None:
        header = layout.parse_header(content)
        ours = layout.parse_header(self.content())
        if header.owner != ours.owner or header.used > len(content):
            raise Unreadable("garbage")
        records = list(layout.records(content, layout.HEADER_BYTES, header.used))
        named = {
            r.offset: layout.parse_subject(content, r) for r in records if r.type == layout.SUBJECT
        }
        if len(records) > layout.MAX_RECORDS // 2:
            raise Unreadable("too_large")
        self._memory, self.cells = backing.memory, memoryview(backing.memory).cast("d")
        self.cells[layout.UNWRITTEN] = self.cells[layout.SAMPLED] = 0
        self.set_job(ours.job)
        self.backing, self._records = backing, len(records)
        self._subjects = {subject: offset for offset, subject in named.items()}
        unfinished = []
        for record in records:
            if subject := named.get(record.subject):
                first, end = record.start // CELL, record.end // CELL
                self._reusable[subject, record.type, record.argument, end - first].append(first)
                if record.type == layout.GAUGES:
                    # A queue that the dead writer had released counted towards its limit, and must
                    # not count towards ours.
                    if self.cells[first] == layout.PRESENT or subject.kind == subjects.QUEUE:
                        self.cells[first] = layout.DEPARTED
                elif record.type == layout.SPANS:
                    started = (cell for cell in range(first, end) if self.cells[cell])
                    unfinished += [(subject, record.argument, cell) for cell in started]
        for subject, total, cell in unfinished:
            self._close_span(subject, total, cell, header.end_of_spans(time.monotonic()))
        if header.incomplete and (page := self.counts(_NO_ROOM, subjects.DROPPED)):
            self.cells[page] += 1
        self.beat()

    def _close_span(self, subject: Subject, total: int, cell: int, end: float) -> None:
        """Adds a dead writer's unfinished span to its total.

        The exporter has already counted this time, and totals must not fall.
        """
        seconds, self.cells[cell] = end - self.cells[cell], 0.0
        first = total - total % PAGE
        if 0 < seconds < math.inf and (page := self.counts(subject, first)):
            self.cells[page + total - first] += seconds
            self._reusable[subject, layout.COUNTS, first, PAGE].append(page)

    def _claim(self, use: _Use) -> int | None:
        if reusable := self._reusable.get(use):
            return reusable.pop()
        subject, record_type, argument, cells = use
        offset = self.offset_of(subject)
        if offset is None:
            return None
        record = self._append(record_type, offset, argument, bytes(cells * CELL))
        return record and (record + layout.RECORD.size) // CELL

    def _append(self, record_type: int, subject: int, argument: int, body: bytes) -> int | None:
        body += bytes(-len(body) % CELL)
        size = layout.RECORD.size + len(body)
        start = self._end()
        if start + size > layout.MAX_BYTES or self._records >= layout.MAX_RECORDS:
            return None
        if self.backing and not self.overflow:
            try:
                self.backing.reserve(start + size)
            except OSError as error:
                files.raise_if_not_ours(error)
                self.cells = self.overflow = Overflow(self._memory, start)
        self._write(start, layout.RECORD.pack(size, record_type, subject, argument) + body)
        # Update the size last, because that makes the record visible to readers.
        self.cells[layout.UNWRITTEN if self.overflow else layout.USED] += size
        self._records += 1
        return start

    def _end(self) -> int:
        return int(self.cells[layout.USED] + self.cells[layout.UNWRITTEN])

    def _write(self, start: int, data: bytes) -> None:
        overflow = self.overflow
        memory = overflow.memory if overflow and start >= overflow.start else self._memory
        memory[start : start + len(data)] = data

    def _stamped(self, content: bytes) -> bytes:
        stamped = bytearray(content)
        cells = memoryview(stamped).cast("d")
        if cells[layout.PUBLISHED]:
            cells[layout.MOVES] += 1
        else:
            cells[layout.PUBLISHED] = cells[layout.HEARTBEAT]
        return bytes(stamped)

    def _move_to(self, memory: mmap.mmap, end: int) -> None:
        """Switches to `memory`, which already has a copy.

        The records are copied again, in case they have changed since.
        """
        source, target, cells = (
            memoryview(self._memory),
            memoryview(memory),
            memoryview(memory).cast("d"),
        )
        overflow = self.overflow
        split, rest = (overflow.start, memoryview(overflow.memory)) if overflow else (end, source)
        # These lines make no call, so no other thread can count between the copy and the change.
        target[layout.HEADER_BYTES : split] = source[layout.HEADER_BYTES : split]
        target[split:end] = rest[split:end]
        # The old mapping is not closed here. It is freed when the last thread stops using it.
        self._memory, self.cells, self.overflow = memory, cells, None


def _private_memory() -> mmap.mmap:
    return mmap.mmap(-1, layout.MAX_BYTES, mmap.MAP_PRIVATE)
