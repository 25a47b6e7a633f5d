"""Everything that is known at one moment: what sources produce, and all that readers see."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from gpuvitals.catalog import Metric
from gpuvitals.catalog.pipelines import PIPELINE_UNABLE_TO_REPORT
from gpuvitals.histogram import Histogram
from gpuvitals.segment.code import Site, Times
from gpuvitals.segment.code_reader import CodeKey
from gpuvitals.segment.item_ring import PoolChange, Timing
from gpuvitals.segment.rank import Samples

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


class XidLine(NamedTuple):
    """What the kernel log said of an Xid or an SXid."""

    timestamp: float
    address: str
    code: int
    text: str


class JobKey(NamedTuple):
    owner: str
    job: str
    """Empty for the processes that belong to no known job."""


ITEMS = ""
"""In place of a stage's name: the pipeline's end-to-end items."""
MOST_SLOW, MOST_USUAL = 128, 64


class Timings(NamedTuple):
    """The most recent ones, in the order in which they were read."""

    slow: tuple[Timing, ...] = ()
    usual: tuple[Timing, ...] = ()
    """A random sample of those that are not over an objective."""


class GpuSpell(NamedTuple):
    """A time in which a GPU was throttled for one reason, or one process worked on it."""

    start: float
    end: float
    steady: bool
    """It lasted throughout, rather than for a part of the time between two readings."""
    reason: str = ""
    pid: int = 0
    program: str = ""


class KeptItems(NamedTuple):
    """What a pipeline's tail is explained from."""

    timings: Mapping[str, Timings]
    """By stage, or ITEMS."""
    pool_changes: tuple[PoolChange, ...] = ()
    """Those of all the owner's processes."""
    gpu_spells: Mapping[str, tuple[GpuSpell, ...]] = {}
    """By UUID."""


class PipelineDetail(NamedTuple):
    """Jobs and functions would make unbounded labels, so they travel beside the series too."""

    job: str
    """Empty unless exactly one known job runs the pipeline."""
    sampled_programs: tuple[str, ...]
    """Those with a running process whose stacks are sampled."""
    code: Mapping[CodeKey, Times]
    """Totals, which only grow."""


class Fetching(NamedTuple):
    """The totals of a rank's DataLoader workers."""

    batches: float = 0.0
    seconds: float = 0.0
    cpu: float = 0.0
    core_wait: float = 0.0


class RankDetail(NamedTuple):
    """What explains a slow or hung rank, and is no series."""

    pid: int | None = None
    job: str = ""
    """That of its `gpuvitals run`, or as the user or Slurm named it."""
    exited: bool = False
    """It ran Python's exit handlers, and so was not killed."""
    trains: bool = False
    """It takes steps, or has been seen in `backward`."""
    has_work: bool = False
    """It has an item in progress, or waits for the other ranks."""
    site: Site | None = None
    stack: tuple[Site, ...] = ()
    worker_site: Site | None = None
    """Where the worker is that it waits for."""
    samples: Samples = Samples()
    events: float = 0.0
    """Its items, and without steps also its collectives."""
    code: Mapping[CodeKey, Times] = {}
    """Totals of its own process, and of its workers' stage `fetch`."""
    step_stage: str = ""
    loader_stage: str = ""
    workers: int = 0
    fetching: Fetching = Fetching()
    cores: float | None = None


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
    details: Mapping[Labels, PipelineDetail] = field(default_factory=dict)
    jobs: "Mapping[JobKey, Snapshot]" = field(default_factory=dict)
    """The pipeline series of each job that shares a pipeline's name with another job.

    Its `details` list the pipelines that it shares.
    """
    items: Mapping[Labels, KeptItems] = field(default_factory=dict)
    ranks: Mapping[Labels, RankDetail] = field(default_factory=dict)
    xid_lines: tuple[XidLine, ...] = ()
    """The last few for each device and code, the oldest first."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "series", _read_only(self.series))
        object.__setattr__(self, "histograms", _read_only(self.histograms))

    def family(self, metric: Metric) -> Family:
        return self.series.get(metric, {})

    def value(self, metric: Metric, *labels: str) -> float | None:
        return self.family(metric).get(labels)

    def histogram(self, metric: Metric, labels: Labels) -> Histogram | None:
        return self.histograms.get(metric, {}).get(labels)

    def of_job(self, key: JobKey) -> "Snapshot":
        """The node as it would look if that job were the only one to report."""
        job = self.jobs[key]
        node = {
            metric: family
            for metric, family in self.series.items()
            if metric.collector != "pipelines" or metric is PIPELINE_UNABLE_TO_REPORT
        }
        return Snapshot(
            self.timestamp,
            self.monotonic,
            {**job.series, **node},
            job.histograms,
            self.processes,
            details=job.details,
            items=job.items,
        )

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
