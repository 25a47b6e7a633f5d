"""The client's public classes and functions, from their signatures and docstrings."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import gpuvitals
from gpuvitals.client.cells import drop
from rig.docstrings import read_class

_INTRODUCTION = """\
# The client's API

These are the names in the package `gpuvitals`. [The client](../client.md) shows how to use them."""
_FIRST = ("Pipeline", "Stage", "Item")


def render() -> str:
    names = [
        *_FIRST,
        *sorted(set(gpuvitals.__all__) - set(_FIRST), key=lambda name: (name.lower(), name)),
    ]
    sections = [part for name in names for part in _section(name, getattr(gpuvitals, name))]
    # The first paragraph of `drop` is about the function, and the rest lists the reasons.
    reasons = _text(drop).partition("\n\n")[2]
    drops = "## Drops", f"`gpuvitals_client_dropped_total` counts what was left out. {reasons}"
    return "\n\n".join(filter(None, [_INTRODUCTION, *sections, *drops])) + "\n"


def _section(name: str, value: Any) -> Iterator[str]:
    yield f"## `{name}`"
    if not inspect.isclass(value):
        yield from (_signature(name, value), _text(value))
        return
    if "Args:" in (value.__doc__ or ""):
        yield _signature(name, value.__init__)
    yield from (_text(value), "\n".join(_fields(value)))
    ours = (each for each in value.__mro__ if each.__module__.startswith("gpuvitals."))
    for member in dict.fromkeys(member for each in ours for member in vars(each)):
        found = inspect.getattr_static(value, member)
        if member.startswith("_") or not found.__doc__:
            continue
        if isinstance(found, property):
            yield from (f"### `{name}.{member}`", _text(found))
        elif inspect.isfunction(found):
            yield from (f"### `{name}.{member}`", _signature(member, found), _text(found))


def _signature(name: str, function: Any) -> str:
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return f"```python\n{name}{inspect.Signature(parameters)}\n```"


def _text(documented: Any) -> str:
    """The docstring as Markdown, with its arguments as a list."""
    prose, _, arguments = inspect.cleandoc(documented.__doc__).partition("Args:\n")
    listed = re.sub(r"(?m)^(\w+):", r"- `\1`:", textwrap.dedent(arguments))
    return f"{prose}Arguments:\n\n{listed}" if listed else prose


def _fields(record: type) -> Iterator[str]:
    _, fields = read_class(record)
    for name, (annotation, docstring) in fields.items():
        if not name.startswith("_"):
            yield f"- `{name}` (`{annotation}`)" + (f": {docstring}" if docstring else "")
