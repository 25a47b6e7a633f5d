"""The exporter's own version, age and cost."""

import platform
import resource
import time

from gpuvitals import __version__
from gpuvitals.catalog import exporter
from gpuvitals.settings import Settings
from gpuvitals.sources.source import Draft


class ExporterSource:
    collector = None

    def __init__(self, settings: Settings) -> None:
        simulated = "true" if settings.simulation else ""
        self._build = (__version__, platform.python_version(), simulated)
        self._started = time.time()
        self._interval = settings.interval

    def read(self, draft: Draft) -> None:
        draft.set(exporter.BUILD_INFO, self._build, 1)
        draft.set(exporter.START_TIME, (), self._started)
        draft.set(exporter.LAST_REFRESH, (), draft.timestamp)
        draft.set(exporter.REFRESH_INTERVAL, (), self._interval)
        draft.set(exporter.CPU, ("exporter",), time.process_time())
        draft.set(exporter.RESIDENT_MEMORY, ("exporter",), resident_bytes("self"))

    def close(self) -> None:
        pass


def resident_bytes(pid: int | str) -> int:
    """Reads the real /proc, because our own processes are there wherever the host's is mounted."""
    with open(f"/proc/{pid}/statm", "rb", buffering=0) as file:
        return int(file.read(128).split()[1]) * resource.getpagesize()
