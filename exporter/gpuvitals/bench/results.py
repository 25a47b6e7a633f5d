"""What a benchmark found. As JSON it is the output of --json and the input of --baseline."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

FORMAT = 1
INVISIBLE_DB = 40.0
"""The usual rule of thumb: at this PSNR the mean error is about 1% of full brightness."""


@dataclass(frozen=True)
class Diagnosis:
    bottleneck: str | None
    bound: str | None
    summary: str
    advice: str


@dataclass(frozen=True)
class Result:
    """The figures of one variant."""

    variant: str
    items_per_second: float
    latency_items: int
    """How many items the latencies come from."""
    p50_seconds: float
    p95_seconds: float
    p99_seconds: float
    peak_memory_bytes: int
    """The peak resident memory of each process, summed."""
    worst_psnr_db: float | None
    """The worst photograph's PSNR before compression. None if all equal the exact resize."""
    diagnosis: Diagnosis

    @property
    def looks_the_same(self) -> bool:
        return self.worst_psnr_db is None or self.worst_psnr_db >= INVISIBLE_DB


@dataclass(frozen=True)
class Regression:
    variant: str
    figure: str
    """The name of a field of `Result`."""
    baseline: float
    now: float


@dataclass(frozen=True)
class Workload:
    """What two runs must share for their figures to be comparable."""

    images_sha256: str | None
    """None for the generated photographs, whose bytes may change with the version of Pillow."""
    size: int
    workers: int


@dataclass(frozen=True)
class BenchReport:
    """Its JSON also has `format`, and in `best` the fastest variant with no visible loss."""

    workload: Workload
    images: int
    """The number of photographs in the sample."""
    megapixels: float
    """The mean size of the photographs."""
    unreadable: dict[str, str]
    """Why each skipped file was left out, by its path."""
    arrivals_per_second: float
    """The rate at which latency was measured."""
    results: list[Result]
    """The reference variant comes first."""
    regressions: list[Regression]

    @property
    def best(self) -> Result:
        """The fastest variant whose thumbnails look the same."""
        good = (result for result in self.results if result.looks_the_same)
        return max(good, key=lambda result: result.items_per_second)

    def dumps(self) -> str:
        return json.dumps({"format": FORMAT, "best": self.best.variant} | asdict(self), indent=2)


def quantile(values: Sequence[float], share: float) -> float:
    """The quantile by nearest rank, so it is always a value that was seen."""
    return sorted(values)[math.ceil(share * len(values)) - 1]
