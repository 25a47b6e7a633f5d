"""/api/v1/incidents and /api/v1/history: what the journal holds."""

import asyncio
import json
import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from aiohttp import web

from gpuvitals.catalog.alerts import ALERTS
from gpuvitals.sources.journal import reading
from gpuvitals.sources.journal.store import Store
from gpuvitals.sources.journal.tables import Filter
from gpuvitals.web.page_headers import PAGE_HEADERS

_USUAL_LIMIT, _LARGEST_LIMIT = 50, 500
_LARGEST_ID = 2**53


def routes(store: Store | None) -> list[web.RouteDef]:
    # A thread of its own, so that a slow disk delays neither a scrape nor the diagnosis.
    thread = ThreadPoolExecutor(1, "journal-reader")

    async def answer(read: Callable[[Store], object]) -> web.Response:
        if store is None:
            raise web.HTTPNotFound(text="The journal or the diagnosis collector is off.\n")
        text = await asyncio.wrap_future(thread.submit(lambda: json.dumps(read(store))))
        return web.json_response(text=text, headers=PAGE_HEADERS)

    async def incidents(request: web.Request) -> web.Response:
        wanted = _filter(request.query)
        return await answer(lambda store: reading.page(store, wanted))

    async def history(request: web.Request) -> web.Response:
        _refuse_others(request.query, {"uuid"})
        return await answer(lambda store: reading.gpu_history(store, _uuid(request.query)))

    return [web.get("/api/v1/incidents", incidents), web.get("/api/v1/history", history)]


def _filter(query: Mapping[str, str]) -> Filter:
    _refuse_others(
        query, {"limit", "before", "id", "since", "alert", "uuid", "hardware", "evidence"}
    )
    if (alert := query.get("alert")) is not None and alert not in ALERTS:
        raise web.HTTPBadRequest(text=f"There is no alert {alert!r}.\n")
    return Filter(
        limit=_number(query, "limit", int, 1, _LARGEST_LIMIT) or _USUAL_LIMIT,
        before=_number(query, "before", int, 0, _LARGEST_ID),
        id=_number(query, "id", int, 0, _LARGEST_ID),
        since=_number(query, "since", float, 0, _LARGEST_ID),
        alert=alert,
        uuid=_uuid(query),
        hardware=_flag(query, "hardware"),
        with_evidence=_flag(query, "evidence") is not False,
    )


def _refuse_others(query: Mapping[str, str], known: set[str]) -> None:
    """A mistyped filter would otherwise pass for one that matches everything."""
    for name in query.keys() - known:
        raise web.HTTPBadRequest(text=f"{name!r} is not one of {', '.join(sorted(known))}.\n")


def _number(query: Mapping[str, str], name: str, kind: type, least: int, most: int) -> Any:
    if name not in query:
        return None
    try:
        value = kind(query[name])
    except ValueError:
        value = math.nan
    if not least <= value <= most:
        what = "a whole number" if kind is int else "a number"
        raise web.HTTPBadRequest(text=f"{name} must be {what} from {least} to {most}.\n")
    return value


def _flag(query: Mapping[str, str], name: str) -> bool | None:
    if query.get(name) not in (None, "true", "false"):
        raise web.HTTPBadRequest(text=f"{name} must be true or false.\n")
    return query[name] == "true" if name in query else None


def _uuid(query: Mapping[str, str]) -> str | None:
    if not query.get("uuid", "").isprintable():
        raise web.HTTPBadRequest(text="uuid must be a GPU's UUID.\n")
    return query.get("uuid")
