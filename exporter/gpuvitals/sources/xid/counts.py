"""The Xids of this boot, and their form in the file that carries them over a restart.

`xid.json` has the keys `version` (1), `boot_id`, `cursor`, `gpus` and `tallies`. `XidCounts`
explains them. `tallies` holds its `totals`, as rows of device, code, count and timestamp.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class GpuLocation(NamedTuple):
    gpu: str
    address: str


class XidTotal(NamedTuple):
    total: int = 0
    last_seen: float = 0.0

    def plus(self, more: "XidTotal") -> "XidTotal":
        return XidTotal(self.total + more.total, max(self.last_seen, more.last_seen))


@dataclass(slots=True)
class XidCounts:
    boot_id: str
    """The kernel's id of the boot that the counts belong to."""
    cursor: int | None = None
    """The sequence number of the last log line that reported a fault.

    It is -1 if there has been none, and None if the log is not being read.
    """
    gpus: dict[str, GpuLocation] = field(default_factory=dict)
    """The GPUs by UUID. If several have had one address, the most recent comes last."""
    totals: dict[tuple[str, int], XidTotal] = field(default_factory=dict)
    """By device and code. The device is a UUID, or a PCI address until a GPU is seen there."""

    def add(self, device: str, code: int, more: XidTotal) -> None:
        self.totals[device, code] = self.totals.get((device, code), XidTotal()).plus(more)

    def place_of(self, device: str) -> str:
        """The device's PCI address, or its UUID if it has given none."""
        known = self.gpus.get(device)
        return known.address if known and known.address else device

    def device_at(self, address: str) -> str:
        found = (uuid for uuid, gpu in reversed(self.gpus.items()) if gpu.address == address)
        return next(found, address)

    def identify(self, uuid: str, location: GpuLocation) -> None:
        known = self.gpus.pop(uuid, location)
        # Keep the old address if a failing GPU no longer gives one, since that is when we need to
        # match its log lines.
        self.gpus[uuid] = location._replace(address=location.address or known.address)
        for device, code in list(self.totals):
            if device == location.address:
                self.add(uuid, code, self.totals.pop((device, code)))

    def to_json(self) -> dict[str, object]:
        return {
            "boot_id": self.boot_id,
            "cursor": self.cursor,
            "gpus": self.gpus,
            "tallies": [[*key, *xid_total] for key, xid_total in self.totals.items()],
        }

    @classmethod
    def from_json(cls, saved: Any) -> "XidCounts":
        return cls(
            saved["boot_id"],
            None if saved["cursor"] is None else int(saved["cursor"]),
            {uuid: GpuLocation(*map(str, gpu)) for uuid, gpu in saved["gpus"].items()},
            {
                (str(device), int(code)): XidTotal(int(total), float(last_seen))
                for device, code, total, last_seen in saved["tallies"]
            },
        )
