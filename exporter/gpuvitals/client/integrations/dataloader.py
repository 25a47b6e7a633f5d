"""PyTorch's DataLoader: the wait for each batch, the step between two waits, and the workers."""

import contextlib
import functools
import sys
import threading
import time
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from gpuvitals.client import runtime
from gpuvitals.client.allocator.watcher import torch_gpus
from gpuvitals.client.integrations import session
from gpuvitals.client.integrations.calls import start
from gpuvitals.client.integrations.patching import Function, Patches
from gpuvitals.client.stage import Timer

_SHORTEST_STEP_BETWEEN_LOADERS = 0.001
_LOADER_AND_ARGUMENT = 2


def patch(module: ModuleType, patches: Patches) -> None:
    iterator = module.dataloader._BaseDataLoaderIter
    patches.wrap("__next__", functools.partial(_waiting, module.get_worker_info), iterator)
    patches.wrap("_reset", _resetting, iterator)
    fetch = module._utils.fetch
    for fetcher in (fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher):
        patches.wrap("fetch", functools.partial(_fetching, module.get_worker_info), fetcher)
    patches.add(runtime.on_fork, _epochs.clear)
    patches.add(runtime.on_tick, _end_abandoned_epochs)


class _Epoch:
    """One pass of an iterator over its data."""

    def __init__(self, iterator: Any) -> None:
        pipeline = session.current.pipeline
        key = id(iterator)
        self._iterator = weakref.ref(iterator, lambda _: _end_epoch(key))
        self._loader = getattr(iterator, "_gpuvitals_loader", None)
        self._step: Timer | None = None
        self._step_began = 0.0
        self._queues = [
            pipeline._queue_metrics("dataloader", producer="dataloader", consumer="step")
        ]
        self._gpus: frozenset[int | str] = frozenset()
        self._prefetch = None
        if getattr(iterator, "_num_workers", 0):
            self._prefetch = pipeline._queue_metrics(
                "prefetch", producer="fetch", consumer="dataloader"
            )
            self._prefetch.read = functools.partial(_batches_ready, self._iterator)
            self._prefetch.set_capacity(_capacity(iterator))
            self._queues.append(self._prefetch)

    def next_batch(self, original: Function, iterator: Any) -> Any:
        if self._prefetch:
            self._prefetch.set_depth(_batches_ready(self._iterator))
        with (
            self._queues[0].waiting_to_get(),
            self._prefetch.waiting_to_get() if self._prefetch else contextlib.nullcontext(),
        ):
            batch = _timed_unless_exhausted("dataloader", original, iterator)
        self._step, self._step_began = start("step"), time.monotonic()
        if (gpus := torch_gpus()) != self._gpus:
            self._gpus = gpus
            for gpu in gpus:
                session.current.pipeline.stage("step", gpu=gpu)
        return batch

    def end_step(self, next_epoch: "_Epoch") -> None:
        if self._step is None:
            return
        # A loop over two loaders at once does no work between the two waits.
        brief = time.monotonic() - self._step_began < _SHORTEST_STEP_BETWEEN_LOADERS
        if brief and next_epoch is not self:
            self._step.cancel()
        else:
            self._step.__exit__(None, None, None)
        self._step = None

    def is_abandoned(self) -> bool:
        """Whether its loop was left. A loader with persistent workers keeps the iterator alive."""
        if self._loader is None or getattr(self._loader(), "_iterator", None) is None:
            return False
        return sys.getrefcount(self._iterator()) <= _LOADER_AND_ARGUMENT

    def end(self) -> None:
        """We do not know when the loop was left, so a step that is still open does not count."""
        if self._step:
            self._step.cancel()
        for queue in self._queues:
            queue.withdraw()


def _capacity(iterator: Any) -> int:
    return int(getattr(iterator, "_prefetch_factor", 0) * iterator._num_workers)


def _batches_ready(reference: Callable[[], Any]) -> int | None:
    if (iterator := reference()) is None:
        return None
    try:
        # Batches that came ahead of their turn wait beside the queue.
        early = sum(len(task) == 2 for task in list(iterator._task_info.values()))
        return min(early + int(iterator._data_queue.qsize()), _capacity(iterator))
    except (AttributeError, TypeError) as error:
        message = "the DataLoader's queue is not built as gpuvitals expects, so it has no depth: %s"
        runtime.warn_once("prefetch", message, error)
        return None


class _LoaderState(threading.local):
    epoch: _Epoch | None = None
    """The epoch that gave this thread its last batch."""
    waiting = False
    fetching = False


_thread = _LoaderState()
_epochs: dict[int, _Epoch] = {}
"""By the `id` of the iterator."""


def _end_epoch(key: int) -> None:
    if epoch := _epochs.pop(key, None):
        epoch.end()


def _end_abandoned_epochs() -> None:
    for key, epoch in _epochs.copy().items():
        if epoch.is_abandoned():
            _end_epoch(key)


def _waiting(worker_info: Callable[[], object], original: Function) -> Function:
    @functools.wraps(original)
    def __next__(self: Any) -> Any:
        # A loader inside another's dataset is part of that one's work.
        if _thread.waiting or worker_info() or not session.current.records("dataloader"):
            return original(self)
        epoch = _epochs.get(id(self)) or _epochs.setdefault(id(self), _Epoch(self))
        if _thread.epoch:
            _thread.epoch.end_step(epoch)
        try:
            _thread.epoch, _thread.waiting = epoch, True
            return epoch.next_batch(original, self)
        except StopIteration:
            _end_epoch(id(self))
            raise
        finally:
            _thread.waiting = False

    return __next__


def _resetting(original: Function) -> Function:
    """With persistent workers, one iterator serves every epoch."""

    @functools.wraps(original)
    def _reset(self: Any, loader: Any, *args: Any, **kwargs: Any) -> Any:
        _end_epoch(id(self))
        if getattr(loader, "persistent_workers", False):
            self._gpuvitals_loader = weakref.ref(loader)
        return original(self, loader, *args, **kwargs)

    return _reset


def _fetching(worker_info: Callable[[], object], original: Function) -> Function:
    @functools.wraps(original)
    def fetch(*args: Any, **kwargs: Any) -> Any:
        # Without workers the loop fetches each batch itself, and that is already timed as its wait.
        if _thread.fetching or not worker_info() or not session.current.records("dataloader"):
            return original(*args, **kwargs)
        try:
            _thread.fetching = True
            return _timed_unless_exhausted("fetch", original, *args, **kwargs)
        finally:
            _thread.fetching = False

    return fetch


def _timed_unless_exhausted(stage: str, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    with session.current.stage(stage).time() as timer:
        try:
            return function(*args, **kwargs)
        except StopIteration:
            timer.cancel()
            raise
