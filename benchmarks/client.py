"""The client's calls, beside prometheus_client's multiprocess mode and pynvml."""

import json
import tempfile
from collections.abc import Iterator

from benchmarks.node import running
from benchmarks.results import Heading, Row, at_most, ratio
from benchmarks.subprogram import subprogram

RUNS = 3


def rows() -> Iterator[Row]:
    with running() as node, tempfile.TemporaryDirectory(dir="/dev/shm") as multiprocess:
        node.seconds_to_first_reading()
        with subprogram(
            "calls", env=node.env | {"PROMETHEUS_MULTIPROC_DIR": multiprocess}
        ) as calls:
            times = json.loads(calls.communicate()[0])
    yield Heading("Client", "gpuvitals", "prometheus_client")
    yield ratio("`observe()`", "µs", *times["observe"], target=at_most(0.2))
    yield ratio("`with stage.time()`", "µs", *times["time"], target=at_most(0.45))
    yield ratio("… around a real resize", "µs", *times["cold_time"], target=at_most(1))
    yield Heading("Reading 8 GPUs", "`gpus()`", "pynvml")
    yield ratio("In a loop", "µs", *times["gpus"], target=at_most(0.1))
    yield ratio("Ten times a second", "µs", *times["paced_gpus"], target=at_most(0.1))
