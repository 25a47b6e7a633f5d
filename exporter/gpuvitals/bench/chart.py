"""A report as an SVG picture: throughput and p99 side by side, each from zero."""

from collections.abc import Callable, Iterator
from html import escape

from gpuvitals.bench.results import BenchReport, Result
from gpuvitals.bench.terminal import conclusion, conditions
from gpuvitals.diagnosis.words import duration

_WIDTH, _TOP, _ROW = 880, 96, 28
_LABELS, _PANEL, _BAR = 150, 360, 240
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.heading { font-weight: 600 } .note { fill: #59636e } .page { fill: #fff }
.bar { fill: #8c9bab } .best { fill: #1a7f37 } .lossy { fill: #bf8700 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .note { fill: #9198a1 } .page { fill: #0d1117 } .best { fill: #3fb950 }
}
"""


def svg(report: BenchReport) -> str:
    height = _TOP + _ROW * len(report.results) + 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" role="img">',
        f"<title>{escape(conclusion(report))}</title>",
        f"<style>{_STYLE}</style>",
        '<rect class="page" width="100%" height="100%"/>',
        _text(16, 26, conclusion(report), "heading"),
        _text(16, 46, conditions(report), "note"),
        *(
            _text(16, _TOP + _ROW * row + 14, result.variant)
            for row, result in enumerate(report.results)
        ),
        *_panel(report, 0, "Images a second (more is better)", _throughput),
        *_panel(report, 1, "p99 latency (less is better)", _p99),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _throughput(result: Result) -> tuple[float, str]:
    warning = "" if result.looks_the_same else ", visible loss"
    return result.items_per_second, f"{result.items_per_second:,.1f}{warning}"


def _p99(result: Result) -> tuple[float, str]:
    return result.p99_seconds, duration(result.p99_seconds)


def _panel(
    report: BenchReport, column: int, heading: str, figure: Callable[[Result], tuple[float, str]]
) -> Iterator[str]:
    left, longest = _LABELS + column * _PANEL, max(figure(each)[0] for each in report.results)
    yield _text(left, _TOP - 12, heading, "heading")
    for row, result in enumerate(report.results):
        value, label = figure(result)
        top, width = _TOP + _ROW * row, max(1, round(_BAR * value / longest))
        kind = "best" if result is report.best else "bar" if result.looks_the_same else "lossy"
        yield f'<rect class="{kind}" x="{left}" y="{top}" width="{width}" height="18" rx="2"/>'
        yield _text(left + width + 6, top + 14, label)


def _text(x: int, y: int, words: str, kind: str = "label") -> str:
    return f'<text class="{kind}" x="{x}" y="{y}">{escape(words)}</text>'
