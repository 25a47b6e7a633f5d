"""Follows the stack sampler's rows in one segment."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuvitals.segment import code, subjects
from gpuvitals.segment.code import Site, Times
from gpuvitals.segment.layout import Subject

_LARGEST = 2.0**40


class CodeKey(NamedTuple):
    stages: tuple[str, ...]
    """The stages that the thread was in, the outermost first."""
    kind: int
    site: Site


class CodeGrowth(NamedTuple):
    pipeline: tuple[str, ...]
    key: CodeKey
    times: Times


@dataclass(slots=True)
class _Row:
    where: slice
    seen: bytes = bytes(code.ROW_BYTES)
    times: Times = field(default_factory=Times)


class CodeReader:
    def __init__(self) -> None:
        self._rows: list[_Row] = []

    def add(self, where: slice) -> None:
        if len(self._rows) < code.MOST_ROWS:
            self._rows.append(_Row(where))

    def growth(
        self, data: bytes, subject_at: Callable[[int], Subject | None]
    ) -> Iterator[CodeGrowth]:
        """What the rows gained since the last call. One that makes no sense is passed over."""
        for row in self._rows:
            if (raw := data[row.where]) == row.seen:
                continue
            description = code.parse(raw[code.TIMES.size :])
            times = Times._make(code.TIMES.unpack_from(raw))
            pairs = list(zip(times, row.times, strict=True))
            if description is None or not all(old <= new < _LARGEST for new, old in pairs):
                continue
            row.seen, row.times = raw, times
            pipeline = _labels(subject_at(description.pipeline), subjects.PIPELINE)
            stages = [_labels(subject_at(offset), subjects.STAGE) for offset in description.stages]
            if pipeline and all(stages):
                names = tuple(labels[-1] for labels in stages)
                key = CodeKey(names, description.kind, description.site)
                yield CodeGrowth(pipeline, key, Times._make(new - old for new, old in pairs))


def _labels(subject: Subject | None, kind: int) -> tuple[str, ...]:
    return subject.labels if subject and subject.kind == kind else ()
