"""A process pool counts words, and ties its stage to each item by `item=`. There is no objective.

Most documents have 10,000 to 20,000 words, and one in 30 has about 500,000.
"""

import random
from concurrent.futures import ProcessPoolExecutor

import planted

import gpuvitals

WORDS = [f"Word{number}" for number in range(1000)]


def count_words(stage, item, length):
    # The list stands in for a document that the worker has read.
    with stage.time(item=item, size=length):
        counts = {}
        for word in WORDS * (length // len(WORDS)):
            key = word.lower()
            counts[key] = counts.get(key, 0) + 1
    return len(counts)


def main():
    pipe = gpuvitals.Pipeline("words")
    count = pipe.stage("count", workers=1)

    def submit(pool, long):
        def finish(future):
            future.result()
            item.end()
            planted.note(long)

        item = pipe.begin()
        length = random.randint(400_000, 600_000) if long else random.randint(10_000, 20_000)
        pool.submit(count_words, count, item, length).add_done_callback(finish)

    with ProcessPoolExecutor(3) as pool:
        for _ in planted.arrivals(30):
            submit(pool, planted.one_in(30))


if __name__ == "__main__":
    main()
