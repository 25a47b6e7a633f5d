"""The items that a thread or a task is working on, to which its stages are tied.

They are in a context variable, so a task that it starts works on them too.

A thread or task holds an item from when it begins or resumes it, until the item ends, is put in a
queue, or another is begun. Up to 256 items that are taken from a wrapped queue with no stage
between them are a batch, and each is tied to the batch's stages.
"""

import weakref
from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from gpuvitals.client import runtime, thread_state, threads
from gpuvitals.client.slow_items.visits import START, SUBJECT, Fields

if TYPE_CHECKING:
    from gpuvitals.client.items import Item

Items = tuple["Item", ...]
MOST_IN_A_BATCH = 256

items: ContextVar[Items] = ContextVar("gpuvitals_items", default=())
delivered: "weakref.WeakKeyDictionary[Any, Items]" = weakref.WeakKeyDictionary()
"""By task: what another task has got from a queue for it, as `wait_for` does before Python 3.12."""


def holder(task: object) -> int:
    return id(task) if task else threads.native.get_ident()


def current(task: object = None) -> Items:
    if task and delivered and (got := delivered.pop(task, None)):
        items.set(_with(items.get(), got, id(task)))
    return items.get()


def take_new(item: "Item") -> None:
    held = items.get()
    items.set(_with(held, (item,), None) if held else (item,))


def take_from_queue(got: Items, for_task: object = None) -> None:
    """Items that are taken in a row, with no stage between them, are a batch."""
    task = (for_task or thread_state.local.state.on_loop) and thread_state.current_task()
    taker = holder(for_task or task)
    for item in got:
        item._untouched_by = item._taken_by = taker
    if for_task and for_task is not task:
        delivered[for_task] = (*delivered.get(for_task, ()), *got)[-MOST_IN_A_BATCH:]
    else:
        held = current(task)
        items.set(_with(held, got, taker) if held else got)


def let_go(gone: Sequence["Item"]) -> None:
    if (held := items.get()) == gone:
        items.set(())
    elif held:
        items.set(tuple(each for each in held if each not in gone))


def tie(visit: Fields, held: Items, task: object) -> "Item | None":
    """Adds the visit to the items. Returns the newest of those in the stage's own pipeline."""
    if len(held) > 1 and held[-1]._taken_by != holder(task):
        # This task was started for the newest item by one that hands them out.
        held = _with(held, held[-1:], None)
    own, pipeline = None, visit[SUBJECT].labels[:2]
    for item in held:
        if item._ended_at >= visit[START]:
            item._add(visit, shared=len(held) > 1)
            if item._name == pipeline:
                own, item._untouched_by = item, 0
    return own


def _with(held: Items, new: Items, taker: int | None) -> Items:
    name = new[-1]._name
    kept = [
        item
        for item in held
        if not item._ended and (item._name != name or item._untouched_by == taker)
    ]
    return (*(item for item in kept if item not in new), *new)[-MOST_IN_A_BATCH:]


def _after_fork() -> None:
    items.set(())
    delivered.clear()


runtime.on_fork(_after_fork)
