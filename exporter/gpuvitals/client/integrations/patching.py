"""Replaces a library's functions. Either all of an integration's patches apply, or none does."""

from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


class Patches:
    """Gathers replacements, so that a missing name shows before anything has been changed."""

    def __init__(self) -> None:
        self._steps: list[tuple[Function, tuple[object, ...]]] = []

    def wrap(self, name: str, wrapper: Callable[[Function], object], *owners: object) -> None:
        """Wrap a function of the first owner, and replace it in the others, which re-export it."""
        original = getattr(owners[0], name)
        if not callable(original):
            raise TypeError(f"{name} is not a function")
        wrapped = wrapper(original)
        for owner in owners:
            if getattr(owner, name, None) is original:
                self.add(setattr, owner, name, wrapped)

    def add(self, change: Function, *arguments: object) -> None:
        self._steps.append((change, arguments))

    def apply(self) -> None:
        for change, arguments in self._steps:
            change(*arguments)


def require(owner: object, *names: str) -> None:
    """Raise AttributeError now for what would otherwise be missed while the program runs."""
    for name in names:
        getattr(owner, name)
