"""Recognises the NVIDIA driver's messages in the kernel log."""

import re
from typing import NamedTuple

from gpuvitals.catalog.xid import (
    FALLEN_OFF_THE_BUS,
    RECOVERY_ACTION_CHANGED,
    SEVERITY_IN_TEXT,
)
from gpuvitals.sources.pci import ADDRESS, pci_address

# The patterns are anchored at the start of the message, so that a process name or other quoted text
# cannot match them.
_XID = re.compile(rf"NVRM: Xid \((?:PCI:)?({ADDRESS})[^)]*\): (\d{{1,5}})\b(.*)")
_LOST = re.compile(rf"NVRM: (?:The NVIDIA )?GPU (?:at )?({ADDRESS}).*fallen off the bus")
_START_FAILED = re.compile(
    rf"NVRM: GPU ({ADDRESS})\.\d: (?:RmInitAdapter failed|rm_init_adapter failed)"
)
# An SXid's further lines repeat its code, but have none of these words.
_SXID = re.compile(
    rf"(?:nvidia-nvswitch\d*: )?SXid \(PCI:({ADDRESS})[^)]*\): (\d{{1,5}}), "
    r"(Fatal|Non-fatal|Correctable)\b"
)
# Fabric Manager's guide calls these fatal to the whole fabric, whatever the line says.
_ALWAYS_FATAL_SXIDS = frozenset({12020, 22003, 22011, *range(23001, 23018)})
_SEVERITY = re.compile(r"\b(?:Fatal|Non-?fatal)\b")
_NEW_ACTION = re.compile(r"\) to 0x([0-9a-fA-F]{1,8})\b")
# The kernel cuts a process's name to 15 bytes, and writes odd ones as escapes. It may hold commas.
_PROCESS_NAME = re.compile(r"\bname=(?:(?:\\x..|.){0,15},|.*)")


class XidMessage(NamedTuple):
    address: str
    code: int
    implied: bool = False
    """It only says that the GPU has fallen off the bus. A true Xid line may come too."""
    fatal: bool = False
    recovery_action: int | None = None


class SxidMessage(NamedTuple):
    address: str
    code: int
    fatal: bool


class StartFailure(NamedTuple):
    address: str


Message = XidMessage | SxidMessage | StartFailure


def parse(text: str) -> Message | None:
    if found := _XID.match(text):
        return _xid(pci_address(found[1]), int(found[2]), found[3])
    if found := _LOST.match(text):
        return XidMessage(pci_address(found[1]), FALLEN_OFF_THE_BUS, implied=True)
    if found := _START_FAILED.match(text):
        return StartFailure(pci_address(found[1]))
    if found := _SXID.match(text):
        fatal = found[3] == "Fatal" or int(found[2]) in _ALWAYS_FATAL_SXIDS
        return SxidMessage(pci_address(found[1]), int(found[2]), fatal)
    return None


def without_process_name(text: str) -> str:
    return _PROCESS_NAME.sub("name=(withheld),", text)


def _xid(address: str, code: int, details: str) -> XidMessage:
    # A process's name comes before the driver's own words, so the last match is the driver's.
    if code in SEVERITY_IN_TEXT:
        return XidMessage(address, code, fatal=_SEVERITY.findall(details)[-1:] == ["Fatal"])
    if code == RECOVERY_ACTION_CHANGED and (actions := _NEW_ACTION.findall(details)):
        return XidMessage(address, code, recovery_action=int(actions[-1], 16))
    return XidMessage(address, code)
