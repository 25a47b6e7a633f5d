"""A program from `programs/` that answers each line of its input with a line of numbers."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager


class Subprogram(subprocess.Popen[str]):
    def tell(self, *words: object) -> None:
        print(*words, file=self.stdin, flush=True)

    def answer(self) -> list[float]:
        assert self.stdout
        if not (line := self.stdout.readline()):
            raise RuntimeError(f"{self.args!r} ended with status {self.wait()}")
        return [float(word) for word in line.split()]


@contextmanager
def subprogram(
    name: str, *arguments: object, env: Mapping[str, str], under: Sequence[str] = ()
) -> Iterator[Subprogram]:
    command = [*under, sys.executable, "-m", f"benchmarks.programs.{name}", *map(str, arguments)]
    pipe = subprocess.PIPE
    with Subprogram(
        command, env={**os.environ, **env}, stdin=pipe, stdout=pipe, text=True
    ) as process:
        yield process
