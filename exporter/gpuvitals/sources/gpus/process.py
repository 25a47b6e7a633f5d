"""One worker process, as the exporter sees it."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import gpuvitals
from gpuvitals.nvml.messages import (
    HUNG_SECONDS,
    SYSTEM,
    Ask,
    DriverInfo,
    MessageBatch,
    Progress,
    Setup,
    StalledCall,
    frame,
    unframe,
)

_HOPELESS_EXTRA_SECONDS = 10 - HUNG_SECONDS
_CRASHED_GPU = re.compile(r" in gpu_(\d+)$", re.MULTILINE)


class WorkerProcess:
    """The kernel kills the worker when the thread that started it ends. No method here blocks."""

    def __init__(self, setup: Setup, register_fd: int) -> None:
        self.started = time.monotonic()
        self.driver_info: DriverInfo | None = None
        self.asked: dict[int, float] = {}
        """The indexes that have not answered, with when each was asked or last made progress."""
        self.failing: dict[int, float] = {}
        """The indexes whose last answer was a failure, and since when they have failed."""
        self.first_report: float | None = None
        self.calls, self.cpu_seconds = 0, 0.0
        self.progress = Progress({}, [], HUNG_SECONDS, {})
        self._received = bytearray()
        self.socket, theirs = socket.socketpair()
        with theirs:
            reading_end, writing_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
            self._crash_pipe = open(reading_end, "rb", buffering=0)  # noqa: SIM115
            with open(writing_end, "wb"):
                self.popen = _spawn(setup, theirs.fileno(), writing_end, register_fd)
        self.socket.setblocking(False)
        self._send(setup)
        self.ask([SYSTEM])

    def ask(self, indexes: list[int], whole: Sequence[int] = ()) -> list[int]:
        """Returns the indexes that were asked. One that has not answered yet is not asked again."""
        indexes = [index for index in indexes if index not in self.asked]
        if indexes:
            self.asked.update(dict.fromkeys(indexes, time.monotonic()))
            self._send(Ask(indexes, list(whole)))
        return indexes

    def note_progress(self, progress: Progress) -> None:
        self.progress = progress
        for index, moved in progress.moved.items():
            if index in self.asked:
                self.asked[index] = max(self.asked[index], moved)

    def allow_for_pause(self, seconds: float) -> None:
        self.started += seconds
        for times in (self.asked, self.failing):
            times.update({index: since + seconds for index, since in times.items()})

    def stalled_calls(self, now: float) -> list[StalledCall]:
        """The worker's stalled calls, except those that are late because we were both frozen."""
        started_by = now - HUNG_SECONDS / 2
        return [
            call for call in self.progress.stalled if self.asked.get(call.gpu, now) < started_by
        ]

    def note_answer(self, index: int) -> None:
        self.asked.pop(index, None)
        self.failing.pop(index, None)

    def works(self, index: int, now: float) -> bool:
        return index not in self.failing and not self.hangs(index, now)

    def hangs(self, index: int, now: float) -> bool:
        return now - self.asked.get(index, now) > self.progress.hung_seconds

    def is_hopeless(self, index: int, now: float) -> bool:
        patience = self.progress.hung_seconds + _HOPELESS_EXTRA_SECONDS
        return self.trouble_seconds(index, now) > patience

    def trouble_seconds(self, index: int, now: float) -> float:
        """How long the index has been failing, or has made no progress towards an answer."""
        return now - self.failing.get(index, self.asked.get(index, now))

    def receive(self) -> list[MessageBatch] | None:
        """The batches that have arrived, or None once the process has ended."""
        try:
            data = self.socket.recv(65536)
        except BlockingIOError:
            return []
        except OSError:
            return None
        self._received += data
        return unframe(self._received) if data else None

    def crash(self) -> tuple[int | None, str]:
        """The GPU whose thread took the fatal signal, if one did, and Python's dump."""
        dump = (self._crash_pipe.read(16384) or b"").decode(errors="replace")
        match = _CRASHED_GPU.search(dump)
        return int(match[1]) if match else None, dump.strip()

    def kill(self) -> None:
        self.popen.kill()
        self.socket.close()
        self._crash_pipe.close()

    def _send(self, message: object) -> None:
        # A worker that has gone is noticed by `receive`.
        with suppress(OSError):
            self.socket.sendall(frame(message))


def _spawn(setup: Setup, *descriptors: int) -> subprocess.Popen[bytes]:
    # Without `site` it starts sooner and smaller, and finds its modules where we found ours.
    path = [*filter(None, sys.path), os.path.dirname(gpuvitals.__path__[0])]
    return subprocess.Popen(
        [sys.executable, "-S", "-P", "-m", "gpuvitals.nvml.worker", *map(str, descriptors)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=None if setup.shares_stderr else subprocess.DEVNULL,
        pass_fds=descriptors,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(path), "MALLOC_ARENA_MAX": "1"},
        process_group=0,  # Only the exporter should get Ctrl-C. It then ends the worker.
    )
