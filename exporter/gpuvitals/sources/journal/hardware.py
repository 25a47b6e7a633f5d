"""Notes each GPU's identity, error counters and Xids, which are the evidence for an RMA."""

import json
import zlib
from collections.abc import Iterator
from typing import Any

from gpuvitals.catalog import driver, gpu, health, xid
from gpuvitals.exposition.gpus import describe
from gpuvitals.snapshot import Snapshot
from gpuvitals.sources.journal.entries import Event, Priority
from gpuvitals.sources.pci import pci_address

COUNTERS = (
    *(health.ECC_MODE, health.ECC_ERRORS, health.ECC_LIFETIME_ERRORS),
    *(health.ECC_LOCATION_LIFETIME_ERRORS, health.SRAM_THRESHOLD_EXCEEDED),
    *(health.RETIRED_PAGES, health.RETIRED_PAGES_PENDING),
    *(health.REMAPPED_ROWS, health.ROW_REMAP_PENDING, health.ROW_REMAP_FAILED),
    *(health.REPAIR_PENDING, health.MEMORY_UNREPAIRABLE, health.RECOVERY_ACTION),
)
_WATCHED = (gpu.UP, gpu.INFO, driver.NVML_INFO, *COUNTERS)
_LINE_SECONDS = 60
_DAY, _HOUR, _MINUTE = 86400, 3600, 60


def describe_hardware(now: Snapshot) -> list[dict[str, Any]]:
    """Each GPU as /api/v1/gpus has it, with only its identity and its error counters."""
    return list(describe(now, (gpu.INFO, *COUNTERS))["gpus"])


class HardwareLog:
    def __init__(self) -> None:
        self._watched: list[object] = []
        self._xids: list[object] = []
        self._noted: dict[str, Event] = {}
        """By what they are about: the events that have been returned, and still hold."""

    def events(self, now: Snapshot) -> list[Event]:
        """What is new since the last call."""
        current: dict[str, Event] = {}
        watched = [now.timestamp // _DAY, *map(now.family, _WATCHED)]
        xids = [now.family(xid.XID_LAST_SEEN), now.xid_lines]
        if watched != self._watched:
            current.update(self._gpu_events(now))
        if xids != self._xids:
            current.update(_xid_events(now))
        self._watched, self._xids = watched, xids
        new = [event for about, event in current.items() if event != self._noted.get(about)]
        self._noted |= current
        return new

    def _gpu_events(self, now: Snapshot) -> Iterator[tuple[str, Event]]:
        versions = next((labels for labels, _ in now.rows(driver.NVML_INFO)), {})
        for each in describe_hardware(now):
            uuid, readings = each["uuid"], each["readings"]
            if not each["up"] or not uuid:
                continue
            identity = versions | {name: each[name] for name in gpu.INFO.labels if name in each}
            about = f"identity {uuid}"
            # Its time says when the GPU was last seen with these versions, to within a day.
            last = self._noted.get(about)
            if not last or last.facts != identity or abs(now.timestamp - last.time) >= _HOUR:
                key = f"{about} {zlib.crc32(json.dumps(identity, sort_keys=True).encode())}"
                yield (
                    about,
                    Event(key=key, uuid=uuid, kind="identity", time=now.timestamp, facts=identity),
                )
            about = f"counters {uuid}"
            last = self._noted.get(about)
            facts = {**last.facts, **readings} if last else readings
            if facts and not (last and last.facts == facts):
                # Corrected errors can grow at every refresh, so they share one entry an hour.
                routine = last and _without_corrected(last.facts) == _without_corrected(facts)
                key = f"{about} {f'hour {now.timestamp // _HOUR}' if routine else now.timestamp}"
                priority = Priority.HARDWARE if routine else Priority.GPU_FAULT
                yield (
                    about,
                    Event(
                        key=key,
                        uuid=uuid,
                        kind="counters",
                        time=now.timestamp,
                        priority=priority,
                        facts=facts,
                    ),
                )


def _without_corrected(readings: dict[str, Any]) -> dict[str, Any]:
    return {
        name: [each for each in value if each.get("kind") != "corrected"]
        if name.startswith("ecc_") and isinstance(value, list)
        else value
        for name, value in readings.items()
    }


def _xid_events(now: Snapshot) -> Iterator[tuple[str, Event]]:
    """One for each GPU, code and minute. The same Xid gives the same key after a restart."""
    addresses = {row["uuid"]: pci_address(row["pci_bus_id"]) for row, _ in now.rows(gpu.INFO)}
    for labels, when in now.rows(xid.XID_LAST_SEEN):
        uuid, code = labels["uuid"], int(labels["xid"])
        meaning = xid.describe(code)
        lines = [
            line.text
            for line in now.xid_lines
            if (line.address, line.code) == (addresses.get(uuid), code)
            and abs(line.timestamp - when) < _LINE_SECONDS
        ]
        facts = {
            "xid": code,
            "name": meaning.name,
            "class": meaning.kind,
            "severity": meaning.severity,
            "since_boot": round(now.value(xid.XID_ERRORS, *labels.values()) or 0),
            "lines": lines,
        }
        about = f"xid {uuid} {code}"
        priority = Priority.SOFTWARE if meaning.kind == "application" else Priority.GPU_FAULT
        key = f"{about} {when // _MINUTE:.0f}"
        yield (
            about,
            Event(key=key, uuid=uuid, kind="xid", time=when, priority=priority, facts=facts),
        )
