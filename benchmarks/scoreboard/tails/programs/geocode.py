"""Two causes, in different items and stages. The wait has most of the excess.

One address in 50 waits 200 ms for a provider. Another one in 50 takes some 40 ms of CPU time to
correct its spelling.
"""

import time

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("geocoder", p99=0.02)
clean, locate = pipe.stage("clean"), pipe.stage("locate")


def correct_spelling():
    nearest = 10007
    for street in range(200_000):
        nearest = min(nearest, street * 7919 % 10007)
    return nearest


def ask_provider():
    time.sleep(0.2)


for number in planted.arrivals(50):
    misspelt, unknown = number % 50 == 20, number % 50 == 0
    item = pipe.begin()
    with clean.time():
        if misspelt:
            correct_spelling()
    with locate.time():
        time.sleep(0.003)
        if unknown:
            ask_provider()
    item.end()
    planted.note(misspelt or unknown)
