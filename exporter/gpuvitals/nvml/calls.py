"""Every NVML call passes through here. It is timed, and held back if it would harm other calls.

The driver has two hazards. First, some of its functions are not safe to call from two threads.
Second, a call to a GPU holds a driver-wide lock for reading, and listing processes takes that lock
for writing. So a listing that waits behind a stalled GPU blocks every other reader, including CUDA
programs.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gpuvitals.nvml.call_register import CallRegister
from gpuvitals.nvml.library import NOT_THREAD_SAFE, Code, NvmlError
from gpuvitals.nvml.messages import HUNG_SECONDS, SYSTEM, Progress, StalledCall, Timed

_LONGEST_HUNG_SECONDS = 20
_POLL_SECONDS = 0.01
_IDLE_WAIT_SECONDS = 0.1
_SLOW_CALL_SECONDS = 0.01
_YIELD_SECONDS = 0.001
_MOST_VOTES = 4
_FEWEST_STEPS, _MOST_STEPS = 8, 32


@dataclass(slots=True)
class _Call:
    name: str
    started: float
    stalled: bool = False
    kernel_votes: int = 0
    """Goes up each time that we find its thread in the kernel, and down each time we do not."""

    def note_look(self, *, in_kernel: bool) -> bool:
        """Whether the call is in the kernel, by a vote of the recent checks.

        A single odd check must not decide whether a worker may start.
        """
        votes = self.kernel_votes + (1 if in_kernel else -1)
        self.kernel_votes = max(-_MOST_VOTES, min(votes, _MOST_VOTES))
        return self.kernel_votes >= 0


class _Caller:
    """The reading of one GPU, or of the driver as a whole. Times are on the monotonic clock."""

    def __init__(self) -> None:
        self.thread_id = 0
        self.busy = False
        self.asked = self.returned = 0.0
        self.moved = 0.0
        """When it last made progress: it was asked, a call returned, or its queue moved on."""
        self.call: _Call | None = None
        self.last_call_seconds = self.longest_call_seconds = 0.0
        self.steps: deque[float] = deque(maxlen=_MOST_STEPS)
        """The time from one return to the next, which includes waiting for a turn."""


class Calls:
    def __init__(
        self, register: CallRegister | None = None, on_timed: Callable[[Timed], None] | None = None
    ) -> None:
        self._register, self._on_timed = register, on_timed
        self._callers: dict[int, _Caller] = {}
        self._local = threading.local()
        self._unsafe_lock = threading.Lock()

    def begin(self, index: int, asked: float) -> None:
        if (caller := self._callers.get(index)) is None:
            # Replace the dictionary instead of changing it, because other threads iterate over it.
            caller = _Caller()
            self._callers = self._callers | {index: caller}
        caller.asked = caller.moved = asked
        caller.busy, caller.longest_call_seconds = True, 0.0

    def end(self, index: int) -> None:
        self._callers[index].busy = False

    def adopt_thread(self, index: int) -> None:
        """From now on, the current thread's calls count as those of this index."""
        self._local.caller = caller = self._callers[index]
        caller.thread_id = threading.get_native_id()

    @property
    def busy(self) -> bool:
        return any(caller.busy for caller in self._callers.values())

    @property
    def any_stalled(self) -> bool:
        """Whether a call of any worker is stalled."""
        now = time.monotonic()
        return bool(self._stalled(now)) or self._any_began_by(now - self._stall_seconds())

    def has_hung(self, index: int) -> bool:
        """Whether a call has hung, and then returned, since the index was last asked."""
        return self._callers[index].longest_call_seconds > self._hung_seconds()

    def make(self, name: str, function: Callable[..., Any], *arguments: object) -> Any:
        """Raises POSTPONED, without making the call, if a stalled call stands in its way."""
        caller = getattr(self._local, "caller", None)
        if caller is None:  # This thread waits for events, so it is meant to block.
            return function(*arguments)
        if name in NOT_THREAD_SAFE:
            self._take_turn(caller)
            try:
                return self._time(caller, name, function, arguments)
            finally:
                self._unsafe_lock.release()
        if "Process" in name:  # the lists of processes, and their utilisation
            self._wait_for_calls_under_way()
        return self._time(caller, name, function, arguments)

    def progress(self) -> Progress:
        callers = self._callers
        stalled = []
        for index, call in self._stalled(time.monotonic()):
            caller = callers[index]
            others = (other for i, other in callers.items() if i not in (index, SYSTEM))
            alone = any(other.returned > caller.asked for other in others)
            in_kernel = call.note_look(in_kernel=_is_in_kernel(caller.thread_id))
            stalled.append(StalledCall(index, call.name, alone, in_kernel))
        return Progress(
            {index: caller.moved for index, caller in callers.items() if caller.busy},
            stalled,
            self._hung_seconds(),
            {
                # The longest call is left out, so that one hang does not look like a slow driver.
                index: (sum(steps) - max(steps)) / (len(steps) - 1)
                for index, caller in callers.items()
                if len(steps := caller.steps.copy()) >= _FEWEST_STEPS
            },
        )

    def _time(
        self, caller: _Caller, name: str, function: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> Any:
        started = time.monotonic()
        caller.call = _Call(name, started)
        if self._register:
            self._register.add(started)
        try:
            return function(*arguments)
        finally:
            if self._register:
                self._register.remove(started)
            now = time.monotonic()
            caller.steps.append(now - max(caller.returned, caller.asked))
            caller.call, caller.returned, caller.moved = None, now, now
            caller.last_call_seconds = seconds = now - started
            if self._on_timed:
                self._on_timed(Timed(name, seconds))
            if seconds > _SLOW_CALL_SECONDS:
                caller.longest_call_seconds = max(caller.longest_call_seconds, seconds)
                # Whoever waits for the driver's lock must get it before this thread asks again.
                time.sleep(_YIELD_SECONDS)

    def _take_turn(self, caller: _Caller) -> None:
        while not self._unsafe_lock.acquire(timeout=_POLL_SECONDS):
            for _, call in self._under_way():
                if call.name in NOT_THREAD_SAFE:
                    if self._is_stalled(call, time.monotonic()):
                        raise NvmlError(Code.POSTPONED)
                    caller.moved = max(caller.moved, call.started)

    def _wait_for_calls_under_way(self) -> None:
        """Waits for running calls to return, since any of them may be about to stall.

        The same goes for calls that begin during the wait.

        A slow driver is never idle, so after a while only the older calls need to have returned.
        """
        arrived = counted = time.monotonic()
        while not self.any_stalled:
            if not self._any_began_by(math.inf):
                return
            if not self._any_began_by(counted):
                counted = time.monotonic()
                if counted - arrived > _IDLE_WAIT_SECONDS:
                    return
            time.sleep(_POLL_SECONDS)
        raise NvmlError(Code.POSTPONED)

    def _any_began_by(self, moment: float) -> bool:
        """Whether any worker is still in a call that it began by then."""
        # Check our own calls last, because our other threads can start one while we ask the kernel.
        elsewhere = self._register is not None and self._register.another_began_by(moment)
        return elsewhere or any(call.started <= moment for _, call in self._under_way())

    def _under_way(self) -> list[tuple[int, _Call]]:
        return [(index, call) for index, each in self._callers.items() if (call := each.call)]

    def _stalled(self, now: float) -> list[tuple[int, _Call]]:
        """The stalled calls, with the oldest first."""
        stalled = [each for each in self._under_way() if self._is_stalled(each[1], now)]
        return sorted(stalled, key=lambda each: each[1].started)

    def _is_stalled(self, call: _Call, now: float) -> bool:
        """A call stays stalled, even if the limit grows because the others have turned slow."""
        call.stalled = call.stalled or now - call.started > self._stall_seconds()
        return call.stalled

    def _stall_seconds(self) -> float:
        return self._hung_seconds() / 2

    def _hung_seconds(self) -> float:
        """The time after which a call counts as hung.

        On a slow driver, a call may have to wait for one call of every GPU. The estimate uses the
        second slowest GPU, so that a single failing GPU does not raise the limit.
        """
        seconds = sorted(each.last_call_seconds for i, each in self._callers.items() if i != SYSTEM)
        pace = min(seconds[-2:], default=0)
        return min(HUNG_SECONDS + len(seconds) * pace, _LONGEST_HUNG_SECONDS)


def _is_in_kernel(thread_id: int) -> bool:
    """The kernel module spins while it waits for a GPU, and its locks cannot be interrupted.

    So a stalled thread that is in an ordinary sleep (state S) is waiting in the library instead.
    """
    try:
        with open(f"/proc/self/task/{thread_id}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()[0] != b"S"
    except OSError:
        return False
