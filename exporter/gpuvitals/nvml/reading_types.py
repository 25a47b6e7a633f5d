"""A reading ties series to their origins in NVML, in order of preference, and to a tier."""

import time
from collections.abc import Callable, Container, Hashable, Mapping
from enum import IntEnum
from typing import Any

from gpuvitals.catalog import Metric
from gpuvitals.nvml.gpu_values import ALL_ONES, GpuValues
from gpuvitals.nvml.origins import Field, Origin

Series = tuple[Metric, tuple[str, ...]]
# A value from here up is a sentinel with something added to it.
_NO_COUNTER_REACHES = 2**63


class Tier(IntEnum):
    """How often to read: every so many refreshes, or every so many seconds if that is sooner."""

    ONCE = 0
    FAST = 1
    BRISK = 5
    MEDIUM = 10
    SLOW = 25


class Reading:
    """A topic declares it; the plan reads it, and keeps its state in it."""

    is_eager = False
    """Whether it may want to be read before it is due."""

    def __init__(self, metric: Metric, *origins: Origin, tier: Tier = Tier.FAST) -> None:
        self.metric, self.tier = metric, tier
        self.collector = metric.collector or ""
        self.first_choice = origins[0]
        self.origins = list(origins)
        """The origins that are not known to be unsupported."""
        self.origin: Origin | None = origins[0]
        """The one in use."""
        self.proven: set[Origin] = set()
        self.settled: Any = None
        """The last raw value, so that an equal one can be skipped.

        None if it must be taken again.
        """

    @property
    def batch(self) -> Hashable:
        """Readings that share it are read in the same refresh."""
        first = self.first_choice
        if not isinstance(first, Field):
            return first.request
        # The second batch costs a call of its own, so its fields are read together.
        return "second batch" if first.apart else first.name

    def is_wanted_early(self, gpu_values: GpuValues) -> bool:
        """Asked of an eager reading, in each refresh in which it is not due."""
        return False

    def take(self, raw: Any, origin: Origin, gpu_values: GpuValues) -> bool:
        """Write what the raw value means. False if an equal one must be taken again.

        That is so when any of it was impossible.
        """
        raise NotImplementedError

    def withdraw(self, gpu_values: GpuValues) -> None:
        raise NotImplementedError


class Single(Reading):
    """One series.

    Raw values in `unknown` are left out. Those in `impossible` are left out and counted as dropped.
    """

    def __init__(
        self,
        metric: Metric,
        *origins: Origin,
        labels: tuple[str, ...] = (),
        tier: Tier = Tier.FAST,
        unknown: Container[int] = (),
        impossible: Container[int] = ALL_ONES,
    ) -> None:
        super().__init__(metric, *origins, tier=tier)
        self._labels, self._unknown, self._impossible = labels, unknown, impossible

    def take(self, raw: Any, origin: Origin, gpu_values: GpuValues) -> bool:
        if raw in self._unknown:
            self.withdraw(gpu_values)
            return True
        if raw in self._impossible or raw >= _NO_COUNTER_REACHES:
            gpu_values.drop(self.metric, self._labels)
            return False
        value = raw * origin.times
        return gpu_values.put(
            self.metric, self._labels, value / origin.per if origin.per > 1 else value
        )

    def withdraw(self, gpu_values: GpuValues) -> None:
        gpu_values.remove(self.metric, self._labels)


class Rate(Reading):
    """How fast a counter has risen since it was last read. A reset leaves one rate out."""

    def __init__(
        self, metric: Metric, *origins: Origin, labels: tuple[str, ...], tier: Tier
    ) -> None:
        super().__init__(metric, *origins, tier=tier)
        self._labels = labels
        self._last: tuple[float, float] | None = None

    def take(self, raw: Any, origin: Origin, gpu_values: GpuValues) -> bool:
        if raw in ALL_ONES or raw >= _NO_COUNTER_REACHES:
            self.withdraw(gpu_values)
            return False
        now, count = time.monotonic(), raw * origin.times / origin.per
        last, self._last = self._last, (now, count)
        if last and now > last[0] and count >= last[1]:
            gpu_values.put(self.metric, self._labels, (count - last[1]) / (now - last[0]))
        else:
            gpu_values.remove(self.metric, self._labels)
        return False  # An equal count is a rate of 0.

    def withdraw(self, gpu_values: GpuValues) -> None:
        self._last = None
        gpu_values.remove(self.metric, self._labels)


class Spread(Reading):
    """One raw value that `spread` turns into several series. NaN marks an impossible one."""

    def __init__(
        self,
        metric: Metric,
        *origins: Origin,
        spread: Callable[[Any], Mapping[Series, float]],
        tier: Tier = Tier.FAST,
    ) -> None:
        super().__init__(metric, *origins, tier=tier)
        self._spread = spread
        self._written: Mapping[Series, float] = {}

    def take(self, raw: Any, origin: Origin, gpu_values: GpuValues) -> bool:
        values = self._spread(raw)
        for series in self._written.keys() - values.keys():
            gpu_values.remove(*series)
        self._written = values
        possible = [gpu_values.put(*series, value) for series, value in values.items()]
        return all(possible)

    def withdraw(self, gpu_values: GpuValues) -> None:
        for series in self._written:
            gpu_values.remove(*series)
        self._written = {}
