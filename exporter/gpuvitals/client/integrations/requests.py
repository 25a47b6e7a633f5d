"""A web request: an end-to-end item, its time in the handler, and its route's counters."""

import contextlib
import contextvars
import functools
from collections.abc import Iterator
from time import monotonic
from typing import Any

from gpuvitals.client.cells import Counters
from gpuvitals.client.integrations import session
from gpuvitals.client.integrations.patching import Function
from gpuvitals.client.slow_items import in_hand
from gpuvitals.client.slow_items.visits import Visit
from gpuvitals.client.stacks import registry
from gpuvitals.client.thread_state import local
from gpuvitals.segment import layout, subjects
from gpuvitals.segment.layout import Subject

STAGE = "handler"
MOST_ROUTES = 64
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}

_routes: dict[tuple[str, ...], Counters] = {}
_current: "contextvars.ContextVar[Request | None]" = contextvars.ContextVar(
    "gpuvitals", default=None
)


def current() -> "Request | None":
    """A server and a framework both see a request, and only the first to do so times it."""
    request = _current.get()
    return None if request is None or request.ended else request


def stays_open(accept: str, upgrade: str) -> bool:
    """A WebSocket or a subscription to events is a connection, and would look like a stuck item."""
    return upgrade.lower() == "websocket" or accept.startswith("text/event-stream")


class Request:
    def __init__(self, method: object) -> None:
        self.route: object = None
        """The template that matched. It is never the path itself, which anyone can make up."""
        self.failed = False
        self._method = method if isinstance(method, str) and method in _METHODS else "(other)"
        self._pipeline = session.current.automatic.name
        self._began = monotonic()
        self._stage = session.current.stage(STAGE)
        self._item = session.current.pipeline.begin()
        self._timer = self._stage.time().__enter__()
        self.ended = False

    def end(self, *, failed: bool = False) -> None:
        """A second call does nothing."""
        if self.ended:
            return
        self.ended, failed = True, failed or self.failed
        self._timer.__exit__(Exception if failed else None, None, None)
        self._item.end()
        self._counters().add(
            (subjects.REQUESTS, 1),
            (subjects.FAILURES, failed),
            (subjects.REQUEST_SECONDS, monotonic() - self._began),
        )

    @contextlib.contextmanager
    def as_current(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            with contextlib.suppress(ValueError):  # The collector may close a task from anywhere.
                _current.reset(token)

    def _counters(self) -> Counters:
        route = self.route if isinstance(self.route, str) else "(unmatched)"
        labels = (*self._pipeline, self._method, route[: layout.MAX_LABEL_LENGTH] or "/")
        if labels not in _routes and len(_routes) >= MOST_ROUTES:
            labels = (*self._pipeline, "(other)", "(other)")
        if labels not in _routes:
            _routes.setdefault(labels, Counters(Subject(subjects.ROUTE, labels)))
        return _routes[labels]


def for_current_request(function: Function) -> Function:
    """Makes the thread that runs it count as a part of this request's handler."""
    if (request := _current.get()) is None:
        return function
    return functools.partial(_helping, request, function)


def _helping(request: Request, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    stage, clocks, start = request._stage._counters.subject, local.state.clocks, monotonic()
    first = clocks.recent(start)
    try:
        registry.helpers[clocks.ident] = stage
        with in_hand.holding((request._item,)):
            return function(*args, **kwargs)
    finally:
        registry.helpers.pop(clocks.ident, None)
        last = clocks.recent(now := monotonic())
        request._item._add(Visit(stage, start, now - start, clocks=clocks, first=first, last=last))


class Application:
    """Stands for the server's application, which the server's hooks may look into."""

    def __init__(self, serve: Function, integration: str, inner: Function) -> None:
        vars(self).update(
            _gpuvitals_call=functools.partial(serve, integration, inner), __wrapped__=inner
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._gpuvitals_call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)
