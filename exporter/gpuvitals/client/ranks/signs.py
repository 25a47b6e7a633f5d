"""Signs that a rank works although its loop stands still: bytes, children and other threads.

A hung job still logs, and its helpers still wake. So each sign must be more than those would give:

- The loop's stack changes, other than in a short loop that only polls, or a busy thread's does.
- The loop reads or writes, or the rank's other threads and children do so at over 16 KiB/s.
- A child that is not itself a rank computes for over a tenth of the time that it could.
"""

import contextlib
import glob
import os
from collections import deque
from collections.abc import Iterator
from time import monotonic, time
from typing import NamedTuple

from gpuvitals.client import procfs, stacks, threads
from gpuvitals.client.stacks import frames
from gpuvitals.client.stacks.watched import Watched

_READINGS = 5
_BYTES_PER_SECOND = 16 << 10
_CHILD_CPU = 0.1
"""Of the time in which a child was not waiting for a core. On a crowded node that is little."""
_MOST_CHILDREN = 256
_MARK = "gv-rank-"
_LONGEST_THREAD_NAME = 15


class _Reading(NamedTuple):
    time: float
    loop_bytes: int
    other_bytes: int
    cpu: dict[str, float]
    """Of each descendant, and of those that it has reaped."""
    core_wait: dict[str, float]
    stacks: dict[int, int]


class Signs:
    def __init__(self) -> None:
        self.worked_at = 0.0
        """In seconds since the epoch."""
        self.in_disk_wait = False
        self._readings: deque[_Reading] = deque(maxlen=_READINGS)
        self._mark = ""

    def mark(self, rank: int) -> None:
        """Names the calling thread after its rank, for a rank that has started this one.

        Lightning's first rank starts the others, and their spinning would pass for its work.
        """
        if (name := f"{_MARK}{rank}"[:_LONGEST_THREAD_NAME]) != self._mark:
            self._mark = name
            with contextlib.suppress(OSError), open("/proc/thread-self/comm", "w") as file:
                file.write(name)

    def rest(self) -> None:
        self._readings.clear()
        self.in_disk_wait = False

    def look(self, loop: Watched | None, *, waiting: bool) -> None:
        """Call it about once a second. The bytes of a loop that is `waiting` are its polling."""
        task = f"self/task/{loop.native_id if loop else os.getpid()}"
        self.in_disk_wait = procfs.state(task) == "D"
        children = list(_descendants(self._mark))
        cpu = {pid: sum(procfs.cpu_seconds(pid)) for pid in children}
        _, cpu["self"] = procfs.cpu_seconds("self")
        core_wait = {pid: procfs.core_wait_seconds(pid) for pid in children}
        loop_bytes, ours = procfs.io_bytes(task), procfs.io_bytes("thread-self")
        others = sum(map(procfs.io_bytes, ["self", *children])) - loop_bytes - ours
        reading = _Reading(monotonic(), loop_bytes, others, cpu, core_wait, _other_stacks(loop))
        if self._readings and self._shows_work(reading, waiting=waiting):
            self.worked_at = time()
        self._readings.append(reading)

    def _shows_work(self, now: _Reading, *, waiting: bool) -> bool:
        first, last = self._readings[0], self._readings[-1]
        if now.loop_bytes > last.loop_bytes and not waiting:
            return True
        if len(self._readings) < _READINGS:
            return False
        seconds = now.time - first.time
        # A thread that mostly sleeps is seldom seen anywhere but in its sleep.
        places = ({each.stacks.get(ident) for each in self._readings} for ident in now.stacks)
        return (
            now.other_bytes - first.other_bytes > _BYTES_PER_SECOND * seconds
            or any(_computes(pid, first, now) for pid in now.cpu)
            or any(len(each - {None}) > _READINGS // 2 for each in places)
        )


def _computes(pid: str, first: _Reading, now: _Reading) -> bool:
    waited = now.core_wait.get(pid, 0.0) - first.core_wait.get(pid, 0.0)
    # The kernel counts a wait when it ends, so one may be longer than the readings are apart.
    unhindered = max(now.time - first.time - waited, 0.0)
    return now.cpu[pid] - first.cpu.get(pid, 0.0) > _CHILD_CPU * unhindered


def _other_stacks(loop: Watched | None) -> dict[int, int]:
    """These include threads that Python did not start, such as the one that compiles `backward`."""
    if not (stacks.are_on() and frames.are_safe_to_read()):
        return {}
    idents = frames.idents() - {loop.ident if loop else 0}
    return {
        ident: hash(tuple((id(code), instruction) for code, instruction, _ in stack))
        for ident, stack in frames.of_threads(idents).items()
        if all(code.co_filename != threads.__file__ for code, *_ in stack)
    }


def _descendants(own_mark: str) -> Iterator[str]:
    """Without other ranks, and theirs."""
    family = ["self"]
    for pid in family:
        tasks = glob.glob(f"/proc/{pid}/task/*")
        if pid != "self":
            names = (procfs.read(f"{task}/comm").strip() for task in tasks)
            if any(name.startswith(_MARK) and name != own_mark for name in names):
                continue
            yield pid
        for task in tasks:
            family += procfs.read(f"{task}/children").split()[: _MOST_CHILDREN + 1 - len(family)]
