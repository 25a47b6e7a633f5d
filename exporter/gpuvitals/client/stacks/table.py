"""Adds samples to the segment's rows."""

from time import monotonic
from typing import NamedTuple

from gpuvitals.client.runtime import PROCESS
from gpuvitals.segment import code, subjects
from gpuvitals.segment.code import Site, Times
from gpuvitals.segment.layout import Subject
from gpuvitals.segment.writer import Writer

_MOST_WITH_CODE = code.MOST_ROWS * 2 // 3
"""The other rows are kept for the time of code that gets no row, so that the totals stay whole."""
_UNUSED_SECONDS = 5.0
"""A row is given away only when an exporter has had time to read it."""


class RowKey(NamedTuple):
    pipeline: tuple[str, ...]
    stages: tuple[Subject, ...]
    kind: int
    site: Site


class Table:
    def __init__(self) -> None:
        self._rows: dict[RowKey, tuple[int, float]] = {}
        """Each row's first cell and its last use. The one that was used longest ago is first."""

    def add(self, key: RowKey, times: Times) -> None:
        now = monotonic()
        cell = self._take(key, now, _MOST_WITH_CODE)
        if not cell:
            key = key._replace(site=Site())
            cell = self._take(key, now, code.MOST_ROWS)
        if cell:
            self._rows[key] = cell, now
            for position, seconds in enumerate(times, cell):
                if seconds:
                    PROCESS.writer.cells[position] += seconds

    def _take(self, key: RowKey, now: float, most: int) -> int | None:
        if row := self._rows.pop(key, None):
            return row[0]
        if len(self._rows) < most:
            return PROCESS.claim(lambda writer: _describe(writer, writer.code_row(), key))
        oldest, (cell, used) = next(iter(self._rows.items()))
        if now - used < _UNUSED_SECONDS:
            return None
        del self._rows[oldest]
        return PROCESS.claim(lambda writer: _describe(writer, cell, key))


def _describe(writer: Writer, cell: int | None, key: RowKey) -> int | None:
    pipeline = writer.offset_of(Subject(subjects.PIPELINE, key.pipeline))
    stages = tuple(filter(None, map(writer.offset_of, key.stages)))
    if not (cell and pipeline):
        return None
    writer.describe_row(cell, code.Description(key.kind, pipeline, stages, key.site))
    return cell
