"""Receives Alertmanager's notifications, and words them for a terminal or a log."""

import json
from collections.abc import Callable
from typing import Any

from aiohttp import web

from gpuvitals.text import printable
from gpuvitals.web.probes import HEALTHY, READY

Notification = dict[str, Any]

_LARGEST_BODY = 32 * 2**20
"""A hang of 8,000 GPUs is one notification, at about 1 KiB an alert."""
_DETAILS = ("description", "verdict", "gpus", "xids", "workloads")
_LINKS = {"runbook_url": "Runbook", "dashboard_url": "Dashboard"}
_SUBJECTS = ("cluster", "instance", "gpu", "program", "pipeline", "stage", "queue")


def application(deliver: Callable[[Notification], None]) -> web.Application:
    async def receive(request: web.Request) -> web.Response:
        try:
            notification = json.loads(await request.read())
        except (ValueError, RecursionError):
            raise web.HTTPBadRequest(text="The body is not JSON.\n") from None
        if not _is_notification(notification):
            raise web.HTTPBadRequest(text="The body is not a notification from Alertmanager.\n")
        deliver(notification)
        return web.Response(text="Received.\n")

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="gpuvitals webhook prints what Alertmanager posts to /.\n")

    app = web.Application(client_max_size=_LARGEST_BODY)
    app.add_routes([web.post("/", receive), *(web.get(to, alive) for to in ("/", HEALTHY, READY))])
    return app


def as_text(notification: Notification) -> str:
    return "\n".join(printable(line) for alert in notification["alerts"] for line in _lines(alert))


def _lines(alert: dict[str, Any]) -> list[str]:
    labels, annotations = alert["labels"], alert["annotations"]
    firing = alert["status"] == "firing"
    state = labels.get("severity", "firing").upper() if firing else "RESOLVED"
    if labels.get("simulated") == "true":
        state += ", SIMULATED"
    time = alert["startsAt" if firing else "endsAt"]
    subject = [f"{name}={labels[name]}" for name in _SUBJECTS if name in labels]
    lines = [" ".join([time, f"[{state}]", labels.get("alertname", ""), *subject])]
    if firing:
        lines += [f"  {annotations[name]}" for name in _DETAILS if annotations.get(name)]
        lines += [
            f"  {word}: {annotations[to]}" for to, word in _LINKS.items() if to in annotations
        ]
    return lines


def _is_notification(body: object) -> bool:
    alerts = body.get("alerts") if isinstance(body, dict) else None
    return isinstance(alerts, list) and bool(alerts) and all(map(_is_alert, alerts))


def _is_alert(alert: object) -> bool:
    return (
        isinstance(alert, dict)
        and all(isinstance(alert.get(key), str) for key in ("status", "startsAt", "endsAt"))
        and all(_is_text_by_name(alert.get(key)) for key in ("labels", "annotations"))
    )


def _is_text_by_name(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(each, str) for each in value.values())
