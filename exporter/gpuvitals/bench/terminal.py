"""A report, for a terminal."""

from collections.abc import Callable
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from gpuvitals.bench.results import BenchReport, Regression, Result
from gpuvitals.diagnosis.words import amount, count, duration, size
from gpuvitals.terminal.figures import Figures
from gpuvitals.text import printable

_BAR_CELLS = 36
_FEW_ITEMS = "With under 100 items, p99 is the slowest one. A longer --duration gives more."
_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "items_per_second": ("throughput", lambda rate: f"{amount(rate)} a second"),
    "p99_seconds": ("p99", duration),
    "peak_memory_bytes": ("peak memory", size),
    "worst_psnr_db": ("quality", "{:.1f} dB".format),
}


def render(report: BenchReport) -> RenderableType:
    skipped = [
        Text(printable(f"Skipped {path}: {reason}"), "yellow")
        for path, reason in report.unreadable.items()
    ]
    return Group(
        Text(conditions(report)),
        *skipped,
        *([Text(_FEW_ITEMS, "dim")] if report.results[0].latency_items < 100 else []),
        "",
        _figures(report),
        "",
        _Chart(report),
        "",
        _diagnoses(report),
        "",
        Text(conclusion(report), "bold"),
    )


def conditions(report: BenchReport) -> str:
    return (
        f"{count(report.images, 'photograph')} of {amount(report.megapixels)} megapixels to "
        f"{report.workload.size} pixels, {count(report.workload.workers, 'worker')}. Latency of "
        f"{count(report.results[0].latency_items, 'item')} arriving at "
        f"{report.arrivals_per_second:g} a second."
    )


def conclusion(report: BenchReport) -> str:
    best, reference = report.best, report.results[0]
    if best is reference:
        return f"No variant beats {reference.variant} without visible loss."
    return (
        f"Best with no visible loss: {best.variant}, at "
        f"{best.items_per_second / reference.items_per_second:.1f} times the throughput of "
        f"{reference.variant} and {best.p99_seconds / reference.p99_seconds:.2f} of its p99."
    )


def describe_regression(regression: Regression) -> str:
    name, spell = _FIGURES[regression.figure]
    return (
        f"Regression in {regression.variant}: {name} is {spell(regression.now)}, "
        f"and was {spell(regression.baseline)}."
    )


def _figures(report: BenchReport) -> Figures:
    table = Figures("variant", "images/s", "p50", "p95", "p99", "memory", "quality")
    for result in report.results:
        table.add_row(
            Text(result.variant),
            f"{result.items_per_second:,.1f}",
            *map(duration, (result.p50_seconds, result.p95_seconds, result.p99_seconds)),
            size(result.peak_memory_bytes),
            _quality(result),
            style="bold green" if result is report.best else "",
        )
    return table


def _quality(result: Result) -> Text:
    if result.worst_psnr_db is None:
        return Text("exact")
    if result.looks_the_same:
        return Text(f"{result.worst_psnr_db:.1f} dB")
    return Text(f"{result.worst_psnr_db:.1f} dB, visible", "yellow")


@dataclass
class _Chart:
    """A bar chart that shrinks to fit the terminal, since a bar that was cut off would mislead."""

    report: BenchReport

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        results = self.report.results
        fastest = max(result.items_per_second for result in results)
        labels = max(len(result.variant) for result in results) + len("   100.0×")
        cells = min(_BAR_CELLS, options.max_width - labels)
        chart = Table.grid(padding=(0, 2))
        for result in results:
            bar = "█" * max(1, round(cells * result.items_per_second / fastest))
            gain = result.items_per_second / results[0].items_per_second
            color = "green" if result is self.report.best else "blue"
            chart.add_row(result.variant, Text.assemble((bar, color), f" {gain:.1f}×"))
        yield chart


def _diagnoses(report: BenchReport) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for result in report.results:
        said = result.diagnosis
        table.add_row(result.variant, Text.assemble(said.summary, " ", (said.advice, "dim")))
    return table
