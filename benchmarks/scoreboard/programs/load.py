"""Sends requests to a server on loopback. It is not watched."""

import argparse
import asyncio
import itertools
from pathlib import Path

from meter import Meter


async def send(port, path, body):
    # With a connection for each request, no client is tied to one of the server's workers.
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = [f"{'POST' if body else 'GET'} {path} HTTP/1.1", "Host: 127.0.0.1", "Connection: close"]
    if body:
        head += ["Content-Type: image/jpeg", f"Content-Length: {len(body)}"]
    writer.write("\r\n".join([*head, "", ""]).encode() + body)
    reply = await reader.read()
    writer.close()
    if reply.split()[1:2] != [b"200"]:
        raise RuntimeError(f"{path} answered {reply[:300]!r}")


async def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--path", required=True, help="A * becomes the request's number.")
    parser.add_argument("--body", type=Path)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--pause", type=float, default=0, help="Seconds after each reply.")
    args = parser.parse_args()
    body = args.body.read_bytes() if args.body else b""
    meter = Meter()
    numbers = itertools.count()

    async def client():
        while True:
            await send(args.port, args.path.replace("*", str(next(numbers))), body)
            if not meter.count():
                return
            await asyncio.sleep(args.pause)

    await asyncio.gather(*(client() for _ in range(args.clients)))


if __name__ == "__main__":
    asyncio.run(main())
