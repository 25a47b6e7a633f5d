"""Threads match names by an edit distance in pure Python, so they take turns on the GIL."""

import random
import string

import options
from meter import Meter

random.seed(0)
CATALOGUE = ["".join(random.choices(string.ascii_lowercase, k=24)) for _ in range(300)]


def edit_distance(left, right):
    above = list(range(len(right) + 1))
    for row, a in enumerate(left, 1):
        current = [row]
        for column, b in enumerate(right):
            current.append(min(above[column + 1] + 1, current[-1] + 1, above[column] + (a != b)))
        above = current
    return above[-1]


def best_match(name):
    return min(CATALOGUE, key=lambda entry: edit_distance(name, entry))


def main():
    meter = Meter()
    with options.executor(options.parse()) as pool:
        for _ in pool.map(best_match, CATALOGUE * 10):
            if not meter.count():
                break
        pool.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
