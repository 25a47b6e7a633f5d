"""The real `gpuvitals` process, on loopback, with private folders."""

import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from rig.processes import Process, Reply, fetch
from rig.standin import StandIn
from rig.waiting import wait_for

GPUVITALS = (sys.executable, "-m", "gpuvitals")
PREFIX = "gpuvitals_"


class Scrape:
    """A scrape, read with prometheus_client's parser. Names may leave out the prefix."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._lines: dict[str, list[str]] = defaultdict(list)
        for line in text.split("\n"):
            if line and not line.startswith("#"):
                name = re.match(r"\w+", line)
                assert name, line
                self._lines[name[0]].append(line)

    @property
    def names(self) -> set[str]:
        return set(self._lines)

    def samples(self, name: str, /, **labels: object) -> list[Sample]:
        """The samples (`.labels`, `.value`) that have these labels."""
        # Parsing only what is asked for keeps polling cheap.
        lines = self._lines.get(PREFIX + name) or self._lines.get(name, [])
        return [
            sample
            for family in text_string_to_metric_families("\n".join(lines) + "\n")
            for sample in family.samples
            if all(sample.labels.get(key, "") == str(value) for key, value in labels.items())
        ]

    def value(self, name: str, /, **labels: object) -> float | None:
        """The value of the one series that matches, or None if none does."""
        found = self.samples(name, **labels)
        if len(found) > 1:
            raise LookupError(f"{len(found)} series match {name} {labels}")
        return found[0].value if found else None

    def by(self, label: str, name: str, /, **labels: object) -> dict[str | None, float]:
        """The matching values, by one label."""
        return {sample.labels.get(label): sample.value for sample in self.samples(name, **labels)}


class Exporter(Process):
    """`gpuvitals ARGUMENTS` on a free port: `serve`, or `demo`."""

    # Only `start_serve` sets these.
    pipeline_dir: Path
    state_dir: Path

    def __init__(
        self,
        arguments: Iterable[object],
        folder: str | Path,
        env: Mapping[str, object] | None = None,
        program: Iterable[object] = GPUVITALS,
        **options: Any,
    ) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        # aiohttp loads the machine's certificate authorities, which is a tenth of the start-up.
        unused = {"SSL_CERT_FILE": os.devnull}
        env = {"GPUVITALS_WEB_LISTEN_ADDRESS": "127.0.0.1:0", **unused, **(env or {})}
        super().__init__([*program, *arguments], Path(folder, "exporter.log"), env, **options)
        try:
            self.url = self.wait_for_log(r'(?m)^(?=.*listening).*?(https?://[^\s"]+)')[1]
            self.address = self.url.partition("://")[2]
            wait_for(lambda: fetch(f"http://{self.address}/-/ready").status == 200, interval=0.05)
        except BaseException:
            self.stop()
            raise

    def get(self, path: str, headers: dict[str, str] | None = None, **options: Any) -> Reply:
        return fetch(self.url + path, headers, **options)

    def json(self, path: str) -> Any:
        reply = self.get(path)
        assert reply.status == 200, reply
        return json.loads(reply.body)

    def scrape(self) -> Scrape:
        reply = self.get("/metrics")
        assert reply.status == 200, reply
        return Scrape(reply.text)

    def scrape_until(self, condition: Callable[[Scrape], object], timeout: float = 60) -> Scrape:
        """The first scrape for which `condition(scrape)` holds."""

        def satisfying() -> Scrape | None:
            scrape = self.scrape()
            return scrape if condition(scrape) else None

        return wait_for(satisfying, timeout, what=f"a scrape of {self.url} ({self.log_path})")

    def next_scrape(self, refreshes: int = 1) -> Scrape:
        """A scrape after that many further refreshes."""
        scrape = self.scrape()
        for _ in range(refreshes):
            scrape = self._scrape_after(scrape)
        return scrape

    def _scrape_after(self, earlier: Scrape) -> Scrape:
        last = earlier.value("last_refresh_timestamp_seconds")
        return self.scrape_until(lambda new: new.value("last_refresh_timestamp_seconds") != last)


def private_paths(folder: str | Path) -> dict[str, str]:
    """Variables that keep a command away from the machine's own folders, log and sockets."""
    folder = Path(folder)
    return {
        "GPUVITALS_DIR": str(folder / "segments"),
        "GPUVITALS_STATE_DIR": str(folder / "state"),
        "GPUVITALS_PATH_KMSG": str(folder / "kmsg"),
        "GPUVITALS_PATH_SYSFS": str(folder / "sys"),
        "GPUVITALS_PATH_DEVFS": str(folder / "dev"),
        "GPUVITALS_KUBELET_SOCKET": str(folder / "kubelet.sock"),
        "GPUVITALS_KUBELET_POD_LOGS_DIR": str(folder / "pods"),
        "GPUVITALS_SLURM_JOBS_DIR": str(folder / "slurm-jobs"),
    }


def start_serve(
    folder: str | Path,
    *flags: str,
    standin: StandIn | None = None,
    env: dict[str, str] | None = None,
    **options: Any,
) -> Exporter:
    """`gpuvitals serve`. Starting it again on the same folder is a restart.

    An application reports to it when its GPUVITALS_DIR is the result's `pipeline_dir`.
    """
    env = private_paths(folder) | (standin.env if standin else {}) | (env or {})
    exporter = Exporter(["serve", *flags], folder, env, **options)
    exporter.pipeline_dir = Path(env["GPUVITALS_DIR"])
    exporter.state_dir = Path(env["GPUVITALS_STATE_DIR"])
    return exporter
