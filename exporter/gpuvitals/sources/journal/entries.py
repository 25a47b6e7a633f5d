"""What the journal holds."""

import enum
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from gpuvitals.catalog.alerts import faults, node
from gpuvitals.diagnosis.findings import HARDWARE
from gpuvitals.diagnosis.report import Finding, Incident

DEVICE_CHECKS = (*HARDWARE, "driver")
"""Their findings are about the machine, and name no user and no program."""
_NOT_THE_HARDWARE = (faults.GPU_XID_APPLICATION.name, node.GPUVITALS_COLLECTOR_FAILING.name)


class Priority(enum.IntEnum):
    """When the journal is full, the lowest goes first. The numbers are stored."""

    SOFTWARE = 0
    """Programs' incidents and Xids. Only these are limited by `--journal.max-age`."""
    HARDWARE = 1
    GPU_FAULT = 2
    """A GPU's failures and its history."""


def is_hardware(finding: Finding) -> bool:
    return finding.check in DEVICE_CHECKS and finding.alert not in _NOT_THE_HARDWARE


@dataclass(frozen=True, kw_only=True, slots=True)
class StoredIncident:
    incident: Incident
    evidence: bytes
    """Compressed JSON."""
    boot_id: str
    may_reopen: bool = True

    @property
    def priority(self) -> Priority:
        if self.incident.failures:
            return Priority.GPU_FAULT
        return Priority.HARDWARE if is_hardware(self.incident) else Priority.SOFTWARE


EventKind = Literal["identity", "counters", "xid", "repaired", "began"]


class Event(NamedTuple):
    """A fact about one GPU, whether or not it made a finding, or about the journal itself."""

    key: str
    """It replaces an earlier event with the same key."""
    uuid: str
    kind: EventKind
    time: float
    facts: dict[str, Any]
    priority: Priority = Priority.GPU_FAULT
