"""Each request makes eight short calls to a cache, and needs the GIL back after each.

Every 2 s another thread computes in Python for 300 ms, and each of those returns then takes 5 ms.
"""

import threading
import time

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("prices", p99=0.025)
lookup = pipe.stage("lookup")
reporting = threading.Event()


def build_reports():
    for _ in planted.arrivals(0.5):
        reporting.set()
        deadline = time.monotonic() + 0.3
        total = 0
        while time.monotonic() < deadline:
            for number in range(1000):
                total += number * number
        reporting.clear()


def ask_cache():
    time.sleep(0.0005)


planted.in_background(build_reports)
for _ in planted.arrivals(50):
    contended = reporting.is_set()
    item = pipe.begin()
    with lookup.time():
        for _ in range(8):
            ask_cache()
    item.end()
    planted.note(contended and reporting.is_set())
