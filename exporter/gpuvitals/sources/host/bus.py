"""The NVIDIA GPUs on the PCI bus, and how many of them NVML should see from here.

Nothing here opens a device or reads its configuration space, which could hang or wake it.
"""

import os
import re
from pathlib import Path

from gpuvitals.catalog import host
from gpuvitals.sources.files import list_folder, read_text
from gpuvitals.sources.source import Draft

_NVIDIA = "0x10de"
_GPU_CLASSES = ("0x0300", "0x0302")  # VGA and 3D controllers: not NVSwitches or HDMI audio.
_GUEST_DRIVER = re.compile(r"vfio|pci-stub|pciback")
_GPU_NODE = re.compile(r"nvidia\d+")


class PciBus:
    def __init__(self, sysfs: Path, devfs: Path) -> None:
        self._devices = f"{sysfs}/bus/pci/devices"
        self._devfs = devfs
        self._is_gpu: dict[str, bool] = {}
        self._drivers: dict[str, str] = {}
        """The driver of every GPU seen since the start.

        A GPU that has left the bus is still expected.
        """

    def read(self, draft: Draft) -> None:
        addresses = list_folder(self._devices)
        if addresses is None:
            return
        self._is_gpu = {
            address: self._is_gpu[address] if address in self._is_gpu else self._probe(address)
            for address in addresses
        }
        present = {address: self._driver(address) for address, gpu in self._is_gpu.items() if gpu}
        self._drivers |= present
        expected = sum(not _GUEST_DRIVER.search(driver) for driver in self._drivers.values())
        # If there is no device node at all, the driver or the deployment is broken, so all GPUs are
        # expected.
        if 0 < (given := self._device_nodes()) < list(present.values()).count("nvidia"):
            expected = given
        draft.set(host.PCI_GPUS, (), len(present))
        draft.set(host.EXPECTED_GPUS, (), expected)

    def _probe(self, address: str) -> bool:
        device = f"{self._devices}/{address}"
        return (
            read_text(f"{device}/vendor") == _NVIDIA
            and read_text(f"{device}/class").startswith(_GPU_CLASSES)
            and not os.path.lexists(f"{device}/physfn")  # A virtual function of another GPU.
        )

    def _driver(self, address: str) -> str:
        try:
            return os.path.basename(os.readlink(f"{self._devices}/{address}/driver"))
        except OSError:
            return ""

    def _device_nodes(self) -> int:
        """How many GPU device nodes we may read.

        A container has no nodes for the other GPUs. A Slurm job has them, but `access` fails for
        them.
        """
        return sum(
            os.access(f"{self._devfs}/{name}", os.R_OK)
            for name in filter(_GPU_NODE.fullmatch, list_folder(str(self._devfs)) or ())
        )
