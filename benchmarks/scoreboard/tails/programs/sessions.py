"""A service keeps its last 150 parsed requests, which are 450,000 lists.

Their turnover makes Python start a full collection every second or two, inside `parse`.
"""

import collections
import gc
import json
import time

import planted

import gpuvitals

BODY = json.dumps([[number % 200, "view"] for number in range(3000)])

sessions = collections.deque((json.loads(BODY) for _ in range(150)), maxlen=150)
pipe = gpuvitals.Pipeline("sessions", p99=0.025)
parse, save = pipe.stage("parse"), pipe.stage("save")


def full_collections():
    return gc.get_stats()[2]["collections"]


for _ in planted.arrivals(50):
    before = full_collections()
    item = pipe.begin()
    with parse.time():
        sessions.append(json.loads(BODY))
    with save.time():
        time.sleep(0.002)
    item.end()
    planted.note(full_collections() > before)
