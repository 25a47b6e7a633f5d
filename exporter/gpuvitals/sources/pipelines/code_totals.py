"""Adds up the stack samplers' rows, for each pipeline. They are not saved, and are no series."""

from collections.abc import Iterable, Mapping
from operator import add

from gpuvitals.segment.code import Times
from gpuvitals.segment.code_reader import CodeGrowth, CodeKey
from gpuvitals.snapshot import Labels

MOST_KEYS = 512


class CodeTotals:
    def __init__(self) -> None:
        self._totals: dict[Labels, dict[CodeKey, Times]] = {}
        self._copied: set[Labels] = set()

    def add(self, owner: str, growth: Iterable[CodeGrowth]) -> None:
        for pipeline, key, times in growth:
            labels = (owner, *pipeline)
            if labels not in self._copied:  # A snapshot may have the present one.
                self._copied.add(labels)
                self._totals[labels] = dict(self._totals.get(labels, {}))
            totals = self._totals[labels]
            # Moving it to the end leaves the one that has been unused longest at the start.
            totals[key] = Times._make(map(add, totals.pop(key, Times()), times))
            if len(totals) > MOST_KEYS:
                del totals[next(iter(totals))]

    def finish(self, pipelines: Iterable[Labels]) -> Mapping[Labels, Mapping[CodeKey, Times]]:
        """The totals of these pipelines, which will not change. Those of any other are dropped."""
        self._copied = set()
        self._totals = {labels: self._totals.get(labels, {}) for labels in pipelines}
        return dict(self._totals)
