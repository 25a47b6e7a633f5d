"""What the kernel log has said in this boot beyond the Xids' counts, and what was acknowledged.

`logged-faults.json` has `version` (1) and a key for each field of `LoggedFaults`.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpuvitals.sources.xid.counts import XidTotal
from gpuvitals.sources.xid.messages import Message, StartFailure, SxidMessage


class SxidKey(NamedTuple):
    address: str
    code: int
    fatal: bool


@dataclass(slots=True)
class LoggedFaults:
    """Every device is known by its PCI address here."""

    boot_id: str
    cursor: int = -1
    """The sequence number of the last line that changed any of this."""
    fatal_xids: dict[tuple[str, int], float] = field(default_factory=dict)
    """When the log last called an Xid fatal. It is saved as rows of address, code and timestamp."""
    recovery_actions: dict[str, int] = field(default_factory=dict)
    """The code of the action that Xid 154 last named."""
    start_failures: set[str] = field(default_factory=set)
    """The addresses at which `RmInitAdapter` failed."""
    sxids: dict[SxidKey, XidTotal] = field(default_factory=dict)
    """It is saved as rows of address, code, whether it is fatal, count and timestamp."""
    acknowledged: dict[str, float] = field(default_factory=dict)
    """The time of the last `gpuvitals ack`."""

    def take(self, message: Message, event: XidTotal) -> bool:
        """False if the message says nothing that is kept here."""
        if isinstance(message, StartFailure):
            self.start_failures.add(message.address)
        elif isinstance(message, SxidMessage):
            key = SxidKey(*message)
            self.sxids[key] = self.sxids.get(key, XidTotal()).plus(event)
        elif message.fatal:
            self.fatal_xids[message.address, message.code] = event.last_seen
        elif message.recovery_action is not None:
            self.recovery_actions[message.address] = message.recovery_action
        else:
            return False
        return True

    def is_open(self, address: str, when: float) -> bool:
        """Whether an event of that time has yet to be acknowledged."""
        return when > self.acknowledged.get(address, 0)

    def to_json(self) -> dict[str, object]:
        return {
            "boot_id": self.boot_id,
            "cursor": self.cursor,
            "fatal_xids": [[*key, when] for key, when in self.fatal_xids.items()],
            "recovery_actions": self.recovery_actions,
            "start_failures": sorted(self.start_failures),
            "sxids": [[*key, *total] for key, total in self.sxids.items()],
            "acknowledged": self.acknowledged,
        }

    @classmethod
    def from_json(cls, saved: Any) -> "LoggedFaults":
        return cls(
            saved["boot_id"],
            int(saved["cursor"]),
            {(str(address), int(code)): float(when) for address, code, when in saved["fatal_xids"]},
            {address: int(code) for address, code in saved["recovery_actions"].items()},
            set(map(str, saved["start_failures"])),
            {
                SxidKey(str(address), int(code), bool(fatal)): XidTotal(int(total), float(when))
                for address, code, fatal, total, when in saved["sxids"]
            },
            {address: float(when) for address, when in saved["acknowledged"].items()},
        )
