"""Judges a distributed job by comparing its ranks. The sums over them would hide a sick one.

They are compared by their sampled stacks, since a wait on CUDA looks like work by every other
measure. Exporters do not talk to each other, so the rules compare the ranks again across nodes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import NamedTuple, cast

from gpuvitals.catalog import TOPICS, host, ranks
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.diagnosis.code_lines import code_at, where
from gpuvitals.diagnosis.ranks import hardware
from gpuvitals.diagnosis.ranks.comparison import Slow, Unsettled, compare, is_enough
from gpuvitals.diagnosis.ranks.job import FETCH, Rank, RankJob, RankLoad, as_code, find_jobs
from gpuvitals.diagnosis.ranks.slow import SlowRank, explain, find_slow_gpu
from gpuvitals.diagnosis.ranks.stall import JobStall, find_stall
from gpuvitals.diagnosis.report import UNTIMED, Finding, RankState, RankView, State, Verdict
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import duration, percent
from gpuvitals.snapshot import Snapshot

READS = (*TOPICS["ranks"], *hardware.READS, host.CPUS, host.CPU_BUSY)
"""The metrics that its history must keep."""
_RECENT_SECONDS = 8.0
_SHORTEST_PAUSE = 2.5
_MOSTLY = 0.5


class Pause(NamedTuple):
    """The job has stood still for longer than it usually does, but not for long enough to stall."""

    seconds: int


Found = JobStall | Pause | SlowRank | Unsettled | None


@dataclass(frozen=True)
class JudgedJob:
    job: RankJob
    window: Window
    found: Found
    too_early: bool = False

    def is_about(self, verdict: Verdict) -> bool:
        return verdict.key == self.job.pipeline and verdict.job in (None, self.job.labels.rank_job)

    def corrected(self, summed: Verdict) -> Verdict:
        """The verdict on the job's sums stands only where the ranks are known to be alike."""
        job, found = self.job, self.found
        names = {rank.detail.job for rank in job.ranks}
        verdict = replace(
            summed,
            job=(len(names) == 1 and names.pop()) or job.labels.rank_job,
            rank_job=job.labels.rank_job,
            world_size=job.size,
        )
        if isinstance(found, JobStall):
            return _stalled(verdict, found)
        if isinstance(found, SlowRank):
            why = found.why
            return replace(
                _instead(verdict, "bottleneck", found.summary, why.advice, found.evidence),
                bottleneck=why.stage,
                bound=why.bound,
                code=why.code,
                forecast=why.forecast,
                rank=found.ranks[0].number,
                rank_cause=why.cause,
            )
        if verdict.state == "idle" and not (found and any(r.detail.has_work for r in job.ranks)):
            return verdict
        if isinstance(found, Pause):
            summary = (
                f"Too little evidence: no rank has made progress for {duration(found.seconds)}."
            )
            return _instead(verdict, "unknown", summary, "That may be a pause. See if it lasts.")
        if found and found.in_turns:
            advice = (
                "Each step waits for whichever rank is slowest. Look for batches of unequal size, "
                "or for pauses such as garbage collection."
            )
            return _instead(
                verdict, "unknown", "No one rank is to blame: they are slow in turns.", advice
            )
        if self.too_early and verdict.state in ("bottleneck", "clear"):
            summary = "Too little evidence: its ranks have not been compared for long enough."
            return _instead(verdict, "unknown", summary, "That needs a few seconds of steps.")
        if found:
            summary = "Too little evidence: the ranks differ, but none has been steadily slower."
            return _instead(verdict, "unknown", summary, "See if it lasts.")
        return self._partly_seen(verdict) or verdict

    def views(self) -> tuple[RankView, ...]:
        found = self.found
        first = found.ordered if isinstance(found, JobStall) else getattr(found, "ranks", ())
        return tuple(self._view(rank) for rank in dict.fromkeys([*first, *self.job.ranks]))

    def _partly_seen(self, verdict: Verdict) -> Verdict | None:
        """A GPU that waits for a rank on another node looks saturated."""
        job = self.job
        if job.is_whole or verdict.state != "bottleneck" or "throttled" in verdict.summary:
            return None
        waits = median(RankLoad(rank, self.window).sync_wait or 0.0 for rank in job.ranks)
        if waits < _MOSTLY:
            return None
        summary = (
            f"Too little evidence: this node has {len(job.ranks)} of its {job.size} ranks, which "
            f"wait {percent(waits)} of the time for their GPUs or for other ranks."
        )
        advice = "The Job dashboard compares all its ranks, and shows a slow one first."
        return _instead(verdict, "unknown", summary, advice)

    def _view(self, rank: Rank) -> RankView:
        now, detail = self.window.now, rank.detail
        load = RankLoad(rank, self.window)
        code = as_code({line: t.wall for line, t in load.lines.items() if line.stage != FETCH})
        if rank.place:
            code = ()
            if rank.place.function and detail.site:
                code = (code_at(detail.site, detail.step_stage or UNTIMED, 1.0),)
        steps, collectives = (now.value(m, *rank.labels) for m in (ranks.STEPS, ranks.COLLECTIVES))
        return RankView(
            rank=rank.number,
            pid=detail.pid,
            uuid=rank.host.uuid or None,
            gpu=rank.host.gpu or None,
            state=cast(RankState, rank.state),
            steps=None if steps is None else round(steps),
            step_seconds=load.step_seconds,
            data_wait=load.data_wait,
            sync_wait=load.sync_wait,
            collectives=None if collectives is None else round(collectives),
            last_progress=now.value(ranks.LAST_PROGRESS, *rank.labels),
            code=code,
            stack=tuple(map(where, detail.stack)) if rank.place else (),
        )


