"""The record in which a process of a distributed job says which rank it is, and where it is.

The client rewrites it each second, so a checksum lets the reader skip a half-written one.

`_BODY` has the numbers of `RankRecord` in their order, and then 2,304 bytes of text. The text has
the job, the Slurm job, the device and the site's call, and then the function, the file and the line
of the site and of each frame. Each is ended by 0xFF. The last 8 bytes hold the CRC-32 of the body.
The record counts only while its `written_at` keeps up with the segment's heartbeat.
"""

import math
import struct
from typing import NamedTuple

from gpuvitals.segment import layout
from gpuvitals.segment.code import Site
from gpuvitals.segment.layout import CELL, CHECKSUM, Unreadable, pack_labels, unpack_labels

UNKNOWN, OTHER, WAITING, POLLING, IO = range(5)
"""The kind of call that its loop is in. The numbers are stored, so never change one.

WAITING is a collective, or a call that waits for a device. POLLING is a loop that only asks whether
something is ready. IO is a file or network call.
"""

HELPER, HAS_GROUP, TRAINS, EXITED, NEW_PLACE = (1 << bit for bit in range(5))
"""The flags. A HELPER works for its rank, as a DataLoader's worker does. A NEW_PLACE is one at
which the loop had not been seen before it last arrived there."""

MOST_FRAMES = 12
_LONGEST_NAME = 64
_LONGEST_JOB = 200
_LARGEST = 2.0**53


class Samples(NamedTuple):
    """Totals over the stack sampler's looks at the rank's loop."""

    looks: float = 0.0
    seconds: float = 0.0
    waiting: float = 0.0
    """The seconds in WAITING and POLLING calls."""
    counted_looks: float = 0.0
    """Those at which it had a sequence number. The next two are sums over these."""
    times: float = 0.0
    collectives: float = 0.0


class RankRecord(NamedTuple):
    job: str
    rank: int
    size: int
    pid: int
    pid_namespace: int = 0
    flags: int = 0
    call: int = UNKNOWN
    written_at: float = 0.0
    """On the monotonic clock. One that is older than the heartbeat is an earlier writer's."""
    worked_at: float = 0.0
    """Its last sign of work, in seconds since the epoch."""
    collectives: float = -1.0
    """The sequence number of its default process group, or -1."""
    all_collectives: float = 0.0
    """The sum over all its process groups."""
    samples: Samples = Samples()
    slurm_job: str = ""
    device: str = ""
    """The UUID of the only GPU that it may use."""
    site: Site = Site()
    stack: tuple[Site, ...] = ()
    """The innermost first: the library frame that it is in, if any, and the user's own frames."""


_BODY = struct.Struct(f"<3IQ2I4x{4 + len(Samples._fields)}d2304s")
RECORD_BYTES = _BODY.size + CHECKSUM.size
RECORD_CELLS = RECORD_BYTES // CELL


def pack(record: RankRecord) -> bytes:
    names = [record.slurm_job, record.device, record.site.calls]
    for site in (record.site, *record.stack[:MOST_FRAMES]):
        names += site.function, site.file, str(site.line)
    job = layout.shortened(record.job, _LONGEST_JOB)
    text = pack_labels((job, *(layout.shortened(name, _LONGEST_NAME) for name in names)))
    body = _BODY.pack(*record[1:11], *record.samples, text)
    return layout.with_checksum(body)


def parse(data: bytes) -> RankRecord | None:
    """None for one that is half written, or makes no sense."""
    if (body := layout.checked_body(data)) is None:
        return None
    *numbers, text = _BODY.unpack(body)
    try:
        job, slurm_job, device, calls, *names = unpack_labels(text)
        site, *stack = (
            Site(function, file, int(line))
            for function, file, line in zip(names[::3], names[1::3], names[2::3], strict=True)
        )
    except (Unreadable, ValueError):
        return None
    record = RankRecord._make(
        (
            *(job, *numbers[:10], Samples._make(numbers[10:]), slurm_job, device),
            *(site._replace(calls=calls), tuple(stack[:MOST_FRAMES])),
        )
    )
    sane = all(math.isfinite(each) and -1 <= each < _LARGEST for each in numbers[6:])
    short = (
        len(job) <= _LONGEST_JOB
        and max(map(len, [slurm_job, device, calls, *names])) <= _LONGEST_NAME
    )
    return record if sane and short and job and record.rank < record.size else None
