"""The exporter beside nvitop-exporter, and beside itself when the driver is slow or hung."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

from benchmarks import usage
from benchmarks.node import HEADERS, Node, running, ticks
from benchmarks.results import Row, absolute, at_least, at_most, heading, medians, ratio
from gpuvitals.bench.results import quantile
from rig import tools
from rig.exporter import Scrape
from rig.waiting import wait_for

GPUS = 8
ROUNDS = 3
WARM_UP_SECONDS = 3
SLOW_TIER_SECONDS = 25
MOVING_SECONDS = 10
# It sits in one NVML call, inside which the stand-in wakes every 50 ms to look at its file.
EVENT_THREAD = "events"


class Steady(NamedTuple):
    cpu_ms_per_second: float
    own_cpu_ms_per_second: float
    scrape_ms: float
    calls_per_gpu: float


class Costs(NamedTuple):
    start_seconds: float
    series: float
    pss_mib: float
    scrapes_per_second: float


def rows() -> Iterator[Row]:
    rounds = [(_measure(peer=False), _measure(peer=True)) for _ in range(ROUNDS)]
    costs, still, moving = (
        medians([(ours[part], peer[part]) for ours, peer in rounds]) for part in range(3)
    )
    yield heading("Exporter", "gpuvitals", "nvitop-exporter")
    yield Row("Series", *(f"{count:,}" for count in costs["series"]))
    yield ratio("CPU time per second", "ms", *still["cpu_ms_per_second"], at_most(0.15))
    yield ratio("… less the stand-in's event polling", "ms", *still["own_cpu_ms_per_second"])
    yield ratio("… and with every reading moving", "ms", *moving["own_cpu_ms_per_second"])
    yield ratio("Median scrape of a new snapshot", "ms", *still["scrape_ms"], at_most(0.15))
    yield ratio("… with every reading moving", "ms", *moving["scrape_ms"])
    yield ratio("Scrapes per second", "", *costs["scrapes_per_second"], at_least(150))
    yield absolute("NVML calls per GPU per refresh", "", *still["calls_per_gpu"], at_most(10))
    yield absolute("Memory (PSS)", "MiB", *costs["pss_mib"], at_most(64))
    yield absolute("Start to first GPU reading", "s", *costs["start_seconds"], at_most(1.5))

    healthy, slow, hung = _scrape_tails()
    yield heading("Scrape p99 under a fault", "Faulty", "Healthy")
    yield ratio("5 ms added to every NVML call", "ms", slow, healthy, at_most(2))
    yield ratio("One GPU hangs", "ms", hung, healthy, at_most(2))


def _measure(*, peer: bool) -> tuple[Costs, Steady, Steady]:
    with running(peer=peer) as node:
        start_seconds = node.seconds_to_first_reading()
        for _ in ticks(1, WARM_UP_SECONDS):
            node.scrape()
        still = _steady(node, SLOW_TIER_SECONDS, moving=False)
        moving = _steady(node, MOVING_SECONDS, moving=True)
        series = len(re.findall(r"(?m)^\w", node.text()))
        costs = Costs(start_seconds, series, usage.pss_mib(node.pids), _wrk(node, strict=not peer))
        return costs, still, moving


def _steady(node: Node, seconds: int, *, moving: bool) -> Steady:
    pids = node.pids
    node.standin.calls(reset=True)
    cpu_before = usage.cpu_seconds(pids)
    polling_before = usage.thread_cpu_seconds(pids, EVENT_THREAD)
    scrapes = []
    for _ in ticks(1, seconds):
        scrapes.append(node.scrape_seconds())
        if moving:
            node.vary()
    cpu = usage.cpu_seconds(pids) - cpu_before
    polling = usage.thread_cpu_seconds(pids, EVENT_THREAD) - polling_before
    return Steady(
        cpu_ms_per_second=cpu / seconds * 1000,
        own_cpu_ms_per_second=(cpu - polling) / seconds * 1000,
        scrape_ms=median(scrapes) * 1000,
        calls_per_gpu=node.standin.calls()["total"] / GPUS / seconds,
    )


def _wrk(node: Node, *, strict: bool) -> float:
    """A socket error fails the run only if it is ours."""
    headers = [f"-H{name}: {value}" for name, value in HEADERS.items()]
    command = [tools.wrk(), "-t1", "-c8", "-d5s", *headers, node.url]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    if "Non-2xx" in report or (strict and "Socket errors" in report):
        raise RuntimeError(f"scrapes failed:\n{report}")
    return float(report.partition("Requests/sec:")[2].split()[0])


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
        for tick in ticks(0.1 / len(nodes), 60):
            turn = tick % len(nodes)
            times[turn].append(nodes[turn].scrape_seconds())
    return [quantile(each, 0.99) * 1000 for each in times]
