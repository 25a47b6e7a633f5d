"""No tail: readings pass through a queue at a steady rate, far inside their objective."""

import queue
import random
import time

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("sensors", p99=0.1)
read, store = pipe.stage("read"), pipe.stage("store", workers=2)
readings = pipe.queue("readings", queue.Queue(64), producer="read", consumer="store")


def store_readings():
    while True:
        item, values = readings.get()
        with store.time(size=values):
            time.sleep(0.008 + values * 1e-5)
        item.end()


for _ in range(2):
    planted.in_background(store_readings)
for _ in planted.arrivals(60):
    item = pipe.begin()
    with read.time():
        time.sleep(0.002)
    readings.put((item, random.randint(100, 500)))
