"""What a source is, and the draft that it writes to."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from gpuvitals.catalog import Metric, exporter
from gpuvitals.snapshot import (
    Family,
    GpuProcess,
    HistogramFamily,
    JobKey,
    KeptItems,
    Labels,
    PipelineDetail,
    RankDetail,
    Snapshot,
    XidLine,
)
from gpuvitals.sources.ack import Ack


class XidEvent(NamedTuple):
    uuid: str
    xid: int
    monotonic: float


@dataclass(slots=True)
class Draft:
    """The next snapshot. Sources fill it in turn, and each may read what the earlier ones wrote.

    A source may hand over a whole family (`draft.series[metric] = values`), and the same one
    again while nothing in it changes, but must never alter it afterwards.
    """

    timestamp: float = field(default_factory=time.time)
    monotonic: float = field(default_factory=time.monotonic)
    series: dict[Metric, dict[Labels, float]] = field(default_factory=dict)
    histograms: dict[Metric, HistogramFamily] = field(default_factory=dict)
    processes: tuple[GpuProcess, ...] = ()
    details: Mapping[Labels, PipelineDetail] = field(default_factory=dict)
    jobs: dict[JobKey, Snapshot] = field(default_factory=dict)
    items: Mapping[Labels, KeptItems] = field(default_factory=dict)
    ranks: Mapping[Labels, RankDetail] = field(default_factory=dict)
    xid_lines: tuple[XidLine, ...] = ()
    xid_events: tuple[XidEvent, ...] = ()
    """What NVML has reported since the last draft."""
    failed_gpus: Mapping[str, str] = field(default_factory=dict)
    """The PCI addresses at which a GPU has failed in this boot, each with a reason."""
    ack: Ack | None = None

    def set(self, metric: Metric, labels: Labels, value: float) -> None:
        self.series.setdefault(metric, {})[labels] = value

    def family(self, metric: Metric) -> Family:
        return self.series.get(metric, {})

    def report(self, collector: str, *, success: bool, seconds: float) -> None:
        self.set(exporter.COLLECTOR_SUCCESS, (collector,), int(success))
        self.set(exporter.COLLECTOR_DURATION, (collector,), seconds)

    def successes(self) -> dict[Labels, float]:
        """Which collectors have worked so far. It is a copy, since later sources add to them."""
        return dict(self.family(exporter.COLLECTOR_SUCCESS))

    def finish(self, after: "tuple[Draft, Snapshot] | None" = None) -> Snapshot:
        """A family that was handed over again stays the same object, so it is cheap to compare."""
        series: Mapping[Metric, Family] = self.series
        if after:
            given, kept = after[0].series.get, after[1].series
            series = {
                metric: kept[metric] if family is given(metric) else family
                for metric, family in series.items()
                if family
            }
        return Snapshot(
            self.timestamp,
            self.monotonic,
            series,
            self.histograms,
            self.processes,
            self.details,
            self.jobs,
            self.items,
            self.ranks,
            self.xid_lines,
        )


class Source(Protocol):
    """Built from `Settings`; the constructor raises `SetupError` if it cannot work."""

    @property
    def collector(self) -> str | None:
        """The name under which the sampler reports it, or None if it reports its own."""

    def read(self, draft: Draft) -> None:
        """Add this source's series. The sources are called in turn, so it must not hang."""

    def close(self) -> None: ...
