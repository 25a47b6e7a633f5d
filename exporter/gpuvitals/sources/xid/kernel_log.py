"""Follows /dev/kmsg, or a file in its format, for the NVIDIA driver's reports of faults."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import structlog

from gpuvitals.sources.xid import messages

log = structlog.get_logger()

_RECORD_BYTES = 8192
_READS_PER_REFRESH = 5000
# A security module may audit each refusal, into the very log that we want to read.
_RETRY_REFUSED_SECONDS = 300

_RECORD = re.compile(rb"\d+,(\d{1,20}),(\d{1,20}),[^;]*;((?:NVRM|nvidia-nvswitch|SXid).*)")


class LogLine(NamedTuple):
    sequence: int
    monotonic: float
    message: messages.Message
    text: str
    backlog: bool
    """The line was there before the log was opened."""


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
        """The sequence number of the last line that reported a fault."""

    @property
    def readable(self) -> bool:
        return self._descriptor is not None

    def read(self) -> list[LogLine]:
        """The faults logged since the last call. A log that cannot be read is tried again."""
        found: list[LogLine] = []
        if time.monotonic() < self._retry_at:
            return found
        backlog = not self.caught_up
        try:
            for line in self._lines():
                record = _RECORD.match(line)
                text = record[3].decode(errors="replace") if record else ""
                if record and (message := messages.parse(text)):
                    self.last_sequence, monotonic = int(record[1]), int(record[2]) / 1e6
                    found.append(LogLine(self.last_sequence, monotonic, message, text, backlog))
        except OSError as error:
            self.close()
            if isinstance(error, PermissionError):
                self._retry_at = time.monotonic() + _RETRY_REFUSED_SECONDS
            if not self._warned:
                self._warned = True
                log.warning(
                    "cannot read the kernel log, so SXids, and Xids 79, 119 and 120, may be missed",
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
