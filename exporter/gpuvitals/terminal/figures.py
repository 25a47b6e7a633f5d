"""Named rows of figures, for a terminal of any width."""

import sys

from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text


class Figures:
    """Prints a table if it fits, or else a line for each row, since rich would cut cells."""

    def __init__(self, subject: str, *headings: str) -> None:
        self._headings = headings
        self._lines: list[Text] = []
        self._table = Table(
            subject, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
        )
        for heading in headings:
            self._table.add_column(heading, justify="right")

    def add_row(self, name: Text, *cells: str | Text, style: str = "") -> None:
        self._table.add_row(name, *cells, style=style)
        said = Text(", ").join(
            Text.assemble((f"{heading} ", "dim"), cell)
            for heading, cell in zip(self._headings, cells, strict=True)
            if cell
        )
        self._lines.append(Text.assemble(name, ": ", said, style=style))

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        """The table's own width, whatever the terminal's."""
        return console.measure(self._table, options=options.update_width(sys.maxsize))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        needed = self.__rich_measure__(console, options).maximum
        yield from [self._table] if needed <= options.max_width else self._lines
