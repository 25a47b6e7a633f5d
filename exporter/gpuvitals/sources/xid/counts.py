"""The Xids of this boot, and the file that carries them over a restart."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import structlog

from gpuvitals.folders import write_atomically

log = structlog.get_logger()

VERSION = 1


class GpuLocation(NamedTuple):
    gpu: str
    address: str


class XidTotal(NamedTuple):
    total: int = 0
    last_seen: float = 0.0


@dataclass(slots=True)
class XidCounts:
    boot_id: str
    cursor: int | None = None
    """The sequence number of the last Xid line read: -1 for none, None if the log is not read."""
    gpus: dict[str, GpuLocation] = field(default_factory=dict)
    """The GPUs by UUID. If several have had one address, the most recent comes last."""
    totals: dict[tuple[str, int], XidTotal] = field(default_factory=dict)
    """By device and code. The device is a UUID, or a PCI address until a GPU is seen there."""

    def add(self, device: str, code: int, more: XidTotal) -> None:
        old = self.totals.get((device, code), XidTotal())
        self.totals[device, code] = XidTotal(
            old.total + more.total, max(old.last_seen, more.last_seen)
        )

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

    def save(self, path: Path) -> None:
        document = {
            "version": VERSION,
            "boot_id": self.boot_id,
            "cursor": self.cursor,
            "gpus": self.gpus,
            "tallies": [[*key, *xid_total] for key, xid_total in self.totals.items()],
        }
        write_atomically(path, json.dumps(document).encode())

    @classmethod
    def load(cls, path: Path, boot_id: str) -> "XidCounts":
        """The counts that were saved in this boot. If any part is unusable, all start from zero."""
        try:
            saved = json.loads(path.read_bytes())
            if saved["version"] != VERSION:
                raise ValueError(f"version {saved['version']} is not {VERSION}")
            if saved["boot_id"] == boot_id:
                return cls(
                    boot_id,
                    None if saved["cursor"] is None else int(saved["cursor"]),
                    {uuid: GpuLocation(*map(str, gpu)) for uuid, gpu in saved["gpus"].items()},
                    {
                        (str(device), int(code)): XidTotal(int(total), float(last_seen))
                        for device, code, total, last_seen in saved["tallies"]
                    },
                )
        except FileNotFoundError:
            pass
        except (OSError, ValueError, OverflowError, KeyError, TypeError, AttributeError) as error:
            log.warning("saved Xid counts ignored", path=str(path), error=str(error))
        return cls(boot_id)
