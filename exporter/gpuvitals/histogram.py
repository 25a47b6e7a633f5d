"""The exponential latency histogram that the client, the exporter and the diagnosis share.

Buckets are numbered as in Prometheus's native histograms: bucket i holds the durations in
(2^((i-1)/16), 2^(i/16)]. Each is 4.4% wide, which bounds the error of any quantile.

Every stage has the same edges, so that `sum by (le)` over stages stays valid.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping
from functools import cache
from itertools import accumulate
from typing import NamedTuple, Self

SCHEMA = 4
PER_DOUBLING = 1 << SCHEMA
ZERO_BUCKET = -20 * PER_DOUBLING
"""Holds every duration up to its edge, about a microsecond."""
TOP_BUCKET = 20 * PER_DOUBLING
"""Holds every duration from about twelve days up."""


def upper_edge(bucket: int) -> float:
    return math.pow(2, bucket / PER_DOUBLING)


def bucket_of(seconds: float) -> int:
    if seconds <= upper_edge(ZERO_BUCKET):
        return ZERO_BUCKET
    return min(math.ceil(math.log2(seconds) * PER_DOUBLING), TOP_BUCKET)


class Exemplar(NamedTuple):
    trace_id: str
    seconds: float
    timestamp: float


class Histogram(NamedTuple):
    buckets: Mapping[int, int]
    """Observations by bucket number, not cumulative. Empty buckets are left out."""
    sum: float
    exemplars: tuple[Exemplar, ...] = ()

    @property
    def observations(self) -> int:
        return sum(self.buckets.values())

    def above(self, bucket: int) -> int:
        """How many observations are past that bucket's upper edge."""
        return sum(count for index, count in self.buckets.items() if index > bucket)

    def cumulative(self, edges: range) -> list[int]:
        """Classic bucket counts: one for each of `classic_buckets()`, and one for infinity."""
        counts, positions = [0] * (len(edges) + 1), _positions(edges)
        for index, count in self.buckets.items():
            counts[positions.get(index, -1)] += count
        return list(accumulate(counts))

    def quantile(self, share: float) -> float | None:
        """The duration that this share of the observations stay under; None if there are none."""
        rank = share * self.observations
        for index, count in sorted(self.buckets.items()):
            if rank <= count:
                return math.pow(2, (index - 1 + rank / count) / PER_DOUBLING)
            rank -= count
        return None

    def since(self, earlier: Self) -> Self:
        """What was observed after `earlier`; all of it, if the totals have restarted."""
        if any(count > self.buckets.get(index, 0) for index, count in earlier.buckets.items()):
            return self
        grown = {i: count - earlier.buckets.get(i, 0) for i, count in self.buckets.items()}
        return self._replace(
            buckets={index: count for index, count in grown.items() if count},
            sum=self.sum - earlier.sum,
        )


@cache
def _positions(edges: range) -> dict[int, int]:
    """The classic bucket that each bucket falls in."""
    return {index: bisect_left(edges, index) for index in range(ZERO_BUCKET, TOP_BUCKET + 1)}


def exemplars_by_edge(histogram: Histogram, edges: range) -> dict[int, Exemplar]:
    """The newest exemplar in each classic bucket, by its position in `cumulative()`."""
    return {
        bisect_left(edges, bucket_of(exemplar.seconds)): exemplar
        for exemplar in sorted(histogram.exemplars, key=lambda exemplar: exemplar.timestamp)
    }


def classic_buckets(
    lowest: float = 2.0**-14, highest: float = 2.0**7, per_doubling: int = 4
) -> range:
    """The buckets whose upper edges serve as `le` edges, covering `lowest` to `highest` seconds.

    Every classic edge is a native one, so classic counts are exact.
    """
    step = PER_DOUBLING // per_doubling
    first = math.floor(math.log2(lowest) * per_doubling) * step
    last = math.ceil(math.log2(highest) * per_doubling) * step
    return range(first, last + 1, step)
