"""Child processes that log to a file and are always stopped."""

import os
import re
import socket
import subprocess
import urllib.error
import urllib.request
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rig.waiting import wait_for


class Process:
    def __init__(self, command, log_path, env=None, **options):
        """`env` is added to an environment that holds none of the developer's own settings."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GPUVITALS_")}
        self.log_path = Path(log_path)
        with self.log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                env=inherited | {name: str(value) for name, value in (env or {}).items()},
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options,
            )
        self.pid = self.popen.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, pattern, timeout=60):
        def logged():
            ended = self.popen.poll() is not None
            match = re.search(pattern, self.log)
            if ended and not match:
                raise RuntimeError(f"exit status {self.popen.returncode}:\n{self.log}")
            return match

        return wait_for(logged, timeout, 0.05, f"{pattern!r} in {self.log_path}")

    def children(self):
        """The PIDs of its direct children."""
        return [
            int(stat.parent.name)
            for stat in Path("/proc").glob("[0-9]*/stat")
            if _stat(stat)[1:2] == [str(self.pid)]
        ]

    def stop(self):
        """SIGTERM, then SIGKILL if it must. Returns the exit status."""
        self.popen.terminate()
        try:
            return self.popen.wait(20)
        except subprocess.TimeoutExpired:
            self.popen.kill()
            return self.popen.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


def is_running(pid):
    return _stat(Path(f"/proc/{pid}/stat"))[:1] not in ([], ["Z"])


def _stat(path):
    try:
        return path.read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return []


def free_port():
    """For a server that cannot take port 0 and say which it got."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Reply(NamedTuple):
    status: int
    headers: object
    body: bytes

    @property
    def text(self):
        return self.body.decode()


def fetch(url, headers=None, data=None, context=None, method=None, timeout=30):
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
def _opener(context):
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    return urllib.request.build_opener(*handlers)
