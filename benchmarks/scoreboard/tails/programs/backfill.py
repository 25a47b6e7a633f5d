"""A saturated pipeline: rows are read far faster than two threads can enrich them.

The queue `rows` is always full, so nearly every item misses the objective there.
"""

import queue
import random
import time

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("backfill", p99=0.1)
read, enrich = pipe.stage("read"), pipe.stage("enrich", workers=2)
rows = pipe.queue("rows", queue.Queue(32), producer="read", consumer="enrich")


def call_directory():
    time.sleep(random.uniform(0.015, 0.025))


def enrich_rows():
    while True:
        item, number = rows.get()
        with enrich.time():
            call_directory()
        item.end()
        planted.note(number > 32)


for _ in range(2):
    planted.in_background(enrich_rows)
for number in planted.arrivals(500):
    item = pipe.begin()
    with read.time():
        time.sleep(0.001)
    rows.put((item, number))
