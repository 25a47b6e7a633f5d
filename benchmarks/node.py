"""An exporter, ours or the peer, on a stand-in node that is scraped as Prometheus would."""

import gzip
import http.client
import itertools
import os
import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import usage
from rig.exporter import GPUVITALS, private_paths
from rig.processes import Process, free_port
from rig.standin import StandIn
from rig.waiting import wait_for

HEADERS = {
    "Accept": "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5",
    "Accept-Encoding": "gzip",
}
PEER = (
    Path(os.environ.get("PEER_VENV", ".venv-peer"), "bin", "python").absolute(),
    Path(__file__).parent / "programs" / "nvitop_on_loopback.py",
)


class Node:
    def __init__(self, folder: Path, lines: tuple[str, ...], flags: tuple[str, ...], peer: bool):
        self.folder = folder
        self.standin = StandIn(folder, "h100x8", *lines)
        self.env = private_paths(folder) | self.standin.env
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/metrics"
        self._connection = self.connect()
        self._random = random.Random(0)
        self._reading = b"gpu_temperature_C{" if peer else b"gpuvitals_gpu_temperature_celsius{"
        self._profile = self.standin.state_path.read_text()
        (folder / "kmsg").touch()
        ours = [*GPUVITALS, "serve", f"--web.listen-address=127.0.0.1:{self.port}"]
        command = [*PEER, "--port", self.port] if peer else ours
        self.started = time.perf_counter()
        self.process = Process([*command, *flags], folder / "exporter.log", self.env)

    @property
    def pids(self) -> list[int]:
        return usage.family(self.process)

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)

    def scrape(
        self, connection: http.client.HTTPConnection | None = None, query: str = ""
    ) -> bytes:
        """The compressed body. The connection is kept if the server allows it."""
        connection = connection or self._connection
        try:
            connection.request("GET", f"/metrics{query}", headers=HEADERS)
            with connection.getresponse() as response:
                body = response.read()
        except OSError:
            connection.close()
            raise
        if response.status != 200:
            raise ConnectionError(f"status {response.status}: {body!r}")
        return body

    def text(self) -> str:
        return gzip.decompress(self.scrape()).decode()

    def scrape_seconds(self, query: str = "") -> float:
        started = time.perf_counter()
        self.scrape(query=query)
        return time.perf_counter() - started

    def seconds_to_first_reading(self) -> float:
        wait_for(lambda: self._reading in gzip.decompress(self.scrape()), interval=0.02)
        return time.perf_counter() - self.started

    def vary(self, gpus: int = 8) -> None:
        """Changes the readings as a working GPU would, so that caches do not look too good."""
        ranges = {
            "util_gpu": (60, 100),
            "util_memory": (10, 60),
            "memory_used_mib": (19000, 21000),
            "temperature": (55, 70),
            "temperature_memory": (50, 65),
            "temperature_margin": (15, 30),
            "power_mw": (500_000, 690_000),
            "clock_sm": (1700, 1980),
            "gpm_sm": (60, 99),
            "gpm_tensor": (30, 70),
            "gpm_dram": (10, 60),
        }
        lines = (
            f"gpu.{gpu}.{key} = {self._random.randint(*bounds)}\n"
            for gpu in range(gpus)
            for key, bounds in ranges.items()
        )
        # Replaced and not appended to, or the stand-in's own parsing would grow with time.
        draft = self.folder / "draft.state"
        draft.write_text(self._profile + "".join(lines))
        draft.rename(self.standin.state_path)


@contextmanager
def running(*lines: str, flags: tuple[str, ...] = (), peer: bool = False) -> Iterator[Node]:
    """`lines` are added to the stand-in's profile."""
    folder = Path(tempfile.mkdtemp(prefix="gpuvitals-bench-", dir="/dev/shm"))
    try:
        node = Node(folder, lines, flags, peer)
        with node.process:
            yield node
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def ticks(interval: float, seconds: float) -> Iterator[int]:
    """Counts at a steady rate, and returns when the last interval has passed."""
    started = time.monotonic()
    for tick in itertools.count():
        time.sleep(max(started + tick * interval - time.monotonic(), 0))
        if tick * interval >= seconds:
            return
        yield tick
