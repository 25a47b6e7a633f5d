"""A Prometheus that holds a written history, for answers that must be exact."""

import subprocess
from collections import defaultdict

from rig import tools
from rig.prometheus import Prometheus

STEP, LENGTH = 15, 3600
END = 1_700_006_000
"""The history lies within one two-hour block."""


class History:
    def __init__(self):
        self._series = defaultdict(list)

    def add(self, name, value, /, *, since=0, **labels):
        """`value` is a number, or a function of the seconds since the history began."""
        if name not in ("up", "ALERTS") and ":" not in name:
            name = f"gpuvitals_{name}"
        pairs = {"job": "gpuvitals"} | labels
        series = name + "{" + ",".join(f'{key}="{text}"' for key, text in pairs.items()) + "}"
        self._series[name] += [
            f"{series} {value(t) if callable(value) else value} {END - LENGTH + t}\n"
            for t in range(since, LENGTH + 1, STEP)
        ]

    def serve(self, folder, version):
        text = "".join(line for lines in self._series.values() for line in lines)
        (folder / "history").write_text(text + "# EOF\n")
        command = ["tsdb", "create-blocks-from", "openmetrics", folder / "history", folder / "data"]
        subprocess.run([tools.promtool(version), *command], check=True, capture_output=True)
        flags = ["--storage.tsdb.retention.time=100y"]
        return Prometheus(folder, {}, version=version, flags=flags)


def per_second(rate):
    return lambda t: rate * t
