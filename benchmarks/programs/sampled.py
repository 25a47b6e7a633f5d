"""`sampled BUSY_THREADS IDLE_THREADS`. It prints a line once its threads have all started."""

import hashlib
import sys
import threading
import time

import gpuvitals

_BLOCK = bytes(2**18)
_DEPTH = 30
# Starting a thread beside hundreds of busy ones would take seconds.
_all_started = threading.Event()


def work(stage: gpuvitals.Stage, depth: int) -> None:
    if depth:
        work(stage, depth - 1)
    _all_started.wait()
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
    print(flush=True)
    _all_started.set()
    sys.stdin.read()


main(*map(int, sys.argv[1:]))
