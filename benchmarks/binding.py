"""pynvml's wrappers beside hand-written calls: where would going around them pay?

A figure is the median of 50 alternating rounds, each after a pause of 0.1 s. By hand, a getter's
buffer is made once.
"""

import json
import tempfile
from collections.abc import Iterator

from benchmarks.results import Heading, Row, ratio
from benchmarks.subprogram import subprogram
from rig.standin import StandIn

RUNS = 3


def rows() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        subprogram("wrappers", env=StandIn(folder).env) as run,
    ):
        times = json.loads(run.communicate()[0])
    yield Heading("NVML calls of one refresh of 8 GPUs", "By hand", "pynvml")
    yield ratio("Six getters each, where we use pynvml", "µs", *times["getters"])
    yield ratio("A batch of 20 fields each, where we do not", "µs", *times["fields"])
