"""Turns sampled lines of code into those that a verdict shows."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from gpuvitals.diagnosis.report import Code
from gpuvitals.segment.code import Site, Times


class Line(NamedTuple):
    stage: str
    site: Site


def busiest_lines(rows: Iterable[tuple[Line, float]]) -> list[tuple[Line, float]]:
    """Sorts lines by their seconds, the most first.

    A function's lines that call the same thing count together, under the busiest of them.
    """
    groups: defaultdict[Line, defaultdict[Line, float]] = defaultdict(lambda: defaultdict(float))
    for line, seconds in rows:
        groups[Line(line.stage, line.site._replace(line=0))][line] += seconds
    totals = [(max(group, key=group.__getitem__), sum(group.values())) for group in groups.values()]
    return sorted(totals, key=lambda each: -each[1])


def code_at(site: Site, stage: str, share: float) -> Code:
    return Code(
        function=site.function,
        file=site.file,
        line=site.line,
        calls=site.calls or None,
        stage=stage,
        share=share,
    )


def where(site: Site) -> str:
    return f"{site.function} ({site.file}:{site.line})"


def sum_times(rows: Iterable[Times]) -> Times:
    return Times._make(map(sum, zip(Times(), *rows, strict=True)))
