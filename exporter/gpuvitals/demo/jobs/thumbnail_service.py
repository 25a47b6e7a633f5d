"""The reference pipeline as a service, with a stage on a simulated GPU before it compresses."""

import gc
import hashlib
import heapq
import random
import sys
import threading
import time
from contextlib import suppress
from itertools import count, cycle, islice
from pathlib import Path

from PIL import Image

import gpuvitals
from gpuvitals.client.timer import Pixels
from gpuvitals.demo.jobs.pools import PoolReader
from gpuvitals.demo.node import SERVICE_GPU, uuid_of
from gpuvitals.demo.script import Script, play
from gpuvitals.demo.thumbnails import photographs
from gpuvitals.demo.thumbnails.imaging import Picture, Recipe
from gpuvitals.demo.thumbnails.runners import Staged
from gpuvitals.demo.thumbnails.steps import Job, Step, Watch
from gpuvitals.demo.workspace import end_with_parent

_SIZE = 160
_OWN_PHOTOGRAPHS = 6, (512, 384)
_LARGE = 4000, 3000
_RARE = ("large", "compute", "wait", "gc")
_RARE_EVERY, _RARE_SECONDS = 12, 0.4
_ALBUM = 48
_USUAL_CPU_SECONDS = 0.025
"""What one photograph may cost before the service slows down to spare the machine."""
# Far above the healthy times, so that a busy laptop meets them.
_STAGE_P95, _STAGE_P99, _PIPELINE_P95, _PIPELINE_P99 = 0.25, 0.3, 2.0, 4.0


class ServiceVariant:
    """One version of the service, with the script's faults worked into its steps."""

    def __init__(self, name: str, script: Script, slowness: float) -> None:
        self._script, self._slowness = script, slowness
        self._canary = name != "default"
        self._recipe = Recipe(size=_SIZE, reduced=self._canary)
        self._ooms = self._bursts = 0
        # Each kind of rare event falls on other photographs.
        self._turns = {name: count(3 * place) for place, name in enumerate(_RARE)}
        self._unreadable: set[Path] = set()
        p95, p99 = _STAGE_P95 * slowness, _STAGE_P99 * slowness
        self._runner = Staged(
            [
                Step("decode", self._decode, "incoming", p95=p95, p99=p99),
                Step("resize", self._resize, "decoded", p95=p95, p99=p99, size=_pixels),
                Step("infer", self._infer, "resized", p95=p95, p99=p99, gpu=uuid_of(SERVICE_GPU)),
                Step("compress", self._compress, "inferred", p95=p95, p99=p99),
            ],
            Watch(name, _PIPELINE_P95 * slowness, _PIPELINE_P99 * slowness),
            self._done,
            # A full queue of large photographs is a lot of memory.
            capacity=16 if slowness < 4 else 4,
        )

    def serve(self, images: list[Path], corrupt: Path, large: Path) -> None:
        for image in cycle(images):
            service = self._script.node().service
            share = service.canary_share if self._canary else 1 - service.canary_share
            if self._is_turn_of("large"):
                image = large
            if service.bursts > self._bursts:
                self._bursts, due = service.bursts, time.monotonic()
                for photograph in islice(cycle(images), _ALBUM):
                    self._runner.submit(photograph, due)
            if share:
                self._runner.submit(corrupt if random.random() < service.corrupt_share else image)
            gap = self._slowness / (service.arrivals_per_second * (share or 1))
            time.sleep(gap * random.uniform(0.4, 1.6))

    def _decode(self, path: Path) -> Picture:
        if paging := self._script.node().service.paging_seconds:
            time.sleep(self._about(paging))
        if self._is_turn_of("wait"):
            refill_cache(self._about(_RARE_SECONDS))
        return self._recipe.decode(path)

    def _resize(self, picture: Picture) -> Picture:
        slow = None if self._canary else self._script.node().service.resize_seconds
        if picture.image.size == _LARGE and "large" in self._script.node().service.rare:
            slow = slow or _RARE_SECONDS
        # Repeat real work until a deadline, so that the stage is equally slow on every machine.
        deadline = time.monotonic() + self._about(slow or 0)
        while True:
            resized = self._recipe.resize(picture)
            if time.monotonic() >= deadline:
                return resized

    def _infer(self, picture: Picture) -> Picture:
        node = self._script.node()
        if node.service.pool.ooms > self._ooms:
            self._ooms = node.service.pool.ooms
            raise MemoryError("simulated CUDA out of memory")
        time.sleep(self._about(node.infer_seconds))
        return picture

    def _compress(self, picture: Picture) -> bytes:
        if self._is_turn_of("compute"):
            rebuild_index(self._about(_RARE_SECONDS))
        if self._is_turn_of("gc"):
            # The service holds few objects, so it takes many collections to match a large heap's.
            deadline = time.monotonic() + self._about(_RARE_SECONDS)
            while time.monotonic() < deadline:
                gc.collect()
        return self._recipe.compress(picture)

    def _is_turn_of(self, name: str) -> bool:
        return (
            next(self._turns[name]) % _RARE_EVERY == 0 and name in self._script.node().service.rare
        )

    def _about(self, seconds: float) -> float:
        return seconds * self._slowness * random.lognormvariate(0, 0.12)

    def _done(self, job: Job) -> None:
        if list(job.seconds) == ["decode"] and job.source not in self._unreadable:
            self._unreadable.add(job.source)
            print(f"cannot read {job.source}: {job.error}", flush=True)


def refill_cache(seconds: float) -> None:
    time.sleep(seconds)


def rebuild_index(seconds: float) -> None:
    block, deadline = bytes(1 << 20), time.monotonic() + seconds
    while time.monotonic() < deadline:
        hashlib.sha256(block).digest()


def _pixels(picture: Picture) -> float:
    return Pixels(picture.image.width * picture.image.height)


def _slowness(images: list[Path]) -> float:
    """By how much to stretch every time, so that large photographs are a light load too."""
    recipe, costs = Recipe(size=_SIZE), [_USUAL_CPU_SECONDS]
    for path in heapq.nlargest(3, images, key=lambda path: path.stat().st_size):
        # An unreadable image has no cost to measure. The pipeline will count it.
        with suppress(Exception):
            started = time.thread_time()
            recipe.resize(recipe.decode(path))
            costs.append(time.thread_time() - started)
    return max(costs) / _USUAL_CPU_SECONDS


def main() -> None:
    end_with_parent()
    script = Script.loads(sys.argv[1])
    if len(sys.argv) > 2:
        images = photographs.find(Path(sys.argv[2]))
        slowness = _slowness(images)
    else:
        images, slowness = list(photographs.paint(script.folder, *_OWN_PHOTOGRAPHS)), 1.0
    corrupt = script.folder / "corrupt-upload.jpg"
    corrupt.write_text("not an image")
    faults, large = play(script.scenarios, now=0, since=0).service, script.folder / "large.jpg"
    if "large" in faults.rare:
        with Image.open(next(photographs.paint(script.folder, 1, _OWN_PHOTOGRAPHS[1]))) as image:
            image.resize(_LARGE).save(large)

    gpuvitals.watch_allocator(PoolReader([SERVICE_GPU], lambda: script.node().service.pool))
    if faults.canary_share:
        canary = ServiceVariant("reduced", script, slowness)
        threading.Thread(target=canary.serve, args=(images, corrupt, large), daemon=True).start()
    ServiceVariant("default", script, slowness).serve(images, corrupt, large)


if __name__ == "__main__":
    main()
