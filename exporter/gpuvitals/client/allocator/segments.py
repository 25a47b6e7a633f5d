"""The exact headroom of PyTorch's allocator, from the segments of `torch.cuda.memory_snapshot`.

Private pools are left out, and whole free pages of an expandable segment count as usable. Like the
estimate from the counters, it does not allow for a hole serving only its own stream, nor for new
segments being rounded up to 2 or 20 MiB.
"""

from collections.abc import Iterable, Mapping
from typing import Any

MIB = 1 << 20
_DEFAULT_POOL = (0, 0)
_LARGEST_SMALL_REQUEST = MIB
_PAGE = {"small": 2 * MIB, "large": 20 * MIB}

Segment = Mapping[str, Any]


def free_and_largest(segments: Iterable[Segment], driver_free: int) -> tuple[int, int]:
    """The bytes that one device could still hand out: in all, and in one piece."""
    cached = releasable = largest_hole = 0
    for segment in segments:
        # A private pool, such as a CUDA graph's, neither serves other requests nor shrinks.
        if tuple(segment.get("segment_pool_id", _DEFAULT_POOL)) != _DEFAULT_POOL:
            continue
        offset = 0
        for block in segment["blocks"]:
            size = block["size"]
            if block["state"] == "inactive":
                cached += size
                releasable += _releasable(segment, offset, size)
                small = segment["segment_type"] == "small"
                largest_hole = max(
                    largest_hole, min(size, _LARGEST_SMALL_REQUEST) if small else size
                )
            offset += size
    return driver_free + cached, max(driver_free + releasable, largest_hole)


def _releasable(segment: Segment, offset: int, size: int) -> int:
    """How much of a free block can go back to the driver."""
    if size == segment["total_size"]:
        return size
    if not segment.get("is_expandable"):
        return 0
    page = _PAGE[segment["segment_type"]]
    first_whole_page, end_of_whole_pages = -(-offset // page), (offset + size) // page
    return max(end_of_whole_pages - first_whole_page, 0) * page
