"""Reads a GPU's UUID, name and other identifying labels."""

from collections.abc import Callable

from gpuvitals.nvml.gpu_values import ALL_ONES
from gpuvitals.nvml.library import GPU_DOWN, UNSUPPORTED, Device, NvmlError, decode
from gpuvitals.nvml.messages import NO_UUID

_TEXTS = {
    "name": "Name",
    "pci_bus_id": "PciInfo",
    "serial": "Serial",
    "vbios_version": "VbiosVersion",
}
_ARCHITECTURES = {
    "2": "Kepler",
    "3": "Maxwell",
    "4": "Pascal",
    "5": "Volta",
    "6": "Turing",
    "7": "Ampere",
    "8": "Ada",
    "9": "Hopper",
    "10": "Blackwell",
    "13": "Rubin",
}


def read_uuid(device: Device) -> str:
    return decode(device.text("UUID"))


def uuid(device: Device, index: int) -> str:
    """The GPU's UUID. If it has none, its bus id or index is the next most stable name."""
    try:
        return read_uuid(device)
    except NvmlError as error:
        if error.code not in UNSUPPORTED:
            raise
    return NO_UUID + (text(device, "PciInfo") or str(index))


def labels(device: Device) -> dict[str, str]:
    """The labels of gpu_info. A label that cannot be read is empty."""
    architecture = number(device, "Architecture")
    return {label: text(device, call) for label, call in _TEXTS.items()} | {
        "minor": number(device, "MinorNumber"),
        "architecture": _ARCHITECTURES.get(architecture, architecture),
    }


def text(device: Device, call: str, *arguments: int) -> str:
    return or_empty(lambda: decode(device.text(call, *arguments)))


def number(device: Device, call: str) -> str:
    def read() -> str:
        value = device.numbers(call)[0]
        return "" if value in ALL_ONES else str(value)

    return or_empty(read)


def or_empty(read: Callable[[], str]) -> str:
    try:
        return read()
    except NvmlError as error:
        if error.code in GPU_DOWN:
            raise
        return ""
