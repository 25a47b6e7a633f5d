"""The exporter beside nvitop-exporter, with its default series and under `--metrics.lean`.

They all run at once, each on a stand-in of its own, so a slow spell of the machine falls on them
all. Each refreshes once a second unless a row says otherwise, and is scraped once a second for
OpenMetrics with gzip. Both of our processes are counted. At first only the stand-in's counters
move. Then so do utilisation, memory, heat, power and clocks. Scrapes a second come from `wrk -t1
-c8`.
"""

import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

from benchmarks import usage
from benchmarks.node import HEADERS, Node, running, ticks
from benchmarks.results import Heading, Row, absolute, at_least, at_most, ratio
from benchmarks.subprogram import subprogram
from rig import tools

RUNS = 5
LEAN = ("--metrics.lean",)
WARM_UP_SECONDS = 12
"""The diagnosis needs ten seconds of readings before it works as it does from then on."""
SLOW_TIER_SECONDS = 25
MOVING_SECONDS = 10


class Steady(NamedTuple):
    cpu_ms_per_second: float
    scrape_ms: float
    calls_per_gpu: float


def rows() -> Iterator[Row]:
    with ExitStack() as stack:
        nodes, starts = [], []
        for flags in ((), None, LEAN, (*LEAN, "--collect.interval=5s"), ()):
            nodes.append(stack.enter_context(running(flags=flags or (), peer=flags is None)))
            starts.append(nodes[-1].seconds_to_first_reading())
        stack.enter_context(subprogram("writers", 3, 1, env=nodes[-1].env))
        _steady(nodes, WARM_UP_SECONDS, moving=False)
        ours, peer, lean, seldom, _ = _steady(nodes, SLOW_TIER_SECONDS, moving=False)
        ours_moving, peer_moving, lean_moving, _, with_pipeline = _steady(
            nodes, MOVING_SECONDS, moving=True
        )
        series = [len(re.findall(r"(?m)^\w", node.text())) for node in nodes]
        kilobytes = [len(node.scrape()) / 1000 for node in nodes]
        # Our exporters share their libraries' pages, so each would look smaller than it is alone.
        for node in nodes[2:]:
            node.process.stop()
        memory = [usage.pss_mib(node.pids) for node in nodes[:2]]
        rates = _wrk(nodes[0], strict=True), _wrk(nodes[1], strict=False)

    def cpu(measure: str, one: Steady, other: Steady, most: float | None = None) -> Row:
        target = at_most(most) if most else None
        return ratio(measure, "ms", one.cpu_ms_per_second, other.cpu_ms_per_second, target)

    yield Heading("Exporter", "gpuvitals", "nvitop-exporter")
    yield ratio("Series", "", series[0], series[1])
    yield cpu("CPU time per second", ours, peer, 0.15)
    yield cpu("… with every reading moving", ours_moving, peer_moving)
    yield cpu("… and with a pipeline of three stages", with_pipeline, peer_moving)
    yield ratio("Median scrape", "ms", ours.scrape_ms, peer.scrape_ms, at_most(0.2))
    yield ratio("… with every reading moving", "ms", ours_moving.scrape_ms, peer_moving.scrape_ms)
    yield ratio("A scrape's body", "kB", kilobytes[0], kilobytes[1])
    yield ratio("Scrapes per second", "", *rates, at_least(150))
    calls = ours.calls_per_gpu, peer.calls_per_gpu
    yield absolute("NVML calls per GPU per refresh", "", *calls, at_most(10))
    yield absolute("Memory (PSS)", "MiB", memory[0], memory[1], at_most(64))
    yield absolute("Start to first GPU reading", "s", starts[0], starts[1], at_most(1.5))
    yield Heading("Under `--metrics.lean`", "gpuvitals", "nvitop-exporter")
    yield absolute("Series", "", series[2], series[1], at_most(700))
    yield cpu("CPU time per second", lean, peer, 0.1)
    yield cpu("… with every reading moving", lean_moving, peer_moving)
    yield cpu("… with still readings and `--collect.interval=5s`", seldom, peer)
    yield ratio("A scrape's body", "kB", kilobytes[2], kilobytes[1])


def _steady(nodes: list[Node], seconds: int, *, moving: bool) -> list[Steady]:
    pids = [node.pids for node in nodes]
    for node in nodes:
        node.standin.calls(reset=True)
    cpu_before = [usage.cpu_seconds(each) for each in pids]
    scrapes: list[list[float]] = [[] for _ in nodes]
    for tick in ticks(1 / len(nodes), seconds):
        turn = tick % len(nodes)
        scrapes[turn].append(nodes[turn].scrape_seconds())
        if moving:
            nodes[turn].vary()
    cpu = [usage.cpu_seconds(each) - before for each, before in zip(pids, cpu_before, strict=True)]
    return [
        Steady(
            cpu_ms_per_second=cpu[turn] / seconds * 1000,
            scrape_ms=median(scrapes[turn]) * 1000,
            calls_per_gpu=_calls_per_gpu(node),
        )
        for turn, node in enumerate(nodes)
    ]


def _calls_per_gpu(node: Node) -> float:
    """Both exporters ask for a GPU's utilisation once in each refresh."""
    calls = node.standin.calls()
    return float(calls["total"] / calls["nvmlDeviceGetUtilizationRates"])


def _wrk(node: Node, *, strict: bool) -> float:
    """A socket error fails the run only if it is ours."""
    headers = [f"-H{name}: {value}" for name, value in HEADERS.items()]
    command = [tools.wrk(), "-t1", "-c8", "-d3s", *headers, node.url]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    if "Non-2xx" in report or (strict and "Socket errors" in report):
        raise RuntimeError(f"scrapes failed:\n{report}")
    return float(report.partition("Requests/sec:")[2].split()[0])
