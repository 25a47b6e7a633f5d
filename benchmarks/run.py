"""The CPU time that `gpuvitals run` adds to a PyTorch training loop and to a FastAPI service.

Three copies of a program, each flat out, take short turns in shuffled order while the others are
frozen. One is unwatched, one is under `run`, and one under `run --report`. All the processes of a
copy are counted, with all their threads. Plain `run` becomes the program, so its own process costs
only at the start. With `--report` it stays, and reads the program's figures. The node's exporter
is not counted: the part `exporter` has its cost.

The speed of the work itself differs between two copies by more than 1%, with the machine. So each
program meters its work, in which none of our code runs, and a copy's CPU time is scaled to the
speed of the unwatched copy's work. That leaves out any slowing of the work. The row of the unscaled
time includes it, along with that noise.
"""

import http.client
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from statistics import median
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from benchmarks import usage
from benchmarks.node import Node, running
from benchmarks.results import Heading, Row, Target, at_most, percent, ratio
from benchmarks.subprogram import children_cpu_seconds, descendants, frozen, subprogram
from rig.exporter import GPUVITALS, Scrape
from rig.processes import Process, free_port
from rig.waiting import wait_for

RUNS = 3
ROUNDS = 5
# Just under the client's tick: a thawed client ticks at once, and must not do so twice.
TURN_SECONDS = 0.95
TORCH_PYTHON = Path(os.environ.get("TORCH_VENV", ".venv-torch"), "bin", "python").absolute()
UNWATCHED, PLAIN, REPORT = "", "`run`", "`run --report`"
_OUR_THREADS = ("gpuvitals", "gpuvitals-stack", "gpuvitals-poll")


class Copy(NamedTuple):
    pid: int
    do: Callable[[int], float]
    """Does that many steps or requests, and returns the CPU time of their work."""


class Times(NamedTuple):
    """Seconds for each step or request."""

    whole: float
    work: float
    our_threads: float
    wall: float


Start = Callable[[Mapping[str, str], Sequence[str]], AbstractContextManager[Copy]]


def rows() -> Iterator[Row]:
    with running() as node:
        node.seconds_to_first_reading()
        yield from _program_rows("PyTorch training, CPU time a step", _times(node, _training))
        yield from _program_rows("FastAPI service, CPU time a request", _times(node, _service))
        yield Heading("Starting a Python, once", "Under `run`", "Unwatched")
        yield ratio("CPU time", "ms", *(_start_ms(node, kind) for kind in (PLAIN, UNWATCHED)))


def _program_rows(title: str, times: dict[str, Times]) -> Iterator[Row]:
    usual = times[UNWATCHED]

    def share(measure: str, seconds: float, target: Target | None = None) -> Row:
        whole = usual.whole
        return percent(measure, "ms", 1000 * seconds, 1000 * whole, 100 * seconds / whole, target)

    def added(kind: str) -> float:
        return times[kind].whole * usual.work / times[kind].work - usual.whole

    yield Heading(title, "Added", "Unwatched")
    yield share(f"Under {PLAIN}", added(PLAIN), at_most(1))
    yield share("… of which on background threads", times[PLAIN].our_threads)
    yield share("… unscaled, with the machine's noise", times[PLAIN].whole - usual.whole)
    yield share(f"Under {REPORT}", added(REPORT))


def _times(node: Node, start: Start) -> dict[str, Times]:
    with ExitStack() as stack:
        copies = {
            kind: stack.enter_context(start(node.env, _prefix(node, kind)))
            for kind in (UNWATCHED, PLAIN, REPORT)
        }
        for copy in copies.values():
            copy.do(10)
        count = round(TURN_SECONDS / min(_turn(copy, 20).wall for copy in copies.values()))
        _check_that_both_are_watched(node)
        turns: dict[str, list[Times]] = {kind: [] for kind in copies}
        for _ in range(1 + ROUNDS):
            for kind in random.sample(list(copies), len(copies)):
                others = [copy.pid for each, copy in copies.items() if each != kind]
                with frozen([pid for other in others for pid in descendants(other)]):
                    turns[kind].append(_turn(copies[kind], count))
    # In the first round the client still reads the program's code, which it does once.
    return {
        kind: Times(*(sum(column) / ROUNDS for column in zip(*its[1:], strict=True)))
        for kind, its in turns.items()
    }


def _prefix(node: Node, kind: str) -> Sequence[str]:
    flags = {
        PLAIN: ["--pipeline=plain"],
        REPORT: ["--pipeline=report", f"--report={node.folder / 'report.json'}"],
    }
    return [*GPUVITALS, "run", *flags[kind], "--"] if kind in flags else []


def _turn(copy: Copy, count: int) -> Times:
    pids = descendants(copy.pid)

    def clocks() -> tuple[float, float, float]:
        ours = sum(usage.thread_cpu_seconds(pids, name) for name in _OUR_THREADS)
        return usage.cpu_seconds(pids), ours, time.perf_counter()

    before = clocks()
    work = copy.do(count)
    whole, ours, wall = (now - then for now, then in zip(clocks(), before, strict=True))
    return Times(whole / count, work / count, ours / count, wall / count)


@contextmanager
def _training(env: Mapping[str, str], prefix: Sequence[str]) -> Iterator[Copy]:
    with subprogram("training", env=env, under=prefix, python=TORCH_PYTHON) as program:

        def train(steps: int) -> float:
            program.tell(steps)
            return program.answer()[0]

        yield Copy(program.pid, train)


@contextmanager
def _service(env: Mapping[str, str], prefix: Sequence[str]) -> Iterator[Copy]:
    port = free_port()
    uvicorn = f"-m uvicorn --host 127.0.0.1 --port {port} --log-level warning".split()
    command = [*prefix, sys.executable, *uvicorn, "benchmarks.programs.search_service:app"]
    query = json.dumps({"vector": [round(random.gauss(), 6) for _ in range(384)]}).encode()
    headers = {"Content-Type": "application/json"}

    def search(requests: int) -> float:
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for _ in range(requests):
                connection.request("POST", "/collections/photos/search", query, headers)
                assert len(json.load(connection.getresponse())) == 10
            connection.request("GET", "/work")
            return json.load(connection.getresponse())

    # Further threads of NumPy's would spin, and that would not be metered.
    env = {**env, "OPENBLAS_NUM_THREADS": "1"}
    with NamedTemporaryFile() as log, Process(command, log.name, env) as server:
        wait_for(lambda: search(1))
        yield Copy(server.pid, search)


def _check_that_both_are_watched(node: Node) -> None:
    def both() -> bool:
        live = Scrape(node.text()).by("pipeline", "pipeline_processes")
        return bool(live.get("plain") and live.get("report"))

    wait_for(both)


def _start_ms(node: Node, kind: str) -> float:
    """The CPU time of a Python that does nothing."""

    def once() -> float:
        before = children_cpu_seconds()
        command = [*_prefix(node, kind), sys.executable, "-c", ""]
        subprocess.run(command, env=os.environ | node.env, check=True)
        return 1000 * (children_cpu_seconds() - before)

    return median(once() for _ in range(5))
