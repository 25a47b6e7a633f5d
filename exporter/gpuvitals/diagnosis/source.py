"""Keeps the history, exports each pipeline's verdict, and reports on demand."""

import math
from collections.abc import Iterator

from gpuvitals.catalog import diagnosis, gpu, pipelines
from gpuvitals.diagnosis import findings, load, views
from gpuvitals.diagnosis.history import Trail
from gpuvitals.diagnosis.report import Report, Verdict
from gpuvitals.diagnosis.verdict import judge, window_for
from gpuvitals.diagnosis.window import Window
from gpuvitals.settings import Settings
from gpuvitals.snapshot import Labels, Snapshot
from gpuvitals.sources.source import Draft

GRAPHED = (gpu.UTILIZATION, gpu.MEMORY_USED, gpu.TEMPERATURE, gpu.POWER)
_JUDGE_EVERY_SECONDS = 1.9


class DiagnosisSource:
    collector = "diagnosis"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        metrics = tuple({*load.METRICS, *views.METRICS, *findings.METRICS})
        self._recent = Trail(metrics, spacing=0.75, span=6.5)
        # Histograms are by far the largest families, so only this sparse trail holds them.
        self._minute = Trail(metrics, views.HISTOGRAMS, spacing=13, span=50)
        self._half_hour = Trail(findings.SLOW_METRICS, spacing=60, span=1860)
        self.graphs = Trail(GRAPHED, spacing=1, span=60)
        self._judged = -math.inf
        self._bottlenecks: dict[Labels, float] = {}

    def read(self, draft: Draft) -> None:
        for trail in (self._recent, self._minute, self._half_hour, self.graphs):
            trail.offer(draft)
        if not draft.family(pipelines.PIPELINE_PROCESSES):
            self._bottlenecks = {}
        elif draft.monotonic - self._judged >= _JUDGE_EVERY_SECONDS:
            self._judged = draft.monotonic
            self._judge(*self._windows(draft.finish()))
        draft.series[diagnosis.BOTTLENECK] = self._bottlenecks

    def close(self) -> None:
        """Nothing is held open."""

    def report(self, now: Snapshot) -> Report:
        """It changes nothing, so any thread may ask."""
        recent, minute = self._windows(now)
        tails = self._minute.until(now)
        verdicts = tuple(
            views.with_views(verdict, judged, tails)
            for verdict, judged in _verdicts(recent, minute)
        )
        readings = findings.Readings(now, minute, self._half_hour.until(now), verdicts)
        found, checks = findings.examine(readings, self._settings.collectors)
        return Report(
            timestamp=now.timestamp,
            interval_seconds=self._settings.interval,
            window_seconds=minute.seconds,
            simulated=self._settings.simulation is not None,
            pipelines=verdicts,
            findings=found,
            checks=checks,
        )

    def _judge(self, recent: Window, minute: Window) -> None:
        self._bottlenecks = {
            (*each.key, each.bottleneck, each.bound): 1
            for each, _ in _verdicts(recent, minute)
            if each.bottleneck is not None and each.bound is not None
        }

    def _windows(self, now: Snapshot) -> tuple[Window, Window]:
        recent = self._recent.until(now)
        return recent, Window([*self._minute.before(recent.frames[0]), *recent.frames])


def _verdicts(recent: Window, minute: Window) -> Iterator[tuple[Verdict, Window]]:
    for pipeline in sorted(recent.now.family(pipelines.PIPELINE_PROCESSES)):
        window = window_for(pipeline, recent, minute)
        yield judge(window, pipeline), window
