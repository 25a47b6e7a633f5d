"""The keys of /api/v1/diagnosis, from the classes and docstrings of `diagnosis/report.py`."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from gpuvitals.diagnosis import report
from rig.docstrings import read_class

_INTRODUCTION = """\
# The JSON of the diagnosis

`/api/v1/diagnosis` answers with one [Report](#report). [The diagnosis](../diagnosis.md) explains
how to read it. Sentences such as `summary` and `advice` are for people, and may change in any
release.
"""
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


def render() -> str:
    classes = dict.fromkeys(_classes_in(report.Report))
    return "\n".join([_INTRODUCTION, *map(_section, classes)])


def _classes_in(annotation: Any) -> Iterator[type]:
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        yield annotation
        inner = [field.type for field in dataclasses.fields(annotation)]
    else:
        inner = list(get_args(annotation))
    for each in inner:
        yield from _classes_in(each)


def _section(kind: type) -> str:
    docstring, fields = read_class(kind)
    about = _prose(docstring)
    if dataclasses.is_dataclass(base := kind.__bases__[0]):
        about += f" It also has the keys of a {_type(base)}."
    rows = (
        f"| `{name}` | {_type(annotation)} | {_prose(fields[name].docstring)} |\n"
        for name, annotation in inspect.get_annotations(kind).items()
    )
    return (
        f"## {kind.__name__}\n\n{about}\n\n| Key | Type | Holds |\n|---|---|---|\n{''.join(rows)}"
    )


def _type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{each}`" for each in arguments)
    if origin in (Union, UnionType):
        return " or ".join(map(_type, arguments))
    if origin is tuple:
        return f"list of {_type(arguments[0])}"
    if origin is dict:
        return f"map to {_type(arguments[1])}"
    return _SCALARS.get(annotation) or f"[{annotation.__name__}](#{annotation.__name__.lower()})"


def _prose(docstring: str) -> str:
    """On one line, and with JSON's word for None."""
    return re.sub(r"\bNone\b", "`null`", " ".join(docstring.split()))
