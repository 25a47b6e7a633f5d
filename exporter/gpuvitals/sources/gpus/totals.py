"""Peaks and totals.

They are kept in the exporter, so that a worker's restart does not reset them.
"""

from collections import deque

PEAK_SECONDS = 60
_WRAP = 2**32
_NEAR_WRAP = 2**24


class Peak:
    """The highest value of the last minute. Reading it resets nothing, so scrapers agree."""

    def __init__(self) -> None:
        self._falling: deque[tuple[float, float]] = deque()

    def add(self, now: float, value: float) -> float:
        falling = self._falling
        while falling and falling[-1][1] <= value:
            falling.pop()
        falling.append((now, value))
        while falling[0][0] < now - PEAK_SECONDS:
            falling.popleft()
        return falling[0][1]


class Total:
    """A counter that follows the driver's counter when there is one, and otherwise sums our own.

    It falls only when the driver's does, and then to the driver's value, which reads as a reset.
    With `wraps`, a 32-bit counter that wraps goes on past 2**32 instead.
    """

    def __init__(self, *, wraps: bool = False) -> None:
        self.value: float | None = None
        self._wraps = wraps
        self._driver: float | None = None
        self._offset: float = 0

    def follow(self, driver: float) -> float:
        last, self._driver = self._driver, driver
        if last is None:
            # Continue from our own value, because switching to the driver's would be a jump.
            self._offset = 0 if self.value is None else self.value - driver
        elif driver < last:
            wrapped = self._wraps and last < _WRAP and _WRAP - last + driver < _NEAR_WRAP
            self._offset = self._offset + _WRAP if wrapped else 0
            self.value = 0
        self.value = max(self.value or 0, driver + self._offset)
        return self.value

    def add(self, amount: float) -> float:
        self._driver = None
        self.value = (self.value or 0) + amount
        return self.value
