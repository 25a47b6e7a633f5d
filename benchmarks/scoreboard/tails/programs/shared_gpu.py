"""Inference on a simulated GPU, with no objective.

A simulated neighbour holds memory on the card throughout, and works for 1.5 s in every 8.
Kernels then take four times as long. The card is never throttled.
"""

import time

import planted
import simulated

import gpuvitals

NEIGHBOUR = "process.4100001 = type=C memory_mib=20000 name=notebook"

pipe = gpuvitals.Pipeline("embedder")
tokenize, infer = pipe.stage("tokenize"), pipe.stage("infer", gpu=simulated.UUID)
gpu = simulated.Gpu()


def run_neighbour():
    while True:
        gpu.set(f"{NEIGHBOUR} sm=0 mem=0", "util_gpu = 30")
        gpu.slowdown = 1
        time.sleep(6.5)
        gpu.set(f"{NEIGHBOUR} sm=70 mem=40", "util_gpu = 100")
        gpu.slowdown = 4
        time.sleep(1.5)


planted.in_background(run_neighbour)
for _ in planted.arrivals(20):
    item = pipe.begin()
    with tokenize.time():
        time.sleep(0.001)
    with infer.time():
        shared = gpu.slowdown > 1
        gpu.run(0.01)
    item.end()
    planted.note(shared)
