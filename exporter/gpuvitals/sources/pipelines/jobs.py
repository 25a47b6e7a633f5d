"""Keeps each job's own totals, so that two jobs with one pipeline name can be judged apart."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from gpuvitals.catalog import gpu, pipelines
from gpuvitals.segment import subjects
from gpuvitals.snapshot import JobKey, Labels, PipelineDetail, Snapshot
from gpuvitals.sources.pipelines.code_totals import CodeTotals
from gpuvitals.sources.pipelines.gpu_spells import GpuSpells
from gpuvitals.sources.pipelines.pipeline_totals import (
    PipelineTotals,
    present_gauges,
    present_of_kind,
)
from gpuvitals.sources.pipelines.ranks import Ranks
from gpuvitals.sources.pipelines.series import SeriesWriter
from gpuvitals.sources.pipelines.slow_items import ItemStore
from gpuvitals.sources.pipelines.totals import FollowedSegment, Key, Series
from gpuvitals.sources.source import Draft

_REMEMBERED_SECONDS = 60.0
"""The work of a job that has ended is in the sums for as long as the diagnosis looks back."""
MOST_JOBS = 64
"""The most jobs of one owner. Further ones are judged with the processes that have no job."""


class _Details:
    """What the diagnosis needs to know of pipelines, other than their series."""

    def __init__(self) -> None:
        self._code = CodeTotals()
        self._sampled: dict[Labels, set[str]] = {}

    def add(self, segment: FollowedSegment, its_pipelines: list[Labels]) -> None:
        self._code.add(segment.owner, segment.reader.code_growth)
        if segment.sampled:
            present = present_of_kind(segment, subjects.PROGRAM)
            programs = {entry.subject.label("program") for entry, _ in present}
            for pipeline in its_pipelines:
                self._sampled.setdefault(pipeline, set()).update(programs)

    def finish(self, draft: Draft, jobs: Mapping[Labels, str]) -> dict[Labels, PipelineDetail]:
        sampled, self._sampled = self._sampled, {}
        return {
            labels: PipelineDetail(
                jobs.get(labels, ""), tuple(sorted(sampled.get(labels, ()))), code
            )
            for labels, code in self._code.finish(
                draft.family(pipelines.PIPELINE_PROCESSES)
            ).items()
        }


class _Job:
    def __init__(self, edges: range, *, stacks: bool) -> None:
        self.totals = PipelineTotals(lambda *_, **__: None)
        self.writer = SeriesWriter(self.totals, edges)
        self.details = _Details()
        self.items = ItemStore(stacks=stacks)
        self.seen = 0.0
        self.stages: defaultdict[Labels, set[str]] = defaultdict(set)
        self.running: set[Labels] = set()
        self.has_stages = False
        """Whether any of its processes had a stage in this refresh.

        Earlier ones do not count, since a rank may first be read before it has said that it is one.
        """
        self.launched_by: set[tuple[str, Labels]] = set()
        """For ranks, the job of each one's launcher, with the pipeline."""

    def keep_only(self, summed: Mapping[Key, Series]) -> None:
        """Lets go of the series that have expired from the sums, or were evicted there."""
        if not self.totals.series.keys() <= summed.keys():
            self.totals.series = {k: each for k, each in self.totals.series.items() if k in summed}
            kept = {
                key.pipeline_labels() for key in self.totals.series if key.kind == subjects.PIPELINE
            }
            for pipeline in self.stages.keys() - kept:
                del self.stages[pipeline]

    def add(self, segment: FollowedSegment, now: float) -> None:
        for entry, summed in segment.series.items():
            if summed is None:
                continue
            key = summed.key
            if (series := self.totals.series.get(key)) is None:
                series = self.totals.series[key] = Series(key, segment.uid, last_active=now)
                if key.kind == subjects.STAGE:
                    self.stages[key.pipeline_labels()].add(key.labels[-1])
            self.has_stages |= key.kind == subjects.STAGE
            if entry.growth:
                series.add(entry.growth)
            series.live += present_gauges(segment, entry)


