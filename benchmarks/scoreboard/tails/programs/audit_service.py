"""aiohttp with no gpuvitals code. Requests await a database for 25 ms.

Every 120th also flushes a log with a blocking call of 150 ms, which holds up the others.
"""

import asyncio
import time

import planted
from aiohttp import web

audit_log = []


def flush_audit_log():
    # The sleep stands in for a write to a network file system.
    time.sleep(0.15)
    audit_log.clear()


async def read_balance():
    await asyncio.sleep(0.025)
    return 100


async def show_account(request):
    began = time.monotonic()
    audit_log.append(request.path)
    if len(audit_log) == 120:
        flush_audit_log()
    balance = await read_balance()
    planted.note(time.monotonic() - began > 0.15)
    return web.json_response({"balance": balance})


app = web.Application()
app.router.add_get("/accounts/{account}", show_account)
print("READY", flush=True)
