"""What the diagnosis says. `dataclasses.asdict` of a `Report` is /api/v1/diagnosis.

docs/reference/diagnosis-json.md is generated from these classes, so write their docstrings for the
users of that JSON.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from gpuvitals.catalog.alerts.model import Severity as Severity
from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.diagnosis.words import pipeline_title

UNTIMED = "(untimed)"
"""Stands for the working time that is in no stage."""
LATELY_DAYS = 7
"""How far back the incidents in a `Report` go."""

State = Literal["bottleneck", "stalled", "clear", "idle", "unknown"]
Bound = Literal["cpu", "io", "gpu", "memory", "contention"]
TailCause = Literal[
    "queue", "input", "compute", "wait", "gc", "contention", "gpu", "allocator", "unknown"
]
RankCause = Literal[
    "loader", "code", "cores", "gpu_clock", "gpu_link", "gpu_fault", "network", "ended", "silent",
    "collectives", "unknown",
]  # fmt: skip
RankState = Literal[
    "running", "waiting", "polling", "io", "other", "stopped", "silent", "ended", "unknown"
]
Status = Literal["critical", "warning", "ok", "skipped", "unknown"]


@dataclass(frozen=True, slots=True)
class Latency:
    """The times that items took, in seconds."""

    count: int
    """The number of items."""
    mean: float
    p50: float
    p95: float
    p99: float


@dataclass(frozen=True, slots=True)
class Split:
    """Where a stage's wall time goes, as shares that add up to 1."""

    cpu: float
    """On a CPU."""
    core_wait: float
    """Waiting for a core."""
    off_cpu: float
    """Asleep."""


@dataclass(frozen=True, kw_only=True, slots=True)
class StageView:
    """The figures of one stage."""

    stage: str
    role: str
    """As in the label of `gpuvitals_stage_info`."""
    workers: int | None
    """None if they cannot be counted."""
    saturation: float | None
    """The share of the time that its workers are busy, from 0 to 1."""
    split: Split | None
    items_per_second: float
    errors: int
    """Items that raised in the last minute."""
    latency: Latency | None
    """Over the last minute. None if no item finished."""
    objectives: dict[str, float]
    """The seconds that it declares for `p95` and `p99`."""
    gpus: tuple[str, ...]
    """The UUIDs of the GPUs or MIG instances that it declares."""
    in_flight: float | None = None
    """The mean number of items in progress."""


@dataclass(frozen=True, kw_only=True, slots=True)
class QueueView:
    """A queue between two stages."""

    queue: str
    producer: str | None
    """The stage that fills it, if that is known."""
    consumer: str | None
    """The stage that reads it, if that is known."""
    depth: int | None
    """The items in it now."""
    capacity: int | None


@dataclass(frozen=True, kw_only=True, slots=True)
class Code:
    """The innermost frame in the user's own code.

    A function's lines that call the same thing count as the busiest of them.
    """

    function: str
    file: str
    line: int
    calls: str | None
    """The library function that the line calls, if any."""
    stage: str
    share: float
    """Its share of the bottleneck's time. In a `Tail`, of the slow items' extra time."""

    @property
    def where(self) -> str:
        return f"{self.function} ({self.file}:{self.line})"

    def __str__(self) -> str:
        return f"{self.where}, in {self.calls}" if self.calls else self.where


@dataclass(frozen=True, kw_only=True, slots=True)
class LoaderView:
    """One data loader of a training loop."""

    number: int
    purpose: str | None
    """`training` or `validation`, if that is known."""
    batches: int | None
    """The number in one pass."""
    workers: int
    batches_per_second: float
    waited: float
    """The share of the time that the program waits for it."""
    waited_for_first: float
    """The part of that for the first batch of each pass, which includes starting the workers."""
    stepped: float
    """The share of the time that the program spends in its steps."""

    @property
    def passes_per_second(self) -> float:
        return self.batches_per_second / self.batches if self.batches else 0.0

    def __str__(self) -> str:
        name = f"The {self.purpose} loader" if self.purpose else f"Loader {self.number}"
        return f"{name} ({self.batches:,} batches)" if self.batches else name


