"""What a comparison found. `gpuvitals verify --json` prints a `Verification` as a dictionary."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["agree", "differ", "unknown"]
Result = Literal["agree", "differ", "not_judged", "unreadable", "only_nvidia_smi", "only_gpuvitals"]
EXIT_CODES: dict[Status, int] = {"agree": 0, "differ": 1, "unknown": 3}


@dataclass(frozen=True, kw_only=True, slots=True)
class ComparedReading:
    name: str
    result: Result
    gpuvitals: float | str | None
    nvidia_smi: float | str | None
    unit: str = ""
    """The metric's base unit, which both values and the tolerance are in."""
    tolerance: float | None = None
    moves: bool = False
    """Whether the reading changes over time, so that both sides read it again if it differs."""


@dataclass(frozen=True, kw_only=True, slots=True)
class ComparedGpu:
    gpu: str
    """Our index, or the bus id of a GPU that only nvidia-smi has."""
    readings: tuple[ComparedReading, ...]
    not_exported: dict[str, str]
    """nvidia-smi's values for which we have no metric, by their path in its XML."""


@dataclass(frozen=True, kw_only=True, slots=True)
class CallTimes:
    call: str
    count: int
    median_seconds: float
    longest_seconds: float


@dataclass(frozen=True, kw_only=True, slots=True)
class Verification:
    status: Status
    summary: str
    gpus: tuple[ComparedGpu, ...] = ()
    calls: tuple[CallTimes, ...] = ()
