"""Looks each process up once, off the sampler's thread."""

import contextlib
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

import structlog

from gpuvitals.programs import UNKNOWN
from gpuvitals.sources.files import read_text
from gpuvitals.sources.users import user_name

log = structlog.get_logger()
_T = TypeVar("_T")

PATIENCE_SECONDS = 0.2
MAX_THREADS = 16

_UID = re.compile(r"^Uid:\s+(\d+)", re.MULTILINE)


class Inspector(Generic[_T]):
    """A cache of facts by PID, which forgets a process when it leaves the GPUs.

    Reading the command line of a process that is stuck in the driver blocks for as long as it is
    stuck. Looking up a user in a directory server can block too. Either one only ties up one thread
    and delays one answer.
    """

    def __init__(self, inspect: Callable[[int], _T]) -> None:
        self._inspect = inspect
        self._asked: set[int] = set()
        self._waiting: deque[int] = deque()
        self._answers: dict[int, _T] = {}
        self._threads: list[threading.Thread] = []
        self.complete = True
        """Whether the last call had an answer for every process."""

    def facts(self, pids: Iterable[int]) -> dict[int, _T]:
        """What is known of these processes. One whose answer is late is left out."""
        wanted = set(pids)
        for pid in self._answers.copy().keys() - wanted:
            del self._answers[pid]
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if len(self._threads) < MAX_THREADS:
            self._waiting.extend(wanted - self._asked)
            self._asked = wanted
            if self._waiting:
                thread = threading.Thread(target=self._work, name="inspector", daemon=True)
                self._threads.append(thread)
                thread.start()
                thread.join(PATIENCE_SECONDS)
        else:
            self._asked &= wanted
        answers = self._answers.copy()
        self.complete = wanted <= answers.keys()
        return answers

    def _work(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                pid = self._waiting.popleft()
                try:
                    self._answers[pid] = self._inspect(pid)
                # Any user can start an odd process, which must not affect the others.
                except Exception:
                    log.exception("cannot look up a process", pid=pid)


def user_of(pid: int, procfs: Path) -> str:
    uid = _UID.search(read_text(f"{procfs}/{pid}/status"))
    return user_name(int(uid[1])) if uid else UNKNOWN
