"""Child processes that log to a file and are always stopped."""

import contextlib
import os
import re
import signal
import socket
import ssl
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterable, Iterator, Mapping
from email.message import Message
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

from rig.waiting import wait_for

ON_LOOPBACK = ("unshare", "-rn", "sh", "-c", 'PATH=$PATH:/sbin ip link set lo up && exec "$@"', "-")
"""Gives a command a network that has loopback alone. PyTorch's store listens on every interface."""


class Process:
    def __init__(
        self,
        command: Iterable[object],
        log_path: str | Path,
        env: Mapping[str, object] | None = None,
        **options: Any,
    ) -> None:
        """`env` is added to an environment that holds none of the developer's own settings."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GPUVITALS_")}
        self.log_path = Path(log_path)
        with self.log_path.open("wb") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.popen: subprocess.Popen[Any] = subprocess.Popen(
                [str(word) for word in command],
                env=inherited | {name: str(value) for name, value in (env or {}).items()},
                **streams | options,
            )
        self.pid = self.popen.pid

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, pattern: str, timeout: float = 60) -> re.Match[str]:
        def logged() -> re.Match[str] | None:
            ended = self.popen.poll() is not None
            match = re.search(pattern, self.log)
            if ended and not match:
                raise RuntimeError(f"exit status {self.popen.returncode}:\n{self.log}")
            return match

        return wait_for(logged, timeout, 0.05, f"{pattern!r} in {self.log_path}")

    def children(self) -> list[int]:
        """The PIDs of its direct children."""
        return _children(self.pid)

    def stop(self) -> int:
        """SIGTERM, then SIGKILL if it must. Returns the exit status."""
        self.popen.terminate()
        try:
            return self.popen.wait(20)
        except subprocess.TimeoutExpired:
            self.popen.kill()
            return self.popen.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


@contextlib.contextmanager
def process_tree(
    command: Iterable[object], log: Path, env: Mapping[str, object]
) -> Iterator[Process]:
    """Kills all that the command started: its orphans, and children in sessions of their own."""
    process = Process(command, log, env, cwd=log.parent, start_new_session=True)
    try:
        yield process
    finally:
        family = [process.pid]
        for pid in family:
            family += _children(pid)
        for pid in family:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
        process.popen.wait()


def _children(pid: int) -> list[int]:
    stats = Path("/proc").glob("[0-9]*/stat")
    return [int(stat.parent.name) for stat in stats if _stat(stat)[1:2] == [str(pid)]]


def is_running(pid: int | str) -> bool:
    return _stat(Path(f"/proc/{pid}/stat"))[:1] not in ([], ["Z"])


def _stat(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return []


def free_port() -> int:
    """For a server that cannot take port 0 and say which it got.

    A closed connection holds the port for a minute, in which the kernel gives it to nobody else.
    A server that asks for it by number, with SO_REUSEADDR, still gets it.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(listener.getsockname()):
            listener.accept()[0].close()
        return int(listener.getsockname()[1])


class Reply(NamedTuple):
    status: int
    headers: Message
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()


def fetch(
    url: str,
    headers: dict[str, str] | None = None,
    data: bytes | None = None,
    context: ssl.SSLContext | None = None,
    method: str | None = None,
    timeout: float = 30,
) -> Reply:
    """Any status is a reply, and no proxy is asked."""
    opener = _opener(context)
    request = urllib.request.Request(url, data, headers or {}, method=method)
    try:
        response = opener.open(request, timeout=timeout)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return Reply(response.status, response.headers, response.read())


@cache
def _opener(context: ssl.SSLContext | None) -> urllib.request.OpenerDirector:
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    return urllib.request.build_opener(*handlers)
