"""The `program` label: the script or module that a process runs, never its interpreter.

The exporter names other processes with this and the client names its own, so that the series of
both join. The client imports it, so it needs the standard library only.
"""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

UNKNOWN = "unknown"
MAX_LENGTH = 64

_PYTHON = re.compile(r"(python|pypy)[\d.]*[a-z]?")
# Options may be run together, as in -um; the first that takes a value ends the cluster.
_PYTHON_OPTION = re.compile(r"-[^cmWX]*([cmWX])(.*)", re.DOTALL)
_OTHER_INTERPRETER = re.compile(r"(ba|da|z)?sh|node|julia|ruby|perl|Rscript|java")
_SCRIPT = re.compile(r"\S+\.(sh|[cm]?js|ts|jl|rb|pl|R|jar)")
_WORKER = re.compile(r"(import sys; )?from multiprocessing\.|(from )?joblib\.externals\.loky\.")
"""The start of the code or the module that multiprocessing and joblib run in their helpers."""
_MAX_ANCESTORS = 16
_LAUNCHERS = {
    *("torchrun", "torch.distributed.run", "torch.distributed.launch", "ft_launcher"),
    *("accelerate", "accelerate.commands.launch", "deepspeed", "deepspeed.launcher.launch"),
}


def program_name(argv: Sequence[str]) -> str | None:
    """The name for a command line, or None if it is empty or belongs to a spawned worker."""
    if not argv or not argv[0]:
        return None
    if len(argv) == 1 and " " in argv[0]:
        # A title, as setproctitle leaves it: "gunicorn: worker [app]", "[celeryd: w@host]".
        return program_name(argv[0].split())
    command = os.path.basename(argv[0])
    if _PYTHON.fullmatch(command):
        return _python_program(argv[1:])
    if _OTHER_INTERPRETER.fullmatch(command):
        command = next((os.path.basename(a) for a in argv[1:] if _SCRIPT.fullmatch(a)), command)
    return _label(command.strip("[:") or command)


def program_of(pid: int | str, procfs: Path = Path("/proc")) -> str:
    """The program of a process. A multiprocessing worker has the name of the one it works for."""
    return next(filter(None, map(program_name, command_lines(pid, procfs))), UNKNOWN)


def command_lines(pid: int | str, procfs: Path) -> Iterator[list[str]]:
    """The command line of a process, then of each ancestor, as far as they can be read."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        for _ in range(_MAX_ANCESTORS):
            with open(f"{procfs}/{pid}/cmdline", "rb", buffering=0) as file:
                text = file.read(4096).decode(errors="replace").rstrip("\0")
            if not text:
                return
            yield text.split("\0")
            with open(f"{procfs}/{pid}/stat", "rb", buffering=0) as file:
                pid = int(file.read(1024).rpartition(b")")[2].split()[1])


def own_program() -> str:
    """The program of this process, as the exporter would name it."""
    name = program_of("self")
    if name == UNKNOWN:
        argv = [os.fsencode(word).decode(errors="replace") for word in sys.orig_argv]
        return program_name(argv) or UNKNOWN
    return name


@functools.cache
def is_launcher() -> bool:
    """Whether this process only starts the ranks of a distributed job, and waits for them."""
    return own_program() in _LAUNCHERS


def _python_program(arguments: Sequence[str]) -> str | None:
    words = iter(arguments)
    for word in words:
        if word == "-":
            break
        if word == "--check-hash-based-pycs":
            next(words, None)
        elif not word.startswith("-"):
            return _label(_script_name(word))
        elif not word.startswith("--") and (option := _PYTHON_OPTION.match(word)):
            value = option[2] or next(words, "")
            if option[1] in "mc" and _WORKER.match(value):
                return None
            if option[1] in "mc":
                return _label(value) if option[1] == "m" else "inline"
    return "interactive"


def _script_name(path: str) -> str:
    folder, name = os.path.split(path.rstrip("/"))
    return os.path.basename(folder) or name if name == "__main__.py" else name


def _label(name: str) -> str:
    return name[:MAX_LENGTH] or UNKNOWN