@dataclass(frozen=True, kw_only=True, slots=True)
class Forecast:
    """The workers that are advised, and what they should gain."""

    stage: str
    """The stage that should get more workers."""
    workers: int
    """The new total. For a loader, its `num_workers`."""
    speedup: float
    """The throughput, as a multiple of today's."""
    then: str
    """The next bottleneck. It is the same stage if that stays the limit, or runs out of cores."""
    processes: bool = False
    """True if the workers must be processes, since threads would take turns at the GIL."""
    loader: LoaderView | None = None
    """The loader that should get the workers, if the stage is a loader's."""
    summary: str


@dataclass(frozen=True, kw_only=True, slots=True)
class StepView:
    """An item's time in one stage or queue, summed if it was there several times."""

    kind: Literal["stage", "queue", "untimed", "unknown"]
    name: str
    """Time in no stage is `(untimed)`. `(late start)` is the time before `begin(started=...)` was
    called.
    """
    start: float
    """Seconds after the item began. Untimed time may be in pieces, and this is the longest's."""
    seconds: float
    """Includes the time of the stages that run inside it."""
    size: float | None = None
    """The size of a stage's input. For a queue, the number of items that were ahead."""
    excess: float = 0.0
    """Seconds more than the usual item takes here, without the stages inside it."""
    cause: TailCause | None = None
    """The cause of most of the excess."""


@dataclass(frozen=True, kw_only=True, slots=True)
class ItemView:
    """One end-to-end item, or one pass through a stage."""

    seconds: float
    steps: tuple[StepView, ...]
    """In the order in which they began."""
    trace_id: str | None = None
    timestamp: float | None = None
    """When it ended, in seconds since the epoch."""
    cause: TailCause | None = None
    """The cause of most of its extra time."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Tail:
    """Why the slowest items are slow. Their excess is the time that they take beyond the usual
    item.
    """

    cause: TailCause
    stage: str | None = None
    """Where most of the cause's excess fell. For a queue, the stage that reads it. Time in no stage
    is `(untimed)`.
    """
    queue: str | None = None
    """The queue, if most of the cause's excess fell in one."""
    share: float = 0.0
    """The part of the excess that the cause explains, leaving out any cause that has stopped. If
    the cause is `unknown`, the share of the largest known one.
    """
    code: tuple[Code, ...] = ()
    """Empty if no stack sample fell in the excess, and for `gc` and `gpu`."""
    summary: str
    advice: str
    slowest: tuple[ItemView, ...] = ()
    """Up to ten items, the slowest first."""
    usual: ItemView | None = None
    """The medians of the items that are not slow."""
    slow_items: int = 0
    """How many slow items were compared."""
    causes: dict[TailCause, float] = field(default_factory=dict)
    """The share of every cause that has one, the largest first."""


