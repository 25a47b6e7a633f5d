"""Liveness and readiness. A broken GPU fails neither, because its metrics are needed most then."""

import asyncio

from aiohttp import web

from gpuvitals.snapshot import Snapshot
from gpuvitals.sources.sampler import Sampler

HEALTHY = "/-/healthy"
READY = "/-/ready"

_FIRST_SNAPSHOT_SECONDS = 5


def routes(sampler: Sampler) -> list[web.RouteDef]:
    async def healthy(_: web.Request) -> web.Response:
        # A stuck sampler may never recover, and only a restart can fix it.
        _refuse_if_stuck(sampler)
        return web.Response(text="gpuvitals is healthy.\n")

    async def ready(_: web.Request) -> web.Response:
        _require_fresh(sampler)
        return web.Response(text="gpuvitals is ready.\n")

    return [web.get(HEALTHY, healthy), web.get(READY, ready)]


async def fresh_snapshot(sampler: Sampler) -> Snapshot:
    """What a route should serve. A request that comes before the first snapshot waits for it."""
    for _ in range(0 if sampler.snapshot else _FIRST_SNAPSHOT_SECONDS * 100):
        if sampler.snapshot:
            break
        await asyncio.sleep(0.01)
    return _require_fresh(sampler)


def _require_fresh(sampler: Sampler) -> Snapshot:
    if sampler.snapshot is None:
        raise web.HTTPServiceUnavailable(text="gpuvitals is taking its first readings.\n")
    # Old readings must not pass for current ones; a failed scrape raises GpuvitalsDown.
    _refuse_if_stuck(sampler)
    return sampler.snapshot


def _refuse_if_stuck(sampler: Sampler) -> None:
    if sampler.stuck:
        raise web.HTTPServiceUnavailable(text="gpuvitals has stopped refreshing its readings.\n")
