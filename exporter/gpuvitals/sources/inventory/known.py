"""What is remembered of the machine over restarts and reboots, and its form in the file.

`inventory.json` has the keys `version` (1), `machine`, `gpus`, `flags` and `ports`, which
`KnownHardware` explains. `ports` is rows of adapter, port and best rate in bytes a second.
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from gpuvitals.catalog.labels import PortLabels
from gpuvitals.sources.state_file import StateFile

FLAGS = ("expect_gpus", "expect_all_gpus", "expect_pcie_width")


def inventory_file(state_dir: Path) -> StateFile:
    return StateFile(state_dir / "inventory.json", 1, "inventory")


@dataclass(slots=True)
class KnownGpu:
    address: str
    pcie_width: int = 0
    """The most lanes that it has had at this address."""
    nvlinks: list[str] = field(default_factory=list)
    """The links that have been up at this address."""
    has_had_ecc: bool = False
    unlike_its_neighbours: bool = False
    """The user has said that it is meant to have fewer NVLinks."""


@dataclass(slots=True)
class KnownHardware:
    machine: dict[str, list[str]] = field(default_factory=dict)
    """The machine's identifiers, under `product_uuid` and `mac_addresses` if they can be read."""
    gpus: dict[str, KnownGpu] = field(default_factory=dict)
    """By UUID."""
    port_rates: dict[PortLabels, float] = field(default_factory=dict)
    """For each InfiniBand or RoCE port that has been active, its highest rate, or 0."""
    flags: dict[str, int | None] = field(default_factory=dict)
    """The exporter's --expect.* settings, for a doctor that has to do without the exporter."""

    def to_json(self) -> dict[str, object]:
        return {
            "machine": dict(self.machine),
            "gpus": {uuid: asdict(known) for uuid, known in self.gpus.items()},
            "ports": [[*port, rate] for port, rate in self.port_rates.items()],
            "flags": self.flags,
        }

    @classmethod
    def from_json(cls, saved: Any) -> "KnownHardware":
        return cls(
            {kind: list(map(str, names)) for kind, names in saved["machine"].items()},
            {
                uuid: KnownGpu(
                    str(known["address"]),
                    int(known["pcie_width"]),
                    list(map(str, known["nvlinks"])),
                    bool(known["has_had_ecc"]),
                    bool(known["unlike_its_neighbours"]),
                )
                for uuid, known in saved["gpus"].items()
            },
            {
                PortLabels(str(device), str(port)): float(rate)
                for device, port, rate in saved["ports"]
            },
            {
                name: None if saved["flags"][name] is None else int(saved["flags"][name])
                for name in FLAGS
            },
        )
