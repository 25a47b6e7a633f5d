"""Copies other threads' stacks, and suspended coroutines', without keeping any frame."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from operator import attrgetter, call
from types import CodeType, FrameType
from typing import Any

Frame = tuple[CodeType, int, int]
"""A frame's code, its instruction, and its id."""
Stack = list[Frame]
"""The innermost frame first."""

DEEPEST = 200
_Step = Callable[[], object]
_CODE, _INSTRUCTION, _CALLER = map(attrgetter, ("f_code", "f_lasti", "f_back"))


def are_safe_to_read() -> bool:
    """`sys._current_frames` touches the frames of every interpreter, and holds only our GIL."""
    for name in ("_interpreters", "_xxsubinterpreters"):
        if (module := sys.modules.get(name)) and len(module.list_all()) > 1:
            return False
    return True


def of_threads(idents: Iterable[int]) -> dict[int, Stack]:
    """The stack of each of these threads. It is empty for one that has ended."""
    tops: dict[int, FrameType] = {}
    stacks: dict[int, Stack] = {}
    steps: list[_Step] = [
        partial(tops.update, chain.from_iterable(map(dict.items, map(call, [sys._current_frames]))))
    ]
    for ident in idents:
        stacks[ident] = []
        steps += _copying(map(tops.get, [ident]), stacks[ident])
    _run_uninterrupted([*steps, tops.clear])
    return stacks


def idents() -> set[int]:
    """Of every thread that is in Python code, whoever started it."""
    found: set[int] = set()
    _run_uninterrupted(
        [partial(found.update, chain.from_iterable(map(call, [sys._current_frames])))]
    )
    return found


def of_task(task: Callable[[], Any]) -> Stack:
    """An asyncio task's coroutine and all that it awaits. Empty unless it is suspended."""
    stack: Stack = []
    coroutine: Any = getattr(task(), "_coro", None)
    while getattr(coroutine, "cr_suspended", False) and len(stack) < DEEPEST:
        _run_uninterrupted(_copying(map(getattr, [coroutine], ["cr_frame"]), stack, depth=1))
        coroutine = coroutine.cr_await
    return stack[::-1]


def _copying(top: Iterator[FrameType | None], stack: Stack, depth: int = DEEPEST) -> list[_Step]:
    frames: list[FrameType] = []
    copies = zip(map(_CODE, frames), map(_INSTRUCTION, frames), map(id, frames), strict=False)
    return [
        partial(frames.extend, filter(None, top)),
        # The list grows while it is read, so this follows the callers to the end.
        partial(frames.extend, islice(filter(None, map(_CALLER, frames)), depth - 1)),
        partial(stack.extend, copies),
        frames.clear,
    ]


def _run_uninterrupted(steps: list[_Step]) -> None:
    """Runs the steps with no garbage collection and no switch to another thread.

    In Python 3.11 a collection can start inside `sys._current_frames`, and deadlock there (CPython
    issue 106883). Every step is a function written in C, and so is the loop over them, so no other
    thread runs meanwhile. That keeps the program from seeing its collector off, and keeps a frame
    from ending while we hold it.
    """
    plans = {True: [gc.disable, *steps, gc.enable], False: steps}
    was_enabled = gc.isenabled()
    try:
        list(map(call, chain.from_iterable(map(plans.__getitem__, map(call, [gc.isenabled])))))
    except BaseException:  # An audit hook may refuse.
        if was_enabled:
            gc.enable()
        raise
