"""Which GPU an application means by a CUDA index, found without ever initialising CUDA.

NVML's index cannot stand in for it: CUDA puts the fastest GPU first unless CUDA_DEVICE_ORDER says
otherwise, and CUDA_VISIBLE_DEVICES, cgroups and MIG then renumber. So the answer comes from the
driver that the application has started itself, or else from a UUID that it was given.
"""

import contextlib
import os
import re
import sys
from typing import Any, NamedTuple

_HEX_ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# Drivers before R470 name a MIG instance by its parent: MIG-GPU-<id>/<instance>/<compute instance>.
_FULL_NAME = re.compile(rf"(GPU|MIG)-({_HEX_ID})|MIG-(GPU)-({_HEX_ID})/\d+/\d+", re.IGNORECASE)
_SUCCESS = 0
_RELAXED_CAPTURE = 2


class CudaDevice(NamedTuple):
    uuid: str
    """The physical GPU. Empty if only the MIG instance is known."""
    mig_uuid: str = ""


def check(gpu: object) -> None:
    """Raise unless `gpu` is a CUDA index, or the UUID of a GPU or a MIG instance."""
    if isinstance(gpu, bool) or not isinstance(gpu, int | str):
        raise TypeError(f"gpu must be a CUDA index or a UUID, not {gpu!r}")
    if not (gpu >= 0 if isinstance(gpu, int) else gpu.startswith(("GPU-", "MIG-"))):
        raise ValueError(
            f"gpu must be a CUDA index from 0, or a UUID that starts with GPU- or MIG-, not {gpu!r}"
        )


def resolve(gpu: int | str) -> CudaDevice | None:
    """The device that this process calls `gpu`, or None if that cannot be known yet."""
    if isinstance(gpu, str):
        return _parse(gpu) or (CudaDevice("", gpu) if gpu.startswith("MIG-") else CudaDevice(gpu))
    if driver := _started_driver():
        return _ask(driver, gpu)
    return _from_torch(gpu) or _from_visible_devices(gpu)


def only_visible_device() -> str:
    """The UUID in CUDA_VISIBLE_DEVICES, if that has one entry and it is a UUID."""
    device = _parse(os.environ.get("CUDA_VISIBLE_DEVICES", "").strip())
    return device.uuid or device.mig_uuid if device else ""


def stay_out_of_graph_capture() -> None:
    """Keep this thread's CUDA queries from invalidating a graph that another thread captures."""
    if driver := _started_driver():
        import ctypes

        driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(ctypes.c_int(_RELAXED_CAPTURE)))


def _started_driver() -> Any:
    """The driver's library, if the application has both loaded and initialised it."""
    if "ctypes" not in sys.modules and not _driver_is_mapped():
        return None
    import ctypes

    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return None
    # Until cuInit, and in the forked child of a process that called it, every query fails.
    return driver if driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == _SUCCESS else None


def _driver_is_mapped() -> bool:
    try:
        with open("/proc/self/maps", "rb") as maps:
            return b"/libcuda.so" in maps.read()
    except OSError:
        return False


def _ask(driver: Any, index: int) -> CudaDevice | None:
    import ctypes

    handle = ctypes.c_int()
    if driver.cuDeviceGet(ctypes.byref(handle), index) != _SUCCESS:
        return None

    def identifier(function: str) -> str | None:
        raw = ctypes.create_string_buffer(16)
        if not hasattr(driver, function) or getattr(driver, function)(raw, handle) != _SUCCESS:
            return None
        digits = raw.raw.hex()
        return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))

    # The two differ only under MIG, where the first names the GPU and the second the instance.
    physical, instance = identifier("cuDeviceGetUuid"), identifier("cuDeviceGetUuid_v2")
    if physical is None:
        return None
    return CudaDevice(f"GPU-{physical}", "" if instance in (None, physical) else f"MIG-{instance}")


def _from_torch(index: int) -> CudaDevice | None:
    """Asks PyTorch, for builds that do not use libcuda.so.1.

    It cannot tell MIG's two UUIDs apart.
    """
    with contextlib.suppress(Exception):
        torch = sys.modules["torch"]
        if torch.cuda.is_initialized():
            name = str(torch.cuda.get_device_properties(index).uuid)
            return _parse(name) or _parse(f"GPU-{name}")
    return None


def _from_visible_devices(index: int) -> CudaDevice | None:
    entries = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    devices = [_parse(entry.strip()) for entry in entries[: index + 1]]
    # CUDA stops at the first entry that it cannot match, and only a full UUID is sure to match.
    return devices[index] if index < len(devices) and all(devices) else None


def _parse(name: str) -> CudaDevice | None:
    match = _FULL_NAME.fullmatch(name)
    if not match:
        return None
    kind, identifier = (group for group in match.groups() if group)
    uuid = f"{kind.upper()}-{identifier.lower()}"
    return CudaDevice("", uuid) if uuid.startswith("MIG-") else CudaDevice(uuid)
