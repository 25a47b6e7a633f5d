"""A service that is confined to one core signs receipts, with the same CPU time for each.

Every 3 s a backup starts five checksum commands on that core, for half a second.
"""

import hashlib
import os
import subprocess
import threading
import time

import planted

import gpuvitals

os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
pipe = gpuvitals.Pipeline("receipts")
sign = pipe.stage("sign")
backing_up = threading.Event()


def run_backups():
    for _ in planted.arrivals(1 / 3):
        commands = [subprocess.Popen(["sha256sum", "/dev/zero"]) for _ in range(5)]
        backing_up.set()
        time.sleep(0.5)
        backing_up.clear()
        for command in commands:
            command.terminate()
            command.wait()


planted.in_background(run_backups)
for number in planted.arrivals(30):
    contended = backing_up.is_set()
    item = pipe.begin()
    with sign.time():
        hashlib.pbkdf2_hmac("sha256", str(number).encode(), b"receipts", 25_000)
    item.end()
    planted.note(contended and backing_up.is_set())
