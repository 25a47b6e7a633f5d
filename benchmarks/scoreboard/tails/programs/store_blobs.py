"""A decoy: the sizes of blobs vary a thousandfold, and add at most 1 ms.

The tail is the one blob in 40, of any size, that is refused and waits 150 ms to try again.
"""

import random
import time

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("blobs", p99=0.04)
store = pipe.stage("store")


def put_blob(size):
    time.sleep(0.005 + size / 1e9)


def back_off():
    time.sleep(0.15)


for _ in planted.arrivals(50):
    size = round(10 ** random.uniform(3, 6))
    refused = planted.one_in(40)
    item = pipe.begin()
    with store.time(size=size):
        if refused:
            back_off()
        put_blob(size)
    item.end()
    planted.note(refused)
