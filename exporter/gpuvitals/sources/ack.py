"""One run of `gpuvitals ack`. A refresh passes it to each source, which acts on its own part."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gpuvitals.catalog import gpu, host, infiniband, reasons, xid
from gpuvitals.settings import SetupError
from gpuvitals.snapshot import Snapshot
from gpuvitals.sources.pci import parse_address, pci_address


@dataclass
class Ack:
    devices: frozenset[str] = frozenset()
    """UUIDs, PCI addresses and network adapters' names. With none, it is for the whole node."""
    intended: bool = False
    """The present links, ports and ECC modes are to be the expected ones."""
    repaired: tuple[str, ...] = ()
    """The UUIDs of the GPUs whose failures are to be counted afresh."""
    done: list[str] = field(default_factory=list)
    """A sentence for each thing that it has changed."""
    saved: bool = True

    def covers(self, *names: str) -> bool:
        return not self.devices or not self.devices.isdisjoint(names)


def find_devices(names: Iterable[str], now: Snapshot) -> frozenset[str]:
    """Each named device's UUID and address, since some sources know it by only one of them."""
    known: dict[str, set[str]] = {}
    for metric in (xid.XID_UNPLACED, xid.SXID_LAST_SEEN, host.MISSING_GPU):
        known |= {labels["pci_address"]: {labels["pci_address"]} for labels, _ in now.rows(metric)}
    known |= {
        labels["device"].lower(): {labels["device"]} for labels, _ in now.rows(infiniband.ACTIVE)
    }
    gone = {
        labels["uuid"] for labels, _ in now.rows(gpu.ERROR) if labels["reason"] == reasons.MISSING
    }
    gpus = [
        (labels["gpu"], labels["uuid"], pci_address(labels["pci_bus_id"]))
        for labels, _ in now.rows(gpu.INFO)
    ]
    # Another GPU may now have the index or address of one that has gone. The GPUs that are present
    # come last, so that they win.
    gpus.sort(key=lambda each: each[1] not in gone)
    missing = [
        ("", labels["uuid"], labels["pci_address"]) for labels, _ in now.rows(host.MISSING_GPU)
    ]
    holders = {address: uuid for _, uuid, address in (*missing, *gpus)}
    for index, uuid, address in (*missing, *gpus):
        device = {uuid, address if holders[address] == uuid else ""} - {""}
        known |= dict.fromkeys(filter(None, (index, uuid.lower(), address)), device)

    found: set[str] = set()
    for name in names:
        key = parse_address(name) or name.lower()
        if not key or key not in known:
            raise SetupError(f"the exporter knows no device {name!r}, so nothing was acknowledged")
        found |= known[key]
    return frozenset(found)
