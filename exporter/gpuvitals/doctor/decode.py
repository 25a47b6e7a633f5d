"""Turns a report's JSON back into its dataclasses."""

from dataclasses import MISSING, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints


def decode(kind: Any, value: Any) -> Any:
    """Raises ValueError for another shape. Keys that a newer exporter adds are left out.

    A key that an older exporter lacks takes its default, and a word that a newer one adds is read
    as `unknown` where that is among the choices.
    """
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return None if value is None and NoneType in arguments else decode(arguments[0], value)
    if origin is Literal and value in arguments:
        return value
    if origin is Literal and isinstance(value, str) and "unknown" in arguments:
        return "unknown"
    if origin is tuple and isinstance(value, list):
        return tuple(decode(arguments[0], each) for each in value)
    if origin is dict and isinstance(value, dict):
        return {key: decode(arguments[1], each) for key, each in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        required = {f.name for f in fields(kind) if f.default is f.default_factory is MISSING}
        if required <= value.keys():
            hints = get_type_hints(kind)
            return kind(**{name: decode(hints[name], value[name]) for name in hints.keys() & value})
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    raise ValueError(f"not {kind}")
