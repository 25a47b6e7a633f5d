"""aiohttp, with a handler that blocks the loop: it calls a service through urllib."""

import asyncio
import os
import urllib.request

from aiohttp import web

opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def look_up_rate(product):
    with opener.open(f"{os.environ['ORIGIN']}/rates/{product}") as response:
        return len(response.read())


async def quote(request):
    # This wait is the harmless one, since other requests go on during it.
    await asyncio.sleep(0.005)
    return web.json_response({"rate": look_up_rate(request.match_info["product"])})


app = web.Application()
app.router.add_get("/quotes/{product}", quote)
print("READY", flush=True)
