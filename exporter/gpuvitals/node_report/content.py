"""Gathers what a report says. docs/reports.md describes its keys."""

import re
import time
from dataclasses import asdict, replace

from gpuvitals import __version__
from gpuvitals.catalog.alerts import ROLES
from gpuvitals.catalog.alerts.config import DEFAULTS
from gpuvitals.catalog.alerts.pipeline import QUEUE_SATURATED
from gpuvitals.diagnosis.words import count, listing
from gpuvitals.node_report.origins import Json, Origin
from gpuvitals.settings import SetupError
from gpuvitals.sources.journal.reading import MOST_EVENTS
from gpuvitals.sources.journal.tables import Filter
from gpuvitals.sources.pci import ADDRESS, pci_address

FORMAT = 1
MOST_INCIDENTS = 200
"""Of the hardware, and as many of software."""


def gather(origin: Origin, gpu: str | None, seconds: float | None) -> Json:
    report, gpus = origin.present()
    now = report.timestamp if report else time.time()
    journal = origin.history(None)
    uuid = None if gpu is None else _find(gpu, gpus, journal["gpus"])
    since = max(0.0, now - seconds) if seconds else None
    notes = [] if report else ["The node was not read, so this report has only its journal."]
    incidents = []
    for hardware, kind in ((True, "hardware"), (False, "software")):
        wanted = Filter(
            limit=MOST_INCIDENTS, since=since, uuid=uuid, hardware=hardware, with_evidence=True
        )
        found, more = _incidents(origin, wanted)
        incidents += found
        if more:
            notes.append(f"Only the latest {count(len(found), f'{kind} incident')} are here.")
    present = asdict(report) if report else {}
    content = {
        "kind": "gpu" if uuid else "node",
        "format": FORMAT,
        "version": __version__,
        "timestamp": now,
        "since": since,
        "node": present.get("node") or None,
        "simulated": present.get("simulated") or any(map(_is_simulated, journal["gpus"])),
        "anonymous": False,
        "roles": ROLES,
        "queue_full_ratio": DEFAULTS[QUEUE_SATURATED["full_ratio"]],
        "notes": notes + ([journal["trouble"]] if journal["trouble"] else []),
        **{
            key: list(present.get(key, ()))
            for key in ("checks", "findings", "pipelines", "not_judged")
        },
        "gpus": gpus,
        "incidents": sorted(incidents, key=lambda each: -each["id"]),
    }
    return _of_one_gpu(content, uuid, origin) if uuid else content


def _of_one_gpu(content: Json, uuid: str, origin: Origin) -> Json:
    nothing: Json = {"identities": [], "counters": [], "xids": [], "repairs": []}
    history = origin.history(uuid).get("history", nothing)
    if any(len(events) >= MOST_EVENTS for events in history.values()):
        content["notes"].append(f"A list of its history is cut to {MOST_EVENTS:,} entries.")
    return content | {
        "uuid": uuid,
        "checks": [],
        "not_judged": [],
        "pipelines": [],
        "findings": [each for each in content["findings"] if each["uuid"] == uuid],
        "gpus": [each for each in content["gpus"] if each["uuid"] == uuid],
        "history": history,
    }


def _incidents(origin: Origin, wanted: Filter) -> tuple[list[Json], bool]:
    """With whether there are more."""
    found: list[Json] = []
    while True:
        page = origin.incidents(replace(wanted, limit=wanted.limit - len(found)))
        found += page["incidents"]
        if page["next"] is None or len(found) >= wanted.limit:
            return found, page["next"] is not None
        wanted = replace(wanted, before=page["next"])


def _is_simulated(identity: Json) -> bool:
    return bool(identity.get("simulated"))


def _find(name: str, present: list[Json], remembered: list[Json]) -> str:
    """A GPU that is here now comes before one that once had the same index or address."""
    name = name.strip()
    address = pci_address(name) if re.fullmatch(ADDRESS + r"(\.\d)?", name) else None
    for gpus in (present, remembered):
        uuids = {
            each["uuid"]
            for each in gpus
            if each["uuid"]
            and (
                name.lower() in (each["gpu"], each["uuid"].lower(), each.get("serial"))
                or (address and address == pci_address(each.get("pci_bus_id", "")))
            )
        }
        if len(uuids) > 1:
            raise SetupError(f"{name!r} may be any of {listing(sorted(uuids))}; give its UUID")
        if uuids:
            return str(uuids.pop())
    known = list(dict.fromkeys(each["uuid"] for each in present + remembered if each["uuid"]))
    others = f"it knows {listing(known, 17)}" if known else "it knows none at all"
    raise SetupError(f"this node knows no GPU {name!r}; {others}")
