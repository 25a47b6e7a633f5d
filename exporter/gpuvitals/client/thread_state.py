"""What each thread notes about its own work, so that the stack sampler can tell what it sees."""

import math
import os
import sys
import weakref
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any

from gpuvitals.client import threads
from gpuvitals.client.thread_clocks import ThreadClocks

if TYPE_CHECKING:
    from gpuvitals.client.cpu_split import Thread

_CLIENT = os.path.dirname(os.path.abspath(__file__)) + os.sep


class ThreadState:
    """Only its thread writes to it, except that the sampler clears timers that have ended."""

    __slots__ = (
        *(
            "__weakref__",
            "clocks",
            "has_item",
            "items_passed",
            "items_taken",
        ),
        *("on_loop", "on_stack", "step_overdue_at", "tasks", "timer_tasks", "timers"),
        "worker",
    )

    def __init__(self) -> None:
        self.timers: dict[int, tuple[float, int]] = {}
        """The start and the `task_frame` of timers that it began, by cell.

        A timer is still running if its cell has that start, so ending one costs nothing here.
        """
        self.timer_tasks: dict[int, weakref.ref[Any]] = {}
        """On an event loop, the task that last began a timer with each cell."""
        self.clocks = ThreadClocks()
        self.worker: Thread | None = None
        """Set by `cpu_split.this_thread`."""
        self.tasks: dict[weakref.ref[Any], bool | None] = {}
        """The asyncio tasks to sample.

        True for one that has an item, False if it took another before passing that on, and None for
        one that runs stages in a program without items.
        """
        self.on_loop = self.has_item = False
        self.items_taken = self.items_passed = 0
        self.on_stack: Callable[[Any, float], None] | None = None
        """The sampler calls it with the thread's stack, and a time just before it read that."""
        self.step_overdue_at = math.inf
        """From this time on it does so at once. Before, it may be a moment late."""
        by_ident[threads.native.get_ident()] = weakref.ref(self)

    def take_item(self) -> None:
        self.has_item = True
        self.items_taken += 1
        if self.on_loop and (task := current_task()):
            reference = weakref.ref(task, partial(_forget, self.tasks))
            self.tasks[reference] = self.tasks.get(reference) is None

    def note_loop(self, *, on_loop: bool) -> None:
        self.on_loop = on_loop
        if on_loop:
            self.clocks.keep_stretches()
        if on_loop and not self.items_taken and (task := current_task()):
            self.tasks.setdefault(weakref.ref(task, partial(_forget, self.tasks)))

    def pass_item_on(self) -> None:
        self.has_item = False
        self.items_passed += 1
        if self.tasks and (task := current_task()):
            self.tasks.pop(weakref.ref(task), None)

    @property
    def works_on_an_item(self) -> bool:
        """A thread that hands its items over in a way that we cannot see only seems to keep one."""
        return self.has_item and not self.on_loop and self.items_passed > self.items_taken // 3


by_ident: "dict[int, weakref.ref[ThreadState]]" = {}


def of(ident: int) -> ThreadState | None:
    reference = by_ident.get(ident)
    return reference() if reference else None


class _Local(threads.native._local):  # type: ignore[misc]
    def __init__(self) -> None:
        self.state = ThreadState()


local = _Local()


def _forget(tasks: dict[Any, Any], task: object) -> None:
    tasks.pop(task, None)


def current_task() -> Any:
    try:
        return sys.modules["asyncio"].current_task()
    except (KeyError, AttributeError, RuntimeError):  # Some other kind of loop runs here.
        return None


def is_client(filename: str) -> bool:
    return filename.startswith(_CLIENT)


def task_frame() -> int:
    """The id of the frame that begins a timer. It is on the stack only while its task runs."""
    frame: FrameType = sys._getframe(2)
    while (back := frame.f_back) and (
        is_client(frame.f_code.co_filename)
        or "contextlib" in (frame.f_globals.get("__name__"), back.f_globals.get("__name__"))
    ):
        frame = back
    return id(frame)


def _after_fork() -> None:
    by_ident.clear()
    local.state = ThreadState()


os.register_at_fork(after_in_child=_after_fork)
