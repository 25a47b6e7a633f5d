"""Limits the series of each owner and user, and chooses which series to evict at a limit.

At a limit, the series that has been dead longest is evicted for a new one at once. If all are live,
the new one waits for a place. It then comes in with all its counts, provided that its process still
runs.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from gpuvitals.segment import subjects
from gpuvitals.sources.pipelines.totals import Key, Series

OWNERS_PER_USER = 4
"""A user who may choose owner names can have this many times the series of one owner."""

Limit = tuple[str | int, int]
"""An owner's name or a user's id, and a kind of series."""


class SeriesLimits:
    def __init__(self) -> None:
        self._taken: Counter[Limit] = Counter()

    def reached(self, key: Key, uid: int) -> Limit | None:
        """The limit that one more series would exceed, or None if there is room."""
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
    """The series that no running process uses. In each list, the one that ended first is last."""
    dead = [series for series in everything if not _is_in_use(series)]
    found = defaultdict(list)
    for series in sorted(dead, key=lambda series: -(series.last_active or -math.inf)):
        for limit in limits_of(series):
            found[limit].append(series)
    return found


def _is_in_use(series: Series) -> bool:
    """A process with counts but no gauges for the series cannot mark it as ended.

    So it is taken to use the series for as long as it lives.
    """
    followers = series.followers.items()
    return bool(series.live) or any(each.alive and not entry.gauges for entry, each in followers)
