"""The throughput that the reference pipeline loses to being watched.

The effect is smaller than the machine's drift. So long-lived copies of the pipeline take short
turns in shuffled order, and all that is not part of a turn is frozen, the exporter included.

Even so the noise can hide 1%. The CPU time outside the steps' work is small, and so is its noise.
So the added CPU time is measured too: all of it outside that work, less an unwatched copy's, plus
the exporter's. That leaves out any slowing of the work itself.
"""

import random
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks import usage
from benchmarks.node import Node, running, ticks
from benchmarks.results import Heading, Row, at_most, percent
from benchmarks.subprogram import Subprogram, frozen, subprogram
from gpuvitals.demo.thumbnails import photographs
from rig import tools
from rig.exporter import GPUVITALS, Scrape
from rig.waiting import wait_for

# A process's memory layout affects its speed for as long as it runs, so the processes are started
# several times.
RUNS = 3
ROUNDS = 5
# Just under the interval: a thawed exporter refreshes at once, and must not do so twice.
TURN_SECONDS = 0.9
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
        yield Heading("Its CPU time for each image, by hand", "Added", "Work")
        yield from _cpu_rows("The same small photographs", node, tools.photographs())
        list(photographs.paint(Path(painted), 2, (4000, 3000)))
        yield from _cpu_rows("Painted ones of 12 megapixels", node, Path(painted))


def _throughput_rows(node: Node) -> Iterator[Row]:
    rates = _rates(node, random.Random())
    yield Heading("Reference pipeline, images a second", "Watched", "Unwatched")
    for kind, title in TITLES.items():
        lost = 100 * (1 - rates[kind] / rates[BASELINE])
        target = None if kind == CONTROL else at_most(1)
        yield percent(f"{title}: throughput lost", "", rates[kind], rates[BASELINE], lost, target)


def _cpu_rows(title: str, node: Node, images: Path) -> Iterator[Row]:
    client, exporter, work = (1000 * seconds for seconds in _added_and_work(node, images))
    added = client + exporter
    yield percent(title, "ms", added, work, 100 * added / work, at_most(1))
    yield percent("… of which in the exporter", "ms", exporter, work, 100 * exporter / work)


def _added_and_work(node: Node, images: Path) -> tuple[float, float, float]:
    """CPU seconds for each image: the client's, the exporter's, and the steps' own."""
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
    return (other - usual) / count, exporter_share * seconds / count, work / count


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
                with frozen(others if watched else others + exporter):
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
