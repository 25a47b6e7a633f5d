"""A web service with a slow p99, and 300 requests to it. It does not import gpuvitals.

    gpuvitals run --summary -- python examples/shop.py

The prices are cached for a second, and the request that finds them too old loads them again.
"""

import asyncio
import json
import time

from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

PRICE_LIST = json.dumps(dict.fromkeys(range(200_000), 9.99))
cache = {"prices": {}, "expires": 0}


def current_prices():
    if time.monotonic() > cache["expires"]:
        cache.update(prices=json.loads(PRICE_LIST), expires=time.monotonic() + 1)
    return cache["prices"]


async def price(request):
    return web.json_response(current_prices()[request.match_info["product"]])


async def main():
    app = web.Application()
    app.router.add_get("/price/{product}", price)
    async with TestClient(TestServer(app)) as customer:
        for product in range(300):
            reply = await customer.get(f"/price/{product}")
            await reply.json()
            await asyncio.sleep(0.03)


if __name__ == "__main__":
    asyncio.run(main())
