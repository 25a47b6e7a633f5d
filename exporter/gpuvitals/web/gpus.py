"""The route /api/v1/gpus, which serves the GPU readings as JSON."""

import json
from functools import lru_cache

from aiohttp import web

from gpuvitals.exposition.gpus import describe
from gpuvitals.sources.sampler import Sampler
from gpuvitals.web.probes import fresh_snapshot


def routes(sampler: Sampler) -> list[web.RouteDef]:
    render = lru_cache(maxsize=1)(lambda snapshot: json.dumps(describe(snapshot)))

    async def gpus(_: web.Request) -> web.Response:
        return web.json_response(text=render(await fresh_snapshot(sampler)))

    return [web.get("/api/v1/gpus", gpus)]
