"""Answers questions from the journal, in the form in which the routes and the reports give them."""

from collections import Counter
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any, NamedTuple

from gpuvitals.catalog.journal import RECENT_FAULTS_DAYS
from gpuvitals.diagnosis.report import LATELY_DAYS, Incident
from gpuvitals.sources.journal import evidence, recurrence
from gpuvitals.sources.journal.entries import Event, StoredIncident, is_hardware
from gpuvitals.sources.journal.store import Store
from gpuvitals.sources.journal.tables import Filter

MOST_EVENTS = 2000
_MOST_LATELY = 10
"""Of the hardware, and as many of software, so that neither can crowd the other out."""
_MOST_FAULTS = 2000
_MOST_PAGE_BYTES = 256 * 2**10
"""Of compressed evidence, which is about an eighth of its JSON."""


class Summary(NamedTuple):
    lately: tuple[Incident, ...]
    recent_faults: Counter[str] | None
    """By UUID. None if the file cannot be read, since a count of 0 would then be untrue."""


def summarise(store: Store, now: float) -> Summary:
    lately = [
        each.incident
        for hardware in (True, False)
        for each in store.incidents(
            Filter(limit=_MOST_LATELY, since=now - LATELY_DAYS * 86400, hardware=hardware)
        )
    ]
    since = now - RECENT_FAULTS_DAYS * 86400
    faults = store.incidents(Filter(limit=_MOST_FAULTS, since=since, gpu_faults_only=True))
    repaired = {each.uuid: each.time for each in store.events("repaired", None, MOST_EVENTS)}
    counts = recurrence.count((each.incident for each in faults), since, repaired)
    lately.sort(key=lambda each: -each.id)
    return Summary(tuple(lately), None if store.read_error else counts)


def page(store: Store, wanted: Filter) -> dict[str, Any]:
    """`next` is the value of `before` that gives the following page."""
    found = store.incidents(replace(wanted, limit=wanted.limit + 1))
    shown, size = [], 0
    for each in found[: wanted.limit]:
        shown.append(_describe(each, wanted.with_evidence))
        if (size := size + len(each.evidence)) > _MOST_PAGE_BYTES:
            break
    more = len(shown) < len(found)
    return {
        "incidents": shown,
        "next": shown[-1]["id"] if more else None,
        "trouble": trouble(store),
    }


def gpu_history(store: Store, uuid: str | None) -> dict[str, Any]:
    """The GPUs that the journal knows, as they were last seen, and the history of one of them."""
    known = {each.uuid: _facts(each) for each in store.events("identity", None, MOST_EVENTS)}
    answer: dict[str, Any] = {"gpus": list(known.values())}
    if uuid is not None:
        counters = store.events("counters", uuid, MOST_EVENTS)
        # Each start of the exporter notes the counters, whether or not they have changed.
        changes = counters[:1] + [new for old, new in pairwise(counters) if new.facts != old.facts]
        answer["history"] = {
            "identities": list(map(_facts, store.events("identity", uuid, MOST_EVENTS))),
            "counters": [{"time": each.time, "readings": each.facts} for each in changes],
            "xids": list(map(_facts, store.events("xid", uuid, MOST_EVENTS))),
            "repairs": list(map(_facts, store.events("repaired", uuid, MOST_EVENTS))),
        }
    return answer | {"trouble": trouble(store)}


def trouble(store: Store) -> str | None:
    if store.read_error:
        return f"The journal cannot be read ({store.read_error}), so earlier incidents are missing."
    if store.write_error:
        effect = "so new incidents are kept only until the exporter stops"
        return f"The journal cannot be written ({store.write_error}), {effect}."
    return None


def _describe(stored: StoredIncident, with_evidence: bool) -> dict[str, Any]:
    described = asdict(stored.incident) | {"hardware": is_hardware(stored.incident)}
    if with_evidence:
        described["evidence"] = content = evidence.unpack(stored.evidence)
        if content:
            content.pop("explains", None)
    return described


def _facts(event: Event) -> dict[str, Any]:
    return {"time": event.time, **event.facts}
