"""Asks the kubelet who has which device, on a thread of its own, so that no reading waits for it.

It is asked every tenth refresh interval, and at least every 10 s. A call that takes 5 s has failed.
The last answer is served until six calls in a row have failed.
"""

import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import structlog

from gpuvitals.sources.files import list_folder
from gpuvitals.sources.workloads.devices import Allocation

log = structlog.get_logger()

TIMEOUT_SECONDS = 5.0
FAILURES_TO_FORGET = 6


class Pods(NamedTuple):
    allocations: tuple[Allocation, ...]
    names: Mapping[str, tuple[str, str]]
    """Namespace and name by pod UID, which is all that a process's cgroup has."""


NO_PODS = Pods((), {})


class Kubelet:
    """`pods` keeps its value through a restart of the kubelet, but is emptied if failures go on."""

    def __init__(self, socket: Path, pod_logs: Path, period: float) -> None:
        self.pods = NO_PODS
        self.up: bool | None = None
        """None if the socket has never existed, which means that this is not a Kubernetes node."""
        self._socket = socket
        self._pod_logs = pod_logs
        self._period = period
        self._failures = 0
        self._stopping = threading.Event()
        threading.Thread(target=self._run, name="kubelet", daemon=True).start()

    def close(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        while True:
            if self.up is not None or os.path.exists(self._socket):
                self._poll()
            if self._stopping.wait(self._period):
                return

    def _poll(self) -> None:
        try:
            from gpuvitals.sources.workloads.pod_resources import list_allocations

            self.pods = Pods(list_allocations(self._socket, TIMEOUT_SECONDS), self._pod_names())
        except ImportError as error:
            self._fail(f"{error}: pip install grpcio")
        except Exception as error:  # Whatever the kubelet answers, the exporter must keep running.
            self._fail(str(error))
        else:
            self.up, self._failures = True, 0

    def _fail(self, reason: str) -> None:
        if not self._failures:
            log.warning("cannot ask the kubelet for pods", socket=str(self._socket), error=reason)
        self.up = False
        self._failures += 1
        if self._failures >= FAILURES_TO_FORGET:
            self.pods = NO_PODS

    def _pod_names(self) -> dict[str, tuple[str, str]]:
        """The API has no UIDs, but the kubelet names each pod's log folder NAMESPACE_NAME_UID."""
        folders = (name.split("_") for name in list_folder(str(self._pod_logs)) or ())
        return {parts[2]: (parts[0], parts[1]) for parts in folders if len(parts) == 3}
