"""Finds the ranks of distributed jobs among the segments, and writes their series."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from gpuvitals.catalog import gpu, ranks, workloads
from gpuvitals.catalog.labels import (
    DeviceLabels,
    GpuLabels,
    RankHost,
    RankJobLabels,
    RankLabels,
    WorkloadLabels,
)
from gpuvitals.segment import rank, subjects
from gpuvitals.snapshot import JobKey, Labels, RankDetail
from gpuvitals.sources.pipelines.rank_process import (
    RankProcess,
    items,
    seconds,
    shares_our_pids,
    stages_of,
)
from gpuvitals.sources.pipelines.rank_times import RankTimes
from gpuvitals.sources.pipelines.totals import FollowedSegment
from gpuvitals.sources.source import Draft

MOST_RANKS = 1024
"""Of one user, on one node."""
REMEMBERED_SECONDS = 30 * 60.0
"""A job's ranks on other nodes may still be waiting for those that have ended here."""


class Ranks:
    def __init__(self, *, stacks: bool) -> None:
        self._stacks = stacks
        self._read: defaultdict[tuple[JobKey, int], list[FollowedSegment]] = defaultdict(list)
        self._jobs: dict[JobKey, dict[int, RankProcess]] = {}
        self._hosts: dict[RankProcess, RankHost] = {}
        self._times: dict[RankProcess, RankTimes] = {}

    def take(self, segment: FollowedSegment) -> None:
        """Call it for each reading."""
        if record := segment.reader.rank:
            self._read[JobKey(segment.owner, record.job), record.rank].append(segment)

    def write(self, draft: Draft) -> None:
        self._update(draft)
        details: dict[Labels, RankDetail] = {}
        hosts, self._hosts = self._hosts, {}
        for key, job in self._jobs.items():
            for number, process in job.items():
                if not process.pipeline:
                    continue
                labels = RankLabels(*process.pipeline, key.job, str(number))
                # Its pod or Slurm job is no longer on its GPU once it has ended.
                known = hosts.get(process) if process.ended_at is not None else None
                self._hosts[process] = host = known or _host(process, draft)
                draft.set(ranks.JOB_SIZE, RankJobLabels(*labels[:-1]), process.record.size)
                draft.set(ranks.INFO, labels + host, 1)
                _write_figures(process, labels, draft)
                if place := process.place(draft.monotonic, with_code=self._stacks):
                    draft.set(ranks.STALLED, labels + place, int(process.has_work))
                details[labels] = self._times[process].detail(with_code=self._stacks)
        draft.ranks = details

    def _update(self, draft: Draft) -> None:
        read, self._read = self._read, defaultdict(list)
        now = draft.monotonic
        for key, job in self._jobs.items():
            for number, process in list(job.items()):
                record = process.segment.reader.rank
                if process.segment.alive and process.segment in read.get((key, number), ()):
                    continue
                # A script may set MASTER_ADDR only after it has started, and so change its job.
                if record and (record.job, record.rank) != (key.job, number):
                    del job[number]
                elif process.ended_at is None:
                    process.record, process.ended_at = record or process.record, now
        taken = Counter(each.segment.uid for job in self._jobs.values() for each in job.values())
        for (key, number), segments in read.items():
            job = self._jobs.get(key, {})
            # A child that outlives its rank does not take its place.
            orphans = job[number].helpers if number in job and job[number].ended_at else ()
            if not (main := _main_process([each for each in segments if each not in orphans])):
                continue
            if number not in job or job[number].segment is not main:
                if number not in job and taken[main.uid] >= MOST_RANKS:
                    continue
                assert main.reader.rank
                taken[main.uid] += number not in job
                # The job has been started again, so the ranks that ended are no part of it.
                job = self._jobs[key] = {n: each for n, each in job.items() if not each.ended_at}
                job[number] = RankProcess(main, main.reader.rank)
                self._times[job[number]] = RankTimes(job[number])
            job[number].update([each for each in segments if each is not main], draft)
            self._times[job[number]].update()
        crowded = {uid for uid, count in taken.items() if count >= MOST_RANKS}
        self._jobs = {
            key: job for key, job in self._jobs.items() if not _is_over(job, now, crowded)
        }
        self._times = {
            each: self._times[each] for job in self._jobs.values() for each in job.values()
        }


