"""What a reader tells us about a memory pool, and the fragmentation that follows from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol


@dataclass(frozen=True, kw_only=True)
class PoolReading:
    """One process's pool on one GPU. Sizes are in bytes, and what is None has no series."""

    gpu: int | str
    """A CUDA index, or the UUID of a GPU or a MIG instance."""
    allocated: int
    """Held by the application's arrays."""
    reserved: int
    """Held by the pool, from the driver."""
    active: int | None = None
    """Allocated, and freed but still in use by a stream."""
    inactive_split: int | None = None
    """Free, but caught in segments that are partly in use."""
    driver_free: int | None = None
    """What the pool could still get from the driver."""
    free: int | None = None
    """All that the pool could hand out, where that is not driver_free + reserved - active."""
    largest_block: int | None = None
    """The largest allocation that would succeed, where the pool knows it."""
    retries: int | None = None
    """Times so far that the pool emptied its cache to satisfy a request."""
    ooms: int | None = None
    """Requests so far that failed."""


class AllocatorReader(Protocol):
    """A memory pool that `watch_allocator` can report."""

    @property
    def framework(self) -> str:
        """The value of the `framework` label."""

    def read(self) -> Iterable[PoolReading]:
        """One reading for each GPU in use. Called about once a second, on a background thread.

        While the pool grows or retries and some items are slow, it is called up to 50 times a
        second, within 0.5% of a core, to tell whether the two coincide.
        """


class Headroom(NamedTuple):
    free: int | None
    largest_block: int | None
    fragmentation: float | None
    """The share of the free memory that cannot be allocated in one piece."""


def headroom(reading: PoolReading) -> Headroom:
    """How much more the pool could hand out, in all and in one piece."""
    free, largest = reading.free, reading.largest_block
    if free is None and reading.driver_free is not None:
        active = reading.allocated if reading.active is None else reading.active
        free = reading.driver_free + reading.reserved - active
    if free is None:
        return Headroom(None, largest, None)
    if largest is None and reading.inactive_split is not None:
        # Before it fails, a pool gives its wholly free segments back and asks for one new one.
        largest = free - reading.inactive_split
    if largest is None or not 0 <= largest <= free:
        return Headroom(free, None, None)
    return Headroom(free, largest, 1 - largest / free if free else 0.0)
