"""A private folder and the child processes that use it. Neither outlives us, however we end."""

import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import IO, Any, Self

from gpuvitals.settings import Settings, SetupError

_CLEANER = "import os, shutil, sys; os.read(0, 1); shutil.rmtree(sys.argv[1], True)"


def require_pillow() -> None:
    if importlib.util.find_spec("PIL") is None:
        raise SetupError("the reference pipeline needs Pillow: pip install pillow")


class Workspace:
    """A cleaner process removes the folder once we and our children have all closed a pipe."""

    def __init__(self, purpose: str) -> None:
        try:
            self.path = Path(tempfile.mkdtemp(prefix=f"gpuvitals-{purpose}-")).absolute()
        except OSError as error:
            raise SetupError(f"cannot make a temporary folder: {error.strerror}") from None
        self.segments = self.path / "segments"
        self._children: list[subprocess.Popen[str]] = []
        cleaners_end, self._pipe = os.pipe()
        self._cleaner = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _CLEANER, self.path],
            stdin=cleaners_end,
            start_new_session=True,
        )
        os.close(cleaners_end)
        for folder in (self.segments, self.path / "state"):
            folder.mkdir(0o700)

    def settings(self, **others: Any) -> Settings:
        return Settings(pipeline_dir=self.segments, state_dir=self.path / "state", **others)

    def start_python(
        self,
        *arguments: str | Path,
        variables: dict[str, str] | None = None,
        stderr: int | IO[str] = subprocess.STDOUT,
    ) -> "subprocess.Popen[str]":
        """The child must call `end_with_parent`. It is out of the reach of Ctrl-C."""
        # The user's own CUDA and gpuvitals settings are not meant for it.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("GPUVITALS_", "CUDA_", "PYTORCH_", "NCCL_"))
        }
        child = subprocess.Popen(
            [sys.executable, "-P", *arguments],
            env=inherited | {"GPUVITALS_DIR": str(self.segments)} | (variables or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            errors="backslashreplace",
            pass_fds=[self._pipe],
            process_group=0,
        )
        self._children.append(child)
        return child

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            assert child.stdin
            child.stdin.close()
        for child in self._children:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(5)
            child.kill()
            child.wait()
        os.close(self._pipe)
        self._cleaner.wait()


def end_with_parent() -> None:
    """In a child: end, with our own children, when the parent closes our standard input."""

    def watch() -> None:
        os.read(0, 1)
        end_now()

    threading.Thread(target=watch, daemon=True).start()


def end_now() -> None:
    """Ends our process group.

    It avoids SIGKILL, so multiprocessing's tracker can remove its semaphores.
    """
    os.killpg(0, signal.SIGTERM)
