"""Two causes, in different items and stages. The input has most of the excess.

One attachment in 40 has 6 MB to compress where the others have about 60 kB. Every 60th item also
runs a full collection of some 30 ms.
"""

import gc
import random
import zlib

import planted

import gpuvitals

DATA = memoryview(random.randbytes(6_000_000))

pipe = gpuvitals.Pipeline("attachments", p99=0.015)
pack, record = pipe.stage("pack"), pipe.stage("record")
manifest = [[number] for number in range(400_000)]

for number in planted.arrivals(45):
    large, tidy = number % 40 == 7, number % 60 == 0
    size = len(DATA) if large else random.randint(40_000, 80_000)
    item = pipe.begin()
    with pack.time(size=size):
        packed = zlib.compress(DATA[:size])
    with record.time():
        manifest.append([len(packed)])
        if tidy:
            gc.collect()
    item.end()
    planted.note(large or tidy)
