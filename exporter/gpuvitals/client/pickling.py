"""Pickles that still load where the client is missing, or is an earlier release."""

from collections.abc import Callable
from typing import Any


class WhenUnpickled:
    """Becomes the result of this call."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call
