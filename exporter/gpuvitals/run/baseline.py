"""Reads an earlier run's report, for this run to be compared with."""

import math
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Any

from gpuvitals.reports import document
from gpuvitals.reports.baselines import check_format, field, reading
from gpuvitals.run.results import FORMAT, KIND, Figure
from gpuvitals.settings import SetupError


@dataclass(frozen=True, kw_only=True)
class Baseline:
    started: float
    cores: float
    contention_ratio: float
    probe_seconds: float | None
    gpu_models: tuple[str, ...]
    succeeded: bool
    """It ran to its end by itself, with exit status 0."""
    ending: str
    verdicts: tuple[str, ...]
    figures: tuple[Figure, ...]


def load(path: Path) -> Baseline:
    with reading(path, "a report of gpuvitals run"):
        baseline = parse(document.read(path))
    if not any(is_judged(each) and each.pipeline for each in baseline.figures):
        raise SetupError(
            f"the baseline {path} has nothing to compare: its run was too short, or timed nothing"
        )
    return baseline


def is_judged(figure: Figure) -> bool:
    """Whether it measures speed or memory, with a range that has both ends."""
    return figure.figure != "error_ratio" and None not in (figure.low, figure.high)


def parse(report: Any) -> Baseline:
    if isinstance(report, dict) and {"workload", "results"} <= report.keys():
        raise ValueError("it is the output of gpuvitals bench")
    if (kind := _typed(report, "kind", str)) != KIND:
        raise ValueError(f"its kind is {kind[:40]!r}")
    check_format(report, FORMAT)
    ending = field(report, "ending")
    return Baseline(
        started=_number(report, "started"),
        cores=_number(report, "cores"),
        contention_ratio=_number(report, "contention_ratio"),
        probe_seconds=_number_or_none(report, "probe_seconds"),
        gpu_models=tuple(
            filter(None, (_text(each, "name") for each in _typed(report, "gpus", list)))
        ),
        succeeded=field(ending, "exit_code") == 0 and not field(ending, "interrupted_by"),
        ending=_typed(ending, "summary", str),
        verdicts=tuple(
            f"{_typed(each, 'pipeline', str)}: {_typed(each, 'summary', str)}"
            for each in _typed(report, "pipelines", list)
        ),
        figures=tuple(map(_figure, _typed(report, "figures", list))),
    )


def _figure(stored: Any) -> Figure:
    items = _number_or_none(stored, "items")
    return Figure(
        pipeline=_text(stored, "pipeline"),
        variant=_text(stored, "variant"),
        stage=_text(stored, "stage"),
        figure=_typed(stored, "figure", str),
        value=_number(stored, "value"),
        low=_number_or_none(stored, "low"),
        high=_number_or_none(stored, "high"),
        items=None if items is None else round(items),
        doubt=_text(stored, "doubt"),
    )


def _typed(mapping: Any, name: str, *kinds: type) -> Any:
    if type(value := field(mapping, name)) not in kinds:
        raise ValueError(f"{name} cannot be {value!r:.40}")
    return value


def _text(mapping: Any, name: str) -> str | None:
    text: str | None = _typed(mapping, name, str, NoneType)
    return text


def _number_or_none(mapping: Any, name: str) -> float | None:
    return None if field(mapping, name) is None else _number(mapping, name)


def _number(mapping: Any, name: str) -> float:
    if not 0 <= (value := float(_typed(mapping, name, int, float))) < math.inf:
        raise ValueError(f"{name} cannot be {value!r}")
    return value
