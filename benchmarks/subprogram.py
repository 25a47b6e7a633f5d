"""Starts, freezes and measures the programs in `programs/`."""

import os
import resource
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path


class Subprogram(subprocess.Popen[str]):
    """A program that answers each line of its input with a line of numbers."""

    def tell(self, *words: object) -> None:
        print(*words, file=self.stdin, flush=True)

    def answer(self) -> list[float]:
        assert self.stdout
        if not (line := self.stdout.readline()):
            raise RuntimeError(f"{self.args!r} ended with status {self.wait()}")
        return [float(word) for word in line.split()]


@contextmanager
def subprogram(
    name: str,
    *arguments: object,
    env: Mapping[str, str],
    under: Sequence[str] = (),
    python: str | Path = sys.executable,
) -> Iterator[Subprogram]:
    command = [*under, python, "-m", f"benchmarks.programs.{name}", *map(str, arguments)]
    pipe = subprocess.PIPE
    with Subprogram(
        command, env={**os.environ, **env}, stdin=pipe, stdout=pipe, text=True
    ) as process:
        yield process


def descendants(pid: int) -> list[int]:
    """The process itself, its children, and so on."""
    family = [pid]
    for parent in family:
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            family += map(int, children.read_text().split())
    return family


@contextmanager
def frozen(pids: list[int]) -> Iterator[None]:
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def children_cpu_seconds() -> float:
    """The CPU time of all the children that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
