"""Answers questions from the journal, in the form in which the routes and the reports give them.

An incident has the keys of its finding, as that was when it opened or became critical, and these:

- `id`: a number that grows.
- `started`, `last_seen` and `ended`: seconds since the epoch. `ended` is null while it lasts, and
  is long after `last_seen` if nobody could watch in between.
- `times`: how often it has opened.
- `failures`: the start and end of each period that counts as a failure of its GPU.
- `hardware`: whether it is about the hardware or its driver.
- `evidence`: see `evidence.py`. It is null if it is damaged.

`since` chooses the incidents that had not ended by then. Much evidence makes a page shorter than
its limit. The lists of a GPU's history have the oldest entry first.
"""

import sqlite3
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from gpuvitals.catalog.journal import RECENT_FAULTS_DAYS
from gpuvitals.diagnosis.report import LATELY_DAYS, Incident
from gpuvitals.diagnosis.words import moment
from gpuvitals.sources.journal import evidence, recurrence, tables
from gpuvitals.sources.journal.entries import Event, EventKind, StoredIncident, is_hardware
from gpuvitals.sources.journal.store import Store
from gpuvitals.sources.journal.tables import Filter

_T = TypeVar("_T")

MOST_EVENTS = 2000
_MOST_LATELY = 10
"""Of the hardware, and as many of software, so that neither can crowd the other out."""
_MOST_FAULTS = 2000
_MOST_PAGE_BYTES = 256 * 2**10
"""Of compressed evidence, which is about an eighth of its JSON."""


class Reader:
    """The reads behind one answer. If any of them fails, the whole answer says so."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.error: str | None = None

    def incidents(self, wanted: Filter) -> list[StoredIncident]:
        found = self._read(lambda database: tables.incidents(database, wanted))
        by_id = {each.incident.id: each for each in found}
        return [by_id[id] for id in sorted(by_id, reverse=True)[: wanted.limit]]

    def events(self, kind: EventKind, uuid: str | None = None) -> list[Event]:
        """The oldest first."""
        found = self._read(lambda database: tables.events(database, kind, uuid, MOST_EVENTS))
        return sorted({each.key: each for each in found}.values(), key=lambda each: each.time)

    def latest_time(self) -> float | None:
        return max(self._read(tables.latest_time), default=None)

    def trouble(self) -> str | None:
        if self.error:
            return f"The journal cannot be read ({self.error}), so earlier incidents are missing."
        if cause := self._store.write_error:
            effect = "so new incidents are kept only until the exporter stops"
            return f"The journal cannot be written ({cause}), {effect}."
        return None

    def beginning(self, since: float) -> str:
        """A sentence if the journal does not go back that far, since it then proves less.

        This is how the status page and doctor say, for a week, that a file was set aside.
        """
        for event in (each for each in self.events("began") if each.time > since):
            began = f"The journal began at {moment(event.time)}"
            if kept := event.facts.get("set_aside"):
                return f"{began}, when an unusable one was set aside as {kept}."
            return f"{began}."
        return ""

    def _read(self, query: Callable[[sqlite3.Connection], list[_T]]) -> list[_T]:
        found, error = self._store.read(query)
        self.error = self.error or error
        return found


class Summary(NamedTuple):
    lately: tuple[Incident, ...]
    recent_faults: Counter[str] | None
    """By UUID. None if the file cannot be read, since a count of 0 would then be untrue."""
    trouble: str | None
    beginning: str


def summarise(store: Store, now: float) -> Summary:
    reader, week = Reader(store), now - LATELY_DAYS * 86400
    lately: list[Incident] = []
    for hardware in True, False:
        latest = Filter(limit=_MOST_LATELY, since=week, hardware=hardware)
        found = reader.incidents(replace(latest, open_only=True)) + reader.incidents(latest)
        lately += list({each.incident.id: each.incident for each in found}.values())[:_MOST_LATELY]
    lately.sort(key=lambda each: -each.id)
    month = now - RECENT_FAULTS_DAYS * 86400
    faults = reader.incidents(Filter(limit=_MOST_FAULTS, since=month, gpu_faults_only=True))
    repaired = {each.uuid: each.time for each in reader.events("repaired")}
    counts = recurrence.count((each.incident for each in faults), month, repaired)
    beginning = reader.beginning(week)
    return Summary(tuple(lately), None if reader.error else counts, reader.trouble(), beginning)


def page(store: Store, wanted: Filter) -> dict[str, Any]:
    """`next` is the value of `before` that gives the following page."""
    reader = Reader(store)
    found = reader.incidents(replace(wanted, limit=wanted.limit + 1))
    shown, size = [], 0
    for each in found[: wanted.limit]:
        shown.append(asdict(each.incident) | {"hardware": is_hardware(each.incident)})
        if wanted.with_evidence:
            shown[-1]["evidence"] = evidence.unpack(each.evidence)
        if (size := size + len(each.evidence)) > _MOST_PAGE_BYTES:
            break
    following = shown[-1]["id"] if len(shown) < len(found) else None
    return {"incidents": shown, "next": following, "trouble": reader.trouble()}


def gpu_history(store: Store, uuid: str | None) -> dict[str, Any]:
    """The GPUs that the journal knows, as they were last seen, and the history of one of them."""
    reader = Reader(store)
    known = {each.uuid: _facts(each) for each in reader.events("identity")}
    answer: dict[str, Any] = {"gpus": list(known.values()), "beginning": reader.beginning(0)}
    if uuid is not None:
        counters = reader.events("counters", uuid)
        # Each start of the exporter notes the counters, whether or not they have changed.
        changes = counters[:1] + [new for old, new in pairwise(counters) if new.facts != old.facts]
        answer["history"] = {
            "identities": list(map(_facts, reader.events("identity", uuid))),
            "counters": [{"time": each.time, "readings": each.facts} for each in changes],
            "xids": list(map(_facts, reader.events("xid", uuid))),
            "repairs": list(map(_facts, reader.events("repaired", uuid))),
        }
    return answer | {"trouble": reader.trouble()}


def _facts(event: Event) -> dict[str, Any]:
    return {"time": event.time, **event.facts}
