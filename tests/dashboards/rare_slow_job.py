"""A service with room to spare, in which one request in ten waits in one function."""

import itertools
import time

import gpuvitals

pipe = gpuvitals.Pipeline("lookups", p99=0.1)
lookup = pipe.stage("lookup")


def refill_cache():
    time.sleep(0.3)


for number in itertools.count(1):
    item = pipe.begin()
    with lookup.time():
        time.sleep(0.002)
        if number % 10 == 0:
            refill_cache()
    item.end()
    time.sleep(0.05)
