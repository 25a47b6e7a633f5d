"""Three threads evaluate flags under a lock. There are stages and no end-to-end items.

Every 2 s another thread holds the lock for 200 ms while it downloads new flags.
"""

import threading
import time

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("flags")
evaluate = pipe.stage("evaluate", p99=0.03)
lock = threading.Lock()
flags = {"new-checkout": True}


def read_flags():
    with lock:
        return dict(flags)


def answer_requests():
    for _ in planted.arrivals(25):
        began = time.monotonic()
        with evaluate.time():
            read_flags()
            time.sleep(0.003)
        planted.note(time.monotonic() - began > 0.1)


for _ in range(3):
    planted.in_background(answer_requests)
for _ in planted.arrivals(0.5):
    with lock:
        time.sleep(0.2)
