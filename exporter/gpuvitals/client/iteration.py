"""A loader's items, with the wait for each and the loop's body timed."""

from collections.abc import AsyncIterator, Iterator
from typing import Any, Generic, Self, TypeVar

from gpuvitals.client.queue_metrics import QueueMetrics
from gpuvitals.client.stage import Stage
from gpuvitals.client.timer import Timer

_T = TypeVar("_T")


class Iteration(Generic[_T]):
    """Has the loader's length, and can be looped over as often as the loader can."""

    def __init__(self, loader: Any, wait: Stage, step: Stage, metrics: QueueMetrics) -> None:
        self._loader = loader
        self._parts = loader, wait, step, metrics
        self._items: Iterator[_T] | None = None

    def __len__(self) -> int:
        return len(self._loader)

    def __bool__(self) -> bool:
        return True  # Otherwise Python would ask for a length, which the loader may not have.

    def __iter__(self) -> Iterator[_T]:
        items, self._items = self._items, None
        return items or _SyncPass(*self._parts)

    def __next__(self) -> _T:
        self._items = self._items or _SyncPass(*self._parts)
        return next(self._items)

    def __aiter__(self) -> AsyncIterator[_T]:
        return _AsyncPass(*self._parts)


class _Pass:
    """One pass over the loader.

    It is not a generator, which would end at the loader's first error.
    """

    def __init__(self, loader: Any, wait: Stage, step: Stage, metrics: QueueMetrics) -> None:
        self._body: Timer | None = None
        self._items: Any = None
        self._loader = loader
        self._wait = wait
        self._step = step
        self._metrics = metrics

    def __del__(self) -> None:
        if self._body:
            self._body.cancel()  # A `break` and an exception look the same from here.

    def _end_body(self) -> None:
        body, self._body = self._body, None
        if body:
            body.__exit__(None, None, None)

    def _stepping(self, item: _T) -> _T:
        body, self._body = self._body, self._step.time().__enter__()
        if body:  # Another thread or task has started this timer on the same iterator.
            body.cancel()
        return item


class _SyncPass(_Pass):
    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        self._end_body()
        with self._metrics.waiting_to_get(), self._wait.time() as timer:
            try:
                if self._items is None:
                    self._items = iter(self._loader)  # It may start workers.
                item = next(self._items)
            except StopIteration:
                timer.cancel()
                raise
        return self._stepping(item)


class _AsyncPass(_Pass):
    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        self._end_body()
        with self._metrics.waiting_to_get(), self._wait.time() as timer:
            try:
                if self._items is None:
                    self._items = aiter(self._loader)
                item = await anext(self._items)
            except StopAsyncIteration:
                timer.cancel()
                raise
        return self._stepping(item)
