"""The client's calls, beside prometheus_client's multiprocess mode and pynvml.

A figure is the median of 25 alternating rounds. prometheus_client writes to shared memory and has
its default buckets, and our stage has two objectives. "Around a real resize" is the timer's own
time when the work has emptied the CPU's caches. The median is that of an item which is no sample,
so the mean has a row too. pynvml reads the values of `gpus()` with seven calls for each GPU. "Ten
times a second" is a mean, so that it includes each new snapshot.
"""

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
    yield ratio("… and its mean, with the items that are samples", "µs", *times["cold_mean"])
    yield Heading("Reading 8 GPUs", "`gpus()`", "pynvml")
    yield ratio("In a loop", "µs", *times["gpus"], target=at_most(0.1))
    yield ratio("Ten times a second", "µs", *times["paced_gpus"], target=at_most(0.1))
