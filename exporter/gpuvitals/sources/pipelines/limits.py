"""The limits on the series of each owner and user, and which series gives way when one is full."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from gpuvitals.segment import subjects
from gpuvitals.sources.pipelines.totals import Key, Series

OWNERS_PER_USER = 4
"""A user who may claim owners has room for this many full ones."""

Limit = tuple[str | int, int]
"""An owner's name or a user's id, and a kind of series."""


class SeriesLimits:
    def __init__(self) -> None:
        self._taken: Counter[Limit] = Counter()

    def reached(self, key: Key, uid: int) -> Limit | None:
        """The limit that leaves no place for one more."""
        most = subjects.KINDS[key.kind].limit
        if self._taken[key.owner, key.kind] >= most:
            return key.owner, key.kind
        return (uid, key.kind) if self._taken[uid, key.kind] >= most * OWNERS_PER_USER else None

    def count(self, series: Series, change: int) -> None:
        for limit in limits_of(series):
            self._taken[limit] += change
            if not self._taken[limit]:
                del self._taken[limit]


def limits_of(series: Series) -> tuple[Limit, Limit]:
    return (series.key.owner, series.key.kind), (series.uid, series.key.kind)


def dead_by_limit(everything: Iterable[Series]) -> dict[Limit, list[Series]]:
    """The series that no running process has. Each list ends with the one that is longest dead."""
    dead = [series for series in everything if not _is_in_use(series)]
    found = defaultdict(list)
    for series in sorted(dead, key=lambda series: -(series.last_active or -math.inf)):
        for limit in limits_of(series):
            found[limit].append(series)
    return found


def _is_in_use(series: Series) -> bool:
    """A process that has only counts for it has no way to say that it has ended."""
    followers = series.followers.items()
    return bool(series.live) or any(each.alive and not entry.gauges for entry, each in followers)
