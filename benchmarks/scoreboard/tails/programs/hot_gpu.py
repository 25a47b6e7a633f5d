"""Inference on a simulated GPU, which overheats for 2 s in every 9.

It then reports thermal throttling and a third of its clock, and kernels take three times as long.
"""

import time

import planted
import simulated

import gpuvitals

pipe = gpuvitals.Pipeline("detector", p99=0.03)
prepare, infer = pipe.stage("prepare"), pipe.stage("infer", gpu=simulated.UUID)
gpu = simulated.Gpu()


def overheat():
    while True:
        gpu.set("clock_reasons = 0", "clock_sm = 1980", "temperature = 78")
        gpu.slowdown = 1
        time.sleep(7)
        gpu.set(f"clock_reasons = {simulated.SW_THERMAL}", "clock_sm = 660", "temperature = 88")
        gpu.slowdown = 3
        time.sleep(2)


planted.in_background(overheat)
for _ in planted.arrivals(15):
    item = pipe.begin()
    with prepare.time():
        time.sleep(0.002)
    with infer.time():
        throttled = gpu.slowdown > 1
        gpu.run(0.015)
    item.end()
    planted.note(throttled)
