"""Notes when a pool retried or grew, closely enough to tell whether slow items coincide with it."""

import math
from collections.abc import Callable, Iterable
from time import monotonic, thread_time

from gpuvitals.client import arguments, runtime
from gpuvitals.client.allocator.reading import PoolReading
from gpuvitals.client.slow_items import keeper

_SHORTEST_PERIOD = 0.02
_BUDGET = 0.005
"""The share of a core that reading more often may take."""
_RECENT_SECONDS = 30.0
_LARGEST = 2.0**60


class PoolChanges:
    def __init__(self) -> None:
        self.period = runtime.TICK
        """Seconds until the next reading."""
        self._before: dict[int | str, tuple[float, float]] = {}
        self._read_at = self._changed_at = -math.inf
        self._cost = 0.0

    def read(self, read: Callable[[], Iterable[PoolReading]]) -> list[PoolReading]:
        self.period, began, cpu = runtime.TICK, monotonic(), thread_time()
        readings = list(read())
        self._cost += (min(thread_time() - cpu, 2 * self._cost + 1e-4) - self._cost) / 4
        totals = {each.gpu: (_number(each.retries), _number(each.reserved)) for each in readings}
        retries, grown = (
            sum(
                max(totals[gpu][at] - self._before[gpu][at], 0)
                for gpu in totals.keys() & self._before.keys()
            )
            for at in (0, 1)
        )
        now = monotonic()
        if retries or grown:
            self._changed_at = now
            keeper.note_pool_change(self._read_at, now, retries, grown)
        self._before, self._read_at = totals, began
        if now - min(self._changed_at, keeper.last_slow_item()) < _RECENT_SECONDS:
            self.period = min(max(_SHORTEST_PERIOD, self._cost / _BUDGET), runtime.TICK)
        return readings


def _number(value: object) -> float:
    return arguments.measurement(value, _LARGEST) or 0.0
