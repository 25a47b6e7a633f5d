"""Remembers a node's snapshots, and reports on it when asked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gpuvitals.catalog import METRICS, gpu, pipelines
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.catalog.ranks import STALLED
from gpuvitals.diagnosis import findings, ranks, views
from gpuvitals.diagnosis.gpu_events import GpuEvents
from gpuvitals.diagnosis.history import ALL_BUT_HISTOGRAMS, History, LongHistory, LongWindows
from gpuvitals.diagnosis.progress import Progress
from gpuvitals.diagnosis.ranks.stall import JobStall
from gpuvitals.diagnosis.report import Check, Incident, Report, Verdict
from gpuvitals.diagnosis.stalls import Stall, find_stalls, find_unread_queues
from gpuvitals.diagnosis.verdict import judge, window_for
from gpuvitals.diagnosis.window import Window
from gpuvitals.node_name import node_name
from gpuvitals.settings import Settings
from gpuvitals.snapshot import JobKey, Labels, Snapshot

GRAPHED = (gpu.UTILIZATION, gpu.MEMORY_USED, gpu.TEMPERATURE, gpu.POWER)
WARM_UP_SECONDS = 10.0


@dataclass(frozen=True)
class Judged:
    verdict: Verdict
    window: Window
    tails: Window
    stalls: list[Stall]

    def with_views(self, config: AlertConfig) -> Verdict:
        return views.with_views(self.verdict, self.window, self.tails, config)


class Timeline:
    """The recent snapshots of the node, or of one job on it, and their pipelines' verdicts."""

    def __init__(self, settings: Settings) -> None:
        self._recent = History(ALL_BUT_HISTOGRAMS, spacing=0.75, span=6.5)
        # Histograms are by far the largest families, so only this sparse history holds them.
        self._minute = History(METRICS.values(), spacing=13, span=50)
        self._long = LongHistory(settings.alerts, settings.interval)
        self._progress = Progress()

    def add(self, now: Snapshot) -> None:
        if self._recent.offer(now):
            self._progress = self._progress.after(now)
        self._minute.offer(now)
        self._long.offer(now)

    def windows(self, now: Snapshot) -> tuple[Window, Window, LongWindows]:
        recent = self._recent.until(now)
        minute = Window([*self._minute.before(recent.frames[0]), *recent.frames])
        return recent, minute, self._long.until(now)

    def judge(self, now: Snapshot, config: AlertConfig) -> Iterator[Judged]:
        progress, tails = self._progress, self._minute.until(now)
        recent, minute, long = self.windows(now)
        for key in sorted(now.family(pipelines.PIPELINE_PROCESSES)):
            pipeline = PipelineLabels._make(key)
            window = window_for(pipeline, recent, minute)
            stalls = find_stalls(pipeline, progress, recent, long, config)
            stalls += find_unread_queues(pipeline, minute, config)
            first = next((stall for stall in stalls if not stall.too_early), None)
            yield Judged(judge(window, pipeline, config, first, minute), window, tails, stalls)


