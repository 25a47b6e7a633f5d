"""The simulated allocator of the demo's applications."""

from collections.abc import Callable, Iterator, Sequence

import gpuvitals
from gpuvitals.demo.node import DemoPool, uuid_of


class PoolReader:
    """Reports a simulated pool, through the protocol that any custom allocator can use."""

    framework = "simulated"

    def __init__(self, gpus: Sequence[int], pool: Callable[[], DemoPool]) -> None:
        self._gpus, self._pool = gpus, pool

    def read(self) -> Iterator[gpuvitals.PoolReading]:
        pool = self._pool()
        for index in self._gpus:
            yield gpuvitals.PoolReading(
                gpu=uuid_of(index),
                allocated=pool.allocated,
                active=pool.allocated,
                reserved=pool.reserved,
                inactive_split=pool.inactive_split,
                driver_free=pool.driver_free,
                retries=pool.retries,
                ooms=pool.ooms,
            )
