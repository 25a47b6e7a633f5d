"""A hundred recordings at a time go to a speech service, which takes a second for each minute.

The usual recording has 10 minutes and takes 10 s. One in 20 has about 28 minutes.
"""

import asyncio
import random

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("transcripts", p99=15)
download, transcribe = pipe.stage("download"), pipe.stage("transcribe")


async def call_speech_service(minutes):
    await asyncio.sleep(minutes * random.uniform(0.95, 1.05))


async def handle(number):
    long = number % 20 == 0
    minutes = random.uniform(25, 30) if long else random.uniform(8.5, 11)
    item = pipe.begin(trace_id=f"call-{number}")
    with download.time():
        await asyncio.sleep(random.uniform(0.1, 0.3))
    with transcribe.time(size=round(minutes * 60)):
        await call_speech_service(minutes)
    item.end()
    planted.note(long)


asyncio.run(planted.serve(handle, 10))
