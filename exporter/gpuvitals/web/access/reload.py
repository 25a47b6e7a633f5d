"""Follows the web configuration, and the certificates that it names, as they change."""

import time
from pathlib import Path

import structlog

from gpuvitals.config_file import FilesRead
from gpuvitals.settings import SetupError
from gpuvitals.web.access import config
from gpuvitals.web.access.config import WebConfig

log = structlog.get_logger()

_CHECK_SECONDS = 1


class LiveConfig:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._files: FilesRead = {}
        self._config = config.load(path, self._files)
        self._checked = time.monotonic()
        if not self._config.protections:
            log.warning("the web configuration sets neither TLS nor passwords", file=str(path))

    def current(self) -> WebConfig:
        """The last good configuration."""
        now = time.monotonic()
        if now - self._checked >= _CHECK_SECONDS:
            self._checked = now
            if any(_content(path) != content for path, content in self._files.items()):
                self._reload()
        return self._config

    def _reload(self) -> None:
        self._files = {}
        try:
            fresh = config.load(self._path, self._files)
            # A file that we read while it is empty or half written can be valid YAML, and must not
            # turn the protections off.
            if lost := self._config.protections - fresh.protections:
                raise SetupError(f"turning off {' and '.join(sorted(lost))} needs a restart")
        except SetupError as error:
            log.error("keeping the last good web configuration", error=str(error))
        else:
            self._config = fresh
            log.info("web configuration reloaded", file=str(self._path))


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
