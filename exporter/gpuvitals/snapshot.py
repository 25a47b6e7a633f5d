"""Everything that is known at one moment: what sources produce, and all that readers see."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from gpuvitals.catalog import Metric
from gpuvitals.histogram import Histogram

Labels = tuple[str, ...]
"""Label values, in the order of `Metric.labels`. An empty value is an absent label."""
Family = Mapping[Labels, float]
HistogramFamily = Mapping[Labels, Histogram]
_V = TypeVar("_V")


class GpuProcess(NamedTuple):
    """A process on a GPU. PIDs would make unbounded labels, so they travel beside the series."""

    uuid: str
    pid: int
    memory_bytes: int | None
    utilization: float | None
    gpu_instance: str = ""
    program: str = ""
    user: str = ""


@dataclass(frozen=True, eq=False, slots=True)
class Snapshot:
    """Immutable, and swapped whole, so that readers need no lock and no scrape is torn."""

    timestamp: float
    """Seconds since the epoch, for people."""
    monotonic: float
    """Seconds on the monotonic clock, for rates and ages."""
    series: Mapping[Metric, Family] = field(default_factory=dict)
    histograms: Mapping[Metric, HistogramFamily] = field(default_factory=dict)
    processes: tuple[GpuProcess, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "series", _read_only(self.series))
        object.__setattr__(self, "histograms", _read_only(self.histograms))

    def family(self, metric: Metric) -> Family:
        return self.series.get(metric, {})

    def value(self, metric: Metric, *labels: str) -> float | None:
        return self.family(metric).get(labels)

    def histogram(self, metric: Metric, labels: Labels) -> Histogram | None:
        return self.histograms.get(metric, {}).get(labels)

    def rows(self, metric: Metric) -> list[tuple[dict[str, str], float]]:
        """Each series of the metric, as its labels by name and its value."""
        return [
            (dict(zip(metric.labels, labels, strict=True)), value)
            for labels, value in self.family(metric).items()
        ]


def _read_only(
    families: Mapping[Metric, Mapping[Labels, _V]],
) -> Mapping[Metric, Mapping[Labels, _V]]:
    return MappingProxyType(
        {
            metric: family if type(family) is MappingProxyType else MappingProxyType(family)
            for metric, family in families.items()
            if family
        }
    )
