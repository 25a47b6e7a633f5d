"""Stand-ins for the application's queues. They time the waits, and pass everything else on."""

import contextlib
import functools
import queue
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from gpuvitals.client import arguments
from gpuvitals.client.queue_metrics import DEEPEST, PolledDepth, QueueMetrics
from gpuvitals.client.slow_items.queued import QueuedItems
from gpuvitals.client.thread_state import current_task, local
from gpuvitals.segment import subjects

_SEMAPHORE_MAX = 2**31 - 1
"""The size of a multiprocessing queue that has no bound."""
_OPERATORS = (
    *("__len__", "__bool__", "__contains__", "__getitem__", "__iter__", "__next__"),
    *("__aiter__", "__anext__", "__enter__", "__exit__", "__aenter__", "__aexit__"),
)


def wrap(
    pipeline: Any, name: str, inner: Any, producer: str, consumer: str, copy: bool = False
) -> Any:
    """Wraps a queue. `copy` is true when the wrapper is being unpickled."""
    if issubclass(type(inner), _Queue):
        inner = inner._gpuvitals_inner
    kind, scope = _kind_of(inner)
    metrics = pipeline._queue_metrics(name, producer=producer, consumer=consumer, scope=scope)
    if not metrics.admitted:
        return inner
    operators = tuple(each for each in _OPERATORS if hasattr(type(inner), each))
    wrapped = object.__new__(_with_operators(kind, operators) if operators else kind)
    vars(wrapped).update(
        _gpuvitals_inner=inner,
        _gpuvitals_metrics=metrics,
        _gpuvitals_pipeline=pipeline,
        _gpuvitals_items=QueuedItems(metrics),
    )
    if kind is not _Managed:
        wrapped._gpuvitals_start()
    elif not copy:  # A process pool unpickles a copy for every task, so copies do not poll.
        PolledDepth(metrics, inner.qsize)
    return wrapped


class _Queue:
    """The base of the wrappers.

    Its attributes have a prefix, so that they hide none of the queue's.
    """

    _gpuvitals_inner: Any
    _gpuvitals_metrics: QueueMetrics
    _gpuvitals_pipeline: Any
    _gpuvitals_items: QueuedItems

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that isinstance() holds
        return type(self._gpuvitals_inner)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._gpuvitals_inner, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._gpuvitals_inner, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._gpuvitals_inner, name)

    def __dir__(self) -> list[str]:
        return dir(self._gpuvitals_inner)

    def __repr__(self) -> str:
        return repr(self._gpuvitals_inner)

    def __reduce__(self) -> tuple[Any, ...]:
        label = self._gpuvitals_metrics.subject.label
        pipeline, inner = self._gpuvitals_pipeline, self._gpuvitals_inner
        return wrap, (pipeline, label("queue"), inner, label("producer"), label("consumer"), True)

    def _gpuvitals_start(self) -> None:
        inner, metrics = self._gpuvitals_inner, self._gpuvitals_metrics
        capacity = getattr(inner, "maxsize", None) or getattr(inner, "_maxsize", None)
        if isinstance(capacity, int | float) and 0 < capacity < _SEMAPHORE_MAX:
            metrics.set_capacity(capacity)
        metrics.read = _depth_reader(inner)
        self._gpuvitals_moved()

    def _gpuvitals_moved(self) -> None:
        metrics = self._gpuvitals_metrics
        metrics.set_depth(metrics.read() if metrics.read else None)


class _NoWaitCalls(_Queue):
    def put_nowait(self, /, *args: Any, **kwargs: Any) -> Any:
        with self._gpuvitals_items.putting(_message(args, kwargs)):
            result = self._gpuvitals_inner.put_nowait(*args, **kwargs)
        self._gpuvitals_moved()
        return result

    def get_nowait(self, /, *args: Any, **kwargs: Any) -> Any:
        local.state.pass_item_on()
        item = self._gpuvitals_inner.get_nowait(*args, **kwargs)
        self._gpuvitals_items.got(item)
        self._gpuvitals_moved()
        return item


class _Blocking(_NoWaitCalls):
    """Tries without waiting first, so that only a real wait counts, and every one does."""

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> Any:
        put = self._gpuvitals_inner.put
        with self._gpuvitals_items.putting(item):
            if not block or (timeout is not None and timeout <= 0):
                result = put(item, block, timeout)
            elif (result := _attempt(queue.Full, put, item, False)) is _WOULD_BLOCK:
                self._gpuvitals_moved()
                with self._gpuvitals_metrics.waiting_to_put():
                    result = put(item, block, timeout)
        self._gpuvitals_moved()
        return result

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        get = self._gpuvitals_inner.get
        local.state.pass_item_on()
        if not block or (timeout is not None and timeout <= 0):
            item = get(block, timeout)
        elif (item := _attempt(queue.Empty, get, False)) is _WOULD_BLOCK:
            with self._gpuvitals_metrics.waiting_to_get():
                item = get(block, timeout)
        self._gpuvitals_items.got(item)
        self._gpuvitals_moved()
        return item


class _Interprocess(_Blocking):
    """multiprocessing's `put` calls its argument `obj`, and a caller may pass it by keyword."""

    def put(self, obj: Any, block: bool = True, timeout: float | None = None) -> Any:
        return _Blocking.put(self, obj, block, timeout)


