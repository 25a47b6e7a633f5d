"""A hand-instrumented feeder that keeps to a camera's rate. Its workers have plenty of room."""

import queue
import threading
import time

import numpy as np
import options
from meter import Meter

import gpuvitals

FRAMES_PER_SECOND = 25


def detect_motion(frames, stage):
    while (entry := frames.get()) is not None:
        item, frame = entry
        with stage.time():
            np.abs(np.diff(frame.astype(np.float32), axis=0)).mean()
        item.end()


def main():
    workers = options.parse().workers
    pipe = gpuvitals.Pipeline("camera")
    capture = pipe.stage("capture")
    detect = pipe.stage("detect", workers=workers)
    frames = pipe.queue("frames", queue.Queue(32), producer="capture", consumer="detect")
    for _ in range(workers):
        threading.Thread(target=detect_motion, args=(frames, detect)).start()
    random = np.random.default_rng(0)
    meter = Meter()
    due = time.monotonic()
    while meter.count():
        due += 1 / FRAMES_PER_SECOND
        time.sleep(max(0, due - time.monotonic()))
        item = pipe.begin()
        with capture.time():
            frame = random.integers(256, size=(480, 640, 3), dtype=np.uint8)
        frames.put((item, frame))
    for _ in range(workers):
        frames.put(None)


if __name__ == "__main__":
    main()
