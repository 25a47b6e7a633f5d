"""A run's report as text: for the terminal, and for a page that is read without scripts."""

import io
from collections.abc import Callable, Iterable, Iterator

from rich.console import Console, Group, RenderableType
from rich.padding import Padding

from gpuvitals.diagnosis.words import amount, duration, moment, percent, pipeline_title, size
from gpuvitals.run.comparison import KINDS, subject
from gpuvitals.run.results import Change, Comparison, GpuUse, PoolPeaks, RunReport
from gpuvitals.terminal.figures import Figures
from gpuvitals.terminal.text import plain
from gpuvitals.terminal.verdict import render_verdict

_STYLES = {
    "worse": "bold red",
    "incomparable": "bold red",
    "better": "bold green",
    "same": "",
    "unsure": "dim",
}


def summary(report: RunReport) -> str:
    """Empty if nothing was recorded."""
    return _text(_findings(report), Console(stderr=True))


def before_and_after(comparison: Comparison) -> str:
    return _text([_comparison(comparison)], Console(stderr=True))


def whole(report: RunReport) -> str:
    started = moment(report.started)
    about = f"{report.program} on {report.node}, from {started}, for {duration(report.seconds)}."
    parts: list[RenderableType] = [plain(f"{about} {report.ending.summary}")]
    if report.comparison:
        parts.append(_comparison(report.comparison))
    console = Console(file=io.StringIO(), width=100, color_system=None)
    return _text([*parts, *_findings(report)], console).lstrip()


def _text(parts: Iterable[RenderableType], console: Console) -> str:
    # Not with `console.capture`, which still writes to the stream. After a hangup that fails.
    buffer = io.StringIO()
    like = Console(
        file=buffer,
        width=console.width,
        force_terminal=console.is_terminal,
        color_system="auto" if console.color_system else None,
    )
    for part in parts:
        like.print("", part)
    return "".join(f"{line.rstrip()}\n" for line in buffer.getvalue().splitlines())


def _findings(report: RunReport) -> Iterator[RenderableType]:
    yield from map(render_verdict, report.pipelines)
    lines = [*map(_pool, report.pools), *filter(None, map(_gpu, report.gpus))]
    if lines:
        yield Group(*map(plain, lines))


def _known(*figures: tuple[str, float | None, Callable[[float], object]]) -> str:
    return ", ".join(f"{name} {show(value)}" for name, value, show in figures if value is not None)


def _pool(pool: PoolPeaks) -> str:
    known = _known(
        ("peak allocated", pool.allocated_bytes, size),
        ("peak reserved", pool.reserved_bytes, size),
        ("worst fragmentation", pool.fragmentation_ratio, percent),
        ("retries", pool.retries, round),
        ("OOMs", pool.ooms, round),
    )
    return f"{pool.program}, {pool.framework} on {pool.mig_uuid or pool.uuid}: {known}."


def _gpu(use: GpuUse) -> str:
    known = _known(
        ("busy", use.utilization_ratio, percent),
        ("peak memory", use.peak_memory_bytes, size),
        ("mean power", use.power_watts, lambda watts: f"{amount(watts)} W"),
        ("hottest", use.peak_temperature_celsius, lambda celsius: f"{celsius:.0f} °C"),
        *((f"held back by {reason}", share, percent) for reason, share in use.throttled.items()),
    )
    return known and f"GPU {use.gpu} ({use.name}): {known}."


def _comparison(comparison: Comparison) -> RenderableType:
    details: list[RenderableType] = [plain(note) for note in comparison.notes]
    shown = [change for change in comparison.changes if _is_shown(change)]
    several = len({(each.pipeline, each.variant) for each in shown if each.pipeline}) > 1
    table = Figures("figure", "before", "after", "change", "judged")
    for change in shown:
        spell, name = KINDS[change.figure].spell, subject(change)
        if several and change.pipeline and change.variant:
            name = f"{pipeline_title(change.pipeline, change.variant)}: {name}"
        table.add_row(
            plain(name),
            spell(change.baseline),
            spell(change.now),
            f"{change.now / change.baseline - 1:+.0%}" if change.baseline else "-",
            "ok" if change.outcome == "same" else change.outcome,
            style=_STYLES[change.outcome],
        )
    if shown:
        details += ["", table]
    for doubt in dict.fromkeys(filter(None, (change.doubt for change in shown))):
        names = dict.fromkeys(subject(change) for change in shown if change.doubt == doubt)
        details.append(plain(f"Unsure of {', '.join(names)}: {doubt}.", "dim"))
    style = "bold" if comparison.outcome in ("same", "unsure") else _STYLES[comparison.outcome]
    return Group(
        plain(comparison.summary, style), Padding(Group(*details), (0, 0, 0, 2), expand=False)
    )


def _is_shown(change: Change) -> bool:
    """The mean and the p99 stand for a stage, unless another quantile has more to say."""
    return change.figure not in ("p50_seconds", "p95_seconds") or change.outcome == "worse"
