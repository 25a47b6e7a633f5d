"""Many threads fetch and shrink images. The download limits them, and the cores come next."""

import io
import time
from pathlib import Path

import options
from meter import Meter
from PIL import Image


def download(name):
    # The sleep stands in for an object store's latency.
    time.sleep(0.12)
    return Path(name).read_bytes()


def mirror(name):
    image = Image.open(io.BytesIO(download(name)))
    output = io.BytesIO()
    image.resize((200, 150), Image.Resampling.LANCZOS).save(output, "JPEG")
    return output.tell()


def main():
    meter = Meter()
    with options.executor(options.parse()) as pool:
        for _ in pool.map(mirror, ["small.jpg"] * 20_000):
            if not meter.count():
                break
        pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
