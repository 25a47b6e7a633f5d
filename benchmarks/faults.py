"""The exporter's slowest scrapes when the driver is slow or hung, beside those when it is well."""

from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.node import running, ticks
from benchmarks.results import Heading, Row, at_most, ratio
from gpuvitals.bench.results import quantile
from rig.exporter import Scrape
from rig.waiting import wait_for

RUNS = 2
SECONDS = 40


def rows() -> Iterator[Row]:
    healthy, slow, hung = _scrape_tails()
    yield Heading("Scrape p99 under a fault", "Faulty", "Healthy")
    yield ratio("5 ms added to every NVML call", "ms", slow, healthy, at_most(2))
    yield ratio("One GPU hangs", "ms", hung, healthy, at_most(2))


def _scrape_tails() -> list[float]:
    """Three exporters at once, scraped in turn. One scrape in ten finds a new snapshot."""
    with ExitStack() as stack:
        nodes = [stack.enter_context(running()) for _ in range(3)]
        _, slow, hung = nodes
        for node in nodes:
            node.seconds_to_first_reading()
        slow.standin.append("latency_us = 5000")
        hung.standin.append("gpu.3.hang = 1")
        wait_for(lambda: Scrape(hung.text()).value("gpu_up", gpu=3) == 0)
        wait_for(
            lambda: (
                Scrape(slow.text()).value("collector_duration_seconds", collector="memory") > 0.005
            )
        )
        times: list[list[float]] = [[] for _ in nodes]
        for tick in ticks(0.1 / len(nodes), SECONDS):
            turn = tick % len(nodes)
            times[turn].append(nodes[turn].scrape_seconds())
    return [quantile(each, 0.99) * 1000 for each in times]
