"""Reads one of dcgm-exporter's counters files: lines of a name, a type and a help text.

A help text may hold commas, and the file may be UTF-16 or start with a byte-order mark. These stop
the exporter at its start: a line with fewer than three columns, an unknown type, an open quote, a
file with no counter, and a file over 1 MiB. A line that is well formed but cannot be served only
gets a warning, from `DcgmNames`.
"""

import csv
import json
import re
from collections.abc import Iterator
from io import StringIO
from pathlib import Path

from gpuvitals.settings import DcgmCounter, SetupError
from gpuvitals.text import printable

_MOST_BYTES = 2**20
_KINDS = ("gauge", "counter", "label", "histogram", "summary")
_LONGEST_QUOTATION = 80


def load(path: Path) -> tuple[DcgmCounter, ...]:
    """The first line for each name."""
    counters: dict[str, DcgmCounter] = {}
    try:
        for line, cells in _records(_read(path)):
            counter = _counter(line, cells)
            counters.setdefault(counter.name, counter)
        if not counters:
            raise ValueError("it names no counter; a line that starts with # is a comment")
    except OSError as error:
        raise SetupError(f"cannot read the counters file {path}: {error.strerror}") from error
    except ValueError as error:
        raise SetupError(f"the counters file {path}: {error}") from error
    return tuple(counters.values())


def _read(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise ValueError(f"it is larger than {_MOST_BYTES >> 20} MiB")
    # Names are ASCII, so a help text in another encoding need not stop the exporter.
    return content.decode(json.detect_encoding(content), errors="replace")


def _records(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each record that is no comment, with the number of its first line."""
    # A comment is blanked before the parser sees it, because it may hold an odd quote.
    lines = ("\n" if each.lstrip()[:1] == "#" else each for each in StringIO(text, newline=None))
    reader = csv.reader(lines, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            cells = [" ".join(cell.split()) for cell in record]
            # Spreadsheets quote comments, and fill empty lines with commas.
            if any(cells) and not cells[0].startswith("#"):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} is not valid CSV: {error}") from error


def _counter(line: int, cells: list[str]) -> DcgmCounter:
    if len(cells) < 3 or not re.fullmatch(r"\w+", cells[0]):
        found = ",".join(cells)[:_LONGEST_QUOTATION]
        raise ValueError(
            f"line {line} must be a name, a type and a help text, with commas between: {found!r}"
        )
    name, kind, *text = cells
    if kind.lower() not in _KINDS:
        found = kind[:_LONGEST_QUOTATION]
        raise ValueError(f"line {line}: the type {found!r} is none of {', '.join(_KINDS)}")
    return DcgmCounter(line, name, kind.lower(), printable(", ".join(filter(None, text))))
