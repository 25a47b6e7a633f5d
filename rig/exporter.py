"""The real `gpuvitals` process, on loopback, with private folders."""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from rig.processes import Process, fetch
from rig.waiting import wait_for

GPUVITALS = (sys.executable, "-m", "gpuvitals")
PREFIX = "gpuvitals_"


class Scrape:
    """A scrape, read with prometheus_client's parser. Names may leave out the prefix."""

    def __init__(self, text):
        self.text = text
        self._lines = defaultdict(list)
        for line in text.split("\n"):
            if line and not line.startswith("#"):
                self._lines[re.match(r"\w+", line)[0]].append(line)

    @property
    def names(self):
        return set(self._lines)

    def samples(self, name, /, **labels):
        """The samples (`.labels`, `.value`) that have these labels."""
        # Parsing only what is asked for keeps polling cheap.
        lines = self._lines.get(PREFIX + name) or self._lines.get(name, [])
        return [
            sample
            for family in text_string_to_metric_families("\n".join(lines) + "\n")
            for sample in family.samples
            if all(sample.labels.get(key, "") == str(value) for key, value in labels.items())
        ]

    def value(self, name, /, **labels):
        """The value of the one series that matches, or None if none does."""
        found = self.samples(name, **labels)
        if len(found) > 1:
            raise LookupError(f"{len(found)} series match {name} {labels}")
        return found[0].value if found else None

    def by(self, label, name, /, **labels):
        """The matching values, by one label."""
        return {sample.labels.get(label): sample.value for sample in self.samples(name, **labels)}


class Exporter(Process):
    """`gpuvitals ARGUMENTS` on a free port: `serve`, or `demo`."""

    def __init__(self, arguments, folder, env=None, program=GPUVITALS, **options):
        Path(folder).mkdir(parents=True, exist_ok=True)
        env = {"GPUVITALS_WEB_LISTEN_ADDRESS": "127.0.0.1:0"} | (env or {})
        super().__init__([*program, *arguments], Path(folder, "exporter.log"), env, **options)
        try:
            self.url = self.wait_for_log(r'(?m)^(?=.*listening).*?(https?://[^\s"]+)')[1]
            self.address = self.url.partition("://")[2]
            wait_for(lambda: fetch(f"http://{self.address}/-/ready").status == 200, interval=0.05)
        except BaseException:
            self.stop()
            raise

    def get(self, path, headers=None, **options):
        return fetch(self.url + path, headers, **options)

    def json(self, path):
        reply = self.get(path)
        assert reply.status == 200, reply
        return json.loads(reply.body)

    def scrape(self):
        reply = self.get("/metrics")
        assert reply.status == 200, reply
        return Scrape(reply.text)

    def scrape_until(self, condition, timeout=60):
        """The first scrape for which `condition(scrape)` holds."""

        def satisfying():
            scrape = self.scrape()
            return scrape if condition(scrape) else None

        return wait_for(satisfying, timeout, what=f"a scrape of {self.url} ({self.log_path})")

    def next_scrape(self, refreshes=1):
        """A scrape after that many further refreshes."""
        scrape = self.scrape()
        for _ in range(refreshes):
            last = scrape.value("last_refresh_timestamp_seconds")
            scrape = self.scrape_until(
                lambda new, last=last: new.value("last_refresh_timestamp_seconds") != last
            )
        return scrape


def private_paths(folder):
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
    }


def start_serve(folder, *flags, standin=None, env=None, **options):
    """`gpuvitals serve`. Starting it again on the same folder is a restart.

    An application reports to it when its GPUVITALS_DIR is the result's `pipeline_dir`.
    """
    env = private_paths(folder) | (standin.env if standin else {}) | (env or {})
    exporter = Exporter(["serve", *flags], folder, env, **options)
    exporter.pipeline_dir = Path(env["GPUVITALS_DIR"])
    exporter.state_dir = Path(env["GPUVITALS_STATE_DIR"])
    return exporter
