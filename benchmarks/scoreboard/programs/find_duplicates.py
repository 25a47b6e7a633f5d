"""A process pool fingerprints images, and has room: the parent's search of its index is slower."""

import random
from collections import deque
from concurrent.futures import ProcessPoolExecutor

import options
from meter import Meter
from PIL import Image


def fingerprint(path):
    return int.from_bytes(Image.open(path).convert("L").resize((4, 2)).tobytes())


def nearest_distance(index, wanted):
    nearest = 64
    for known in index:
        nearest = min(nearest, (known ^ wanted).bit_count())
    return nearest


def main():
    index = [random.getrandbits(64) for _ in range(200_000)]
    meter = Meter()
    with ProcessPoolExecutor(options.parse().workers) as pool:
        pending = deque(pool.submit(fingerprint, "small.jpg") for _ in range(8))
        while True:
            nearest_distance(index, pending.popleft().result())
            if not meter.count():
                break
            pending.append(pool.submit(fingerprint, "small.jpg"))


if __name__ == "__main__":
    main()
