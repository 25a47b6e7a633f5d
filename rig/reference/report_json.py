"""The JSON of a run's report and of a benchmark, from the dataclasses that are stored."""

import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any, Literal, get_args, get_origin

from gpuvitals.bench import results as bench
from gpuvitals.diagnosis.report import Verdict
from gpuvitals.run import results as run
from rig.docstrings import read_class

_SCALARS = {str: "string", int: "integer", float: "number", type(None): "null"}


def render() -> str:
    parts = [
        "# The JSON of runs and benchmarks",
        "## `gpuvitals run --report FILE.json`",
        f"[A run's report](../reports.md) is a `RunReport`. Its `kind` is `{run.KIND}`, and its "
        f"`format` is {run.FORMAT}.",
        *_sections(run.RunReport),
        "## `gpuvitals bench --json`",
        f"[A benchmark](../bench.md) prints a `BenchReport`. Its `format` is {bench.FORMAT}.",
        *_sections(bench.BenchReport),
    ]
    text = "\n\n".join(parts) + "\n"
    # The docstrings speak of Python's None, which is JSON's null.
    return re.sub(r"(?<=[.|] )None\b", "Null", text).replace("None", "null")


def _sections(record: Any) -> Iterator[str]:
    """A table of the dataclass's keys, and then one for each dataclass within it."""
    about, documented = read_class(record)
    yield f"### {record.__name__}"
    if about:
        yield about
    rows = (
        f"| `{each.name}` | {_type(each.type)} | {documented[each.name].docstring} |"
        for each in fields(record)
    )
    yield "\n".join(["| Key | Type | Notes |", "|---|---|---|", *rows])
    for each in fields(record):
        for inner in (each.type, *get_args(each.type)):
            if is_dataclass(inner) and inner is not Verdict:
                yield from _sections(inner)


def _type(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is None:
        return _SCALARS.get(kind) or f"`{kind.__name__}`"
    if origin is Literal:
        return " or ".join(f'`"{value}"`' for value in arguments)
    if origin in (tuple, list):
        return f"list of {_type(arguments[0])}"
    if origin is dict:
        return f"object of {_type(arguments[1])}"
    return " or ".join(map(_type, arguments))
