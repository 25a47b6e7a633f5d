"""The results of a run. `dataclasses.asdict` of a `RunReport` is the stored report."""

from dataclasses import dataclass
from typing import Literal

from gpuvitals.diagnosis.report import Verdict
from gpuvitals.run.ending import Ending

KIND, FORMAT = "run", 1

Outcome = Literal["worse", "better", "same", "unsure"]


@dataclass(frozen=True, kw_only=True, slots=True)
class GpuUse:
    """The whole GPU's readings from when the run first used it, whoever else worked on it."""

    uuid: str
    gpu: str | None = None
    """Its index. This and all the readings are None if NVML did not answer."""
    name: str | None = None
    utilization_ratio: float | None = None
    peak_memory_bytes: float | None = None
    memory_total_bytes: float | None = None
    power_watts: float | None = None
    """The mean, as for `utilization_ratio`."""
    peak_temperature_celsius: float | None = None
    throttled: dict[str, float]
    """The share of the time for each reason that costs speed."""


@dataclass(frozen=True, kw_only=True, slots=True)
class PoolPeaks:
    """The highest readings of one GPU memory pool."""

    program: str
    framework: str
    uuid: str
    mig_uuid: str | None
    allocated_bytes: float | None
    reserved_bytes: float | None
    fragmentation_ratio: float | None
    retries: float | None
    ooms: float | None


@dataclass(frozen=True, kw_only=True, slots=True)
class Line:
    """One reading over time."""

    reading: str
    pipeline: str | None
    """The pipeline's title, for a reading of a stage or queue."""
    name: str
    """The name of the stage, queue, program, pool or GPU."""
    values: tuple[float | None, ...]
    """One for each step. A missing value is None."""


@dataclass(frozen=True, slots=True)
class Timeline:
    """Each line has at most 256 values, so the step grows as the run goes on."""

    step_seconds: float
    """The time that each value covers. The first begins with the run."""
    lines: tuple[Line, ...]


@dataclass(frozen=True, kw_only=True, slots=True)
class Figure:
    """One number that runs are compared by. `low` and `high` are its range of uncertainty."""

    pipeline: str | None = None
    variant: str | None = None
    stage: str | None = None
    """None for the end-to-end items, and for figures of the whole run."""
    figure: str
    """Its name, such as `p99_seconds` or `items_per_second`."""
    value: float
    low: float | None = None
    high: float | None = None
    """Either end is None if the run does not bound it."""
    items: int | None = None
    doubt: str | None = None
    """What most widens the range."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Change:
    """One figure, in the baseline and in this run."""

    pipeline: str | None
    variant: str | None
    stage: str | None
    figure: str
    baseline: float
    now: float
    outcome: Outcome
    doubt: str | None = None
    """Why the outcome is `unsure`."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Comparison:
    outcome: Outcome | Literal["incomparable"]
    summary: str
    notes: tuple[str, ...]
    tolerance: float
    baseline_started: float
    baseline_verdicts: tuple[str, ...]
    changes: tuple[Change, ...]


@dataclass(frozen=True, kw_only=True, slots=True)
class RunReport:
    """The report has none of the command's arguments or environment, which often hold tokens."""

    kind: str = KIND
    format: int = FORMAT
    version: str
    """The version of gpuvitals."""
    program: str
    node: str
    cores: int
    started: float
    """A Unix time."""
    seconds: float
    ending: Ending
    pipelines: tuple[Verdict, ...]
    """The verdicts, as in `/api/v1/diagnosis`."""
    gpus: tuple[GpuUse, ...]
    """The GPUs of its stages and memory pools, and those where NVML lists one of its processes."""
    pools: tuple[PoolPeaks, ...]
    figures: tuple[Figure, ...]
    contention_ratio: float
    """The largest share by which other programs can have slowed the run."""
    probe_seconds: float | None
    """The CPU time of a fixed piece of work, which tells how fast the cores were."""
    comparison: Comparison | None = None
    """None without `--baseline`."""
    queue_full_ratio: float
    """The share of its capacity above which the page draws a queue as full."""
    timeline: Timeline
