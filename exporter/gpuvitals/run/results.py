"""What a run comes to. `dataclasses.asdict` of a `RunReport` is the stored report."""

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
    peak_temperature_celsius: float | None = None
    throttled: dict[str, float]
    """The share of the time for each reason that costs speed."""


@dataclass(frozen=True, kw_only=True, slots=True)
class PoolPeaks:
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
    reading: str
    pipeline: str | None
    """Its title, for a reading of a stage or queue."""
    name: str
    """Of the stage, queue, program, pool or GPU."""
    values: tuple[float | None, ...]


@dataclass(frozen=True, slots=True)
class Timeline:
    step_seconds: float
    """The time that each value covers. The first begins with the run."""
    lines: tuple[Line, ...]


@dataclass(frozen=True, kw_only=True, slots=True)
class Figure:
    """One number that runs are compared by, and the range in which chance and noise leave it."""

    pipeline: str | None = None
    variant: str | None = None
    stage: str | None = None
    """None for the end-to-end items, and for figures of the whole run."""
    figure: str
    value: float
    low: float | None = None
    high: float | None = None
    """Either end is None if the run does not bound it."""
    items: int | None = None
    doubt: str | None = None
    """What most widens the range."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Change:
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
    """It has none of the command's arguments or environment, which often hold tokens."""

    kind: str = KIND
    format: int = FORMAT
    version: str
    program: str
    node: str
    cores: int
    started: float
    seconds: float
    ending: Ending
    pipelines: tuple[Verdict, ...]
    gpus: tuple[GpuUse, ...]
    pools: tuple[PoolPeaks, ...]
    figures: tuple[Figure, ...]
    contention_ratio: float
    """The most that other programs can have taken off its pace."""
    probe_seconds: float | None
    """The CPU time of a fixed piece of work, which tells how fast the cores were."""
    comparison: Comparison | None = None
    queue_full_ratio: float
    timeline: Timeline
