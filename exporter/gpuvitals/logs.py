"""The exporter's log: one line an event, on standard error."""

import logging
import os
import select
import sys
import threading
from typing import TextIO, cast

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from gpuvitals.text import printable

LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "error": logging.ERROR,
}
_PATIENCE_MILLISECONDS = 200


class _LossyStderr:
    """Drops the lines that cannot be written, so that logging never fails or blocks its caller."""

    def __init__(self) -> None:
        # sys.stderr is None if we were started with it closed, and another file may have its
        # descriptor number now.
        self._descriptor = sys.stderr.fileno() if sys.stderr else os.open(os.devnull, os.O_WRONLY)
        self._poll = select.poll()
        self._poll.register(self._descriptor, select.POLLOUT)
        self._lock = threading.Lock()
        self._failing = self._mid_line = False

    def write(self, text: str) -> None:
        with self._lock:
            data = b"\n" * self._mid_line + text.encode(errors="backslashreplace")
            # Wait for a slow reader. If it has stopped reading, wait only the first time.
            while data and self._poll.poll(0 if self._failing else _PATIENCE_MILLISECONDS):
                try:
                    # A pipe that is ready takes this much without blocking.
                    written = os.write(self._descriptor, data[: select.PIPE_BUF])
                except OSError:
                    break
                self._mid_line, data = not data[:written].endswith(b"\n"), data[written:]
            self._failing = bool(data)

    def flush(self) -> None:
        """Nothing is buffered."""


def configure(level: str, format: str) -> None:
    """Libraries' records go the same way as ours."""
    common: list[Processor] = [
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.stdlib.add_log_level,
        structlog.processors.format_exc_info,
        structlog.processors.EventRenamer("msg"),
    ]
    if format == "json":
        common.append(structlog.processors.JSONRenderer())
    else:
        common += [
            _escape_control_characters,
            structlog.processors.LogfmtRenderer(
                key_order=["time", "level", "msg"], bool_as_flag=False
            ),
        ]
    stream = cast(TextIO, _LossyStderr())
    structlog.configure(
        processors=common,
        wrapper_class=structlog.make_filtering_bound_logger(LEVELS[level]),
        logger_factory=structlog.WriteLoggerFactory(stream),
    )
    handler = logging.StreamHandler(stream)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *common]
        )
    )
    logging.basicConfig(handlers=[handler], level=max(LEVELS[level], logging.INFO), force=True)
    logging.captureWarnings(True)


def _escape_control_characters(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    return {
        key: value if isinstance(value, int | float) else printable(str(value))
        for key, value in event.items()
    }
