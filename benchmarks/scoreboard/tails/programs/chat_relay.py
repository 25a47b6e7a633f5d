"""No tail and no objective: an asyncio relay's messages take 30 to 50 ms, evenly spread."""

import asyncio
import random

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("chat")
check, forward = pipe.stage("check"), pipe.stage("forward")


async def handle(_number):
    item = pipe.begin()
    with check.time():
        await asyncio.sleep(0.01)
    with forward.time():
        await asyncio.sleep(random.uniform(0.02, 0.04))
    item.end()


asyncio.run(planted.serve(handle, 100))
