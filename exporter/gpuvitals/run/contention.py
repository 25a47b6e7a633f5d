"""How much other programs can have slowed a pipeline, by keeping it from the cores."""

from typing import NamedTuple

from gpuvitals.catalog import pipelines
from gpuvitals.diagnosis.report import Verdict
from gpuvitals.histogram import Histogram
from gpuvitals.snapshot import Snapshot

_NATIVE_SHARE = 0.05
"""From this share of the CPU time on, a library's own threads take part in the work."""
_UNMEASURED_WAIT = 4
"""The waits of such threads, or of processes that are not Python, may be this many times more."""


class CpuTimes(NamedTuple):
    others: float
    """Of all other programs during the run."""
    unwatched: float
    """Of the command's processes that are not Python, such as ffmpeg."""


class Contention(NamedTuple):
    seconds: float = 0.0
    """That its threads waited for a core, as far as other programs can be the cause."""
    share: float = 0.0
    """The most that this can have taken off its pace."""
    spins: bool = False
    """Its threads may burn CPU time while they wait for each other, as OpenMP's and NCCL's do."""

    def delay(self, observed: Histogram, cpu: float | None, run_seconds: float) -> float:
        """The most that this can have added to the mean item of a stage with that CPU time.

        An item also waits for other threads that wait for a core. Only its own work is safe.
        """
        # Items that have no thread of their own share one, so each wait holds up all in flight.
        held_up = max(observed.sum / run_seconds, 1) if cpu is None else 1
        work = 0 if self.spins else cpu or 0
        delay = min(self.seconds * held_up, max(observed.sum - work, 0))
        return delay / max(observed.observations, 1)


def measure(verdict: Verdict, last: Snapshot, seconds: float, cpu: CpuTimes) -> Contention:
    """`last` has the run's totals."""
    detail = last.details.get(verdict.key)
    sampled = list(detail.code.values()) if detail else []
    stages = [(*verdict.key, stage.stage) for stage in verdict.stages]
    waits = [last.value(pipelines.STAGE_CORE_WAIT, *stage) or 0.0 for stage in stages]
    works = [last.value(pipelines.STAGE_CPU, *stage) or 0.0 for stage in stages]
    # Stages run inside each other, so their sum is used only where there are no stack samples.
    waited = max([sum(times.core_wait for times in sampled), *waits]) if sampled else sum(waits)
    worked = max([sum(times.cpu for times in sampled), *works])
    waited += min(cpu.unwatched * _UNMEASURED_WAIT, cpu.others)
    worked += cpu.unwatched
    if not waited:
        return Contention()
    native = sum(times.native_cpu for times in sampled) > _NATIVE_SHARE * worked
    # On a machine that is otherwise idle, a program that waits for cores does that to itself.
    threads = max((waited + worked) / seconds, 1)
    caused = min(waited * (_UNMEASURED_WAIT if native else 1), cpu.others * threads)
    share = min(
        caused / min(seconds, verdict.window_seconds or seconds), caused / (waited + worked)
    )
    return Contention(caused, min(share, 0.99), native or len(verdict.ranks) > 1)
