"""What sysfs says of one PCI device."""

import os
import re
from pathlib import Path

from gpuvitals.sources.files import read_text

ADDRESS = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}"
_GUEST_DRIVER = re.compile(r"vfio|pci-stub|pciback")
# QEMU, VMware, Amazon, Google and Microsoft. Their bridges are emulated, with invented widths.
_HYPERVISOR_VENDORS = ("0x1b36", "0x15ad", "0x1d0f", "0x1ae0", "0x1414")
_SLOT_WIDTHS = ("1", "2", "4", "8", "16")


def pci_address(bus_id: str) -> str:
    """NVML's 00000000:3B:00.0 as the kernel's Xid lines have it: 0000:3b:00."""
    domain, _, rest = bus_id.lower().partition(".")[0].partition(":")
    return f"{domain.lstrip('0'):0>4}:{rest}" if rest else ""


def parse_address(name: str) -> str | None:
    """The address that a user has typed, or None if it is some other name."""
    return pci_address(name) if re.fullmatch(ADDRESS + r"(\.\d)?", name) else None


def gpu_folder(sysfs: Path, address: str) -> str:
    """A GPU is always function 0 of its device."""
    return f"{sysfs}/bus/pci/devices/{address}.0"


def driver_of(folder: str) -> str:
    try:
        return os.path.basename(os.readlink(f"{folder}/driver"))
    except OSError:
        return ""


def is_guest_driver(driver: str) -> bool:
    return bool(_GUEST_DRIVER.search(driver))


def slot_width(folder: str) -> int | None:
    """The lanes of the bridge above the device. Reading them wakes the bridge, so do it rarely."""
    bridge = os.path.dirname(os.path.realpath(folder))
    if read_text(f"{bridge}/vendor") in _HYPERVISOR_VENDORS:
        return None
    width = read_text(f"{bridge}/max_link_width")
    return int(width) if width in _SLOT_WIDTHS else None
