"""The pools of `concurrent.futures` and `multiprocessing`: a queue for the backlog, and a stage.

Pools that are first used from the same line are one stage, so a new pool for each batch adds no
series. The pools of further lines are `task_2` to `task_8`, with the queues `backlog_2` and so on,
and have the objectives of `task`.
"""

import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from gpuvitals.client import runtime
from gpuvitals.client.integrations import requests, session
from gpuvitals.client.integrations.patching import Function, Patches
from gpuvitals.client.integrations.tasks import Task
from gpuvitals.client.slow_items import in_hand
from gpuvitals.client.thread_state import is_client, local

MOST_GROUPS = 8
"""The pools of any further places are not timed."""
_SERVERS = ("gunicorn", "asgiref")
"""Their pools run the handlers of requests, which are timed already."""


class _Kind(NamedTuple):
    backlog: Callable[[Any], int]
    threads: Callable[[Any], int]
    """How many it has. For a pool of processes it is 0, since each of those counts itself."""


def _executor_backlog(executor: Any) -> int:
    # After a shutdown, the queue also holds the signal for the threads to end.
    return max(int(executor._work_queue.qsize() - executor._shutdown), 0)


def _pool_backlog(pool: Any) -> int:
    unfinished = sum(map(_unfinished, list(pool._cache.values())))
    return max(int(unfinished - pool._processes), 0) if pool._state != "TERMINATE" else 0


def _unfinished(result: Any) -> int:
    if hasattr(result, "_number_left"):
        # Once a task has failed, the list of results is replaced by its exception.
        most = len(result._value) if isinstance(result._value, list) else 0
        return int(min(result._number_left * result._chunksize, most))
    if hasattr(result, "_index"):
        return int(getattr(result, "_gpuvitals_sent", 0) - result._index)
    return 1


_THREADS = _Kind(_executor_backlog, lambda pool: pool._max_workers * (not pool._shutdown))
_PROCESSES = _Kind(
    lambda pool: max(len(pool._pending_work_items) - pool._max_workers, 0),
    lambda _: 0,
)
_POOL = _Kind(_pool_backlog, lambda _: 0)
_THREAD_POOL = _Kind(_pool_backlog, lambda pool: pool._processes * (pool._state == "RUN"))


def patch_thread_executor(module: ModuleType, patches: Patches) -> None:
    submitting = functools.partial(_submitting, "futures", lambda _: _THREADS)
    patches.wrap("submit", submitting, module.ThreadPoolExecutor)


def patch_process_executor(module: ModuleType, patches: Patches) -> None:
    submitting = functools.partial(_submitting, "futures", lambda _: _PROCESSES)
    patches.wrap("submit", submitting, module.ProcessPoolExecutor)


def patch_pool(module: ModuleType, patches: Patches) -> None:
    def kind(pool: Any) -> _Kind:
        return _THREAD_POOL if isinstance(pool, module.ThreadPool) else _POOL

    for method in ("apply_async", "_map_async", "imap", "imap_unordered"):
        patches.wrap(method, functools.partial(_submitting, "multiprocessing", kind), module.Pool)
    patches.wrap("_guarded_task_generation", _counting_tasks, module.Pool)


class _Group:
    """The pools that one line of the program uses. Many programs make a new one for each batch."""

    def __init__(self, stage: str, queue: str) -> None:
        self.stage = stage
        self._pools: weakref.WeakKeyDictionary[Any, _Kind] = weakref.WeakKeyDictionary()
        self._queue = session.current.pipeline._queue_metrics(queue, consumer=stage)
        self._queue.read = self._backlog

    def add(self, pool: Any, kind: _Kind) -> None:
        self._pools[pool] = kind
        threads = sum(its.threads(each) for each, its in self._live())
        if threads and self.stage != requests.STAGE:
            session.current.stage(self.stage)._configure(None, threads, None, None)
        self._queue.set_depth(self._backlog())

    def wrap(self, function: Function) -> Function:
        if self.stage == requests.STAGE:
            return requests.for_current_request(function)
        queue = self._queue.subject.without_details()
        return Task(self.stage, function, queue, self._backlog() if in_hand.current() else 0)

    def _backlog(self) -> int:
        return sum(kind.backlog(pool) for pool, kind in self._live())

    def _live(self) -> list[tuple[Any, _Kind]]:
        pools = (reference() for reference in self._pools.keyrefs())
        return [(pool, self._pools[pool]) for pool in pools if pool is not None]


_groups: dict[tuple[session.Session, object], _Group] = {}


def _submitting(integration: str, kind: Callable[[Any], _Kind], original: Function) -> Function:
    @functools.wraps(original)
    def submit(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if session.current.records(integration) and (group := _group_of(pool, kind(pool))):
            local.state.pass_item_on()
            if args:
                args = group.wrap(args[0]), *args[1:]
            elif "func" in kwargs:
                kwargs["func"] = group.wrap(kwargs["func"])
        return original(pool, *args, **kwargs)

    return submit


_by_pool: "weakref.WeakKeyDictionary[Any, _Group | None]" = weakref.WeakKeyDictionary()


def _group_of(pool: Any, kind: _Kind) -> _Group | None:
    try:
        if pool not in _by_pool:
            _by_pool[pool] = None
            if type(pool).__name__ != "InterpreterPoolExecutor" and (
                group := _group_for(_caller())
            ):
                group.add(pool, kind)
                _by_pool[pool] = group
        return _by_pool[pool]
    except (AttributeError, TypeError) as error:
        runtime.warn_once(
            "pools", "a pool is not built as gpuvitals expects, so it is left alone: %s", error
        )
        return None


def _group_for(caller: FrameType) -> _Group | None:
    package = str(caller.f_globals.get("__name__")).partition(".")[0]
    place = package if package in _SERVERS else (caller.f_code.co_filename, caller.f_lineno)
    key = session.current, place
    with runtime.held_back(), runtime.PROCESS.locked():
        ours = [each for each in _groups if each[0] is session.current and each[1] not in _SERVERS]
        if key not in _groups and package in _SERVERS:
            _groups[key] = _Group(requests.STAGE, "requests")
        elif key not in _groups and len(ours) < MOST_GROUPS:
            suffix = f"_{len(ours) + 1}" if ours else ""
            _groups[key] = _Group(f"task{suffix}", f"backlog{suffix}")
    return _groups.get(key)


def _caller() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and (
        is_client(frame.f_code.co_filename)
        or str(frame.f_globals.get("__name__")).startswith(("concurrent.", "multiprocessing."))
    ):
        frame = frame.f_back
    return frame


def _counting_tasks(original: Function) -> Function:
    """`imap` does not know how many tasks it has until it has sent the last."""

    @functools.wraps(original)
    def generate(pool: Any, job: int, *args: Any, **kwargs: Any) -> Iterator[Any]:
        for sent, task in enumerate(original(pool, job, *args, **kwargs), 1):
            if (result := pool._cache.get(job)) is not None:
                result._gpuvitals_sent = sent
            yield task

    return generate


runtime.on_fork(_groups.clear)
runtime.on_fork(_by_pool.clear)
