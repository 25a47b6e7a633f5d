"""An asyncio service whose requests await a cache for 40 ms.

Every 2 s a task that is no item ranks all players on the loop, which holds up the requests.
"""

import asyncio
import time

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("leaderboard", p99=0.08)
lookup = pipe.stage("lookup")
last_ranked = 0.0


def rank_players():
    best = 0
    for player in range(1_200_000):
        best = max(best, player * 7919 % 10007)
    return best


async def refresh():
    global last_ranked
    while True:
        await asyncio.sleep(2)
        rank_players()
        last_ranked = time.monotonic()


async def read_cache():
    await asyncio.sleep(0.04)


async def handle(_number):
    began = time.monotonic()
    item = pipe.begin()
    with lookup.time():
        await read_cache()
    item.end()
    planted.note(began < last_ranked)


async def main():
    await asyncio.gather(refresh(), planted.serve(handle, 150))


asyncio.run(main())
