"""The throughput that the reference pipeline loses to being watched.

The effect is smaller than the machine's drift. So long-lived copies of the pipeline take short
turns in shuffled order, and all that is not part of a turn is frozen, the exporter included.
Even so the noise can hide 1%. The CPU time outside the steps' work is small, and so is its noise.
"""

import math
import os
import random
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import mean, stdev

from benchmarks import usage
from benchmarks.node import Node, running, ticks
from benchmarks.results import Row, at_most, figure, heading, judge
from benchmarks.subprogram import Subprogram, subprogram
from gpuvitals.demo.thumbnails import photographs
from rig import tools
from rig.exporter import GPUVITALS, Scrape
from rig.waiting import wait_for

# A process's memory layout affects its speed for as long as it runs, so the processes are started
# several times.
LIVES = 10
ROUNDS = 5
# Just under the interval: a thawed exporter refreshes at once, and must not do so twice.
TURN_SECONDS = 0.9
CPU_LIVES = 4
CPU_SECONDS = 6
BASELINE, CONTROL, BY_HAND, UNDER_RUN = "baseline", "control", "by-hand", "run"
TITLES = {
    BY_HAND: "Instrumented by hand",
    UNDER_RUN: "Under `gpuvitals run`",
    CONTROL: "Noise: a second unwatched copy",
}


def rows() -> Iterator[Row]:
    with running() as node, tempfile.TemporaryDirectory() as painted:
        node.seconds_to_first_reading()
        yield from _throughput_rows(node)
        yield heading("Its CPU time for each image, by hand", "Added", "Work")
        yield _cpu_row("The same small photographs", node, tools.photographs())
        list(photographs.paint(Path(painted), 2, (4000, 3000)))
        yield _cpu_row("Painted ones of 12 megapixels", node, Path(painted))


def _throughput_rows(node: Node) -> Iterator[Row]:
    lives = [_rates(node, random.Random(seed)) for seed in range(LIVES)]
    yield heading("Reference pipeline, images a second", "Watched", "Unwatched")
    for kind, title in TITLES.items():
        losses = [100 * (1 - life[kind] / life[BASELINE]) for life in lives]
        loss, margin = mean(losses), _margin(losses)
        yield Row(
            title,
            *(figure(mean(life[each] for life in lives)) for each in (kind, BASELINE)),
            f"{loss:.1f} ± {margin:.1f}% lost",
            "" if kind == CONTROL else judge(at_most(1), loss, "%", margin),
        )


def _cpu_row(title: str, node: Node, images: Path) -> Row:
    lives = [_added_and_work(node, images) for _ in range(CPU_LIVES)]
    shares = [100 * added / work for added, work in lives]
    share, margin = mean(shares), _margin(shares)
    return Row(
        title,
        *(figure(mean(column) * 1000, "ms") for column in zip(*lives, strict=True)),
        f"{share:.1f} ± {margin:.1f}% more",
        judge(at_most(1), share, "%", margin),
    )


def _margin(values: list[float]) -> float:
    return 2 * stdev(values) / math.sqrt(len(values))


def _added_and_work(node: Node, images: Path) -> tuple[float, float]:
    """CPU seconds for each image: what the client and the exporter add, and the steps' own."""
    one_pass, exporter = len(photographs.find(images)), node.pids
    with (
        subprogram("thumbnails", images, BASELINE, env=node.env) as unwatched,
        subprogram("thumbnails", images, BY_HAND, env=node.env) as watched,
    ):
        pass_seconds = min(_turn(copy, 4 * one_pass) for copy in (unwatched, watched)) / 4
        count = one_pass * round(CPU_SECONDS / pass_seconds)
        unwatched.tell(count)
        *_, usual = unwatched.answer()

        exporter_before = usage.cpu_seconds(exporter)
        watched.tell(count)
        for _ in ticks(1, CPU_SECONDS):
            node.scrape()
        exporter_share = (usage.cpu_seconds(exporter) - exporter_before) / CPU_SECONDS
        seconds, work, other = watched.answer()
    return (other - usual + exporter_share * seconds) / count, work / count


def _rates(node: Node, order: random.Random) -> dict[str, float]:
    with ExitStack() as stack:
        copies: dict[str, Subprogram] = {}
        for kind in (BASELINE, *TITLES):
            under = (*GPUVITALS, "run", "--pipeline=run", "--") if kind == UNDER_RUN else ()
            arguments = "thumbnails", tools.photographs(), kind
            copies[kind] = stack.enter_context(subprogram(*arguments, env=node.env, under=under))
        count = round(70 * TURN_SECONDS / min(_turn(copy, 70) for copy in copies.values()))
        _check_that_both_are_watched(node)

        exporter = node.pids
        seconds = dict.fromkeys(copies, 0.0)
        for _ in range(ROUNDS):
            for kind in order.sample(list(copies), len(copies)):
                watched = kind in (BY_HAND, UNDER_RUN)
                others = [copy.pid for each, copy in copies.items() if each != kind]
                with _frozen(others if watched else others + exporter):
                    scrape = threading.Timer(TURN_SECONDS / 2, node.scrape if watched else int)
                    scrape.start()
                    seconds[kind] += _turn(copies[kind], count)
                    scrape.join()
        return {kind: count * ROUNDS / total for kind, total in seconds.items()}


def _turn(copy: Subprogram, count: int) -> float:
    copy.tell(count)
    return copy.answer()[0]


def _check_that_both_are_watched(node: Node) -> None:
    def both() -> bool:
        live = Scrape(node.text()).by("pipeline", "pipeline_processes")
        return bool(live.get("run") and live.get("thumbnails"))

    wait_for(both)


@contextmanager
def _frozen(pids: list[int]) -> Iterator[None]:
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