def _main_process(segments: Sequence[FollowedSegment]) -> FollowedSegment | None:
    """A rank's launcher, its workers and its other children all have its variables."""

    def fitness(segment: FollowedSegment) -> tuple[bool, bool, float]:
        return bool(flags(segment) & rank.HAS_GROUP), steps(segment), -segment.published

    def flags(segment: FollowedSegment) -> int:
        return segment.reader.rank.flags if segment.reader.rank else 0

    def steps(segment: FollowedSegment) -> bool:
        return any(role == "step" for _, role in stages_of(segment))

    alive = [s for s in segments if s.alive and (not flags(s) & rank.HELPER or steps(s))]
    return max(alive, key=fitness, default=None)


def _is_over(job: Mapping[int, RankProcess], now: float, crowded: set[int]) -> bool:
    if not all(each.ended_at for each in job.values()):
        return False
    return all(
        len(job) == each.record.size
        or each.segment.uid in crowded
        or now - (each.ended_at or 0) > REMEMBERED_SECONDS
        for each in job.values()
    )


def _write_figures(process: RankProcess, labels: RankLabels, draft: Draft) -> None:
    record = process.record
    draft.set(ranks.LAST_PROGRESS, labels, round(process.progress_timestamp, 3))
    draft.set(ranks.LAST_WORK, labels, round(process.work_timestamp, 3))
    if process.ended_at is None:
        draft.set(ranks.PID, labels, record.pid)
    if step := process.step:
        draft.set(ranks.STEPS, labels, items(step.counts))
        draft.set(ranks.STEP_SECONDS, labels, seconds(step.counts, subjects.BUSY))
    if loader := process.loader:
        draft.set(ranks.DATA_WAIT, labels, seconds(loader.counts, subjects.BUSY))
    if record.samples.looks:
        draft.set(ranks.SAMPLED, labels, record.samples.seconds)
        draft.set(ranks.SYNC_WAIT, labels, record.samples.waiting)
    if record.collectives >= 0:
        draft.set(ranks.COLLECTIVES, labels, record.collectives)


def _host(process: RankProcess, draft: Draft) -> RankHost:
    record, device, instance = process.record, process.device, ""
    if not any(device) and (on_gpus := [p for p in draft.processes if p.pid == record.pid]):
        most = max(on_gpus, key=lambda each: each.memory_bytes or 0)
        if shares_our_pids(record):
            device, instance = DeviceLabels(most.uuid, ""), most.gpu_instance
    uuid = device.uuid
    for key in draft.family(gpu.MIG_INFO) if device.mig_uuid else ():
        if gpu.MIG_INFO.label("mig_uuid", key) == device.mig_uuid:
            uuid, instance = (gpu.MIG_INFO.label(name, key) for name in ("uuid", "gpu_instance"))
    if not uuid:
        return RankHost(slurm_job=record.slurm_job)
    cards = map(GpuLabels._make, draft.family(gpu.UP))
    index = next((card.gpu for card in cards if card.uuid == uuid), "")
    info = workloads.WORKLOAD_INFO
    keys = (key for key in draft.family(info) if info.label("uuid", key) == uuid)
    users = {
        (each.workload_namespace, each.workload_pod, each.slurm_job)
        for each in (info.pick(WorkloadLabels, key) for key in keys)
        if each.gpu_instance == instance
    }
    # On a shared GPU we cannot tell whose the rank is, and a wrong team must not be paged.
    namespace, pod, slurm_job = users.pop() if len(users) == 1 else ("", "", "")
    return RankHost(index, uuid, namespace, pod, record.slurm_job or slurm_job)
