"""The status page, and /api/v1/diagnosis."""

import asyncio
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import lru_cache, partial
from typing import Any

from aiohttp import web

from gpuvitals.catalog import exporter
from gpuvitals.catalog.alerts import ROLES
from gpuvitals.catalog.alerts.pipeline import QUEUE_SATURATED
from gpuvitals.diagnosis.node import NodeDiagnosis
from gpuvitals.diagnosis.report import LATELY_DAYS
from gpuvitals.node_name import node_name
from gpuvitals.settings import Settings, SetupError
from gpuvitals.snapshot import Snapshot
from gpuvitals.sources.sampler import Sampler
from gpuvitals.web import cards
from gpuvitals.web.page_headers import PAGE_HEADERS, STATIC
from gpuvitals.web.probes import fresh_snapshot

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def routes(
    sampler: Sampler, diagnosis: NodeDiagnosis | None, settings: Settings
) -> list[web.RouteDef]:
    files = {path.name: path for path in STATIC.iterdir() if path.suffix in _TYPES}
    # Requests that come together wait for one report, rather than take a thread each.
    one_at_a_time = asyncio.Lock()
    # A request that is given up leaves its report running, and the next must not run beside it.
    thread = ThreadPoolExecutor(1, "report")

    @lru_cache(maxsize=1)
    def report(snapshot: Snapshot) -> str:
        return json.dumps(asdict(diagnosis.report(snapshot))) if diagnosis else "null"

    def report_for_old_doctor(snapshot: Snapshot) -> str:
        """A doctor that predates `stalled` refuses a report with it, and sends no User-Agent."""
        return report(snapshot).replace('"state": "stalled"', '"state": "unknown"')

    @lru_cache(maxsize=1)
    def page_data(snapshot: Snapshot) -> dict[str, Any]:
        ((build, _),) = snapshot.rows(exporter.BUILD_INFO)
        return {
            "version": build["version"],
            "node": node_name(),
            "simulated": bool(build["simulated"]),
            "metrics_path": settings.telemetry_path,
            "queue_full_ratio": settings.alerts[QUEUE_SATURATED["full_ratio"]],
            "roles": ROLES,
            "lately_days": LATELY_DAYS,
            "interval_seconds": snapshot.value(exporter.REFRESH_INTERVAL),
            "diagnosis": json.loads(report(snapshot)),
            **cards.describe(snapshot, diagnosis.graphs.before(snapshot) if diagnosis else []),
        }

    def page_text(snapshot: Snapshot) -> str:
        age = time.monotonic() - snapshot.monotonic
        return json.dumps(page_data(snapshot) | {"age_seconds": age}, separators=(",", ":"))

    async def answer(render: Callable[[Snapshot], str]) -> web.Response:
        async with one_at_a_time:
            # Off the event loop, so that no scrape waits behind it.
            text = await asyncio.wrap_future(thread.submit(render, await fresh_snapshot(sampler)))
        return web.json_response(text=text, headers=PAGE_HEADERS)

    async def api(request: web.Request) -> web.Response:
        if diagnosis is None:
            raise web.HTTPNotFound(text="The diagnosis collector is off.\n")
        if "alerts" in request.query:
            return await answer(partial(_tuned_report, diagnosis, request.query["alerts"]))
        return await answer(report if "User-Agent" in request.headers else report_for_old_doctor)

    async def live(_: web.Request) -> web.Response:
        return await answer(page_text)

    async def static(request: web.Request) -> web.StreamResponse:
        path = files.get(request.match_info.get("name", "index.html"))
        if path is None:
            raise web.HTTPNotFound
        content_type = f"{_TYPES[path.suffix]}; charset=utf-8"
        return web.FileResponse(path, headers=PAGE_HEADERS | {"Content-Type": content_type})

    return [
        web.get("/", static),
        web.get("/api/v1/diagnosis", api),
        web.get("/static/live.json", live),  # the page's own: it may change with any release
        web.get("/static/{name}", static),
    ]


def _tuned_report(diagnosis: NodeDiagnosis, query: str, snapshot: Snapshot) -> str:
    """For `gpuvitals doctor --alerts.config`, which brings its own limits."""
    from gpuvitals import alert_config  # Most exporters are spared the import of YAML.

    try:
        config = alert_config.from_query(query)
    except SetupError as error:
        raise web.HTTPBadRequest(text=f"The alerts configuration is wrong: {error}\n") from error
    return json.dumps(asdict(diagnosis.report(snapshot, config)))
