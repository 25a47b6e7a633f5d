"""A pool's function that times itself, in whichever process runs it."""

import importlib
import operator
from time import monotonic
from typing import Any

from gpuvitals.client.integrations import session
from gpuvitals.client.integrations.patching import Function
from gpuvitals.client.pickling import WhenUnpickled
from gpuvitals.client.slow_items import in_hand
from gpuvitals.client.slow_items.visits import Visit
from gpuvitals.segment.layout import Subject

_TRIAL_CALLS, _TOO_SHORT_SECONDS = 256, 20e-6
"""In a `map`, calls that prove this short are no longer timed, since that would slow them."""


class Task:
    __slots__ = ("_began", "_calls", "_function", "_items", "_stage", "_waits")

    def __init__(
        self, stage: str, function: Function, backlog: Subject | None = None, ahead: float = 0
    ) -> None:
        self._items = in_hand.current() if backlog else ()
        """A thread that runs it works on the items of the thread that submitted it."""
        self._waits = Visit(backlog, monotonic(), 0.0, ahead) if backlog and self._items else None
        self._stage: str | None = stage
        self._function = function
        self._calls = 0
        self._began = 0.0

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (stage := self._stage) is None:
            return self._function(*args, **kwargs)
        self._calls += 1
        if self._calls % _TRIAL_CALLS == 1:
            before, self._began = self._began, monotonic()
            if self._began - before < _TRIAL_CALLS * _TOO_SHORT_SECONDS:
                self._stage = None
        if not self._items:
            with session.current.stage(stage).time():
                return self._function(*args, **kwargs)
        waits, self._waits = self._waits, None
        if waits:
            self._items[-1]._add(waits._replace(seconds=monotonic() - waits.start))
        token = in_hand.items.set(self._items)
        try:
            with session.current.stage(stage).time():
                return self._function(*args, **kwargs)
        finally:
            in_hand.items.reset(token)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.call, (_TASK_OR_FUNCTION, self._stage, self._function)


# A worker may lack the client, as when the program has replaced PYTHONPATH, and must still run the
# task. So the pickle imports nothing of ours. It looks for this module among those that are loaded,
# and otherwise calls `{}.get(stage, function)`, which gives the plain function.
_MODULES = WhenUnpickled(getattr, WhenUnpickled(importlib.import_module, "sys"), "modules")
_TASK_OR_FUNCTION = WhenUnpickled(
    getattr, WhenUnpickled(dict.get, _MODULES, __name__), "Task", {}.get
)
