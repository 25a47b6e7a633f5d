"""What the encoders have in common."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from gpuvitals.catalog import Metric
from gpuvitals.snapshot import Family, HistogramFamily, Labels


class Encoder(Protocol):
    """Encodes one metric's family, and remembers what it can use again for the next snapshot."""

    def values(self, series: Family) -> bytes: ...

    def histograms(self, series: HistogramFamily) -> Sequence[bytes]:
        """In parts, because this family can be many megabytes, of which few may have changed."""


def label_pairs(metric: Metric, labels: Labels) -> Iterator[tuple[str, str]]:
    """The labels that are present. Undecodable bytes in a name would fail the whole scrape."""
    for name, value in zip(metric.labels, labels, strict=True):
        if value:
            yield name, value.encode(errors="backslashreplace").decode()
