"""Ten invoices a minute take a second each. Every fifth first waits 3 s for a new connection."""

import random
import time

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("invoices", p95=2)
render, upload = pipe.stage("render"), pipe.stage("upload")


def reconnect():
    time.sleep(3)


def put_file():
    time.sleep(random.uniform(0.5, 0.7))


for number in planted.arrivals(10 / 60):
    dropped = number % 5 == 0
    item = pipe.begin(trace_id=f"invoice-{number}")
    with render.time():
        time.sleep(random.uniform(0.35, 0.45))
    with upload.time():
        if dropped:
            reconnect()
        put_file()
    item.end()
    planted.note(dropped)
