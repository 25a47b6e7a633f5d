"""Runs one variant, in a process of its own so that its peak memory is its own.

It reads a `VariantRun` from the file that it is given, and writes a line of JSON after each phase.
The phases are a warm-up, a run at full speed for the throughput and the diagnosis, and a run at a
fixed arrival rate for the latencies.
"""

import json
import multiprocessing
import multiprocessing.connection
import os
import queue
import re
import sys
import threading
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from gpuvitals.bench.variants import VARIANTS
from gpuvitals.demo.thumbnails.imaging import Recipe
from gpuvitals.demo.thumbnails.runners import OnDone, Processes, Runner, Staged, Threads
from gpuvitals.demo.thumbnails.steps import Job, Watch, thumbnail_steps
from gpuvitals.demo.workspace import end_now, end_with_parent

DEFAULT_LOAD = 0.7
"""The arrival rate, as a share of the reference's throughput, if none is given."""
_finished = threading.Event()


def recipe_of(name: str, size: int, workers: int) -> Recipe:
    variant = VARIANTS[name]
    return Recipe(
        size=size,
        filter=Image.Resampling[variant.filter],
        reduced=variant.reduced,
        tiles=workers if variant.tiled else 1,
    )


class VariantRun(NamedTuple):
    variant: str
    images: Sequence[str]
    size: int
    workers: int
    seconds: float
    rate: float | None

    def runner(self, on_done: OnDone) -> Runner:
        kind, watch = VARIANTS[self.variant].runner, Watch(self.variant)
        steps = thumbnail_steps(recipe_of(self.variant, self.size, self.workers), self.workers)
        if kind == "staged":
            return Staged(steps, watch, on_done, capacity=self.workers)
        if kind in ("processes", "pinned"):
            return Processes(steps, watch, on_done, workers=self.workers, pinned=kind == "pinned")
        return Threads(steps, watch, on_done, workers=1 if kind == "loop" else self.workers)


class Load:
    """Feeds a runner with the same photographs in the same order, whatever the variant."""

    def __init__(self, runner: Runner, done: "queue.SimpleQueue[Job]", images: list[Path]) -> None:
        self._runner, self._done, self._images = runner, done, images

    def warm_up(self, count: int) -> None:
        for image in islice(cycle(self._images), count):
            self._runner.submit(image)
        self._collect(count)

    def flat_out(self, seconds: float) -> float:
        """Photographs a second, over whole passes so that large and small ones weigh alike."""
        started, count = time.monotonic(), 0
        while time.monotonic() < started + seconds:
            for image in self._images:
                self._runner.submit(image)
            count += len(self._images)
        return count / (max(job.finished for job in self._collect(count)) - started)

    def paced(self, rate: float, seconds: float) -> list[float]:
        """Latencies from when each item was due, so that a delay from a full queue counts too."""
        started, count = time.monotonic(), max(len(self._images), round(rate * seconds))
        for number, image in enumerate(islice(cycle(self._images), count)):
            due = started + number / rate
            time.sleep(max(0.0, due - time.monotonic()))
            self._runner.submit(image, due)
        return [job.finished - job.due for job in self._collect(count)]

    def _collect(self, count: int) -> list[Job]:
        jobs = [self._done.get() for _ in range(count)]
        for job in jobs:
            if job.error:
                sys.exit(f"{job.source}: {job.error}")
        return jobs


def _peak_memory() -> int:
    pids = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
    statuses = b"".join(Path(f"/proc/{pid}/status").read_bytes() for pid in pids)
    return 1024 * sum(map(int, re.findall(rb"VmHWM:\s*(\d+) kB", statuses)))


def _end_if_a_worker_dies() -> None:
    """A dead worker's photograph would never come back, so we would otherwise wait for ever."""
    workers = [child.sentinel for child in multiprocessing.active_children()]

    def watch() -> None:
        multiprocessing.connection.wait(workers)
        if not _finished.is_set():
            print("a worker process died; memory may have run out", file=sys.stderr, flush=True)
            end_now()

    if workers:
        threading.Thread(target=watch, daemon=True).start()


def _tell(**figures: object) -> None:
    print(json.dumps(figures), flush=True)


def main() -> None:
    end_with_parent()
    run = VariantRun(*json.loads(Path(sys.argv[1]).read_bytes()))
    done: queue.SimpleQueue[Job] = queue.SimpleQueue()
    with run.runner(done.put) as runner:
        _end_if_a_worker_dies()
        load = Load(runner, done, [Path(image) for image in run.images])
        load.warm_up(2 * run.workers)
        _tell()
        throughput = load.flat_out(run.seconds)
        _tell(throughput=throughput)
        rate = run.rate or float(f"{DEFAULT_LOAD * throughput:.3g}")
        _tell(rate=rate, latencies=load.paced(rate, run.seconds), peak_memory=_peak_memory())
        _finished.set()


if __name__ == "__main__":
    main()
