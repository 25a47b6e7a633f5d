"""Keeps every stage busy, so that each refresh gives a new body: `many_stages.py STAGES`."""

import sys
import time

import gpuvitals

pipeline = gpuvitals.Pipeline("many")
# Long names make a body of 12 MB from few stages, which keeps the refreshes cheap.
stages = [pipeline.stage(f"{number:060}") for number in range(int(sys.argv[1]))]
print("running", flush=True)
while True:
    for stage in stages:
        stage.observe(0.01)
    time.sleep(0.1)
