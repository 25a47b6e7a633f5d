"""`sampled BUSY_THREADS IDLE_THREADS`. It answers each line with its sampler's CPU time."""

import hashlib
import sys
import threading
import time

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
    (sampler,) = (each for each in threading.enumerate() if each.name == "gpuvitals-stacks")
    assert sampler.ident
    clock = time.pthread_getcpuclockid(sampler.ident)
    for _ in sys.stdin:
        print(time.clock_gettime(clock), flush=True)


main(*map(int, sys.argv[1:]))
