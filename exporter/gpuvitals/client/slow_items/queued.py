"""Follows items through a wrapped queue, and leaves what is put there as it is.

The item is looked for in the message, up to three levels deep. Within one process, the receiver
also gets the item that the sender was holding, even if it is not in the message.
"""

import gc
import types
from collections import deque
from collections.abc import Sized
from contextlib import AbstractContextManager, nullcontext, suppress
from time import monotonic
from typing import Any

from gpuvitals.client import thread_state
from gpuvitals.client.items import Item
from gpuvitals.client.queue_metrics import QueueMetrics
from gpuvitals.client.slow_items import in_hand
from gpuvitals.client.slow_items.in_hand import Items
from gpuvitals.segment import subjects

_LEVELS, _MOST_OBJECTS = 3, in_hand.MOST_IN_A_BATCH
_CONTAINERS: tuple[type[Sized], ...] = (tuple, list, dict, set, frozenset, deque)
_SHARED = (type, types.ModuleType, types.FunctionType)
_MISSES, _TRY_AGAIN_EVERY = 8, 64
"""After that many messages in a row with no item in them, only some are searched."""
_SPARE = 1024
_NOTHING = nullcontext()


class QueuedItems:
    """An item is found in the message, or else is the one that the sender had in hand."""

    def __init__(self, metrics: QueueMetrics) -> None:
        self._gauges = metrics._gauges
        self._subject = metrics.subject.without_details()
        self._private = metrics.subject.label("scope") == subjects.PRIVATE
        self._beside: dict[int, deque[Items]] = {}
        """By the message's id. One object may be in the queue several times."""
        self._misses = 0

    def putting(self, message: object) -> AbstractContextManager[object]:
        thread_state.local.state.pass_item_on()
        if not Item._in_use:
            return _NOTHING
        found = self._search(message)
        items = found or in_hand.current(in_hand.delivered and thread_state.current_task())
        if not items:
            return _NOTHING
        depth = self._gauges.values[subjects.DEPTH]
        queued = monotonic(), depth if depth > 0 else 0.0
        for item in items:
            item._queued = queued
        beside = None
        if self._private and not found:
            beside = self._beside.setdefault(id(message), deque())
            beside.append(items)
            # Messages that were taken from the queue itself have left their items here.
            if len(beside) > queued[1] + _SPARE:
                beside.popleft()
            if len(self._beside) > queued[1] + _SPARE:
                with suppress(RuntimeError):
                    self._beside.pop(next(iter(self._beside)), None)
        return _Put(items, beside)

    def got(self, message: object, for_task: object = None) -> None:
        thread_state.local.state.take_item()
        if not Item._in_use:
            return
        now, items = (
            monotonic(),
            (self._beside and self._take_beside(message)) or self._search(message),
        )
        for item in items:
            since, ahead = item._queued or (now, 0.0)
            item._queued = None
            item._add((self._subject, since, now - since, ahead, False, False))
        if items:
            in_hand.take_from_queue(items, for_task)

    def _take_beside(self, message: object) -> Items:
        items: Items = ()
        if (beside := self._beside.get(id(message))) is not None:
            with suppress(IndexError):
                items = beside.popleft()
            if not beside:
                self._beside.pop(id(message), None)
        return items

    def _search(self, message: object) -> Items:
        if type(message) is Item:
            return (message,)
        self._misses += 1
        if self._misses > _MISSES and self._misses % _TRY_AGAIN_EVERY:
            return ()
        if found := _items_in(message):
            self._misses = 0
        return found


class _Put:
    __slots__ = ("_beside", "_items")

    def __init__(self, items: Items, beside: deque[Items] | None) -> None:
        self._items = items
        self._beside = beside

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            in_hand.let_go(self._items)
        elif self._beside:
            with suppress(ValueError):
                self._beside.remove(self._items)


def _items_in(message: object) -> Items:
    """Asks the garbage collector what each object holds, which runs none of the program's code."""
    if not _may_hold_an_item(message):
        return ()
    level, depth = gc.get_referents(message), 1
    while True:
        del level[_MOST_OBJECTS:]
        found: Items = ()
        for each in level:
            if type(each) is Item:
                found += (each,)
        if found or depth == _LEVELS:
            return tuple(dict.fromkeys(found)) if len(found) > 1 else found
        level, depth = gc.get_referents(*filter(_may_hold_an_item, level)), depth + 1


def _may_hold_an_item(value: Any) -> bool:
    if not gc.is_tracked(value) or issubclass(kind := type(value), _SHARED):
        return False
    for container in _CONTAINERS:
        if issubclass(kind, container):
            return container.__len__(value) <= _MOST_OBJECTS
    return True
