"""A decoy: a simulated allocator retries every 2 to 4 s for another thread, and delays no item.

The tail is the one batch in 45 that waits 140 ms for an embedding. The GPU is simulated too.
"""

import random
import time

import planted
import simulated

import gpuvitals

pipe = gpuvitals.Pipeline("recommender", p99=0.04)
infer = pipe.stage("infer", gpu=simulated.UUID)
gpu, pool = simulated.Gpu(), simulated.Pool()
gpuvitals.watch_allocator(pool)


def swap_models():
    while True:
        time.sleep(random.uniform(2, 4))
        pool.empty_cache_and_retry(0.002)


def fetch_embedding():
    time.sleep(0.14)


planted.in_background(swap_models)
for _ in planted.arrivals(45):
    missing = planted.one_in(45)
    item = pipe.begin()
    with infer.time():
        if missing:
            fetch_embedding()
        gpu.run(0.008)
    item.end()
    planted.note(missing)
