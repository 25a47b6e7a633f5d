"""Photographs arrive one by one, and every 3 s an album of 30 arrives at once.

Each takes 6 ms to resize, so the album's wait up to 180 ms in the queue `decoded`.
"""

import queue
import time

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("albums", p99=0.05)
decode, resize = pipe.stage("decode"), pipe.stage("resize", workers=1)
decoded = pipe.queue("decoded", queue.Queue(256), producer="decode", consumer="resize")


def resize_photos():
    while True:
        item, place_in_album = decoded.get()
        with resize.time():
            time.sleep(0.006)
        item.end()
        planted.note(place_in_album >= 10)


planted.in_background(resize_photos)
for number in planted.arrivals(50):
    for place in range(30 if number % 150 == 0 else 1):
        item = pipe.begin(trace_id=f"upload-{number}-{place}")
        with decode.time():
            time.sleep(0.0003)
        decoded.put((item, place))
