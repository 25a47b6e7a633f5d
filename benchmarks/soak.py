"""`make soak`: worker churn, random GPU faults and several scrapers, at a short interval.

One worker in five is killed. The faults are a lost or crashing GPU, one that hangs under the
driver's lock or in a call that is not thread-safe, a hung, slow or locked driver, a segfault, an
Xid, an impossible or untyped reading, and a frozen exporter. It fails if a scrape fails, a total
falls, an item is lost, a sound GPU is down, a GPU does not come back, two unsafe calls overlap, or
the exporter grows.
"""

import gzip
import os
import random
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click

from benchmarks import usage
from benchmarks.node import Node, running, ticks
from benchmarks.subprogram import subprogram
from gpuvitals.catalog import METRICS
from gpuvitals.cli.values import Duration
from rig.exporter import Scrape
from rig.waiting import wait_for

INTERVAL = 0.1
PARTS = 4
SCRAPERS = 4
SCRAPE_SECONDS = 0.2
LONGEST_FAULT_SECONDS = 20
# Less than the scrapers' own time limit.
LONGEST_FREEZE_SECONDS = 8


class Fault(NamedTuple):
    lines: tuple[str, ...]
    """For the stand-in. All but the one-shot ones are then undone."""
    may_be_down: int
    """How many GPUs it may cost."""
    healthy: str = "0"


IN_THE_KERNEL = "lock = read-write", "latency_mode = spin"
FREEZE = Fault((), 0)
FAULTS = (
    Fault(("gpu.{gpu}.error = 15",), 1),
    Fault(("gpu.{gpu}.hang = 1",), 1),
    Fault(("gpu.{gpu}.hang.nvmlDeviceGetFieldValues = 1",), 1),
    Fault(("gpu.{gpu}.hang.nvmlGpmSampleGet = 1",), 1),
    Fault((*IN_THE_KERNEL, "gpu.{gpu}.hang.nvmlDeviceGetClockInfo = 1"), 1, healthy=""),
    # If the call that hangs is the GPU's own process list, it blocks the whole driver.
    Fault((*IN_THE_KERNEL, "gpu.{gpu}.hang = 1"), 8, healthy=""),
    Fault(("gpu.{gpu}.crash = segv",), 8),
    Fault(("gpu.{gpu}.temperature = 644245923",), 0, healthy="59"),
    Fault(("gpu.{gpu}.clock_reasons = 0x68",), 0),
    Fault(("gpu.{gpu}.fail.nvmlDeviceGetFieldValues = 999",), 0),
    Fault(("gpu.{gpu}.fields_untyped = 1",), 0),
    Fault(("gpu.{gpu}.fail.nvmlDeviceRegisterEvents = 999", "fail.nvmlEventSetWait_v2 = 999"), 0),
    Fault(("gpu.{gpu}.xid = 48",), 0),
    Fault(("crash_once = segv",), 8),
    Fault(("hang = 1",), 8),
    Fault(("latency_us = 5000",), 0),
    Fault(("latency_us = 250000",), 0),
    Fault(("latency_us = 20000", "lock = exclusive"), 0),
    Fault(("gpus = 7",), 1, healthy="8"),
    FREEZE,
)
_ONE_SHOT = ("xid", "crash_once")
_TOTALS = {name for name, metric in METRICS.items() if metric.kind == "counter"} | {
    f"{name}_{part}"
    for name, metric in METRICS.items()
    if metric.kind == "histogram"
    for part in ("bucket", "count", "sum")
}


class Footprint(NamedTuple):
    heap_mib: float
    threads: float
    descriptors: float
    files: float


# A segment or a connection may or may not be open at the moment of a sample.
ALLOWED_GROWTH = Footprint(heap_mib=2, threads=1, descriptors=3, files=3)


