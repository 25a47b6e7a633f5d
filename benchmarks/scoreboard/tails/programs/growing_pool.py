"""Inference on a simulated GPU, with a simulated allocator and no objective.

One batch in 50 has a new shape, for which the pool takes 64 MiB more from the driver, in 70 ms.
It never retries.
"""

import time

import planted
import simulated

import gpuvitals

pipe = gpuvitals.Pipeline("translator")
infer, detokenize = pipe.stage("infer", gpu=simulated.UUID), pipe.stage("detokenize")
gpu, pool = simulated.Gpu(), simulated.Pool()
gpuvitals.watch_allocator(pool)

for _ in planted.arrivals(35):
    new_shape = planted.one_in(50)
    item = pipe.begin()
    with infer.time():
        if new_shape:
            pool.add_segment(64 * simulated.MIB, 0.07)
        gpu.run(0.01)
    with detokenize.time():
        time.sleep(0.001)
    item.end()
    planted.note(new_shape)
