"""A distributed job's ranks on this node, and what each did over a window. It judges nothing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import add, sub
from typing import NamedTuple

from gpuvitals.catalog import ranks
from gpuvitals.catalog.alerts.ranks import OUTLIVED_SECONDS
from gpuvitals.catalog.labels import (
    GpuLabels,
    PipelineLabels,
    PlaceLabels,
    RankHost,
    RankJobLabels,
    RankLabels,
)
from gpuvitals.diagnosis.code_lines import Line, busiest_lines, code_at
from gpuvitals.diagnosis.report import UNTIMED, Code
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import listing
from gpuvitals.segment.code import Times
from gpuvitals.segment.rank import Samples
from gpuvitals.snapshot import Fetching, RankDetail, Snapshot

FETCH = "fetch"
_MOST_LINES = 5
_SMALLEST_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Rank:
    labels: RankLabels
    host: RankHost
    """Its workload and its GPU. That GPU is the first there is of: the one on which PyTorch holds
    the most memory, the one that a stage declares, the only one in CUDA_VISIBLE_DEVICES if it is
    given by UUID, and the one on which NVML lists its PID.
    """
    detail: RankDetail
    place: PlaceLabels | None
    """Where it has stalled."""
    has_work: bool
    """It has stalled although it has work."""

    @property
    def number(self) -> int:
        return int(self.labels.rank)

    @property
    def card(self) -> GpuLabels:
        return GpuLabels(self.host.gpu, self.host.uuid)

    @property
    def state(self) -> str:
        return self.place.state if self.place else "running"


class RankJob(NamedTuple):
    labels: RankJobLabels
    size: int
    ranks: Sequence[Rank]
    """Those on this node, in order."""

    @property
    def pipeline(self) -> PipelineLabels:
        return PipelineLabels(self.labels.owner, self.labels.pipeline, self.labels.variant)

    @property
    def is_whole(self) -> bool:
        return len(self.ranks) >= self.size


def find_jobs(now: Snapshot) -> list[RankJob]:
    stalled = {
        ranks.STALLED.pick(RankLabels, key): (ranks.STALLED.pick(PlaceLabels, key), bool(value))
        for key, value in now.family(ranks.STALLED).items()
    }
    by_job: defaultdict[RankJobLabels, list[Rank]] = defaultdict(list)
    for key in now.family(ranks.INFO):
        labels, host = ranks.INFO.pick(RankLabels, key), ranks.INFO.pick(RankHost, key)
        detail = now.ranks.get(labels, RankDetail())
        rank = Rank(labels, host, detail, *stalled.get(labels, (None, False)))
        by_job[ranks.INFO.pick(RankJobLabels, key)].append(rank)
    return [
        RankJob(
            labels,
            round(now.value(ranks.JOB_SIZE, *labels) or 0),
            sorted(_not_outlived(its_ranks, now), key=lambda rank: rank.number),
        )
        for labels, its_ranks in by_job.items()
    ]


def _not_outlived(some: Sequence[Rank], now: Snapshot) -> list[Rank]:
    times = {rank: now.value(ranks.LAST_PROGRESS, *rank.labels) or 0.0 for rank in some}
    since = max(times.values()) - OUTLIVED_SECONDS
    return [rank for rank in some if rank.state != "ended" or times[rank] >= since]


class RankLoad:
    """Shares are of the rank's time."""

    def __init__(self, rank: Rank, window: Window) -> None:
        self.rank, self.window = rank, window
        self._first = window.frames[0].ranks.get(rank.labels, RankDetail())
        self._last = window.now.ranks.get(rank.labels, RankDetail())
        self.samples = Samples._make(map(sub, self._last.samples, self._first.samples))
        self.steps = window.increase(ranks.STEPS, rank.labels)
        self.events = self._last.events - self._first.events if self.steps is None else self.steps
        """Its steps, or else what it finishes in their place."""
        waited = window.rate(ranks.DATA_WAIT, rank.labels)
        self.data_wait = None if waited is None else min(waited, 1.0)
        sampled = self.samples.seconds
        self.sync_wait = min(self.samples.waiting / sampled, 1.0) if sampled > 0 else None

    @property
    def step_seconds(self) -> float | None:
        return self.window.seconds / self.steps if self.steps else None

    @property
    def fetching(self) -> Fetching:
        return Fetching._make(map(sub, self._last.fetching, self._first.fetching))

    @cached_property
    def lines(self) -> Mapping[Line, Times]:
        """Seconds per second, in its own process and in its loader's workers."""
        lines: dict[Line, Times] = {}
        for key, latest in self._last.code.items() if self.window.seconds else ():
            first = self._first.code.get(key, Times())
            if latest.wall > first.wall and key.site.function:
                line = Line(key.stages[0] if key.stages else UNTIMED, key.site)
                rates = ((new - old) / self.window.seconds for new, old in zip(latest, first))  # noqa: B905
                lines[line] = Times._make(map(add, lines.get(line, Times()), rates))
        return lines

    @property
    def core_wait(self) -> float:
        return sum(times.core_wait for times in self.own_lines.values())

    @cached_property
    def own_lines(self) -> Mapping[Line, Times]:
        """Those of its loop, other than the wait for its loader."""
        others = FETCH, self.rank.detail.loader_stage
        return {line: times for line, times in self.lines.items() if line.stage not in others}


def as_code(seconds: Mapping[Line, float]) -> tuple[Code, ...]:
    whole = sum(seconds.values())
    return tuple(
        code_at(line.site, line.stage, round(amount / whole, 3))
        for line, amount in busiest_lines(seconds.items())[:_MOST_LINES]
        if amount > _SMALLEST_SHARE * whole
    )


def named(some: Iterable[Rank]) -> str:
    """Such as "rank 3", "ranks 2 and 5" or "7 ranks"."""
    numbers = [str(rank.number) for rank in some]
    if len(numbers) > 2:
        return f"{len(numbers):,} ranks"
    return f"rank{'s' * (len(numbers) > 1)} {listing(numbers)}"
