"""How many workers to measure with, when the user does not say.

A decoded colour photograph of 200 megapixels takes 800 MB, so 16 GiB is enough for 3 workers.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gpuvitals.demo.thumbnails.opening import open_photograph

_MOST = 8
_BYTES_PER_PIXEL = 4
_PICTURES_PER_WORKER = 3
"""`staged` holds the most: one picture being decoded, one in the queue and one being resized."""
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def by_cores() -> int:
    return min(_MOST, len(os.sched_getaffinity(0)))


def by_memory(images: Sequence[Path]) -> int:
    """As many as can hold the largest photograph in half the memory, and at least one."""
    largest = 1
    for path in images:
        # An unreadable file takes no memory, and is reported with the sample.
        with suppress(Exception), open_photograph(path) as image:
            largest = max(largest, image.width * image.height)
    return max(1, _total_memory() // 2 // (largest * _BYTES_PER_PIXEL * _PICTURES_PER_WORKER))


def _total_memory() -> int:
    """The total rather than what is free, so that every run on a machine makes the same choice."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # Without a limit the file is absent or says "max".
            limits.append(int(Path(path).read_text()))
    return min(limits)
