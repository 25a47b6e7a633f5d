"""The recent past, thinned so that it stays small at any refresh interval."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from gpuvitals.catalog import METRICS, Metric, exporter, gpu, pipelines, ranks
from gpuvitals.catalog.alerts import LIMITS, Limit
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.catalog.alerts.job import GPU_JOB_HUNG
from gpuvitals.diagnosis.window import Window
from gpuvitals.histogram import Histogram
from gpuvitals.snapshot import Family, Labels, Snapshot

ALL_BUT_HISTOGRAMS = frozenset(each for each in METRICS.values() if each.kind != "histogram")
_FRAMES_PER_WINDOW = 20
_JITTER = 0.9
"""A refresh that comes a little early still counts as due."""


class NotKept(LookupError):
    """A metric was read from a history that does not keep it."""


@dataclass(frozen=True, eq=False, slots=True)
class Excerpt(Snapshot):
    """Some of a snapshot's families. Reading another raises, since "absent" would be untrue."""

    kept: frozenset[Metric] = frozenset()

    def __post_init__(self) -> None:
        """Its families are those of a snapshot, so they are read-only already."""

    def family(self, metric: Metric) -> Family:
        if metric not in self.kept:
            raise NotKept(metric.name)
        return self.series.get(metric, {})

    def histogram(self, metric: Metric, labels: Labels) -> Histogram | None:
        if metric not in self.kept:
            raise NotKept(metric.name)
        return Snapshot.histogram(self, metric, labels)


def excerpt(source: Snapshot, kept: frozenset[Metric]) -> Excerpt:
    """The families are shared, not copied, and all the rest of the snapshot can be freed.

    The stack samples are kept with the stages' CPU time, since only a verdict reads either.
    """
    return Excerpt(
        source.timestamp,
        source.monotonic,
        {metric: source.series[metric] for metric in kept.intersection(source.series)},
        {metric: family for metric, family in source.histograms.items() if metric in kept},
        details=source.details if pipelines.STAGE_CPU in kept else {},
        ranks=source.ranks if ranks.SAMPLED in kept else {},
        kept=kept,
    )


class History:
    """Some metrics, every `spacing` seconds for the last `span`. Any thread may read it."""

    def __init__(self, metrics: Iterable[Metric], *, spacing: float, span: float) -> None:
        self._kept = frozenset((gpu.UP, exporter.COLLECTOR_SUCCESS, *metrics))
        self._spacing = spacing
        self._span = span
        self._frames: tuple[Snapshot, ...] = ()

    def offer(self, now: Snapshot) -> bool:
        """True if a frame was due, and this one has been added."""
        frames = self._frames
        if frames and now.monotonic - frames[-1].monotonic < self._spacing * _JITTER:
            # A first frame from before the driver answered has no starting value for any counter.
            if len(frames) == 1 and now.family(gpu.UP) and not frames[0].family(gpu.UP):
                self._frames = (excerpt(now, self._kept),)
            return False
        start = now.monotonic - self._span
        # At a long interval the one before is kept however old it is, or there would be no rate.
        kept = tuple(frame for frame in frames if frame.monotonic >= start) or frames[-1:]
        self._frames = (*kept, excerpt(now, self._kept))
        return True

    def before(self, now: Snapshot) -> list[Snapshot]:
        return [frame for frame in self._frames if frame.monotonic < now.monotonic]

    def until(self, now: Snapshot) -> Window:
        return Window([*self.before(now), now])


class LongHistory:
    """A history for each window in the alerts' declarations, of the metrics read over it.

    Each keeps about `_FRAMES_PER_WINDOW` samples. For 1,000 busy stages with their queues, that
    takes about 7 MiB in all.
    """

    def __init__(self, config: AlertConfig, interval: float) -> None:
        metrics: dict[float, set[Metric]] = defaultdict(set)
        for limit in LIMITS.values():
            if limit.of:
                metrics[limit.seconds].update(limit.of)
        self._hang_seconds = hang_seconds(config)
        for limit in GPU_JOB_HUNG.limits.values():
            metrics[self._hang_seconds].update(limit.of)
        self._histories = {}
        for seconds, kept in metrics.items():
            spacing = seconds / _FRAMES_PER_WINDOW
            span = seconds + max(spacing, interval)
            self._histories[seconds] = History(kept, spacing=spacing, span=span)

    def offer(self, now: Snapshot) -> None:
        for history in self._histories.values():
            history.offer(now)

    def until(self, now: Snapshot) -> "LongWindows":
        windows = {s: history.until(now).latest(s) for s, history in self._histories.items()}
        return LongWindows(windows, windows[self._hang_seconds])


@dataclass(frozen=True)
class LongWindows:
    """Each is as long as its limit's window, or is all that has been seen of that."""

    by_seconds: dict[float, Window]
    for_a_hang: Window
    """As long as GpuJobHung's window and its wait together."""

    def __getitem__(self, limit: Limit) -> Window:
        return self.by_seconds[limit.seconds]


def hang_seconds(config: AlertConfig) -> float:
    """How long a GPU spins before GpuJobHung fires."""
    return GPU_JOB_HUNG["busy_ratio"].seconds + config.wait_seconds(GPU_JOB_HUNG)
