"""A search service in which one query in 50 finds the index stale, and rebuilds it in Python."""

import time
import zlib

import planted

import gpuvitals

TITLES = [f"title number {number}".encode() for number in range(300_000)]

pipe = gpuvitals.Pipeline("search", p99=0.025)
query, respond = pipe.stage("query"), pipe.stage("respond")


def rebuild_index():
    index = {}
    for position, title in enumerate(TITLES):
        index[zlib.crc32(title.upper()) % 4096] = position
    return index


def score_matches(index):
    total = 0
    for bucket, position in index.items():
        total += bucket * len(TITLES[position])
    return total


def answer_queries():
    index = rebuild_index()
    for _ in planted.arrivals(50):
        stale = planted.one_in(50)
        item = pipe.begin()
        with query.time():
            if stale:
                index = rebuild_index()
            score_matches(index)
        with respond.time():
            time.sleep(0.002)
        item.end()
        planted.note(stale)


planted.in_background(answer_queries)
time.sleep(planted.LIFETIME_SECONDS)
