"""Draws a `Verification` for a terminal."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from gpuvitals.diagnosis.words import duration
from gpuvitals.terminal.figures import Figures
from gpuvitals.terminal.text import plain
from gpuvitals.verify.verification import ComparedGpu, ComparedReading, Result, Status, Verification

_HEADLINES: dict[Status, tuple[str, str]] = {
    "agree": ("AGREE", "bold green"),
    "differ": ("DIFFER", "bold red"),
    "unknown": ("COULD NOT CHECK", "bold magenta"),
}
_RESULTS: dict[Result, tuple[str, str]] = {
    "agree": ("ok", ""),
    "differ": ("DIFFER", "bold red"),
    "not_judged": ("not judged", "dim"),
    "unreadable": ("unreadable", "yellow"),
    "only_nvidia_smi": ("we lack it", "yellow"),
    "only_gpuvitals": ("only ours", "dim"),
}
# The units in which nvidia-smi shows them, so that a row can be found in its own output.
_UNITS = {
    "bytes": (2**20, " MiB"),
    "bytes_per_second": (1024, " KB/s"),
    "celsius": (1, " C"),
    "hertz": (1e6, " MHz"),
    "ratio": (0.01, " %"),
    "seconds": (1, " s"),
    "watts": (1, " W"),
}


def render_details(verification: Verification) -> RenderableType:
    return Group(*_details(verification))


def render_conclusion(verification: Verification) -> Text:
    word, style = _HEADLINES[verification.status]
    return Text.assemble((f"{word}: ", style), plain(verification.summary))


def _details(verification: Verification) -> Iterator[RenderableType]:
    for each in verification.gpus:
        yield plain(f"GPU {each.gpu}", "bold")
        for table in _gpu(each):
            yield from (table, "")
    if paths := dict.fromkeys(path for each in verification.gpus for path in each.not_exported):
        yield Text("nvidia-smi has these too, and gpuvitals has no metric for them", "bold")
        children: dict[str, dict[str, None]] = defaultdict(dict)
        for path in paths:
            parent, _, rest = path.partition("/")
            children[parent if rest else ""][path.rpartition("/")[2]] = None
        for parent, names in sorted(children.items()):
            yield plain(f"{parent}: " * bool(parent) + ", ".join(names))
        yield ""
    if verification.calls:
        table = Figures("NVML call", "calls", "median", "longest")
        for call in verification.calls:
            times = map(duration, (call.median_seconds, call.longest_seconds))
            table.add_row(plain(call.call), str(call.count), *times)
        yield from (table, "")


def _gpu(gpu: ComparedGpu) -> Iterator[Figures]:
    """Texts have a table of their own, because a UUID would make every row too wide."""
    texts = [each for each in gpu.readings if _is_text(each)]
    for readings in (texts, [each for each in gpu.readings if not _is_text(each)]):
        table = Figures("reading", "gpuvitals", "nvidia-smi", "within", "result")
        for reading in readings:
            result, style = _RESULTS[reading.result]
            values = reading.gpuvitals, reading.nvidia_smi
            within = _shown(reading.tolerance, reading.unit) if reading.tolerance else ""
            cells = (plain(_shown(value, reading.unit)) for value in values)
            table.add_row(plain(reading.name), *cells, within, result, style=style)
        if readings:
            yield table


def _is_text(reading: ComparedReading) -> bool:
    return isinstance(reading.gpuvitals, str) or isinstance(reading.nvidia_smi, str)


def _shown(value: float | str | None, unit: str) -> str:
    if value is None or isinstance(value, str):
        return value or "-"
    size, suffix = _UNITS.get(unit, (1, ""))
    return f"{value / size:.2f}".rstrip("0").rstrip(".") + suffix
