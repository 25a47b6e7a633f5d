"""Runs the command in place of this process, so it keeps our PID, signals and exit status."""

import contextlib
import errno
import os
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

# The shell's codes.
CANNOT_EXECUTE = 126
NOT_FOUND = 127


def become(command: Sequence[str], environ: Mapping[str, str]) -> NoReturn:
    """Replace this process with the command, or end it as a shell would if that fails."""
    # Python ignores these two as it starts, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environ)
    except OSError as error:
        say(f"gpuvitals: cannot run {command[0]!r}: {_cause(command[0], error)}\n")
        os._exit(NOT_FOUND if error.errno == errno.ENOENT else CANNOT_EXECUTE)


def say(text: str) -> None:
    """Standard error may be closed, or its reader gone. Neither may change the exit code."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            os.write(sys.stderr.fileno(), text.encode(sys.stderr.encoding, "replace"))


def _cause(name: str, error: OSError) -> str:
    if error.errno == errno.ENOENT and shutil.which(name):
        return "the interpreter on its first line does not exist"
    cause = "command not found" if error.errno == errno.ENOENT else str(error.strerror).lower()
    if name.endswith(".py") and os.path.isfile(name):
        return f"{cause}; put `python` before it"
    return cause


def isolating_flag(command: Sequence[str]) -> str | None:
    """The option, if any, with which this command tells Python to skip our start-up code."""
    if not os.path.basename(command[0]).startswith("python"):
        return None
    words = iter(command[1:])
    for word in words:
        if not word.startswith("-") or word in ("-", "--"):
            break
        for position, letter in enumerate("" if word.startswith("--") else word[1:], start=2):
            if letter in "EIS":
                return f"-{letter}"
            if letter in "cm":
                return None
            if letter in "WX":  # Its value is the rest of this word, or the next one.
                if position == len(word):
                    next(words, None)
                break
    return None
