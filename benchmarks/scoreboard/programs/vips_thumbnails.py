"""A pool makes thumbnails. All of the work is in libvips, partly on threads of its own."""

import options
import pyvips
from meter import Meter

# Every task reads the same file, which the cache would answer for nothing.
pyvips.cache_set_max(0)


def make_thumbnail(path):
    return len(pyvips.Image.thumbnail(path, 300).jpegsave_buffer(Q=80))


def main():
    meter = Meter()
    with options.executor(options.parse()) as pool:
        for _ in pool.map(make_thumbnail, ["large.jpg"] * 5000):
            if not meter.count():
                break
        pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
