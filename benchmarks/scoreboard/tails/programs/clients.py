"""Sends requests to a server on loopback, with uneven pauses. It is not watched."""

import argparse
import asyncio
import itertools
import random
import time

import make_photos
import planted
from load import send


async def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--path", required=True, help="A * becomes the request's number.")
    parser.add_argument("--photos", action="store_true", help="Post photographs of mixed sizes.")
    parser.add_argument("--clients", type=int, default=1)
    parser.add_argument("--pause", type=float, required=True, help="Mean seconds after a reply.")
    args = parser.parse_args()
    numbers = itertools.count()
    deadline = time.monotonic() + planted.LIFETIME_SECONDS

    async def client():
        while time.monotonic() < deadline:
            photo, large = make_photos.choose() if args.photos else (None, False)
            path = args.path.replace("*", str(next(numbers)))
            await send(args.port, path, photo.read_bytes() if photo else b"")
            planted.note(large)
            await asyncio.sleep(args.pause * random.uniform(0.5, 1.5))

    await asyncio.gather(*(client() for _ in range(args.clients)))


if __name__ == "__main__":
    asyncio.run(main())
