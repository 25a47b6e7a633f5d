"""The exporter's cost at the usual size and at ten times it, one dimension at a time.

Every writing process is busy in every refresh.
"""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from benchmarks import usage
from benchmarks.node import running, ticks
from benchmarks.results import Heading, Row, at_most, ratio
from benchmarks.subprogram import subprogram
from gpuvitals.bench.results import quantile
from rig.exporter import Scrape
from rig.waiting import wait_for

RUNS = 2
SECONDS = 10


class Load(NamedTuple):
    gpus: int = 6
    stages: int = 20
    writers: int = 50
    gpu_processes: int = 100


class Costs(NamedTuple):
    cpu_ms_per_second: float
    pss_mib: float
    refresh_ms: float
    wait_ms: float


TITLES = ("GPUs", "stages", "writing processes", "GPU processes")


def rows() -> Iterator[Row]:
    usual = _costs(Load())
    yield Heading("Growth", "Ten times", "Usual")
    for title, (field, size) in zip(TITLES, Load()._asdict().items(), strict=True):
        large = _costs(Load(**{field: size * 10}))
        yield from _compare(f"{size * 10:,} and {size} {title}", large, usual)
    large = _costs(Load(*(size * 10 for size in Load())))
    yield from _compare("All four", large, usual)
    yield Heading("Waiting behind a refresh", "Scrape", "Refresh")
    yield ratio(
        "Slowest small scrape, at ten times all four", "ms", large.wait_ms, large.refresh_ms
    )


def _compare(title: str, large: Costs, usual: Costs) -> Iterator[Row]:
    cpu = large.cpu_ms_per_second, usual.cpu_ms_per_second
    yield ratio(f"{title}: CPU time per second", "ms", *cpu, at_most(10))
    yield ratio(f"{title}: memory (PSS)", "MiB", large.pss_mib, usual.pss_mib, at_most(10))


def _costs(load: Load) -> Costs:
    with (
        _idle_processes(load.gpu_processes) as gpu_pids,
        running(*_profile(load, gpu_pids)) as node,
        subprogram("writers", load.stages, load.writers, env=node.env),
    ):
        wait_for(lambda: _has_all(Scrape(node.text()), load), 120, 1)
        pids, refreshes = node.pids, []
        cpu_before = usage.cpu_seconds(pids)
        for _ in ticks(1, SECONDS):
            node.scrape()
            node.vary(load.gpus)
        cpu = usage.cpu_seconds(pids) - cpu_before
        for _ in ticks(1, 5):
            durations = Scrape(node.text()).by("collector", "collector_duration_seconds")
            refreshes.append(sum(durations.values()))
        # One collector's series take no time to render, so what is left is the wait.
        waits = [node.scrape_seconds("?collect[]=power") for _ in ticks(0.01, 5)]
        return Costs(
            cpu_ms_per_second=cpu / SECONDS * 1000,
            pss_mib=usage.pss_mib(pids),
            refresh_ms=quantile(refreshes, 0.5) * 1000,
            wait_ms=max(waits) * 1000,
        )


@contextmanager
def _idle_processes(count: int) -> Iterator[list[int]]:
    """Real ones, so that the exporter has something to look up in /proc."""
    with ExitStack() as stack:
        processes = []
        for _ in range(count):
            processes.append(stack.enter_context(subprocess.Popen(["sleep", "600"])))
            stack.callback(processes[-1].kill)
        yield [process.pid for process in processes]


def _profile(load: Load, pids: list[int]) -> Iterator[str]:
    yield f"gpus = {load.gpus}"
    yield "gpu.*.pci_bus_id = 00000000:{xx}:00.0"
    yield "gpu.*.process.* ="
    for number, pid in enumerate(pids):
        yield f"gpu.{number % load.gpus}.process.{pid} = type=C memory_mib=64 sm=1"


def _has_all(scrape: Scrape, load: Load) -> bool:
    return (
        len(scrape.samples("gpu_power_watts")) == load.gpus
        and len(scrape.samples("stage_items_total")) == load.stages
        and scrape.value("segments") == load.writers
        and sum(each.value for each in scrape.samples("gpu_processes")) == load.gpu_processes
    )
