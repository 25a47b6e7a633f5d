"""Programs of a few seconds whose main work grows with a factor: `scaled.py KIND FACTOR`."""

import hashlib
import io
import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

import gpuvitals


def images(factor):
    photograph = Image.effect_noise((round(1600 * factor), 1200), 60).convert("RGB")
    for _ in range(150):
        photograph.resize((320, 240), Image.LANCZOS).save(io.BytesIO(), "JPEG")


def plain_python(factor):
    records = [{"id": number, "tags": ["a", "b"]} for number in range(2000)]
    for _ in range(round(2600 * factor)):
        json.loads(json.dumps(records))


def service(factor):
    """It has time to spare, and a few slow requests."""
    pipeline = gpuvitals.Pipeline("service")
    lookup = pipeline.stage("lookup")
    for _ in range(400):
        item = pipeline.begin()
        with lookup.time():
            slow = random.random() < 0.015
            time.sleep(0.004 * factor * random.lognormvariate(0, 0.4) + 0.06 * slow)
        item.end()
        time.sleep(0.005)


def thread_pool(factor):
    def task(_):
        time.sleep(0.03 * factor)
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", round(5000 * factor))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(task, range(500)))


def subprocesses(factor):
    data = random.randbytes(round(2**20 * factor))
    compress = gpuvitals.Pipeline("archive").stage("compress", workers=1)
    for _ in range(120):
        with compress.time():
            subprocess.run(["gzip"], input=data, stdout=subprocess.DEVNULL, check=True)


KINDS = {each.__name__: each for each in (images, plain_python, service, thread_pool, subprocesses)}

if __name__ == "__main__":
    KINDS[sys.argv[1]](float(sys.argv[2]))
