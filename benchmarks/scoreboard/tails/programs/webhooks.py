"""Four asyncio tasks deliver webhooks, in 20 ms each.

Every 2.5 s an event has 40 subscribers, whose deliveries wait up to 200 ms in `pending`.
"""

import asyncio

import planted

import gpuvitals

pipe = gpuvitals.Pipeline("webhooks", p99=0.08)
deliver = pipe.stage("deliver", workers=4)
pending = pipe.queue("pending", asyncio.Queue(), consumer="deliver")


async def deliver_webhooks():
    while True:
        item, subscriber = await pending.get()
        with deliver.time():
            await asyncio.sleep(0.02)
        item.end()
        planted.note(subscriber >= 16)


async def publish(number):
    for subscriber in range(40 if number % 150 == 0 else 1):
        await pending.put((pipe.begin(), subscriber))


async def main():
    await asyncio.gather(planted.serve(publish, 60), *(deliver_webhooks() for _ in range(4)))


asyncio.run(main())
