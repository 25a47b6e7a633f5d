"""dcgm-exporter's names and labels that --compat.dcgm serves, each beside its native equivalent."""

from collections.abc import Iterable

from gpuvitals.exposition.dcgm.entities import NATIVE_LABELS
from gpuvitals.exposition.dcgm.names import FIELDS, LABELS, Field

_INTRODUCTION = """\
# dcgm-exporter's names

`gpuvitals serve --compat.dcgm` serves these names.
[Coming from dcgm-exporter](../dcgm-migration.md) says how to move over, and what is missing.

The names in the first and third columns start with `DCGM_FI_`, and the native ones start with
`gpuvitals_`. dcgm-exporter 4.9 renamed most fields, and its names are in base units, as the
[native metrics](../metrics.md) are. Where no unit is given, the older name is in that unit too.

A name that is marked *, or that comes from version 1, is served only if your counters file lists
it. A reading is left out if the card does not support it, or if its collector is off. A reading
with no native metric is taken only under `--compat.dcgm`. Types are those of dcgm-exporter's files,
and OpenMetrics gives a counter the type `unknown` if its name lacks `_total`.
"""
_UNITS = {"_celsius": "°C", "_watts": "W", "_ratio": "0 to 1", "_bytes_per_second": "B/s"}


def render() -> str:
    notes = list(dict.fromkeys(field.note for field in FIELDS if field.note))
    texts: dict[str, list[str]] = {}
    for name, text in LABELS.items():
        texts.setdefault(text, []).append(f"`{name.removeprefix('DCGM_FI_')}`")
    sections = [
        _INTRODUCTION,
        _table(
            ["Up to 4.8", "Its unit", "From 4.9, if renamed", "Version 1", "Native", "Note"],
            (_row(field, notes) for field in FIELDS),
        ),
        "## Notes\n",
        "".join(f"{number}. {note}\n" for number, note in enumerate(notes, 1)),
        "## Labels\n",
        _table(
            ["dcgm-exporter", "Native"],
            ([f"`{label}`", native] for label, native in NATIVE_LABELS.items()),
        ),
        "A `label` line in a counters file adds one of the following to every series, unless the\n"
        "card lacks it. Each starts with `DCGM_FI_`. Without a file, only `DRIVER_VERSION` is\n"
        "added. With a file, that label needs its line too.\n",
        _table(
            ["Up to 4.8", "From 4.9, if renamed"], ([*names, ""][:2] for names in texts.values())
        ),
    ]
    return "\n".join(sections)


def _row(field: Field, notes: list[str]) -> list[str]:
    metric = field.source.metric
    unit = next((unit for suffix, unit in _UNITS.items() if metric.name.endswith(suffix)), "")
    return [
        field.name and f"`{field.name}`" + ("" if field.shipped else r"\*"),
        field.name and (field.unit.name or unit),
        field.new and f"`{field.new}`",
        field.old and f"`dcgm_{field.old}`",
        "" if metric.internal else _native(field),
        field.note and f"[{notes.index(field.note) + 1}](#notes)",
    ]


def _native(field: Field) -> str:
    selectors = []
    for metric, values in field.source.inputs or [(field.source.metric, ())]:
        labels = metric.labels[len(metric.labels) - len(values) :]
        pairs = ",".join(f'{label}="{value}"' for label, value in zip(labels, values, strict=True))
        selectors.append(metric.name.removeprefix("gpuvitals_") + (pairs and f"{{{pairs}}}"))
    return ", ".join(f"`{each}`" for each in selectors)


def _table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
