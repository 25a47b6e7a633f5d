"""A training step: from one batch to the request for the next, or to the end of its loop.

A library may keep an iterator long after its loop, so nothing tells us when that ends. The stack
sampler sees it: the loop is no longer on the thread's stack.

That moment is known only to the next sample, so such a step counts as busy time and not as an item.
The same goes for a step that ends in `break`. With the sampler off, the step of an iterator that is
kept stays in flight until the next loop begins. A look at one batch before the loop begins no step.
"""

import contextlib
import math
import sys
import threading
from collections.abc import Iterator
from time import monotonic
from types import CodeType, FrameType

from gpuvitals.client import runtime
from gpuvitals.client.allocator.watcher import torch_gpus
from gpuvitals.client.integrations import session
from gpuvitals.client.integrations.calls import start
from gpuvitals.client.integrations.loaders import Loader
from gpuvitals.client.stacks import bytecode, frames
from gpuvitals.client.thread_state import local
from gpuvitals.client.timer import Timer

Place = list[tuple[CodeType, int]]
"""Where a batch was asked for: the code and the instruction of each frame, the innermost first."""

_SHORTEST_STEP_BETWEEN_LOADERS = 0.001
_GENERATOR = 0x20 | 0x200


class _Training(threading.local):
    step: "Step | None" = None
    """This thread's latest step, which may have ended."""
    loading = False


this_thread = _Training()


def current_place() -> Place:
    place: Place = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        place.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return place


def declare_gpus(stage: str) -> None:
    """Gives the stage the GPUs on which the process has allocated."""
    for gpu in torch_gpus():
        if gpu not in session.current.stage(stage)._gpus.declared:
            session.current.pipeline.stage(stage, gpu=gpu)


class Step:
    def __init__(self, loader: Loader, place: Place) -> None:
        self.loader = loader
        self._place = place
        self._began = monotonic()
        self._seen_in_loop = self._left_loop = False
        self._state = local.state
        self._timer: Timer | None = start("step")
        this_thread.step, self._state.on_stack = self, self._check_loop
        self._state.step_overdue_at = self._began + 1.5 * loader.last_step_seconds
        declare_gpus("step")

    @property
    def is_running(self) -> bool:
        return self._timer is not None

    def end(self, next_place: Place, *, same_epoch: bool) -> None:
        """Call it when the thread asks any loader for a batch."""
        seconds, same_place = monotonic() - self._began, _is_same(next_place, self._place)
        left_loop, self._left_loop = self._left_loop, False
        if left_loop and same_epoch and same_place:
            self._doubt_loop(seconds)
        # A loop over two loaders at once does no work between the two waits.
        between_loaders = not same_epoch and seconds < _SHORTEST_STEP_BETWEEN_LOADERS
        # A look at one batch is followed by start-up, and not by a step.
        if between_loaders or not (same_place or _loops(self._place)):
            self.cancel()
        elif timer := self._take_timer():
            timer.__exit__(None, None, None)
            self.loader.count_step(seconds)
            self.loader.trust += self._seen_in_loop

    def cancel(self) -> None:
        """We do not know exactly when the loop was left, so the step is no item."""
        if timer := self._take_timer():
            timer.cancel()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        timer, paused_at = self._take_timer(), monotonic()
        if timer:
            timer._move_start(paused_at)
            timer.cancel()
        try:
            yield
        finally:
            if timer and this_thread.step is self:
                self._began += monotonic() - paused_at
                timer = start("step")
                timer._move_start(self._began)
                self._timer, self._state.step_overdue_at = timer, self._began

    def _take_timer(self) -> Timer | None:
        timer, self._timer = self._timer, None
        if timer:
            self._state.step_overdue_at = math.inf
        return timer

    def _doubt_loop(self, seconds: float) -> None:
        """The pass goes on, so the loop may be one that only gathers a step's batches."""
        loader = self.loader
        loader.trust -= 1
        if loader.trust < 0:
            loader.wrong_loops, loader.trust = loader.wrong_loops + 1, 0
            session.current.stage("step").observe(seconds)
            loader.count_step(seconds)

    def _check_loop(self, stack: frames.Stack, read_at: float) -> None:
        """Runs on the sampler's thread."""
        if not self._timer or read_at < self._began or len(stack) >= frames.DEEPEST:
            return
        loops, wrong = _loops(self._place), self.loader.wrong_loops
        if wrong >= max(len(loops), 1):
            return
        if loops and _is_in(stack, *loops[wrong]):
            self._seen_in_loop = True
        else:
            self._left_loop = True
            self.cancel()


def _loops(place: Place) -> list[tuple[CodeType, range]]:
    """The innermost first. The loops of iterators only pass batches on."""
    return [
        (code, lines)
        for code, instruction in place
        if not code.co_flags & _GENERATOR and code.co_name != "__next__"
        for lines in bytecode.outline(code).loops_around(instruction)
    ]


def _is_same(one: Place, other: Place) -> bool:
    """By line, since Python may compile the test of a `while` loop twice."""
    return one == other or (
        len(one) == len(other)
        and all(
            a is b and (at == to or bytecode.line_of(a, at) == bytecode.line_of(b, to))
            for (a, at), (b, to) in zip(one, other, strict=True)
        )
    )


def _is_in(stack: frames.Stack, code: CodeType, lines: range) -> bool:
    return any(each is code and bytecode.outline(code).line(at) in lines for each, at, *_ in stack)


def _after_fork() -> None:
    this_thread.step, this_thread.loading = None, False


runtime.on_fork(_after_fork)
