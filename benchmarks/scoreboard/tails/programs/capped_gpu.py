"""A decoy: a simulated GPU is at its power cap throughout, which slows every batch alike.

The tail is the one batch in 40 that recalibrates its thresholds on the CPU.
"""

import planted
import simulated

import gpuvitals

pipe = gpuvitals.Pipeline("classifier", p99=0.04)
infer = pipe.stage("infer", gpu=simulated.UUID)
gpu = simulated.Gpu()
gpu.set(f"clock_reasons = {simulated.SW_POWER_CAP}", "clock_sm = 1320")
gpu.slowdown = 1.5


def recalibrate():
    threshold = 0.5
    for sample in range(1_200_000):
        threshold += (sample % 100 / 100 - threshold) * 0.001
    return threshold


for _ in planted.arrivals(40):
    drifted = planted.one_in(40)
    item = pipe.begin()
    with infer.time():
        gpu.run(0.008)
        if drifted:
            recalibrate()
    item.end()
    planted.note(drifted)
