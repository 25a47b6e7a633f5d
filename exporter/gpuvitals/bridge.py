"""The client's metrics through prometheus_client, for an application with its own /metrics."""

import os
import threading
import time
from collections.abc import Iterator

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
)
from prometheus_client.core import Metric as MetricFamily
from prometheus_client.registry import Collector
from prometheus_client.samples import Exemplar
from prometheus_client.utils import floatToGoString

from gpuvitals.catalog import METRICS, Metric
from gpuvitals.client.log import warn_once
from gpuvitals.client.runtime import PROCESS
from gpuvitals.folders import segment_dir
from gpuvitals.histogram import Histogram, classic_buckets, exemplars_by_edge, upper_edge
from gpuvitals.segment import layout
from gpuvitals.snapshot import Labels
from gpuvitals.sources.pipelines.folder import Folder, SegmentContent
from gpuvitals.sources.pipelines.follower import Follower
from gpuvitals.sources.pipelines.pipeline_totals import PipelineTotals
from gpuvitals.sources.pipelines.series import SeriesWriter
from gpuvitals.sources.source import Draft

_EDGES = classic_buckets()
_BOUNDS = [*(floatToGoString(upper_edge(edge)) for edge in _EDGES), "+Inf"]  # type: ignore[no-untyped-call]


class PrometheusCollector(Collector):
    """Register it with a prometheus_client registry, to serve the same series as the exporter.

    Args:
        multiprocess: Serve every process of this user that writes to the segment folder, and not
            only this one. For servers with several workers: give them a GPUVITALS_DIR of their own.
    """

    def __init__(self, *, multiprocess: bool = False) -> None:
        self._multiprocess = multiprocess
        self._start()

    def describe(self) -> Iterator[MetricFamily]:
        return (_family(metric) for metric in METRICS.values() if metric.collector == "pipelines")

    def collect(self) -> Iterator[MetricFamily]:
        if self._pid != os.getpid():
            self._start()
        with self._lock:
            draft = Draft()
            self._follower.refresh(self._names(), draft.monotonic, lambda: None)
            self._totals.expire(draft.monotonic)
            self._series.write(draft)
        for metric, values in draft.series.items():
            family = _family(metric)
            for labels, value in values.items():
                family.add_sample(metric.name, _named(metric, labels), value)
            yield family
        for metric, histograms in draft.histograms.items():
            family = _family(metric)
            for labels, histogram in histograms.items():
                _add_histogram(family, _named(metric, labels), histogram)
            yield family

    def _names(self) -> list[str]:
        """Catches errors, because an exception would fail the application's whole scrape."""
        try:
            return self._folder.names()
        except OSError as error:
            _warn("cannot read the segment folder", folder=self._folder.path, cause=error.strerror)
            return []

    def _start(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        kind = Folder if self._multiprocess else _OwnSegment
        self._folder = kind(str(segment_dir()), _warn, hold_dead=False, only_uid=os.geteuid())
        self._totals = PipelineTotals(_warn)
        self._follower = Follower(self._folder, self._totals, trust_owner=True)
        self._series = SeriesWriter(self._totals, _EDGES)


class _OwnSegment(Folder):
    """Read from memory, so that it works with no folder at all."""

    def names(self) -> list[str]:
        return []

    def readings(self, names: list[str]) -> Iterator[SegmentContent]:
        began = time.monotonic()
        with PROCESS.locked():
            data = PROCESS.writer.content()
        yield SegmentContent("", os.geteuid(), layout.parse_header(data), data, began, True, None)


def _family(metric: Metric) -> MetricFamily:
    kinds: dict[str, type[CounterMetricFamily | GaugeMetricFamily | HistogramMetricFamily]] = {
        "counter": CounterMetricFamily,
        "gauge": GaugeMetricFamily,
        "histogram": HistogramMetricFamily,
    }
    return kinds[metric.kind](metric.name, metric.help)


def _named(metric: Metric, labels: Labels) -> dict[str, str]:
    return {name: value for name, value in zip(metric.labels, labels, strict=True) if value}


def _add_histogram(family: MetricFamily, labels: dict[str, str], histogram: Histogram) -> None:
    counts = histogram.cumulative(_EDGES)
    exemplars = {
        position: Exemplar({"trace_id": each.trace_id}, each.seconds, each.timestamp)
        for position, each in exemplars_by_edge(histogram, _EDGES).items()
    }
    for position, (bound, count) in enumerate(zip(_BOUNDS, counts, strict=True)):
        bucket = {**labels, "le": bound}
        family.add_sample(f"{family.name}_bucket", bucket, count, None, exemplars.get(position))
    family.add_sample(f"{family.name}_count", labels, counts[-1])
    family.add_sample(f"{family.name}_sum", labels, histogram.sum)


def _warn(event: str, **fields: object) -> None:
    warn_once(event, "%s: %s", event, fields)