class _Opaque(_Queue):
    """A queue with its own `put` or `get`.

    Each is called once, and the whole call counts as a wait.
    """

    def put(self, *args: Any, **kwargs: Any) -> Any:
        putting = self._gpuvitals_items.putting(_message(args, kwargs))
        with putting, self._gpuvitals_metrics.waiting_to_put():
            result = self._gpuvitals_inner.put(*args, **kwargs)
        self._gpuvitals_moved()
        return result

    def get(self, *args: Any, **kwargs: Any) -> Any:
        local.state.pass_item_on()
        with self._gpuvitals_metrics.waiting_to_get():
            item = self._gpuvitals_inner.get(*args, **kwargs)
        self._gpuvitals_items.got(item)
        self._gpuvitals_moved()
        return item


class _Subclassed(_Opaque, _NoWaitCalls):
    pass


class _Managed(_Blocking):
    """A manager's queue. Each call is a round trip, so its depth is only polled."""

    def _gpuvitals_moved(self) -> None:
        pass


class _Async(_NoWaitCalls):
    async def put(self, *args: Any, **kwargs: Any) -> Any:
        inner = self._gpuvitals_inner
        putting = self._gpuvitals_items.putting(_message(args, kwargs))
        try:
            with putting, self._gpuvitals_metrics.waiting_to_put() if inner.full() else _NO_WAIT:
                return await inner.put(*args, **kwargs)
        finally:
            self._gpuvitals_moved()

    @property
    def get(self) -> Callable[..., Any]:
        """Notes which task asks, since `wait_for` may run the call in a task of its own."""
        task = current_task()
        return types.MethodType(_Async._gpuvitals_get, (self, task and weakref.ref(task)))

    @staticmethod
    async def _gpuvitals_get(bound: tuple["_Async", Any], /, *args: Any, **kwargs: Any) -> Any:
        self, asker = bound
        inner = self._gpuvitals_inner
        local.state.pass_item_on()
        try:
            with self._gpuvitals_metrics.waiting_to_get() if inner.empty() else _NO_WAIT:
                item = await inner.get(*args, **kwargs)
            task = current_task()
            only_gets = getattr(task and task.get_coro(), "cr_code", None) is _GET
            self._gpuvitals_items.got(item, asker() if asker and only_gets else None)
            return item
        finally:
            self._gpuvitals_moved()


_Async._gpuvitals_get.__name__ = "get"
_GET = _Async._gpuvitals_get.__code__
_WOULD_BLOCK = object()
_NO_WAIT = contextlib.nullcontext()


def _message(args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    return args[0] if args else kwargs.get("item", kwargs.get("obj"))


def _depth_reader(inner: Any) -> Callable[[], float | None] | None:
    own, qsize = type(inner), getattr(inner, "qsize", None)
    has_standard_qsize = getattr(getattr(own, "qsize", None), "__module__", None) == "queue"
    if has_standard_qsize and hasattr(own, "_qsize"):
        # Skip the queue's lock. If the process forked while our background thread held it, the
        # child could never take it.
        return inner._qsize  # type: ignore[no-any-return]
    if qsize is None or own.__module__ in ("_queue", "asyncio.queues", "multiprocessing.queues"):
        return qsize

    def guarded() -> float | None:
        """A subclass's `qsize` may raise, which would lose the item that `get` has just taken."""
        try:
            return arguments.measurement(qsize(), DEEPEST)
        except Exception:
            return None

    return guarded


def _attempt(refusal: type[Exception], call: Callable[..., Any], *args: Any) -> Any:
    try:
        return call(*args)
    except refusal:
        return _WOULD_BLOCK


@functools.cache
def _with_operators(kind: Any, operators: tuple[str, ...]) -> type[_Queue]:
    """A subclass that forwards the operators of a queue's own class.

    Python looks operators up on the class, so `__getattr__` cannot forward them.
    """

    def forward(name: str) -> Callable[..., Any]:
        return lambda self, *args: getattr(self._gpuvitals_inner, name)(*args)

    return type(kind.__name__, (kind,), {name: forward(name) for name in operators})


def _kind_of(inner: object) -> tuple[Any, str]:
    def classes(module: str, *names: str) -> tuple[type, ...]:
        loaded = sys.modules.get(module)
        return tuple(getattr(loaded, name) for name in names if hasattr(loaded, name))

    if isinstance(inner, classes("asyncio.queues", "Queue")):
        return _Async, subjects.PRIVATE
    if isinstance(inner, classes("multiprocessing.managers", "BaseProxy")) and all(
        hasattr(inner, name) for name in ("put", "get", "qsize")
    ):
        return _Managed, subjects.SHARED
    green = (*classes("gevent.queue", "SimpleQueue"), *classes("eventlet.queue", "LightQueue"))
    # gevent and eventlet put their own classes in the module `queue`, but a program may still have
    # instances of the original ones.
    replaced = [
        each
        for each in type(inner).__mro__
        if each.__module__ in ("queue", "_queue") and each.__name__ in ("Queue", "SimpleQueue")
    ]
    interprocess = classes("multiprocessing.queues", "JoinableQueue", "Queue")
    for kind, scope, bases in (
        (_Blocking, subjects.PRIVATE, (queue.Queue, queue.SimpleQueue, *green, *replaced)),
        (_Interprocess, subjects.SHARED, interprocess),
    ):
        if base := next((base for base in bases if isinstance(inner, base)), None):
            own = any(getattr(type(inner), n) is not getattr(base, n) for n in ("put", "get"))
            return _Subclassed if own else kind, scope
    if isinstance(inner, classes("multiprocessing.queues", "SimpleQueue")):
        return _Opaque, subjects.SHARED
    raise TypeError(
        f"cannot wrap a {type(inner).__name__}: queue takes the queues of the modules queue,"
        " asyncio, multiprocessing, gevent and eventlet. Use watch_queue for any other"
    )
