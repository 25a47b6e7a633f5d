"""Brings the Node's condition in line with our judgement, and posts an event for each change.

A status that has not changed keeps its `lastTransitionTime`, also over a restart of the exporter.
While the API server is away, the last ten changes wait, and are then posted with their own times.
"""

import time
import uuid
from collections import deque
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, NamedTuple

from gpuvitals.node_condition.api import ApiError, ApiServer
from gpuvitals.node_condition.judge import STARTING, Health

TYPE = "GpuHealthy"
HEARTBEAT_SECONDS = 300
"""As often as the kubelet writes a status that has not changed."""
MOST_WAITING_EVENTS = 10
# The API takes the events of an object that has no namespace only in this one.
_EVENTS = "/api/v1/namespaces/default/events"

Condition = dict[str, str]


class _Change(NamedTuple):
    health: Health
    time: str
    event_name: str
    """A second try has the same one, so an answer that was lost makes no second event."""


class Publisher:
    def __init__(self, api: ApiServer, node: str) -> None:
        self._api, self._node = api, node
        self._health: Health | None = None
        self._status_since = ""
        self._changes: deque[_Change] = deque(maxlen=MOST_WAITING_EVENTS)
        self._announced: Condition | None = None
        """What the events have said so far. At first, what an earlier exporter has left."""
        self._ours: Condition = {}
        """The condition as we last wrote it, unless the status has changed since."""
        self._heartbeat_due = 0.0

    def update(self, health: Health) -> bool:
        """True if it is a change, which should be published now."""
        before, self._health = self._health, health
        if before and _says(_fields(before), health):
            return False
        if not before or before.status != health.status:
            self._status_since, self._ours = _now(), {}
        self._changes.append(_Change(health, _now(), f"gpuvitals.{uuid.uuid4().hex}"))
        return True

    async def publish(self) -> None:
        """The condition goes first, so that events which are refused do not hold it up."""
        path = f"/api/v1/nodes/{self._node}/status"
        node = await self._api.request("GET", path)
        conditions = node["status"].get("conditions") or ()
        stored: Condition = next((each for each in conditions if each["type"] == TYPE), {})
        if self._announced is None:
            self._announced = stored
        # What an earlier exporter has left stays until we know better.
        health = self._health or (None if stored else STARTING)
        if health and (not _says(stored, health) or time.monotonic() >= self._heartbeat_due):
            condition = self._condition(health, stored)
            await self._api.request("PATCH", path, {"status": {"conditions": [condition]}})
            self._ours, self._heartbeat_due = condition, time.monotonic() + HEARTBEAT_SECONDS
        while self._changes:
            change = self._changes[0]
            if not _says(self._announced, change.health):
                await self._post(change, node["metadata"]["uid"])
                self._announced = _fields(change.health)
            # Later changes may have pushed it out meanwhile.
            if change in self._changes:
                self._changes.remove(change)

    def _condition(self, health: Health, stored: Condition) -> Condition:
        # Our own copy has the time if someone has removed or changed the condition.
        same = (each for each in (stored, self._ours) if each.get("status") == health.status)
        since = next(same, {}).get("lastTransitionTime") or self._status_since or _now()
        times = {"lastHeartbeatTime": _now(), "lastTransitionTime": since}
        return {"type": TYPE, **_fields(health), **times}

    async def _post(self, change: _Change, uid: str) -> None:
        event: dict[str, Any] = {
            "metadata": {"name": change.event_name},
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": self._node, "uid": uid},
            "type": "Warning" if change.health.is_trouble else "Normal",
            "reason": change.health.reason,
            "message": change.health.message,
            "source": {"component": "gpuvitals", "host": self._node},
            "firstTimestamp": change.time,
            "lastTimestamp": change.time,
            "count": 1,
        }
        try:
            await self._api.request("POST", _EVENTS, event)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise


def _fields(health: Health) -> Condition:
    return {"status": health.status, "reason": health.reason, "message": health.message}


def _says(condition: Condition, health: Health) -> bool:
    return health.is_like(*(condition.get(key, "") for key in ("status", "reason", "message")))


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
