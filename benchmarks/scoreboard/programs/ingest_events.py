"""A hand-instrumented loop. Its slowest work, a deep copy, lies between its two stages."""

import copy
import json
import zlib

from meter import Meter

import gpuvitals

pipe = gpuvitals.Pipeline("ingest")
parse = pipe.stage("parse")
store = pipe.stage("store")


def redact(events):
    events = copy.deepcopy(events)
    for event in events:
        event["user"]["email"] = None
    return events


def main():
    event = {"kind": "click", "user": {"email": "ann@example.com", "groups": [[1], [2], [3], [4]]}}
    message = json.dumps([event] * 1500)
    meter = Meter()
    while True:
        with parse.time():
            events = json.loads(message)
        events = redact(events)
        with store.time():
            zlib.compress(json.dumps(events[::10]).encode(), 1)
        if not meter.count():
            break


if __name__ == "__main__":
    main()
