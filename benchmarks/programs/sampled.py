"""`sampled BUSY_THREADS IDLE_THREADS`. It answers each line with its sampler's CPU time."""

import hashlib
import sys
import threading
import time
from pathlib import Path

import gpuvitals

_BLOCK = bytes(2**18)
_DEPTH = 30


def work(stage: gpuvitals.Stage, depth: int) -> None:
    if depth:
        work(stage, depth - 1)
    while True:
        with stage.time():
            hashlib.sha256(_BLOCK)
        sum(number * number for number in range(20_000))
        time.sleep(0.001)


def main(busy: int, idle: int) -> None:
    stage = gpuvitals.Pipeline("sampled").stage("hash")
    for _ in range(idle):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    for _ in range(busy):
        threading.Thread(target=work, args=(stage, _DEPTH), daemon=True).start()
    for _ in sys.stdin:
        tasks = Path("/proc/self/task").iterdir()
        sampler = next(each for each in tasks if (each / "comm").read_text() == "gpuvitals-stack\n")
        print(int((sampler / "schedstat").read_text().split()[0]) / 1e9, flush=True)


main(*map(int, sys.argv[1:]))
