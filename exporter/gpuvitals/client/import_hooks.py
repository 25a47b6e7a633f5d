"""Run a callback once the application has imported a module, without importing it ourselves."""

import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[ModuleType], None]


def when_imported(name: str, callback: Callback) -> None:
    """Call back with the module: now if it is loaded, else as soon as its code has run.

    The callback runs inside the application's import statement, so it must not raise.
    """
    if module := sys.modules.get(name):
        callback(module)
        return
    _FINDER.waiting.setdefault(name, []).append(callback)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


class _Finder:
    """Lets the other finders locate an awaited module, and wraps its loader to call us back."""

    def __init__(self) -> None:
        self.waiting: dict[str, list[Callback]] = {}
        # This prevents endless recursion with another hook that also asks every finder in turn.
        self._searching: set[tuple[int, str]] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.waiting or (search := (threading.get_ident(), name)) in self._searching:
            return None
        self._searching.add(search)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._searching.discard(search)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _NotifyingLoader(spec)  # type: ignore[assignment]
        return spec


class _NotifyingLoader:
    """Stands in for a module's loader until the module runs, and leaves no trace in it."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        # Take the callbacks first, since OpenCV imports a second module under its own name while it
        # loads.
        callbacks = _FINDER.waiting.pop(self._spec.name, [])
        try:
            self._loader.exec_module(module)
        except BaseException:
            _FINDER.waiting.setdefault(self._spec.name, []).extend(callbacks)
            raise
        for callback in callbacks:
            callback(sys.modules.get(self._spec.name, module))


_FINDER = _Finder()
