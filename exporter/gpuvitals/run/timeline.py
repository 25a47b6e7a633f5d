"""A run's readings over time, in a fixed space however long it lasts.

A line has at most `MOST_STEPS` points, and neighbours are joined as the run goes on. A point is the
mean of a rate, and the peak of a time, a depth, a size or a temperature.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpuvitals.catalog import Metric, allocators, gpu, pipelines
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import pipeline_title
from gpuvitals.histogram import upper_edge
from gpuvitals.run.results import Line, Timeline
from gpuvitals.snapshot import Labels, Snapshot

MOST_STEPS = 256
MOST_LINES = 64
"""Of each reading."""
_SHORTEST_SECONDS = 0.2
"""A rate over less time than this, as at the very end of a run, is mostly chance."""

# A counter gives its rate, and a histogram its slowest item.
_MEANS = {
    "items_per_second": pipelines.STAGE_ITEMS,
    "cores": pipelines.PROGRAM_CPU,
    "gpu_utilization_ratio": gpu.UTILIZATION,
    "gpu_power_watts": gpu.POWER,
}
_PEAKS = {
    "slowest_seconds": pipelines.STAGE_DURATION,
    "slowest_end_to_end_seconds": pipelines.PIPELINE_DURATION,
    "queue_depth": pipelines.QUEUE_DEPTH,
    "resident_bytes": pipelines.PROGRAM_RESIDENT,
    "gpu_memory_bytes": gpu.MEMORY_USED,
    "gpu_temperature_celsius": gpu.TEMPERATURE,
    "allocated_bytes": allocators.ALLOCATED,
    "reserved_bytes": allocators.RESERVED,
    "fragmentation_ratio": allocators.FRAGMENTATION,
}
_READINGS = _MEANS | _PEAKS


class Aggregate(NamedTuple):
    """The mean and the peak of a reading over a span of time. Two spans can be joined."""

    seconds: float = 0.0
    area: float = 0.0
    peak: float = 0.0

    @classmethod
    def of(cls, value: float, seconds: float) -> "Aggregate":
        return cls(seconds, value * seconds, value)

    @property
    def mean(self) -> float:
        return self.area / self.seconds if self.seconds else self.peak

    def joined(self, other: "Aggregate") -> "Aggregate":
        return Aggregate(
            self.seconds + other.seconds, self.area + other.area, max(self.peak, other.peak)
        )


_Steps = dict[int, Aggregate]


class TimelineRecorder:
    def __init__(self) -> None:
        self._start: float | None = None
        self._step_seconds = 1.0
        self._length = 0
        self._cpu: dict[Labels, tuple[float, float, float | None]] = {}
        self._lines: dict[str, dict[Labels, _Steps]] = {reading: {} for reading in _READINGS}

    def add(self, before: Snapshot, now: Snapshot) -> None:
        if self._start is None:
            self._start = before.monotonic
        while (step := int((now.monotonic - self._start) / self._step_seconds)) >= MOST_STEPS:
            self._join_pairs()
        self._length = step + 1
        window = Window([before, now])
        for reading, metric in _READINGS.items():
            lines = self._lines[reading]
            is_cpu = metric is pipelines.PROGRAM_CPU
            for labels, value in self._cores(now) if is_cpu else _values(window, metric):
                if labels in lines or len(lines) < MOST_LINES:
                    steps = lines.setdefault(labels, {})
                    steps[step] = steps.get(step, Aggregate()).joined(
                        Aggregate.of(value, window.seconds)
                    )

    def timeline(self, gpu_names: Mapping[str, str]) -> Timeline:
        """`gpu_names` has the GPUs that the run used, by UUID. The others are left out."""
        lines = []
        for reading, metric in _READINGS.items():
            for labels, steps in self._lines[reading].items():
                named = dict(zip(metric.labels, labels, strict=True))
                if "gpu" in named and named["uuid"] not in gpu_names:
                    continue
                title = "pipeline" in named and pipeline_title(named["pipeline"], named["variant"])
                values = tuple(_shown(reading, steps.get(step)) for step in range(self._length))
                name = _name(named, gpu_names)
                lines.append(
                    Line(reading=reading, pipeline=title or None, name=name, values=values)
                )
        return Timeline(self._step_seconds, tuple(lines))

    def _cores(self, now: Snapshot) -> Iterator[tuple[Labels, float]]:
        """A process reports its CPU time about once a second, so a rate spans two such reports."""
        known, self._cpu = self._cpu, {}
        for labels, total in now.family(pipelines.PROGRAM_CPU).items():
            since, before, rate = known.get(labels, (now.monotonic, total, None))
            if (seconds := now.monotonic - since) >= (0.9 if total > before else 3):
                rate = max(total - before, 0) / seconds if before else None
                since, before = now.monotonic, total
            self._cpu[labels] = since, before, rate
            # A process that has only now begun to report brings all of its earlier time with it.
            if rate is not None and (cores := now.value(pipelines.PROGRAM_CORES, *labels)):
                yield labels, min(rate, cores)

    def _join_pairs(self) -> None:
        self._step_seconds *= 2
        for lines in self._lines.values():
            for labels, steps in lines.items():
                joined: defaultdict[int, Aggregate] = defaultdict(Aggregate)
                for step, aggregate in steps.items():
                    joined[step // 2] = joined[step // 2].joined(aggregate)
                lines[labels] = dict(joined)


def _values(window: Window, metric: Metric) -> Iterator[tuple[Labels, float]]:
    if metric.kind == "histogram":
        for labels in window.now.histograms.get(metric, {}):
            if (observed := window.observed(metric, labels)) and observed.buckets:
                yield labels, upper_edge(max(observed.buckets))
    elif metric.kind == "gauge":
        yield from window.now.family(metric).items()
    elif window.seconds:
        # A counter's first value may hold the work of any length of time, so it gives no rate.
        for labels in window.now.family(metric):
            if (rate := window.rate(metric, labels)) is not None:
                yield labels, rate


def _shown(reading: str, aggregate: Aggregate | None) -> float | None:
    if aggregate is None:
        return None
    if reading in _PEAKS:
        return aggregate.peak
    return float(f"{aggregate.mean:.4g}") if aggregate.seconds >= _SHORTEST_SECONDS else None


def _name(labels: Mapping[str, str], gpu_names: Mapping[str, str]) -> str:
    device = labels.get("mig_uuid") or gpu_names.get(labels.get("uuid", ""))
    if device:
        return f"{labels['program']} on {device}" if "program" in labels else device
    return labels.get("stage") or labels.get("queue") or labels.get("program") or "end to end"
