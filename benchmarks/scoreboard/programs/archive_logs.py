"""A multiprocessing.Pool with too few processes packs files. LZMA takes the time."""

import hashlib
import lzma
import multiprocessing
from pathlib import Path

import options
from meter import Meter


def pack(data):
    return lzma.compress(data, preset=3)


def archive(path):
    data = Path(path).read_bytes()
    return hashlib.sha256(data).hexdigest(), len(pack(data))


def main():
    meter = Meter()
    with multiprocessing.Pool(options.parse().workers) as pool:
        for _ in pool.imap_unordered(archive, ["orders.csv"] * 5000):
            if not meter.count():
                break


if __name__ == "__main__":
    main()