def judge_jobs(
    history: Window, config: AlertConfig, faults: Sequence[Finding] = (), *, live: bool = True
) -> list[JudgedJob]:
    """`faults` are the findings about the hardware. A run that is not `live` is one window."""
    judged = []
    for job in find_jobs(history.now):
        if all(rank.state == "ended" for rank in job.ranks):
            continue
        window = history.since(partial(_have_begun, job))
        found: Found = find_stall(job, history.now, faults, config)
        found = found or (_find_pause(job, window) if live else None)
        recent = window.latest(_RECENT_SECONDS) if live else window
        comparable = len(job.ranks) > 1 and _have_begun(job, window.frames[0])
        if comparable and not found:
            compared = compare(job.ranks, window, live=live)
            if isinstance(compared, Slow):
                found, recent = explain(compared, job.size, config), compared.slow[0].window
            else:
                found = compared or find_slow_gpu(job.ranks, recent, job.size, config)
        judged.append(JudgedJob(job, recent, found, live and comparable and not is_enough(window)))
    return judged


def with_ranks(verdict: Verdict, jobs: Sequence[JudgedJob], *, views: bool = True) -> Verdict:
    about = [each for each in jobs if each.is_about(verdict)]
    if len(about) != 1:
        return verdict
    return replace(about[0].corrected(verdict), ranks=about[0].views() if views else ())


def _find_pause(job: RankJob, window: Window) -> Pause | None:
    now, first = window.now, job.ranks[0]
    latest = max(now.value(ranks.LAST_PROGRESS, *rank.labels) or 0 for rank in job.ranks)
    seconds = now.timestamp - latest
    steps, *times = (
        now.value(metric, *first.labels) or 0.0
        for metric in (ranks.STEPS, ranks.STEP_SECONDS, ranks.DATA_WAIT)
    )
    if not steps:
        steps, times = RankLoad(first, window).events, [window.seconds]
    usual = (sum(times) - seconds) / steps if steps else math.inf
    return Pause(round(seconds)) if seconds > max(_SHORTEST_PAUSE, 3 * usual) else None


def _have_begun(job: RankJob, frame: Snapshot) -> bool:
    """A first step includes start-up. A job that was started again has other processes."""
    return all(
        (then := frame.ranks.get(rank.labels))
        and then.pid == rank.detail.pid
        and then.step_stage == rank.detail.step_stage
        and frame.value(ranks.STEPS, *rank.labels) != 0
        for rank in job.ranks
    )


def _stalled(verdict: Verdict, stall: JobStall) -> Verdict:
    state: State = "unknown" if stall.paused else "stalled"
    verdict = _instead(verdict, state, stall.summary, stall.advice, stall.evidence)
    if stall.paused:
        return verdict
    first = stall.ordered[0]
    detail = first.detail
    stage = (detail.loader_stage if detail.worker_site else detail.step_stage) or UNTIMED
    known = stall.suspect and first.place and first.place.function
    site = (detail.worker_site or detail.site) if known else None
    return replace(
        verdict,
        bottleneck=stage,
        rank=stall.suspect.number if stall.suspect else None,
        rank_cause=stall.cause,
        code=(code_at(site, stage, 1.0),) if site and site.function else (),
    )


def _instead(
    verdict: Verdict, state: State, summary: str, advice: str, evidence: tuple[str, ...] = ()
) -> Verdict:
    return replace(
        verdict,
        state=state,
        summary=summary,
        advice=advice,
        evidence=evidence,
        bottleneck=None,
        bound=None,
        starved_gpus=(),
        code=(),
        forecast=None,
        tail=None,
    )
