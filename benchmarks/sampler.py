"""The stack sampler's CPU time, beside py-spy's on the same program.

The program's busy threads are 30 frames deep, and mix hashing, Python code and short sleeps. Our
figure is the CPU time of the sampler's thread. py-spy then samples the same process 20 times a
second, without stopping it.

The figure is that of the steady state. When 200 threads become busy at once, the sampler takes over
1% for about ten seconds, until it has lowered its rate.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import usage
from benchmarks.node import running
from benchmarks.results import Heading, Row, absolute, at_most
from benchmarks.subprogram import children_cpu_seconds, subprogram

RUNS = 2
_SETTLE_SECONDS, _SECONDS, _PY_SPY_SECONDS = 8, 6, 3
_PROGRAMS = {
    "One busy thread": (1, 0),
    "9 busy threads": (9, 0),
    "200 busy threads": (200, 0),
    "One busy thread and 1,000 idle ones": (1, 1000),
    "An idle program with 9 threads": (0, 8),
}


def rows() -> Iterator[Row]:
    yield Heading("Stack sampler, share of a core", "gpuvitals", "py-spy")
    with running() as node:
        node.seconds_to_first_reading()
        for name, threads in _PROGRAMS.items():
            with subprogram("sampled", *threads, env=node.env) as program:
                program.answer()
                # With many busy threads, the samples are costly and seconds apart.
                longer = threads[0] / 8
                time.sleep(_SETTLE_SECONDS + longer)
                before, began = _sampler_seconds(program.pid), time.monotonic()
                time.sleep(_SECONDS + longer)
                ours = (_sampler_seconds(program.pid) - before) / (time.monotonic() - began)
                theirs = _py_spy(program.pid)
                program.kill()
            yield absolute(name, "%", 100 * ours, 100 * theirs, at_most(0.5))


def _sampler_seconds(pid: int) -> float:
    return usage.thread_cpu_seconds([pid], "gpuvitals-stack")


def _py_spy(pid: int) -> float:
    options = f"--rate 20 --duration {_PY_SPY_SECONDS} --nonblocking --format raw -o {os.devnull}"
    command = [str(Path(sys.executable).with_name("py-spy")), "record", "--pid", str(pid)]
    before, began = children_cpu_seconds(), time.monotonic()
    subprocess.run([*command, *options.split()], check=True, capture_output=True)
    return (children_cpu_seconds() - before) / (time.monotonic() - began)
