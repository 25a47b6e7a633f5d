"""Follows /dev/kmsg, or a file in its format, for the lines that report an Xid."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import structlog

log = structlog.get_logger()

FALLEN_OFF_THE_BUS = 79
_RECORD_BYTES = 8192
_READS_PER_REFRESH = 5000
# A security module may audit each refusal, into the very log that we want to read.
_RETRY_REFUSED_SECONDS = 300

# The patterns are anchored at the start of the message, so that a process name or other quoted text
# cannot match them.
_HEADER = rb"\d+,(?P<sequence>\d{1,20}),(?P<microseconds>\d{1,20}),[^;]*;NVRM: "
_ADDRESS = rb"(?P<address>[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})"
_XID = re.compile(_HEADER + rb"Xid \((?:PCI:)?" + _ADDRESS + rb"[^)]*\): (?P<code>\d{1,5})\b")
_LOST = re.compile(_HEADER + rb"(?:The NVIDIA )?GPU (?:at )?" + _ADDRESS + rb".*fallen off the bus")


class LoggedXid(NamedTuple):
    sequence: int
    monotonic: float
    address: str
    code: int
    implied: bool
    """The line only says that the GPU has fallen off the bus. A true Xid line may come too."""
    backlog: bool
    """The line was there before the log was opened."""


def pci_address(bus_id: str) -> str:
    """NVML's 00000000:3B:00.0 as the kernel's Xid lines have it: 0000:3b:00."""
    domain, _, rest = bus_id.lower().partition(".")[0].partition(":")
    return f"{domain.lstrip('0'):0>4}:{rest}" if rest else ""


class KernelLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._unfinished = b""
        self._warned = False
        self._retry_at = 0.0
        self.caught_up = False
        """The backlog has been read, so what comes now is new."""
        self.last_sequence = -1
        """The sequence number of the last Xid line read."""

    @property
    def readable(self) -> bool:
        return self._descriptor is not None

    def read(self) -> list[LoggedXid]:
        """The Xids logged since the last call. A log that cannot be read is tried again."""
        found: list[LoggedXid] = []
        if time.monotonic() < self._retry_at:
            return found
        backlog = not self.caught_up
        try:
            for line in self._lines():
                if b"NVRM" in line and (xid := _parse(line, backlog)):
                    found.append(xid)
                    self.last_sequence = xid.sequence
        except OSError as error:
            self.close()
            if isinstance(error, PermissionError):
                self._retry_at = time.monotonic() + _RETRY_REFUSED_SECONDS
            if not self._warned:
                self._warned = True
                log.warning(
                    "cannot read the kernel log, so Xids 79, 119 and 120 may be missed",
                    path=str(self._path),
                    error=error.strerror,
                )
        return found

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = None
        self._unfinished = b""
        self.caught_up = False

    def _lines(self) -> Iterator[bytes]:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        for _ in range(_READS_PER_REFRESH):
            try:
                data = os.read(self._descriptor, _RECORD_BYTES)
            except BrokenPipeError:
                continue  # The ring has overwritten records; the next read gives the oldest left.
            except BlockingIOError:
                data = b""
            if not data:
                self.caught_up = True
                return
            *lines, rest = (self._unfinished + data).split(b"\n")
            self._unfinished = rest[:_RECORD_BYTES]
            yield from lines


def _parse(line: bytes, backlog: bool) -> LoggedXid | None:
    match = _XID.match(line) or _LOST.match(line)
    if not match:
        return None
    implied = match.re is _LOST
    return LoggedXid(
        int(match["sequence"]),
        int(match["microseconds"]) / 1e6,
        pci_address(match["address"].decode()),
        FALLEN_OFF_THE_BUS if implied else int(match["code"]),
        implied,
        backlog,
    )
