"""Sixteen workers that each poll NVML, against the same workers on `gpuvitals.gpus()`.

It assumes that each worker reads all 8 GPUs ten times a second, and that an NVML call takes 50 µs
of CPU time. An item hashes 2 MiB. CPU time and p99 are at ten items a second for each worker,
counted from when an item was due.
"""

import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks import usage
from benchmarks.node import running
from benchmarks.results import (
    Heading,
    Row,
    at_least,
    at_most,
    ratio,
)
from benchmarks.subprogram import subprogram
from gpuvitals.bench.results import quantile
from rig.standin import StandIn

WORKERS = 16
RUNS = 2
SECONDS = 8
ITEM_INTERVAL = 0.1
DRIVER = ("latency_us = 50", "latency_mode = spin")


class Costs(NamedTuple):
    cpu_ms_per_second: float
    p99_ms: float
    items_per_second: float
    pss_mib: float


def rows() -> Iterator[Row]:
    seed = random.getrandbits(32)
    pairs = zip(_costs("gpuvitals", seed), _costs("pynvml", seed), strict=True)
    both = dict(zip(Costs._fields, pairs, strict=True))
    yield Heading("16 workers that poll", "`gpus()`", "pynvml")
    yield ratio("CPU time per second", "ms", *both["cpu_ms_per_second"], at_most(0.5))
    yield ratio("Items per second, flat out", "", *both["items_per_second"], at_least(1.4))
    yield ratio("p99 of an item", "ms", *both["p99_ms"], at_most(0.7))
    yield ratio("Memory (PSS)", "MiB", *both["pss_mib"], at_most(0.75))


def _costs(kind: str, seed: int) -> Costs:
    """The exporter's time and memory are charged to the workers that need it."""
    with ExitStack() as stack:
        if kind == "gpuvitals":
            node = stack.enter_context(running(*DRIVER))
            node.seconds_to_first_reading()
            env, pids = node.env, node.pids
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            env, pids = StandIn(folder, "h100x8", *DRIVER).env, []
        workers = [
            stack.enter_context(subprogram("polling_worker", kind, env=env)) for _ in range(WORKERS)
        ]
        pids += [worker.pid for worker in workers]

        def latencies(seconds: float, interval: float) -> list[float]:
            start, phases = time.monotonic() + 0.05, random.Random(seed)
            for worker in workers:
                worker.tell(start + phases.uniform(0, interval), seconds, interval)
            return [latency for worker in workers for latency in worker.answer()]

        latencies(1, ITEM_INTERVAL)
        cpu_before = usage.cpu_seconds(pids)
        paced = latencies(SECONDS, ITEM_INTERVAL)
        return Costs(
            cpu_ms_per_second=(usage.cpu_seconds(pids) - cpu_before) / SECONDS * 1000,
            p99_ms=quantile(paced, 0.99) * 1000,
            items_per_second=len(latencies(SECONDS, 0)) / SECONDS,
            pss_mib=usage.pss_mib(pids),
        )
