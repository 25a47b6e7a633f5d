"""Programs for the stack sampler's tests. `python stack_programs.py NAME ARGUMENT...` runs one."""

import asyncio
import gc
import hashlib
import json
import os
import re
import sys
import threading
import time
import weakref

import gpuvitals
from gpuvitals.client.stacks import frames, sampler, schedule

BLOCK = bytes(2**16)


def holds_the_gil(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        sum(number * number for number in range(200))


def releases_the_gil(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        hashlib.sha256(BLOCK)


def sleeps(seconds):
    time.sleep(seconds)


def one_long_call(seconds, text="a" * 17):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        re.match("(a+)+b", text)


def split(unit, seconds):
    """Prints the share of each function, by its own clock."""
    # More samples than usual, so that a test sees a bias and not chance.
    schedule.BUDGET, schedule._SHORTEST = 0.1, 0.015
    stage = gpuvitals.Pipeline(f"split-{unit}").stage("work")
    plan = {holds_the_gil: 4, releases_the_gil: 3, sleeps: 2}
    if float(unit) > 0.002:
        plan[one_long_call] = 2
    took, end = dict.fromkeys(plan, 0.0), time.monotonic() + float(seconds)
    while time.monotonic() < end:
        with stage.time():
            for function, units in plan.items():
                began = time.perf_counter()
                function(units * float(unit))
                took[function] += time.perf_counter() - began
    print(json.dumps({each.__name__: took[each] / sum(took.values()) for each in took}))


def stress(seconds):
    """Finalizers that start threads, at every allocation, while the sampler runs flat out."""
    schedule.BUDGET, schedule._SHORTEST, sampler._BATCH_SECONDS = 10.0, 0.0002, 0.002
    looks, read = [], frames.of_threads
    frames.of_threads = lambda idents: looks.append(None) or read(idents)
    stage = gpuvitals.Pipeline("stress").stage("work")
    end, faults = time.monotonic() + float(seconds), []
    gc.set_threshold(1)

    class Cycle:
        def __init__(self):
            self.itself, self.local = self, threading.local()

        def __del__(self):
            time.sleep(0)

    class Kept:
        pass

    def recurse(depth):
        kept = Kept()
        Cycle()
        if depth:
            yield from recurse(depth - 1)
        yield weakref.ref(kept)

    async def item():
        begun = stage._pipeline.begin()
        with stage.time():
            await asyncio.sleep(0.001)
        begun.end()

    async def items():
        await asyncio.gather(*(item() for _ in range(5)))

    def work():
        with stage.time():
            references = list(recurse(30))
        if any(reference() for reference in references):
            faults.append("a frame was kept alive")
        if not gc.isenabled():
            faults.append("the collector was off")
        asyncio.run(items())

    while time.monotonic() < end or len(looks) < 50:
        threads = [threading.Thread(target=work) for _ in range(6)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if not (child := os.fork()):
            with stage.time():
                os._exit(0)
        os.waitpid(child, 0)
    print(json.dumps(sorted(set(faults))))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
