"""Notes each GPU's identity, error counters and Xids, which are the evidence for an RMA."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gpuvitals.catalog import driver, gpu, health, xid
from gpuvitals.exposition.gpus import describe
from gpuvitals.snapshot import Snapshot
from gpuvitals.sources.journal.entries import Event, Priority
from gpuvitals.sources.pci import pci_address

_COUNTERS = (
    *(health.ECC_MODE, health.ECC_ERRORS, health.ECC_LIFETIME_ERRORS),
    *(health.ECC_LOCATION_LIFETIME_ERRORS, health.SRAM_THRESHOLD_EXCEEDED),
    *(health.RETIRED_PAGES, health.RETIRED_PAGES_PENDING),
    *(health.REMAPPED_ROWS, health.ROW_REMAP_PENDING, health.ROW_REMAP_FAILED),
    *(health.REPAIR_PENDING, health.MEMORY_UNREPAIRABLE, health.RECOVERY_ACTION),
)
_WATCHED = (gpu.UP, gpu.INFO, driver.NVML_INFO, xid.XID_LAST_SEEN, *_COUNTERS)
_DAY, _HOUR, _MINUTE = 86400, 3600, 60


def describe_hardware(now: Snapshot) -> list[dict[str, Any]]:
    """Each GPU as /api/v1/gpus has it, with only its identity and its error counters."""
    return list(describe(now, (gpu.INFO, *_COUNTERS))["gpus"])


class HardwareLog:
    def __init__(self) -> None:
        self._watched: Sequence[object] = ()
        self._identities: dict[str, Event] = {}
        self._counters: dict[str, Event] = {}
        self._xids: dict[tuple[str, object], Event] = {}

    def resume(self, xids: Iterable[Event]) -> None:
        """The kernel log may have lost the lines that these have. The oldest come first."""
        self._xids |= {(each.uuid, each.facts.get("xid")): each for each in xids}

    def events(self, now: Snapshot) -> list[Event]:
        """What is new since the last call."""
        watched = [now.timestamp // _DAY, now.xid_lines, *map(now.family, _WATCHED)]
        if watched == self._watched:
            return []
        self._watched = watched
        events = list(self._new_xids(now))
        for device in describe_hardware(now):
            if device["up"] and device["uuid"]:
                events += self._new_identity(device, now)
                events += self._new_counters(device["uuid"], device["readings"], now.timestamp)
        return events

    def _new_identity(self, device: dict[str, Any], now: Snapshot) -> Iterator[Event]:
        """Its time says when the GPU was last seen with these versions, to within a day."""
        versions = next((labels for labels, _ in now.rows(driver.NVML_INFO)), {})
        facts = versions | {name: device[name] for name in gpu.INFO.labels if name in device}
        uuid, time = device["uuid"], now.timestamp
        last = self._identities.get(uuid)
        if not last or last.facts != facts or last.time // _DAY != time // _DAY:
            key = f"identity {uuid} {zlib.crc32(json.dumps(facts, sort_keys=True).encode())}"
            self._identities[uuid] = Event(key, uuid, "identity", time, facts)
            yield self._identities[uuid]

    def _new_counters(self, uuid: str, readings: dict[str, Any], time: float) -> Iterator[Event]:
        last = self._counters.get(uuid)
        facts = {**last.facts, **readings} if last else readings
        if last and last.facts == facts:
            return
        key, priority = f"counters {uuid} {time}", Priority.GPU_FAULT
        if last and _without_corrected(last.facts) == _without_corrected(facts):
            # Corrected errors can grow at every refresh. Such changes share one entry an hour,
            # unless something else has changed in between.
            same_hour = last.priority == Priority.HARDWARE and last.time // _HOUR == time // _HOUR
            key, priority = last.key if same_hour else key, Priority.HARDWARE
        self._counters[uuid] = Event(key, uuid, "counters", time, facts, priority)
        yield self._counters[uuid]

    def _new_xids(self, now: Snapshot) -> Iterator[Event]:
        """One for each GPU, code and minute."""
        addresses = {row["uuid"]: pci_address(row["pci_bus_id"]) for row, _ in now.rows(gpu.INFO)}
        for labels, time in now.rows(xid.XID_LAST_SEEN):
            uuid, code = labels["uuid"], int(labels["xid"])
            lines = [
                line.text
                for line in now.xid_lines
                if (line.address, line.code) == (addresses.get(uuid), code)
                and abs(line.timestamp - time) < _MINUTE
            ]
            last = self._xids.get((uuid, code))
            if last and last.time == time and len(last.facts.get("lines", ())) >= len(lines):
                continue
            meaning = xid.describe(code)
            facts = {
                "xid": code,
                "name": meaning.name,
                "class": meaning.kind,
                "severity": meaning.severity,
                "since_boot": round(now.value(xid.XID_ERRORS, *labels.values()) or 0),
                "lines": lines,
            }
            priority = Priority.SOFTWARE if meaning.kind == "application" else Priority.GPU_FAULT
            key = f"xid {uuid} {code} {time // _MINUTE:.0f}"
            self._xids[uuid, code] = Event(key, uuid, "xid", time, facts, priority)
            yield self._xids[uuid, code]


def _without_corrected(readings: dict[str, Any]) -> dict[str, Any]:
    return {
        name: [each for each in value if each.get("kind") != "corrected"]
        if name.startswith("ecc_") and isinstance(value, list)
        else value
        for name, value in readings.items()
    }