@click.command()
@click.option("--duration", type=Duration(60), default="20m", show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(duration: float, seed: int) -> None:
    """Exits with 1 if a scrape fails, a total falls or is lost, a sound GPU is down or it grows."""
    problems: list[str] = []
    footprints: list[Footprint] = []
    faults, stop = 0, threading.Event()
    with running(flags=(f"--collect.interval={INTERVAL}",)) as node, ThreadPoolExecutor(8) as pool:
        node.seconds_to_first_reading()
        with subprogram("churn", env=node.env) as churn:
            try:
                scrapers = [pool.submit(_scrape, node, stop, problems) for _ in range(SCRAPERS)]
                chance, start = random.Random(seed), time.monotonic()
                for part in range(1, PARTS + 1):
                    while time.monotonic() < start + duration * part / PARTS:
                        problems += _play_a_fault(node, chance)
                        faults += 1
                    footprints.append(_settled_footprint(node))
                churn.tell()
                [finished] = churn.answer()
                problems += _lost_items(node, finished)
            finally:
                stop.set()
        restarts = Scrape(node.text()).by("reason", "nvml_worker_restarts_total")
        if "nvml-standin:" in node.process.log:
            problems.append(f"the stand-in complained:\n{node.process.log}")
        if "Traceback" in node.process.log:
            problems.append(f"the exporter logged a traceback:\n{node.process.log}")

    print(f"scrapes: {sum(scraper.result() for scraper in scrapers):,}")
    print(f"faults: {faults}; NVML worker restarts: {restarts}")
    print(f"items finished by short-lived workers: {finished:,.0f}")
    problems += _growth(footprints)
    for problem, times in Counter(problems).most_common(20):
        print(f"FAILED ({times}x): {problem}")
    raise SystemExit(bool(problems))


def _scrape(node: Node, stop: threading.Event, problems: list[str]) -> int:
    """Each total is compared with its last value, even if it has been absent in between."""
    totals: dict[str, float] = {}
    scrapes = 0
    with closing(node.connect()) as connection:
        while not stop.wait(SCRAPE_SECONDS):
            scrapes += 1
            try:
                lines = gzip.decompress(node.scrape(connection)).decode().splitlines()
            except OSError as error:
                problems.append(f"a scrape failed: {error!r}")
                continue
            for line in lines:
                series, _, text = line.partition(" # ")[0].rpartition(" ")
                if series.partition("{")[0] in _TOTALS:
                    if float(text) < totals.get(series, 0):
                        problems.append(f"a total fell: {series}")
                    totals[series] = float(text)
    return scrapes


def _play_a_fault(node: Node, chance: random.Random) -> list[str]:
    fault, gpu = chance.choice(FAULTS), chance.randrange(8)
    lines = [line.format(gpu=gpu) for line in fault.lines]
    keys = [key for line in lines if not (key := line.split()[0]).endswith(_ONE_SHOT)]
    name = "; ".join(lines) or "a freeze"
    if fault is FREEZE:
        _freeze(node.pids[: chance.choice([1, None])], chance.uniform(0, LONGEST_FREEZE_SECONDS))
    node.standin.append(*lines)
    seconds = chance.uniform(0, LONGEST_FAULT_SECONDS if keys else 3)
    most_down = max(_states(node).count(0) for _ in ticks(0.5, seconds))
    node.standin.append(*(f"{key} = {fault.healthy}" for key in keys))
    wait_for(lambda: _states(node) == [1] * 8, 35, 0.5, f"all GPUs to be back after {name}")
    return [f"{most_down} GPUs were down under {name}"] if most_down > fault.may_be_down else []


def _states(node: Node) -> list[float]:
    return list(Scrape(node.text()).by("uuid", "gpu_up").values())


def _freeze(pids: list[int], seconds: float) -> None:
    try:
        for pid in pids:
            with suppress(ProcessLookupError):  # a backup worker may just have ended
                os.kill(pid, signal.SIGSTOP)
        time.sleep(seconds)
    finally:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def _settled_footprint(node: Node) -> Footprint:
    """A GPU that has recovered keeps its retry worker for a minute, so wait for that to end."""
    wait_for(lambda: len(node.pids) == 2, 90, 1, "the extra NVML workers to end")
    samples = [wait_for(lambda: _footprint(node)) for _ in ticks(0.5, 5)]
    return Footprint(*map(median, zip(*samples, strict=True)))


def _footprint(node: Node) -> Footprint:
    pids = node.pids
    folders = node.env["GPUVITALS_DIR"], node.env["GPUVITALS_STATE_DIR"]
    return Footprint(
        usage.heap_mib(pids),
        usage.entries(pids, "task"),
        usage.entries(pids, "fd"),
        sum(len(list(Path(folder).iterdir())) for folder in folders),
    )


def _lost_items(node: Node, finished: float) -> list[str]:
    def counted() -> float:
        return Scrape(node.text()).value("stage_items_total", stage="work") or 0

    with suppress(AssertionError):
        wait_for(lambda: counted() == finished, timeout=10)
    return [] if counted() == finished else [f"{counted():,.0f} items counted of {finished:,.0f}"]


def _growth(footprints: list[Footprint]) -> Iterator[str]:
    for name, allowed in ALLOWED_GROWTH._asdict().items():
        values = [getattr(footprint, name) for footprint in footprints]
        print(f"{name} after each quarter:", *(f"{value:.1f}" for value in values))
        if values[-1] > values[0] + allowed:
            yield f"{name} grew by more than {allowed}"


if __name__ == "__main__":
    main()