@dataclass(frozen=True, kw_only=True, slots=True)
class RankView:
    """One rank on this node. The shares are of its time."""

    rank: int
    pid: int | None
    uuid: str | None
    gpu: str | None = None
    """The index of its GPU."""
    state: RankState = "running"
    """`running`, or else where it has stalled. `waiting` is a call that waits for the other ranks
    or its GPU, `io` a file or network call, and `silent` a process that has stopped reporting, as
    when it holds the GIL.
    """
    steps: int | None = None
    step_seconds: float | None = None
    """From one step's end to the next."""
    data_wait: float | None = None
    """The share in which it waits for its loader."""
    sync_wait: float | None = None
    """The share in calls that wait for the other ranks, or for its GPU."""
    collectives: int | None = None
    """How many it has begun."""
    last_progress: float | None = None
    """In seconds since the epoch."""
    code: tuple[Code, ...] = ()
    """For a rank that makes no progress, where it is. Otherwise where its time goes, most first."""
    stack: tuple[str, ...] = ()
    """Only for a rank that has stalled. The innermost frame is first."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Verdict:
    """What limits one pipeline. The keys about ranks are None or empty unless it is a distributed
    job.
    """

    owner: str
    pipeline: str
    variant: str
    state: State
    bottleneck: str | None = None
    """The stage that is saturated or has stopped, or `(untimed)`. For a stall behind a queue that
    no known stage reads, that queue's `consumer`, or None.
    """
    bound: Bound | None = None
    """What holds the bottleneck back."""
    summary: str
    advice: str
    evidence: tuple[str, ...] = ()
    starved_gpus: tuple[str, ...] = ()
    """The UUIDs of GPUs that are under 30% busy, by default, while their stage waits for the
    bottleneck.
    """
    window_seconds: float
    """The time that the verdict covers."""
    latency: Latency | None = None
    """End to end, over the last minute. None if no item finished."""
    objectives: dict[str, float] = field(default_factory=dict)
    """The seconds that the pipeline declares for `p95` and `p99`."""
    stages: tuple[StageView, ...] = ()
    """In the order in which items pass through them, as far as the queues tell."""
    queues: tuple[QueueView, ...] = ()
    loaders: tuple[LoaderView, ...] = ()
    job: str | None = None
    """None unless the verdict is about one known job."""
    untimed: float | None = None
    """The share of the program's working time that is in no stage. None with no stack samples."""
    code: tuple[Code, ...] = ()
    """Where the bottleneck's time goes, most first, or the code that an `unknown` is about."""
    forecast: Forecast | None = None
    tail: Tail | None = None
    """None if the pipeline has no slow items worth explaining."""
    rank: int | None = None
    """The rank that holds the others up."""
    rank_cause: RankCause | None = None
    """Why that rank holds them up."""
    rank_job: str | None = None
    """The name that a distributed job has on all its nodes."""
    world_size: int | None = None
    """The job's number of ranks, on all its nodes."""
    ranks: tuple[RankView, ...] = ()
    """The ranks on this node. The one that holds the others up is first."""

    @property
    def key(self) -> PipelineLabels:
        return PipelineLabels(self.owner, self.pipeline, self.variant)

    @property
    def title(self) -> str:
        return pipeline_title(self.pipeline, self.variant)

    @property
    def is_late(self) -> bool:
        """Whether it, or one of its stages, has missed an objective over the last minute."""
        views: list[Verdict | StageView] = [self, *self.stages]
        return any(
            getattr(view.latency, name, 0) > goal
            for view in views
            for name, goal in view.objectives.items()
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Finding:
    """Something that is wrong with the node, under the name of the alert that would say so."""

    severity: Severity
    alert: str
    check: str = ""
    """The name of the check that it belongs to."""
    uuid: str | None
    """None for a finding that is about no single GPU."""
    labels: dict[str, str]
    """What it is about, as the alert's labels would say."""
    summary: str
    next_step: str
    runbook: str
    """A path on the exporter."""
    job: str | None = None
    """The `job` of the verdict that explains a late pipeline or a starved GPU, or None. Two jobs
    may have the same labels.
    """
    happened: float | None = None
    """For a finding about one event, such as an Xid: when that was, in seconds since the epoch."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Incident(Finding):
    """A finding as it was when it opened, or when it became critical, and how long it lasted."""

    id: int
    started: float
    """In seconds since the epoch, like its other times."""
    last_seen: float
    ended: float | None = None
    """When it was first seen to be gone. That is long after `last_seen` if nobody was watching."""
    times: int = 1
    """How often it has opened."""
    failures: tuple[tuple[float, ...], ...] = ()
    """The start and the end of each of its latest spells that counts as a failure of its GPU."""


@dataclass(frozen=True, slots=True)
class Check:
    """How one group of findings was looked for."""

    name: str
    status: Status
    """`skipped` if it does not apply to this node; `unknown` if it does, and could not be made."""
    detail: str
    complete: bool = True
    """False if a part of it could not be made, whether or not the rest has findings."""
    too_early: bool = False
    """True if all that it lacks is a few more seconds of readings."""


@dataclass(frozen=True, slots=True)
class NotJudged:
    """An alert that the node cannot judge, or that is turned off."""

    alert: str
    reason: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Report:
    """The whole answer."""

    timestamp: float
    """The time of the readings, in seconds since the epoch."""
    interval_seconds: float
    """The time between refreshes."""
    window_seconds: float
    simulated: bool
    """True if the GPUs are the demo's."""
    pipelines: tuple[Verdict, ...]
    findings: tuple[Finding, ...]
    """Critical ones first."""
    checks: tuple[Check, ...]
    not_judged: tuple[NotJudged, ...] = ()
    """The alerts that may fire with no finding. An exporter from before this key gives none."""
    node: str = ""
    """`$NODE_NAME`, which the Helm chart sets, or else the host's name."""
    incidents: tuple[Incident, ...] = ()
    """From the journal's last week: the latest ten of the hardware and ten of programs, the newest
    first and without their evidence.
    """
    journal: Check | None = None
    """Whether the journal works. None if it is off."""


def worst(findings: Iterable[Finding]) -> Severity | None:
    severities = {finding.severity for finding in findings}
    return "critical" if "critical" in severities else "warning" if severities else None
