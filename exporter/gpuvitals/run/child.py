"""Runs the command as a child, for when something has to happen after it ends."""

import contextlib
import ctypes
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from gpuvitals.run.program import become

_STOPS = {signal.SIGTTIN, signal.SIGTTOU}  # gunicorn adds and removes workers on these.
_FORWARDED = {
    *_STOPS,
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGABRT,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGTERM,
    signal.SIGWINCH,
}
_INTERRUPTS = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
_AWAITED = {*_FORWARDED, signal.SIGCHLD}
_PR_SET_PDEATHSIG = 1
_BROADCAST_SECONDS = 0.05
"""How long a sender may take to signal every process of the job."""


class Child:
    """The command's process, which waits until `run`. It forks, so create it before any thread."""

    def __init__(self, command: Sequence[str], environ: Mapping[str, str]) -> None:
        self.interrupted_by: int | None = None
        """The last signal that asked the command to end."""
        self.cpu_seconds = 0.0
        """Once it has ended: its own, and that of the processes that it waited for."""
        gate, self._gate = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self._gate)
                # We cannot forward a SIGKILL, so have the kernel kill the command when we die.
                ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
                if os.read(gate, 1):
                    become(command, environ)
            finally:
                os._exit(1)
        os.close(gate)
        # Later threads and processes inherit this, so only `run` ever takes these signals.
        signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it is ignored, the exit code is lost.
        # If the command closes one of these, whoever is at the other end must see it closed.
        with open(os.devnull, "r+b") as null:
            # A stream that was closed from the start is None, and the pipe may have its descriptor
            # number now.
            for stream in filter(None, (sys.stdin, sys.stdout)):
                os.dup2(null.fileno(), stream.fileno())

    def run(self) -> int:
        """Run it to its end. The result is its exit code, or minus the signal that ended it."""
        with contextlib.closing(_SignalProbe()) as probe:
            with contextlib.suppress(BrokenPipeError):
                os.write(self._gate, b".")
            while True:
                if (first := signal.sigwait(_AWAITED)) != signal.SIGCHLD:
                    self._pass_on(first, probe)
                    continue
                ended, status, usage = os.wait4(self.pid, os.WNOHANG)
                if ended:
                    self.cpu_seconds = usage.ru_utime + usage.ru_stime
                    return os.waitstatus_to_exitcode(status)

    def _pass_on(self, first: int, probe: "_SignalProbe") -> None:
        time.sleep(_BROADCAST_SECONDS)
        broadcast = probe.take_signals()
        for number in (first, *_pending()):
            if number in _INTERRUPTS:
                self.interrupted_by = number
            if number not in broadcast:
                os.kill(self.pid, number)
        if broadcast & _STOPS:
            # The terminal has stopped the job, so stop too, for the shell to see it.
            os.kill(os.getpid(), signal.SIGSTOP)


def exit_like(result: int) -> NoReturn:
    """End this process in the way that `Child.run` says the command ended."""
    if result < 0:
        # Our core dump would overwrite the command's.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(-result, signal.SIG_DFL)
        os.kill(os.getpid(), -result)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-result})
    sys.exit(result if result >= 0 else 128 - result)


def _pending() -> Iterator[int]:
    while received := signal.sigtimedwait(_FORWARDED, 0):
        yield received.si_signo


class _SignalProbe:
    """An idle process beside the command. A signal that reaches it has reached the command too.

    Ctrl-C, `timeout`, systemd and Slurm signal every process of a job. Passing those on would
    deliver them twice, and many programs take a second one as an order to stop at once.
    """

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-ISc", "import os; os.read(0, 1)"], stdin=subprocess.PIPE
        )

    def take_signals(self) -> set[int]:
        """The signals that it got since the last call. It blocks them, so they stay pending."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        pending = int(status.partition("ShdPnd:")[2].split()[0], 16)
        if pending:
            self.close()
            self._start()
        return {number for number in _FORWARDED if pending >> (number - 1) & 1}

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
