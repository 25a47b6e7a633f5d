"""The bytes of a segment: a header, then records that are only ever appended.

Every number that changes is one aligned double, a *cell*. One store writes it whole, so a reader
needs no lock, and a writer that is killed at any moment leaves a valid segment.

This is version 1. Numbers are little-endian, and times are on CLOCK_MONOTONIC unless stated
otherwise. The header has these fields, and its other bytes are zeros that are kept for later use:

    Offset  Field
    0       "gpuvital"
    8, 12   The version and the header's size (512), as 32-bit integers
    16      A random id of 16 bytes, which stays when the segment moves to a new file or process
    32      The bytes in use. The writer raises this after it has written a record
    40      The writer's last heartbeat, which tells when it died
    48, 56  When the segment first had a file, and how often it has moved since
    64      A cell that is never read
    72      The bytes of records that wait in the writer's memory, since the file could not grow
    80      A copy of the heartbeat. The cell at 72 counts only while this one keeps up
    88      When the stack sampler last looked, or 0
    128     The job: 64 bytes of UTF-8, padded with zeros
    256     The claimed owner: 256 bytes of UTF-8, padded with zeros

Each record starts with four 32-bit integers: its size in bytes, which is a multiple of 8, its type,
the offset of its subject's record, and a signed argument. A subject is the thing that a record is
about, such as a stage. `subjects.py` numbers the kinds of subject, with their labels, totals and
gauges. The types of record are:

- 1, subject. The argument is the kind. The body has the labels in UTF-8, each ended by 0xFF.
- 2, counts. The body has 16 counters, and the argument is the index of the first, a multiple of 16.
  Indexes -320 to 320 are native histogram buckets of schema 4, and totals start at 32768. The
  records of one subject add up.
- 3, gauges. The first cell is 0 if the record is unused, 1 if it is present, and 2 if it is from an
  earlier writer. The gauges follow, with NaN for unknown.
- 4, spans. The body has 16 start times, or 0 for none. The time since each start counts toward the
  total whose index is the argument.
- 5, exemplar. The argument is the duration's bucket, divided by 16. The body has the seconds, a
  Unix timestamp, a trace id of 64 bytes, and the CRC-32 of those in 8 bytes.
- 6, code. The body is a row of the stack sampler, as `code.py` describes.
- 7, items. The body is a page of the ring of slow items, as `item_ring.py` describes.
- 8, rank. The body is the state of a distributed job's rank, as `rank.py` describes.

The argument is 0 where none is given above. A reader ignores types, kinds and indexes that it does
not know, and any further labels and cells. So a release may add those without a new version.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from gpuvitals.segment.subjects import KINDS

MAGIC = b"gpuvital"
VERSION = 1
CELL = 8
MAX_BYTES = 16 << 20
MAX_RECORDS = 1 << 15

HEADER_BYTES = 512
_HEADER = struct.Struct("<8sII16sdddd8xddd")
USED, HEARTBEAT, PUBLISHED, MOVES = range(4, 8)
"""The header's cells, by their position in the segment."""
SCRATCH = 8
"""A cell that nobody reads. Values that have no cell of their own are written here."""
UNWRITTEN = 9
"""The bytes of records that wait in the writer's memory, since its file could not grow."""
UNWRITTEN_AS_OF = 10
"""The heartbeat at which UNWRITTEN was last valid.

An earlier release that takes the file over updates neither cell, so this shows when UNWRITTEN is
stale.
"""
SAMPLED = 11
"""When the stack sampler last looked, or 0 if none runs."""
JOB = slice(128, 192)
_OWNER = slice(256, HEADER_BYTES)
MAX_OWNER_BYTES = HEADER_BYTES - 256

RECORD = struct.Struct("<IIIi")
SUBJECT, COUNTS, GAUGES, SPANS, EXEMPLAR, CODE, ITEMS, RANK = range(1, 9)
PAGE = 16
"""The cells in a record of counts or of spans."""

ABSENT, PRESENT, DEPARTED = 0.0, 1.0, 2.0
"""The first cell of a record of gauges. DEPARTED ones belong to an earlier writer of the file."""

EXEMPLAR_BODY = struct.Struct("<dd64s")
MAX_TRACE_ID_BYTES = 64
CHECKSUM = struct.Struct("<Q")

MAX_LABEL_LENGTH = 256
_SEPARATOR = b"\xff"  # never part of UTF-8
_DEATH_GRACE = 2.0
_LONGEST_SAMPLE_GAP = 5.0


