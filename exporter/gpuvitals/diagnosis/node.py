"""Remembers a node's snapshots, and reports on it when asked."""

from collections.abc import Iterator

from gpuvitals.catalog import METRICS, gpu, pipelines
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.diagnosis import findings, views
from gpuvitals.diagnosis.gpu_events import GpuEvents
from gpuvitals.diagnosis.history import ALL_BUT_HISTOGRAMS, History, LongHistory, LongWindows
from gpuvitals.diagnosis.progress import Progress
from gpuvitals.diagnosis.report import Report, Verdict
from gpuvitals.diagnosis.stalls import Stall, find_stalls, find_unread_queues
from gpuvitals.diagnosis.verdict import judge, window_for
from gpuvitals.diagnosis.window import Window
from gpuvitals.settings import Settings
from gpuvitals.snapshot import Snapshot

GRAPHED = (gpu.UTILIZATION, gpu.MEMORY_USED, gpu.TEMPERATURE, gpu.POWER)
WARM_UP_SECONDS = 10.0


class NodeDiagnosis:
    """One thread calls `add`. The other methods change nothing, so any thread may call them.

    A check that goes by rates is not called ok before it has `warm_up` seconds of readings.
    """

    def __init__(self, settings: Settings, warm_up: float = WARM_UP_SECONDS) -> None:
        self._settings = settings
        self._warm_up = warm_up
        self._recent = History(ALL_BUT_HISTOGRAMS, spacing=0.75, span=6.5)
        # Histograms are by far the largest families, so only this sparse history holds them.
        self._minute = History(METRICS.values(), spacing=13, span=50)
        self._long = LongHistory(settings.alerts, settings.interval)
        self.graphs = History(GRAPHED, spacing=1, span=60)
        self._gpu_events = GpuEvents()
        self._progress = Progress()

    def add(self, now: Snapshot) -> None:
        if self._recent.offer(now):
            self._progress = self._progress.after(now)
        for history in (self._minute, self._long, self.graphs):
            history.offer(now)
        self._gpu_events = self._gpu_events.after(now, self._settings.alerts)

    def verdicts(self, now: Snapshot) -> list[Verdict]:
        """Without the views of their stages and queues."""
        judged = self._judge(*self._windows(now), self._settings.alerts)
        return [verdict for verdict, _, _ in judged]

    def report(self, now: Snapshot, config: AlertConfig | None = None) -> Report:
        """By the limits of `config`, or else by those of the settings."""
        config = config or self._settings.alerts
        recent, minute, long = self._windows(now)
        tails = self._minute.until(now)
        verdicts, stalls = [], []
        for verdict, window, its_stalls in self._judge(recent, minute, long, config):
            verdicts.append(views.with_views(verdict, window, tails, config))
            stalls += its_stalls
        events = self._gpu_events
        context = findings.Context(
            now=events.with_last_readings(now),
            minute=minute,
            long=long,
            gpu_events=events,
            verdicts=verdicts,
            stalls=stalls,
            config=config,
            collectors=self._settings.collectors,
            warm_up=self._warm_up,
        )
        found, checks = findings.examine(context)
        return Report(
            timestamp=now.timestamp,
            interval_seconds=self._settings.interval,
            window_seconds=minute.seconds,
            simulated=self._settings.simulation is not None,
            pipelines=tuple(verdicts),
            findings=found,
            checks=checks,
            not_judged=findings.not_judged(config),
        )

    def _windows(self, now: Snapshot) -> tuple[Window, Window, LongWindows]:
        recent = self._recent.until(now)
        minute = Window([*self._minute.before(recent.frames[0]), *recent.frames])
        return recent, minute, self._long.until(now)

    def _judge(
        self, recent: Window, minute: Window, long: LongWindows, config: AlertConfig
    ) -> Iterator[tuple[Verdict, Window, list[Stall]]]:
        progress = self._progress
        for key in sorted(recent.now.family(pipelines.PIPELINE_PROCESSES)):
            pipeline = PipelineLabels._make(key)
            window = window_for(pipeline, recent, minute)
            stalls = find_stalls(pipeline, progress, recent, long, config)
            stalls += find_unread_queues(pipeline, minute, config)
            first = next((stall for stall in stalls if not stall.too_early), None)
            yield judge(window, pipeline, config, first), window, stalls
