"""An asyncio service in which one profile in 60 is archived, and is awaited for 250 ms more.

The loop is never blocked, and there is no objective.
"""

import asyncio
import json
import random

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("profiles")
fetch, encode = pipe.stage("fetch"), pipe.stage("encode")


async def read_from_database():
    await asyncio.sleep(random.uniform(0.008, 0.012))


async def read_from_archive():
    await asyncio.sleep(random.uniform(0.2, 0.3))


async def handle(number):
    archived = planted.one_in(60)
    item = pipe.begin(trace_id=f"profile-{number}")
    with fetch.time():
        await read_from_database()
        if archived:
            await read_from_archive()
    with encode.time():
        json.dumps({"user": number, "friends": list(range(200))})
    item.end()
    planted.note(archived)


asyncio.run(planted.serve(handle, 100))
