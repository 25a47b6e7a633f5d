"""Gathers what a report says. docs/reports.md describes its keys."""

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
from gpuvitals.sources.pci import parse_address, pci_address

FORMAT = 1
MOST_INCIDENTS = 200
"""A report has at most this many incidents of the hardware, and as many again of software."""


def gather(origin: Origin, gpu: str | None, seconds: float | None) -> Json:
    report, gpus = origin.present()
    now = report.timestamp if report else time.time()
    journal = origin.history(None)
    uuid = None if gpu is None else _find(gpu, gpus, journal["gpus"])
    since = max(0.0, now - seconds) if seconds else None
    notes: list[str | None] = (
        [] if report else ["The node was not read, so this report has only its journal."]
    )
    notes += [journal["trouble"], *_if_foreign(gpus, journal["gpus"])]
    incidents = []
    for hardware, kind in ((True, "hardware"), (False, "software")):
        wanted = Filter(
            limit=MOST_INCIDENTS, since=since, uuid=uuid, hardware=hardware, with_evidence=True
        )
        found, more, trouble = _incidents(origin, wanted)
        incidents += found
        notes.append(trouble)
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
        "notes": notes,
        "beginning": journal["beginning"],
        **{
            key: list(present.get(key, ()))
            for key in ("checks", "findings", "pipelines", "not_judged")
        },
        "gpus": gpus,
        "incidents": sorted(incidents, key=lambda each: -each["id"]),
    }
    if uuid:
        content = _of_one_gpu(content, uuid, origin)
    return content | {"notes": list(dict.fromkeys(filter(None, notes)))}


def _of_one_gpu(content: Json, uuid: str, origin: Origin) -> Json:
    nothing: Json = {"identities": [], "counters": [], "xids": [], "repairs": []}
    answer = origin.history(uuid)
    history = answer.get("history", nothing)
    content["notes"].append(answer["trouble"])
    if any(len(events) >= MOST_EVENTS for events in history.values()):
        content["notes"].append(f"A list of its history is cut to {MOST_EVENTS:,} entries.")
    return content | {
        "uuid": uuid,
        "checks": [each for each in content["checks"] if each["name"] in ("xid", "ecc")],
        "not_judged": [],
        "pipelines": [],
        "findings": [each for each in content["findings"] if each["uuid"] == uuid],
        "gpus": [each for each in content["gpus"] if each["uuid"] == uuid],
        "history": history,
    }


def _incidents(origin: Origin, wanted: Filter) -> tuple[list[Json], bool, str | None]:
    """Returns the incidents, whether there are more, and why some may be missing."""
    found: list[Json] = []
    while True:
        page = origin.incidents(replace(wanted, limit=wanted.limit - len(found)))
        found += page["incidents"]
        if page["next"] is None or len(found) >= wanted.limit:
            return found, page["next"] is not None, page["trouble"]
        wanted = replace(wanted, before=page["next"])


def _if_foreign(present: list[Json], remembered: list[Json]) -> list[str]:
    here, known = ({each["uuid"] for each in gpus} for gpus in (present, remembered))
    foreign = here and known and here.isdisjoint(known)
    return ["The journal knows none of these GPUs, so it may be another node's."] if foreign else []


def _is_simulated(identity: Json) -> bool:
    return bool(identity.get("simulated"))


def _find(name: str, present: list[Json], remembered: list[Json]) -> str:
    """Returns the named GPU's UUID. An index or address that two GPUs have had is refused."""
    name = name.strip()
    address = parse_address(name)
    gpus = {each["uuid"]: each for each in (*remembered, *present) if each["uuid"]}
    uuids = [
        uuid
        for uuid, each in gpus.items()
        if name.lower() in (each["gpu"], uuid.lower(), each.get("serial"))
        or (address and address == pci_address(each.get("pci_bus_id", "")))
    ]
    if len(uuids) == 1:
        return str(uuids[0])
    if uuids:
        here = {each["uuid"] for each in present}
        choices = [f"{uuid} (here now)" if uuid in here else uuid for uuid in uuids]
        raise SetupError(f"{listing(choices)} have each been GPU {name!r}; give the UUID")
    others = f"it knows {listing(list(gpus), 17)}" if gpus else "it knows none at all"
    raise SetupError(f"this node knows no GPU {name!r}; {others}")
