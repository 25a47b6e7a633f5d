"""Cuts a snapshot's families down to what `--metrics.lean` serves."""

from collections.abc import Callable, Mapping
from functools import partial

from gpuvitals.catalog import Metric, health, lean
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.snapshot import Family, Labels, Snapshot


class LeanSeries:
    """A family that has not changed is not cut again, and stays the same object."""

    def __init__(self) -> None:
        self._cuts: dict[Metric, Callable[[Family], Family]] = {
            **{metric: partial(_only_kept, metric) for metric in lean.KEPT},
            **{metric: _LinkSums(metric).after for metric in lean.SUMMED_OVER_LINKS},
            health.NVLINK_ERRORS: _LinkErrors().after,
        }
        self._last: dict[Metric, tuple[Family, Family]] = {}

    def of(self, snapshot: Snapshot) -> Mapping[Metric, Family]:
        served = {}
        for metric, family in snapshot.series.items():
            if metric in self._cuts:
                if metric not in self._last or self._last[metric][0] is not family:
                    self._last[metric] = family, self._cuts[metric](family)
                served[metric] = self._last[metric][1]
            elif metric not in lean.LEFT_OUT:
                served[metric] = family
        return served


def _only_kept(metric: Metric, family: Family) -> Family:
    label, values, others_unless_zero = lean.KEPT[metric]
    place = metric.labels.index(label)
    return {
        key: value
        for key, value in family.items()
        if key[place] in values or (others_unless_zero and value)
    }


class _LinkErrors:
    """Lists the links that have errors, beside a series with no link for all the others.

    A series that begins above 0 shows no rise. So the errors that put a link on the list are also
    added to the series with no link, and a sum of rates misses none.
    """

    def __init__(self) -> None:
        self._at_zero: set[Labels] = set()
        self._sums: dict[Labels, float] = {}

    def after(self, family: Family) -> Family:
        place = health.NVLINK_ERRORS.labels.index("link")
        served: dict[Labels, float] = {}
        for key, count in family.items():
            unlisted = (*key[:place], "", *key[place + 1 :])
            first_errors = count if key in self._at_zero else 0
            served[unlisted] = self._sums[unlisted] = self._sums.get(unlisted, 0) + first_errors
            if count:
                served[key] = count
                self._at_zero.discard(key)
            else:
                self._at_zero.add(key)
        return served


class _LinkSums:
    """Adds up what each link's counter has gained.

    A plain sum would fall when one link is reset or stops answering, and jump when it answers
    again. Prometheus would show either as a burst of traffic.
    """

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._links: dict[Labels, tuple[Labels, float]] = {}
        """For each link, the key of its GPU's sum, and its last count."""
        self._sums: dict[Labels, float] = {}

    def after(self, family: Family) -> Family:
        sums: dict[Labels, float] = {}
        for link, count in family.items():
            key, last = self._links.get(link) or self._start(link, count)
            gained = count - last if count >= last else count
            sums[key] = sums.get(key, self._sums.get(key, 0)) + gained
            self._links[link] = key, count
        self._sums |= sums
        return sums

    def _start(self, link: Labels, count: float) -> tuple[Labels, float]:
        """A link's earlier traffic counts only if its GPU's sum is new as well."""
        key = (*self._metric.pick(GpuLabels, link), "")
        return key, count if key in self._sums else 0
