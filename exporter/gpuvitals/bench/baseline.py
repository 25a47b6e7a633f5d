"""Reads an earlier run's JSON, and finds what has got worse since."""

import json
import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from gpuvitals.bench.results import FORMAT, Regression, Result, Workload
from gpuvitals.reports.baselines import JITTER_SECONDS, check_format, field, reading
from gpuvitals.settings import SetupError

_QUALITY_TOLERANCE_DB = 1.0
_IDENTICAL_DB = 60.0
"""Above this, thumbnails differ by rounding alone."""
_MISMATCH = {
    "images_sha256": "other images or another --sample",
    "size": "--size {}",
    "workers": "--workers {}",
}


@dataclass(frozen=True)
class Baseline:
    path: Path
    tolerance: float
    workload: Workload
    arrivals_per_second: float
    figures: dict[str, dict[str, float]]
    """By variant, then by the name of a field of `Result`."""

    def check_comparable(self, workload: Workload, rate: float | None) -> None:
        differences = [
            difference.format(getattr(self.workload, name))
            for name, difference in _MISMATCH.items()
            if getattr(self.workload, name) != getattr(workload, name)
        ]
        if rate not in (None, self.arrivals_per_second):
            differences.append(f"--rate {self.arrivals_per_second}")
        if differences:
            raise SetupError(f"the baseline {self.path} was measured with {', '.join(differences)}")

    def regressions(self, result: Result) -> list[Regression]:
        found = []
        for figure, before in self.figures.get(result.variant, {}).items():
            now = getattr(result, figure)
            if figure == "worst_psnr_db":
                now = _IDENTICAL_DB if now is None else now
                worse = now < before - _QUALITY_TOLERANCE_DB
            elif figure == "items_per_second":
                worse = now < before * (1 - self.tolerance)
            else:
                jitter = JITTER_SECONDS if figure.endswith("_seconds") else 0
                worse = now > before * (1 + self.tolerance) + jitter
            if worse:
                found.append(Regression(result.variant, figure, before, now))
        return found


def load(path: Path, tolerance: float) -> Baseline:
    with reading(path, "the output of gpuvitals bench --json"):
        # From bytes, json finds the encoding itself: PowerShell's `>` writes UTF-16.
        document = json.loads(path.read_bytes())
        check_format(document, FORMAT)
        results = field(document, "results")
        if not isinstance(results, list) or not results:
            raise ValueError("it has no results")
        workload = field(document, "workload")
        return Baseline(
            path,
            tolerance,
            Workload(*(field(workload, each.name) for each in fields(Workload))),
            _positive(document, "arrivals_per_second"),
            {str(field(result, "variant")): _figures(result) for result in results},
        )


def _figures(result: Any) -> dict[str, float]:
    names = "items_per_second", "p99_seconds", "peak_memory_bytes"
    identical = field(result, "worst_psnr_db") is None
    quality = _IDENTICAL_DB if identical else _positive(result, "worst_psnr_db")
    return {name: _positive(result, name) for name in names} | {
        "worst_psnr_db": min(quality, _IDENTICAL_DB)
    }


def _positive(mapping: Any, name: str) -> float:
    value = field(mapping, name)
    if type(value) not in (int, float) or not 0 < value < math.inf:
        raise ValueError(f"{name} is {value!r}, not a positive number")
    return float(value)
