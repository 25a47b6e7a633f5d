"""Rates and means over a run of snapshots."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Self

from gpuvitals.catalog import Metric, exporter
from gpuvitals.histogram import Histogram
from gpuvitals.snapshot import Family, Labels, Snapshot


class Window:
    """One or more snapshots, oldest first. Whatever cannot be known from them is None."""

    def __init__(self, frames: Sequence[Snapshot]) -> None:
        self.frames = frames
        self.now = frames[-1]
        self.seconds = self.now.monotonic - frames[0].monotonic
        steps = [0.0, *(b.monotonic - a.monotonic for a, b in pairwise(frames)), 0.0]
        self._weights = [(before + after) / 2 for before, after in pairwise(steps)]
        self._families: dict[Metric, list[Family]] = {}
        self._indexes: dict[tuple[Metric, int], dict[Labels, list[Labels]]] = {}
        self._changed: dict[Metric, bool] = {}
        self._parts: dict[int, Self] = {}

    def since_first(self, metric: Metric, labels: Labels) -> Self:
        """The part of the window in which the series existed."""
        present = (i for i, family in enumerate(self._over_time(metric)) if labels in family)
        return self._from(next(present, 0))

    def since(self, has_begun: Callable[[Snapshot], bool]) -> Self:
        """The part from the first snapshot that passes the test; all of it, if none does."""
        return self._from(next((i for i, frame in enumerate(self.frames) if has_begun(frame)), 0))

    def latest(self, seconds: float) -> Self:
        """The shortest part that ends now and spans that long; all of it, if none does."""
        start = self.now.monotonic - seconds
        return self._from(max(0, sum(frame.monotonic <= start for frame in self.frames) - 1))

    def under(self, metric: Metric, prefix: Labels) -> list[Labels]:
        """The key of each series that starts with `prefix`, in any of the snapshots."""
        length = len(prefix)
        index = self._indexes.get((metric, length))
        if index is None:
            seen: dict[Labels, None] = {}
            for family in self._over_time(metric):
                if not family.keys() <= seen.keys():
                    seen.update(dict.fromkeys(family))
            index = self._indexes[metric, length] = {}
            for labels in seen:
                index.setdefault(labels[:length], []).append(labels)
        return index.get(prefix, [])

    def has_changed(self, metric: Metric) -> bool:
        """Whether any of its series has. That is far quicker than asking of each."""
        if metric not in self._changed:
            families = [family for family in self._over_time(metric) if family]
            self._changed[metric] = any(a is not b and a != b for a, b in pairwise(families))
        return self._changed[metric]

    def values(self, metric: Metric, labels: Labels) -> list[float]:
        return [family[labels] for family in self._over_time(metric) if labels in family]

    def mean(self, metric: Metric, labels: Labels = ()) -> float | None:
        """Frames are unevenly spaced, so each value counts for the time to which it is nearest."""
        total = seconds = 0.0
        for family, weight in zip(self._over_time(metric), self._weights, strict=True):
            if labels in family:
                total += family[labels] * weight
                seconds += weight
        return total / seconds if seconds else self.last(metric, labels)

    def last(self, metric: Metric, labels: Labels = ()) -> float | None:
        """The newest value, even if the series has gone since."""
        for family in reversed(self._over_time(metric)):
            if labels in family:
                return family[labels]
        return None

    def increase(self, metric: Metric, labels: Labels = ()) -> float | None:
        """What a counter gained. As in Prometheus, one that falls has started again from zero."""
        values = self.values(metric, labels)
        if len(values) < 2:
            return None
        if values == sorted(values):
            return values[-1] - values[0]
        return sum(new - old if new >= old else new for old, new in pairwise(values))

    def rate(self, metric: Metric, labels: Labels = ()) -> float | None:
        """Per second of the time from the series' first value to its last."""
        gain = self.increase(metric, labels)
        if not gain:
            return gain
        families = self._over_time(metric)
        if labels in families[0] and labels in families[-1]:
            return gain / self.seconds
        times = [frame.monotonic for frame in self.frames if labels in frame.family(metric)]
        return gain / (times[-1] - times[0])

    def gained(self, metric: Metric, labels: Labels) -> float:
        """Like `increase`, for an application's counter: one that appeared started from zero."""
        first = self.frames[0]
        gain = self.increase(metric, labels) or 0.0
        unread = first.value(exporter.COLLECTOR_SUCCESS, metric.collector or "") == 0
        if unread or labels in first.family(metric):
            return gain
        return gain + next(iter(self.values(metric, labels)), 0.0)

    def observed(self, metric: Metric, labels: Labels) -> Histogram | None:
        """What a histogram gained. One that appeared within the window counts from zero."""
        latest = self.now.histogram(metric, labels)
        earliest = self.frames[0].histogram(metric, labels)
        return latest if latest is None or earliest is None else latest.since(earliest)

    def _over_time(self, metric: Metric) -> list[Family]:
        families = self._families.get(metric)
        if families is None:
            families = self._families[metric] = [frame.family(metric) for frame in self.frames]
        return families

    def _from(self, start: int) -> Self:
        # Pipelines that began together share one part, and so its indexes.
        if start and start not in self._parts:
            self._parts[start] = type(self)(self.frames[start:])
        return self._parts.get(start, self)
