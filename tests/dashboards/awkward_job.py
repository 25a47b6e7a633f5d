"""An application that does what the demo's never do: ten-minute items, and invalid durations.

It also reports a loader and a route, as a program under `gpuvitals run` would.
"""

import math
import sys
import time

import gpuvitals
from gpuvitals.client.integrations.loaders import Loader
from gpuvitals.client.integrations.requests import Request
from gpuvitals.segment import subjects
from gpuvitals.segment.layout import Subject

pipe = gpuvitals.Pipeline("renders")
render = pipe.stage("render", gpu=sys.argv[1])
gpuvitals.instrument("shop")
loader = Loader(Subject(subjects.LOADER, ("shop", "default", "1")), shape=None)
loader.note_training()
loader.begin_epoch(workers=2, batches=100)
while True:
    loader.count_batch(0.1, first=False)
    request = Request("GET")
    request.route = "/items/{number}"
    request.end()
    render.observe(600)
    render.observe(math.nan)
    pipe.begin(started=time.monotonic() - 600).end()
    time.sleep(0.2)
