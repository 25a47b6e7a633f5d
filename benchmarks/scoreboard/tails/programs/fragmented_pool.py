"""Inference on a simulated GPU, with a simulated allocator.

For one batch in 60 no free block fits. The pool empties its cache and retries, in 120 ms.
"""

import time

import planted
import simulated

import gpuvitals

pipe = gpuvitals.Pipeline("segmenter", p99=0.05)
prepare, infer = pipe.stage("prepare"), pipe.stage("infer", gpu=simulated.UUID)
gpu, pool = simulated.Gpu(), simulated.Pool()
gpuvitals.watch_allocator(pool)

for _ in planted.arrivals(40):
    fragmented = planted.one_in(60)
    item = pipe.begin()
    with prepare.time():
        time.sleep(0.002)
    with infer.time():
        if fragmented:
            pool.empty_cache_and_retry(0.12)
        gpu.run(0.008)
    item.end()
    planted.note(fragmented)