class Jobs:
    def __init__(self, edges: range, *, stacks: bool) -> None:
        self._edges = edges
        self._stacks = stacks
        self._details = _Details()
        self._items = ItemStore(stacks=stacks)
        self._gpu_spells = GpuSpells()
        self._ranks = Ranks(stacks=stacks)
        self._jobs: dict[JobKey, _Job] = {}
        self._owners: Counter[str] = Counter()

    def take(self, segment: FollowedSegment, now: float) -> None:
        """Call it for each reading, once that is in the sums."""
        running = [
            (segment.owner, *entry.subject.labels)
            for entry in segment.reader.by_kind[subjects.PIPELINE]
            if present_gauges(segment, entry)
        ]
        self._items.add(segment.owner, segment.reader.new_items, now)
        if self._stacks:
            self._details.add(segment, running)
        self._ranks.take(segment)
        # Ranks are one job even if each has a `gpuvitals run` of its own.
        key = JobKey(segment.owner, rank.job if (rank := segment.reader.rank) else segment.job)
        # Processes with no job need totals of their own only beside one that has.
        if not (key.job or self._owners[segment.owner]):
            return
        if key not in self._jobs and self._owners[segment.owner] >= MOST_JOBS:
            key = key._replace(job="")
        if key not in self._jobs:
            self._jobs[key] = _Job(self._edges, stacks=self._stacks)
            self._owners[key.owner] += bool(key.job)
        job = self._jobs[key]
        job.add(segment, now)
        job.running.update(running)
        if segment.job != key.job and rank:
            job.launched_by.update((segment.job, pipeline) for pipeline in running)
        job.items.add(segment.owner, segment.reader.new_items, now)
        if self._stacks:
            job.details.add(segment, running)
        if segment.alive or not job.seen:
            job.seen = now

    def write(self, draft: Draft, summed: Mapping[Key, Series]) -> None:
        """Call it once the sums are in the draft."""
        self._ranks.write(draft)
        self._forget(draft.monotonic)
        jobs_of: defaultdict[Labels, list[JobKey]] = defaultdict(list)
        launchers = {each for job in self._jobs.values() for each in job.launched_by}
        for key, job in self._jobs.items():
            job.keep_only(summed)
            for pipeline in job.running:
                job.stages.setdefault(pipeline, set())
            for pipeline in job.stages:
                # A script that sets up and then spawns its ranks shows a pipeline, but is no job.
                if job.has_stages or (key.job, pipeline) not in launchers:
                    jobs_of[pipeline].append(key)
                else:
                    job.running.discard(pipeline)
        shared = {pipeline for pipeline, keys in jobs_of.items() if self._are_apart(pipeline, keys)}
        only = {pipeline: keys[0].job for pipeline, keys in jobs_of.items() if len(keys) == 1}
        draft.details = self._details.finish(draft, only)
        self._gpu_spells.add(draft)
        draft.items = self._items.finish(draft, self._gpu_spells)
        for key, job in self._jobs.items():
            if apart := job.running & shared:
                draft.jobs[key] = self._snapshot(key, job, apart, draft)
            else:
                job.details.finish(draft, {})
                job.items.finish(draft, self._gpu_spells)
            job.running, job.has_stages = set(), False
            job.totals.begin_refresh()

    def _are_apart(self, pipeline: Labels, keys: list[JobKey]) -> bool:
        """Jobs that each run other stages are parts of one pipeline, such as its two ends."""
        stages = [self._jobs[key].stages[pipeline] or {""} for key in keys]
        return len(set().union(*stages)) < sum(map(len, stages)) or (
            len(keys) > 1 and {""} in stages
        )

    def _snapshot(self, key: JobKey, job: _Job, apart: set[Labels], whole: Draft) -> Snapshot:
        draft = Draft(whole.timestamp, whole.monotonic)
        draft.series[gpu.MIG_INFO] = dict(whole.family(gpu.MIG_INFO))
        job.writer.write(draft)
        draft.items = job.items.finish(draft, self._gpu_spells)
        details = job.details.finish(draft, dict.fromkeys(apart, key.job))
        return replace(
            draft.finish(), details={each: details[each] for each in apart & details.keys()}
        )

    def _forget(self, now: float) -> None:
        for key, job in list(self._jobs.items()):
            crowded = self._owners[key.owner] >= MOST_JOBS and job.seen < now
            if crowded or now - job.seen > _REMEMBERED_SECONDS:
                del self._jobs[key]
                self._owners[key.owner] -= bool(key.job)
        self._owners = +self._owners