class Unreadable(Exception):
    """A file that cannot serve as a segment. `reason` is a label value."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Header(NamedTuple):
    id: str
    """Stays the same when the segment moves to another file, or to another process."""
    used: int
    heartbeat: float
    published: float
    """When it first had a file, on the monotonic clock."""
    moved: bool
    owner: str
    incomplete: bool = False
    """Whether the writer has records that are not in the file."""
    job: str = ""
    sampled: bool = False
    """Whether its stack sampler keeps up."""

    def end_of_spans(self, now: float) -> float:
        """When a dead writer's unfinished spans stop counting, judged by its last heartbeat."""
        return min(now, self.heartbeat + _DEATH_GRACE)


class Record(NamedTuple):
    offset: int
    type: int
    subject: int
    """The offset of the record that names what this one is about."""
    argument: int
    start: int
    end: int


class Subject(NamedTuple):
    kind: int
    labels: tuple[str, ...]

    def label(self, name: str) -> str:
        """The value of one of the labels that `subjects.KINDS` lists for its kind."""
        kind = KINDS[self.kind]
        return self.labels[(kind.identity + kind.details).index(name)]

    def without_details(self) -> "Subject":
        return Subject(self.kind, self.labels[: len(KINDS[self.kind].identity)])


def pack_header(segment_id: bytes, owner: str) -> bytes:
    fixed = _HEADER.pack(MAGIC, VERSION, HEADER_BYTES, segment_id, HEADER_BYTES, *[0] * 6)
    claim = owner.encode(errors="replace")[:MAX_OWNER_BYTES]
    return fixed.ljust(_OWNER.start, b"\0") + claim.ljust(MAX_OWNER_BYTES, b"\0")


def stored_job(job: str) -> str:
    """As much of a job's name as the header has room for."""
    return shortened(job, JOB.stop - JOB.start)


def shortened(text: str, most_bytes: int) -> str:
    """As many whole characters as fit in that many bytes of UTF-8."""
    return text.encode(errors="replace")[:most_bytes].decode(errors="ignore")


def with_checksum(body: bytes) -> bytes:
    """For a value that spans several cells, so that a reader can skip it while half written."""
    return body + CHECKSUM.pack(zlib.crc32(body))


def checked_body(data: bytes) -> bytes | None:
    """What `with_checksum` was given, or None if the checksum does not match."""
    body = data[: -CHECKSUM.size]
    return body if with_checksum(body) == data else None


def parse_header(data: bytes) -> Header:
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise Unreadable("garbage")
    if int.from_bytes(data[8:12], "little") > VERSION:
        raise Unreadable("newer_version")
    if len(data) < HEADER_BYTES:
        raise Unreadable("truncated")
    _, version, size, segment_id, *cells = _HEADER.unpack_from(data)
    used, heartbeat, published, moves, unwritten, as_of, sampled_at = cells
    sane = version == VERSION and size == HEADER_BYTES and heartbeat >= 0 and published >= 0
    if not (sane and HEADER_BYTES <= used <= MAX_BYTES and used % CELL == 0):
        raise Unreadable("garbage")
    owner = data[_OWNER].rstrip(b"\0").decode(errors="replace")
    incomplete = unwritten > 0 and as_of >= heartbeat
    job = data[JOB].rstrip(b"\0").decode(errors="replace")
    sampled = sampled_at > max(heartbeat - _LONGEST_SAMPLE_GAP, 0)
    return Header(
        segment_id.hex(),
        int(used),
        heartbeat,
        published,
        moves != 0,
        owner,
        incomplete,
        job,
        sampled,
    )


def records(data: bytes, start: int, used: int) -> Iterator[Record]:
    while start < used:
        if start + RECORD.size > used:
            raise Unreadable("garbage")
        size, record_type, subject, argument = RECORD.unpack_from(data, start)
        if size < RECORD.size or size % CELL or start + size > used:
            raise Unreadable("garbage")
        yield Record(start, record_type, subject, argument, start + RECORD.size, start + size)
        start += size


def pack_labels(labels: tuple[str, ...]) -> bytes:
    return b"".join(label.encode(errors="replace") + _SEPARATOR for label in labels)


def unpack_labels(data: bytes) -> tuple[str, ...]:
    *parts, _padding = data.split(_SEPARATOR)
    try:
        return tuple(part.decode() for part in parts)
    except UnicodeDecodeError:
        raise Unreadable("garbage") from None


def parse_subject(data: bytes, record: Record) -> Subject:
    labels = unpack_labels(data[record.start : record.end])
    if any(len(label) > MAX_LABEL_LENGTH for label in labels):
        raise Unreadable("garbage")
    return Subject(record.argument, labels)