class NodeDiagnosis:
    """One thread calls `add` and `remember`. Any thread may call the others, which change nothing.

    A check that goes by rates is not called ok before it has `warm_up` seconds of readings.
    """

    def __init__(self, settings: Settings, warm_up: float = WARM_UP_SECONDS) -> None:
        self._settings = settings
        self._warm_up = warm_up
        self._node = Timeline(settings)
        self._jobs: dict[JobKey, Timeline] = {}
        self.graphs = History(GRAPHED, spacing=1, span=60)
        self._gpu_events = GpuEvents()
        self._ranks = History(ranks.READS, spacing=1.3, span=60)
        self._incidents: tuple[Incident, ...] = ()
        self._journal: Check | None = None

    def remember(self, incidents: tuple[Incident, ...], journal: Check) -> None:
        """What the journal has to add to each report."""
        self._incidents, self._journal = incidents, journal

    def add(self, now: Snapshot) -> None:
        self._node.add(now)
        self._jobs = {key: self._jobs.get(key) or Timeline(self._settings) for key in now.jobs}
        for key, timeline in self._jobs.items():
            timeline.add(now.of_job(key))
        self.graphs.offer(now)
        if now.ranks:
            self._ranks.offer(now)
        self._gpu_events = self._gpu_events.after(now, self._settings.alerts)

    def rank_jobs(self, now: Snapshot) -> list[ranks.JudgedJob]:
        return ranks.judge_jobs(self._ranks.until(now), self._settings.alerts)

    def verdicts(self, now: Snapshot, jobs: Sequence[ranks.JudgedJob] = ()) -> list[Verdict]:
        """Without the views of their stages, queues and ranks."""
        config = self._settings.alerts
        apart = self._judge_jobs(now, config)
        return [
            ranks.with_ranks(each.verdict, jobs, views=False)
            for summed in self._node.judge(now, config)
            for each in apart.get(summed.verdict.key, [summed])
        ]

    def report(self, now: Snapshot, config: AlertConfig | None = None) -> Report:
        """By the limits of `config`, or else by those of the settings."""
        config = config or self._settings.alerts
        context = self._context(now, config)
        faults = findings.find_faults(context) if now.family(STALLED) else ()
        rank_jobs = ranks.judge_jobs(self._ranks.until(now), config, faults)

        def whole(judged: Judged) -> Verdict:
            return ranks.with_ranks(judged.with_views(config), rank_jobs)

        apart = self._judge_jobs(now, config)
        shown: list[Verdict] = []
        verdicts, stalls = [], []
        for summed in self._node.judge(now, config):
            stalls += summed.stalls
            jobs = apart.get(summed.verdict.key)
            # Findings go by the sums, as their alerts do, but a verdict on the sums would mislead.
            if jobs:
                of_jobs = list(map(whole, jobs))
                shown += of_jobs
                # A job that is on time does not explain why another with its name is late.
                suspect = max(of_jobs, key=lambda each: (each.is_late, bool(each.bottleneck)))
                summed = replace(summed, verdict=jobs[of_jobs.index(suspect)].verdict)
            verdicts.append(whole(summed))
            if not jobs:
                shown.append(verdicts[-1])
        job_stalls = [each.found for each in rank_jobs if isinstance(each.found, JobStall)]
        context = replace(context, verdicts=verdicts, stalls=stalls, job_stalls=job_stalls)
        return self._examine(context, shown)

    def hardware_report(self, now: Snapshot) -> Report:
        """It judges no pipeline, so it stays cheap. Its check of the pipelines means nothing."""
        return self._examine(self._context(now, self._settings.alerts), ())

    def _context(self, now: Snapshot, config: AlertConfig) -> findings.Context:
        _, minute, long = self._node.windows(now)
        events = self._gpu_events
        return findings.Context(
            now=events.with_last_readings(now),
            minute=minute,
            long=long,
            gpu_events=events,
            verdicts=(),
            stalls=(),
            config=config,
            collectors=self._settings.collectors,
            warm_up=self._warm_up,
        )

    def _examine(self, context: findings.Context, shown: Sequence[Verdict]) -> Report:
        found, checks = findings.examine(context)
        return Report(
            timestamp=context.now.timestamp,
            interval_seconds=self._settings.interval,
            window_seconds=context.minute.seconds,
            simulated=self._settings.simulation is not None,
            pipelines=tuple(shown),
            findings=found,
            checks=checks,
            not_judged=findings.not_judged(context.config),
            node=node_name(),
            incidents=self._incidents,
            journal=self._journal,
        )

    def _judge_jobs(self, now: Snapshot, config: AlertConfig) -> dict[Labels, list[Judged]]:
        """The verdicts of the jobs that share a pipeline's name, by that pipeline."""
        apart: dict[Labels, list[Judged]] = {}
        for key in sorted(now.jobs):
            timeline = self._jobs.get(key) or Timeline(self._settings)
            for judged in timeline.judge(now.of_job(key), config):
                if judged.verdict.key in now.jobs[key].details:
                    apart.setdefault(judged.verdict.key, []).append(judged)
        return apart
