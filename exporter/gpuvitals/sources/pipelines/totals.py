"""The totals of one series, and the segments that add to them.

Each total is `offset` plus what the segments that are being followed hold now. The offset changes
only when a segment is folded in or a total restarts, so it is all that has to be saved.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.histogram import PER_DOUBLING, Exemplar, Histogram, bucket_of
from gpuvitals.segment import subjects
from gpuvitals.segment.layout import Subject
from gpuvitals.segment.reader import ONE, Counts, Entry, GaugeRecord, Reader, add_counts

_FULL_BUCKET = 2**53
"""Only a forged segment reaches this.

A higher count could overflow the protobuf format and fail the whole scrape.
"""


class Key(NamedTuple):
    owner: str
    kind: int
    labels: tuple[str, ...]

    def pipeline_labels(self) -> PipelineLabels:
        """The pipeline that the series belongs to. Only pipelines, stages and queues have one."""
        subject = Subject(self.kind, self.labels)
        return PipelineLabels(self.owner, subject.label("pipeline"), subject.label("variant"))


@dataclass(slots=True, eq=False)
class Series:
    key: Key
    uid: int
    """The user whose limit it counts against."""
    totals: Counts = field(default_factory=dict)
    offset: Counts = field(default_factory=dict)
    details: list[tuple[str, ...]] = field(default_factory=list)
    """The details that its last processes had."""
    declared: list[float | None] = field(default_factory=list)
    """The gauges of its last processes that are still needed after they end, such as objectives."""
    exemplars: dict[int, Exemplar] = field(default_factory=dict)
    followers: "dict[Entry, FollowedSegment]" = field(default_factory=dict)
    live: list[tuple[Entry, GaugeRecord]] = field(default_factory=list)
    """The gauges of the running processes, in this refresh."""
    histogram: Histogram | None = None
    """Kept until the totals change."""
    last_active: float | None = None
    """When a process last had it or added to it. None once it has expired, and is not served."""

    def total(self, index: int) -> float:
        amount = self.totals.get(index, 0)
        return amount / ONE if amount % ONE else amount // ONE

    def add(self, counts: Counts, *, folded: bool = False) -> None:
        add_counts(self.totals, counts)
        self.histogram = None
        if folded:
            add_counts(self.offset, counts)

    def keep(self, exemplar: Exemplar) -> None:
        """Keeps the newest exemplar for each doubling of the duration.

        No classic bucket spans two doublings, so a bucket's exemplar is never replaced by an older
        one.
        """
        doubling = math.ceil(bucket_of(exemplar.seconds) / PER_DOUBLING)
        if exemplar.timestamp >= self.exemplars.get(doubling, exemplar).timestamp:
            self.exemplars[doubling] = exemplar
            self.histogram = None

    def build_histogram(self) -> Histogram:
        if self.histogram is None:
            buckets = {i: n for i, n in self.totals.items() if i < subjects.FIRST_TOTAL}
            if sum(buckets.values()) > _FULL_BUCKET:
                buckets = {index: min(count, _FULL_BUCKET) for index, count in buckets.items()}
            exemplars = tuple(self.exemplars.values())
            self.histogram = Histogram(buckets, self.total(subjects.SUM), exemplars)
        return self.histogram

    def restart(self) -> None:
        add_counts(self.offset, self.totals, -1)
        self.totals, self.exemplars, self.histogram = {}, {}, None


@dataclass(slots=True, eq=False)
class FollowedSegment:
    """A segment whose counts are part of the totals."""

    uid: int
    owner: str
    published: float
    """When it first had a file, or a later time if that is not known."""
    reader: Reader = field(default_factory=Reader)
    series: dict[Entry, Series | None] = field(default_factory=dict)
    """The value is None for an entry that the limits leave no room for."""
    counted: dict[Subject, Counts] = field(default_factory=dict)
    """For entries that have no series now: the part of their counts that must not count again."""
    refused: set[Entry] = field(default_factory=set)
    alive: bool = False
    """Whether its writer was alive at the latest reading."""
    job: str = ""
    sampled: bool = False
    missing_since: float | None = None

    def follow(self, entry: Entry, series: Series) -> None:
        """Make the entry a part of the series, which gains what has not been counted yet."""
        self.series[entry], series.followers[entry] = series, self
        counted = self.counted.pop(entry.subject, {})
        counted = {index: min(n, entry.counts.get(index, 0)) for index, n in counted.items()}
        series.add(entry.counts)
        series.add({index: -amount for index, amount in counted.items()}, folded=True)

    def let_go(self, entry: Entry) -> None:
        """Stops following the entry. The counts that it has so far stay in its series."""
        if series := self.series[entry]:
            add_counts(series.offset, entry.counts)
            del series.followers[entry]
            self.series[entry], self.counted[entry.subject] = None, dict(entry.counts)
