"""What the diagnosis says. `dataclasses.asdict` of a `Report` is /api/v1/diagnosis."""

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
    """In seconds."""

    count: int
    mean: float
    p50: float
    p95: float
    p99: float


@dataclass(frozen=True, slots=True)
class Split:
    """Where a stage's wall time goes, as shares that add up to 1."""

    cpu: float
    core_wait: float
    off_cpu: float


@dataclass(frozen=True, kw_only=True, slots=True)
class StageView:
    stage: str
    role: str
    workers: int | None
    saturation: float | None
    split: Split | None
    items_per_second: float
    errors: int
    latency: Latency | None
    objectives: dict[str, float]
    gpus: tuple[str, ...]
    in_flight: float | None = None
    """Items, on average."""


@dataclass(frozen=True, kw_only=True, slots=True)
class QueueView:
    queue: str
    producer: str | None
    consumer: str | None
    depth: int | None
    capacity: int | None


@dataclass(frozen=True, kw_only=True, slots=True)
class Code:
    """The innermost frame in the user's own code, and the library function below it."""

    function: str
    file: str
    line: int
    calls: str | None
    stage: str
    share: float
    """Of the bottleneck's time, or in a `Tail`, of the slow items' extra time."""

    @property
    def where(self) -> str:
        return f"{self.function} ({self.file}:{self.line})"

    def __str__(self) -> str:
        return f"{self.where}, in {self.calls}" if self.calls else self.where


@dataclass(frozen=True, kw_only=True, slots=True)
class LoaderView:
    number: int
    purpose: str | None
    """`training` or `validation`, if that is known."""
    batches: int | None
    """In one pass."""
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
    stage: str
    workers: int
    """The new total."""
    speedup: float
    """The throughput, as a multiple of today's."""
    then: str
    """The next bottleneck. It is the same stage if that stays the limit, or runs out of cores."""
    processes: bool = False
    """The workers must be processes, since threads would take turns at the GIL."""
    loader: LoaderView | None = None
    summary: str


@dataclass(frozen=True, kw_only=True, slots=True)
class StepView:
    """An item's time in one stage or queue, summed if it was there several times."""

    kind: Literal["stage", "queue", "untimed", "unknown"]
    name: str
    start: float
    """Seconds after the item began. Untimed time may be in pieces, and this is the longest's."""
    seconds: float
    """With those of the stages that run inside it."""
    size: float | None = None
    """Of a stage's input. For a queue, the items that were ahead."""
    excess: float = 0.0
    """Seconds more than the usual item takes here, without the stages inside it."""
    cause: TailCause | None = None
    """Of most of the excess."""


@dataclass(frozen=True, kw_only=True, slots=True)
class ItemView:
    seconds: float
    steps: tuple[StepView, ...]
    """In the order in which they began."""
    trace_id: str | None = None
    timestamp: float | None = None
    """When it ended, in seconds since the epoch."""
    cause: TailCause | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Tail:
    """Why the slowest items are slow."""

    cause: TailCause
    stage: str | None = None
    """Where most of that cause's excess fell. For a queue, the stage that drains it."""
    queue: str | None = None
    share: float = 0.0
    """The part of the slow items' excess time that the cause explains."""
    code: tuple[Code, ...] = ()
    summary: str
    advice: str
    slowest: tuple[ItemView, ...] = ()
    """The slowest first."""
    usual: ItemView | None = None
    """The medians of the items that are not slow."""
    slow_items: int = 0
    """How many were compared."""
    causes: dict[TailCause, float] = field(default_factory=dict)
    """The share of every cause that has one, the largest first."""


@dataclass(frozen=True, kw_only=True, slots=True)
class RankView:
    """One rank on this node. The shares are of its time."""

    rank: int
    pid: int | None
    uuid: str | None
    gpu: str | None = None
    state: RankState = "running"
    """Any other state is that of a rank that makes no progress."""
    steps: int | None = None
    step_seconds: float | None = None
    """From one step's end to the next."""
    data_wait: float | None = None
    sync_wait: float | None = None
    """In calls that wait for the other ranks, or for its GPU."""
    collectives: int | None = None
    last_progress: float | None = None
    """In seconds since the epoch."""
    code: tuple[Code, ...] = ()
    """For a rank that makes no progress, where it is. Otherwise where its time goes, most first."""
    stack: tuple[str, ...] = ()
    """Of a rank that makes no progress, the innermost frame first."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Verdict:
    owner: str
    pipeline: str
    variant: str
    state: State
    bottleneck: str | None = None
    bound: Bound | None = None
    summary: str
    advice: str
    evidence: tuple[str, ...] = ()
    starved_gpus: tuple[str, ...] = ()
    window_seconds: float
    latency: Latency | None = None
    objectives: dict[str, float] = field(default_factory=dict)
    stages: tuple[StageView, ...] = ()
    """In the order in which items pass through them, as far as the queues tell."""
    queues: tuple[QueueView, ...] = ()
    loaders: tuple[LoaderView, ...] = ()
    job: str | None = None
    untimed: float | None = None
    """The share of the program's working time that is in no stage."""
    code: tuple[Code, ...] = ()
    forecast: Forecast | None = None
    tail: Tail | None = None
    rank: int | None = None
    """The rank that holds the others up."""
    rank_cause: RankCause | None = None
    rank_job: str | None = None
    """The name that a distributed job has on all its nodes."""
    world_size: int | None = None
    ranks: tuple[RankView, ...] = ()
    """Those on this node, the odd one first."""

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
    severity: Severity
    alert: str
    check: str = ""
    uuid: str | None
    labels: dict[str, str]
    """What it is about, as the alert's labels would say."""
    summary: str
    next_step: str
    runbook: str
    """A path on the exporter."""
    job: str | None = None
    """That of the verdict that explains it, since two jobs may have the same labels."""
    happened: float | None = None
    """For a finding about one event, such as an Xid: when that was, in seconds since the epoch."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Incident(Finding):
    """A finding as it was when it opened, or when it became critical, and how long it lasted."""

    id: int
    started: float
    last_seen: float
    ended: float | None = None
    """When it was first seen to be gone. That is long after `last_seen` if nobody was watching."""
    times: int = 1
    """How often it has opened."""
    failures: tuple[tuple[float, ...], ...] = ()
    """The start and the end of each of its latest spells that counts as a failure of its GPU."""


@dataclass(frozen=True, slots=True)
class Check:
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
    alert: str
    reason: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Report:
    timestamp: float
    interval_seconds: float
    window_seconds: float
    simulated: bool
    pipelines: tuple[Verdict, ...]
    findings: tuple[Finding, ...]
    checks: tuple[Check, ...]
    not_judged: tuple[NotJudged, ...] = ()
    """The alerts that may fire with no finding. An exporter from before this key gives none."""
    node: str = ""
    incidents: tuple[Incident, ...] = ()
    """The latest from the journal, the newest first."""
    journal: Check | None = None
    """Whether the journal works. None if there is none."""


def worst(findings: Iterable[Finding]) -> Severity | None:
    severities = {finding.severity for finding in findings}
    return "critical" if "critical" in severities else "warning" if severities else None
