"""Two causes, one behind the other. The queue has most of the excess.

Every 400th record waits 250 ms while the file is rotated. Some 30 more wait behind it in `records`.
"""

import itertools
import queue
import time

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("logs", p99=0.04)
write = pipe.stage("write", workers=1)
records = pipe.queue("records", queue.Queue(1000), consumer="write")


def rotate_file():
    time.sleep(0.25)


def write_records():
    for number in itertools.count(1):
        item = records.get()
        with write.time():
            if number % 400 == 0:
                rotate_file()
            time.sleep(0.002)
        item.end()
        planted.note(number >= 400 and number % 400 < 20)


planted.in_background(write_records)
for _ in planted.arrivals(100):
    records.put(pipe.begin())
