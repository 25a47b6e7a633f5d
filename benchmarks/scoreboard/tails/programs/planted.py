"""Paces a program's items, and tells the harness when ten of them have been slow."""

import asyncio
import itertools
import random
import threading
import time

# The harness stops a program long before this. One that it has lost ends by itself.
LIFETIME_SECONDS = 600

_slow_items = itertools.count(1)


def note(slow):
    """Call it when an item has ended, and say whether it met what is planted."""
    if slow and next(_slow_items) == 10:
        print("TEN SLOW ITEMS", flush=True)


def one_in(count):
    return random.randrange(count) == 0


def arrivals(per_second):
    """Yields 1, 2, 3 and so on at that rate. After a delay it does not hurry to catch up."""
    for number, pause in _pauses(per_second):
        time.sleep(pause)
        yield number


async def serve(handle, per_second):
    """Starts `handle(number)` as a task, at that rate."""
    async with asyncio.TaskGroup() as tasks:
        for number, pause in _pauses(per_second):
            await asyncio.sleep(pause)
            tasks.create_task(handle(number))


def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _pauses(per_second):
    due = time.monotonic()
    for number in range(1, int(LIFETIME_SECONDS * per_second)):
        now = time.monotonic()
        due = max(now, due + 1 / per_second)
        yield number, due - now
