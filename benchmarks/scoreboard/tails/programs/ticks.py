"""1,000 market ticks a second take about 100 µs each. There is no objective.

Every 50th tick also compacts the store, which takes 2 to 4 ms of CPU time.
"""

import json
import math

import planted

import gpuvitals

MESSAGE = json.dumps({"symbol": "ACME", "bids": [100 + step / 8 for step in range(450)]})

pipe = gpuvitals.Pipeline("ticks")
parse, store = pipe.stage("parse"), pipe.stage("store")
recent = []


def compact():
    total = 0.0
    for bids in recent:
        for bid in bids:
            total += math.log(bid)
    recent.clear()
    return total


for _ in planted.arrivals(1000):
    item = pipe.begin()
    with parse.time():
        tick = json.loads(MESSAGE)
    with store.time():
        recent.append(tick["bids"])
        if full := len(recent) == 50:
            compact()
    item.end()
    planted.note(full)
