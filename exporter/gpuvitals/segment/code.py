"""The rows in which the stack sampler adds up where a process's time goes.

A row's counters only grow. When the table is full, an unused row gets another description, and its
growth from then on belongs to that.

A row starts with the seven counters of `Times`. Six 32-bit integers follow: the kind of time, the
line, and the offsets of the pipeline and of up to three stages. Then come 176 bytes with the
function, the file and the call, each ended by 0xFF. The last 8 bytes hold the CRC-32 of everything
but the counters.
"""

import struct
from typing import NamedTuple

from gpuvitals.segment import layout
from gpuvitals.segment.layout import CELL, CHECKSUM, Unreadable, pack_labels, unpack_labels

WORK, ON_LOOP, LOCK, AWAIT, UNSURE, POOL_WAIT, NO_INPUT = range(7)
"""What the time was. The numbers are stored, so never change one.

WORK is a thread's work, and ON_LOOP is work that keeps an event loop from its other tasks. LOCK is
a wait for a lock, and AWAIT a suspended task that has an item. UNSURE is a wait that may be work or
idleness. POOL_WAIT is a wait for a pool's results. NO_INPUT is a wait for work, inside a stage.
"""

MOST_ROWS = 192
MOST_STAGES = 3


class Site(NamedTuple):
    """A line of the user's own code, and the library function that it calls."""

    function: str = ""
    file: str = ""
    line: int = 0
    calls: str = ""


class Times(NamedTuple):
    """In seconds, summed over threads."""

    wall: float = 0.0
    flat_out: float = 0.0
    """The part on threads that had no idle time. For LOCK, the time in which anyone waited."""
    cpu: float = 0.0
    core_wait: float = 0.0
    native_cpu: float = 0.0
    """The CPU time of threads that libraries started outside Python, meanwhile."""
    gil: float = 0.0
    """The part in which it held the GIL."""
    asleep: float = 0.0
    """The part in calls that are known to wait."""


class Description(NamedTuple):
    kind: int
    pipeline: int
    """The offset of the subject's record, as for each of the stages."""
    stages: tuple[int, ...]
    """The outermost first. Empty for time that is in no stage."""
    site: Site


TIMES = struct.Struct(f"<{len(Times._fields)}d")
_DESCRIPTION = struct.Struct(f"<III{MOST_STAGES}I176s")
_LONGEST = (48, 48, 77)
"""In bytes: the function, the file and the call. With their separators they fill the text."""
ROW_BYTES = TIMES.size + _DESCRIPTION.size + CHECKSUM.size
ROW_CELLS = ROW_BYTES // CELL


def pack(description: Description) -> bytes:
    kind, pipeline, stages, site = description
    names = zip((site.function, site.file, site.calls), _LONGEST, strict=True)
    text = pack_labels(tuple(layout.shortened(name, most) for name, most in names))
    padding = (0,) * (MOST_STAGES - len(stages))
    body = _DESCRIPTION.pack(kind, site.line, pipeline, *stages, *padding, text)
    return layout.with_checksum(body)


def parse(data: bytes) -> Description | None:
    if (body := layout.checked_body(data)) is None:
        return None
    kind, line, pipeline, *stages, text = _DESCRIPTION.unpack(body)
    try:
        function, file, calls = unpack_labels(text)
    except (Unreadable, ValueError):
        return None
    return Description(
        kind, pipeline, tuple(filter(None, stages)), Site(function, file, line, calls)
    )
