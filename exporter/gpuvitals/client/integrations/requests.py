"""A web request: an end-to-end item, its time in the handler, and its route's counters."""

import contextvars
import functools
from time import monotonic
from typing import Any

from gpuvitals.client.cells import Counters
from gpuvitals.client.integrations import session
from gpuvitals.client.integrations.patching import Function
from gpuvitals.client.slow_items import in_hand
from gpuvitals.client.slow_items.visits import THREAD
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
    _token: Any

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

    def __enter__(self) -> None:
        """Makes it the current request. Leaving the block does not end it."""
        self._token = _current.set(self)

    def __exit__(self, *_: object) -> None:
        # The token is dropped, since it refers to the context and to the request before this one.
        token, self._token = self._token, None
        try:  # noqa: SIM105, since `suppress` would cost more than all the rest.
            _current.reset(token)
        except ValueError:  # The collector may close a task from anywhere.
            pass

    def _counters(self) -> Counters:
        route = self.route if isinstance(self.route, str) else "(unmatched)"
        labels = (*self._pipeline, self._method, route[: layout.MAX_LABEL_LENGTH] or "/")
        if counters := _routes.get(labels):
            return counters
        if len(_routes) >= MOST_ROUTES:
            labels = (*self._pipeline, "(other)", "(other)")
        return _routes.get(labels) or _routes.setdefault(
            labels, Counters(Subject(subjects.ROUTE, labels))
        )


def for_current_request(function: Function) -> Function:
    """Makes the thread that runs it count as a part of this request's handler."""
    if (request := _current.get()) is None:
        return function
    return functools.partial(_helping, request, function)


def _helping(request: Request, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    stage, clocks, start = request._stage._counters.subject, local.state.clocks, monotonic()
    first, token = clocks.recent(start), in_hand.items.set((request._item,))
    try:
        registry.helpers[clocks.ident] = stage
        return function(*args, **kwargs)
    finally:
        in_hand.items.reset(token)
        registry.helpers.pop(clocks.ident, None)
        last = clocks.recent(now := monotonic())
        visit = stage, start, now - start, 0.0, False, False, clocks, THREAD, first, last
        request._item._add(visit)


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
