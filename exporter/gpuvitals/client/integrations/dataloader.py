"""PyTorch's DataLoader: the wait for each batch, the step between two waits, and the workers.

With no workers, the wait is the loading itself. The queue `prefetch` holds the batches that are
ready, and its capacity is `prefetch_factor` times `num_workers`.
"""

import contextlib
import functools
import sys
import time
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from gpuvitals.client import runtime
from gpuvitals.client.integrations import loaders, session, steps
from gpuvitals.client.integrations.patching import Function, Patches
from gpuvitals.client.integrations.steps import Step, this_thread

_LOADER_AND_ARGUMENT = 2


def patch(module: ModuleType, patches: Patches) -> None:
    iterator = module.dataloader._BaseDataLoaderIter
    patches.wrap("__init__", _noting_the_loader, iterator)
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
        self._source = getattr(iterator, "_gpuvitals_loader", lambda: None)
        self._loader = loaders.of(self._source(), iterator)
        self._step: Step | None = None
        self._queues = [
            pipeline._queue_metrics("dataloader", producer="dataloader", consumer="step")
        ]
        self._prefetch = None
        if getattr(iterator, "_num_workers", 0):
            self._prefetch = pipeline._queue_metrics(
                "prefetch", producer="fetch", consumer="dataloader"
            )
            self._prefetch.read = functools.partial(_batches_ready, self._iterator)
            self._prefetch.set_capacity(_capacity(iterator))
            self._queues.append(self._prefetch)

    def next_batch(self, original: Function, iterator: Any) -> Any:
        place = steps.current_place()
        if this_thread.step:
            this_thread.step.end(place, same_epoch=this_thread.step is self._step)
        if self._prefetch:
            self._prefetch.set_depth(_batches_ready(self._iterator))
        began = time.monotonic()
        with (
            self._queues[0].waiting_to_get(),
            self._prefetch.waiting_to_get() if self._prefetch else contextlib.nullcontext(),
        ):
            batch = _timed_unless_exhausted("dataloader", original, iterator)
        self._loader.count_batch(time.monotonic() - began, first=self._step is None)
        self._step = Step(self._loader, place)
        return batch

    def is_abandoned(self) -> bool:
        """Whether only its loader still has the iterator. This works with the sampler off too."""
        kept = getattr(self._source(), "_iterator", None) is not None
        return kept and sys.getrefcount(self._iterator()) <= _LOADER_AND_ARGUMENT

    def end(self) -> None:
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


_epochs: dict[int, _Epoch] = {}
"""By the `id` of the iterator."""


def _end_epoch(key: int) -> None:
    if epoch := _epochs.pop(key, None):
        epoch.end()


def _end_abandoned_epochs() -> None:
    for key, epoch in _epochs.copy().items():
        if epoch.is_abandoned():
            _end_epoch(key)


def _noting_the_loader(original: Function) -> Function:
    @functools.wraps(original)
    def __init__(self: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        self._gpuvitals_loader = weakref.ref(loader)
        original(self, loader, *args, **kwargs)

    return __init__


def _waiting(worker_info: Callable[[], object], original: Function) -> Function:
    @functools.wraps(original)
    def __next__(self: Any) -> Any:
        # A loader inside another's dataset is part of that one's work.
        if this_thread.loading or worker_info() or not session.current.records("dataloader"):
            return original(self)
        epoch = _epochs.get(id(self)) or _epochs.setdefault(id(self), _Epoch(self))
        try:
            this_thread.loading = True
            return epoch.next_batch(original, self)
        except StopIteration:
            _end_epoch(id(self))
            raise
        finally:
            this_thread.loading = False

    return __next__


def _resetting(original: Function) -> Function:
    """With persistent workers, one iterator serves every epoch."""

    @functools.wraps(original)
    def _reset(self: Any, loader: Any, *args: Any, **kwargs: Any) -> Any:
        _end_epoch(id(self))
        self._gpuvitals_loader = weakref.ref(loader)
        return original(self, loader, *args, **kwargs)

    return _reset


def _fetching(worker_info: Callable[[], object], original: Function) -> Function:
    @functools.wraps(original)
    def fetch(*args: Any, **kwargs: Any) -> Any:
        # Without workers the loop fetches each batch itself, and that is already timed as its wait.
        if this_thread.loading or not worker_info() or not session.current.records("dataloader"):
            return original(*args, **kwargs)
        try:
            this_thread.loading = True
            return _timed_unless_exhausted("fetch", original, *args, **kwargs)
        finally:
            this_thread.loading = False

    return fetch


def _timed_unless_exhausted(stage: str, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    with session.current.stage(stage).time() as timer:
        try:
            return function(*args, **kwargs)
        except StopIteration:
            timer.cancel()
            raise
