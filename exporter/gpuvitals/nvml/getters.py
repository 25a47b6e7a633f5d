"""NVML's numeric getters, through pynvml's wrappers, which know each one's C signature."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

import pynvml

from gpuvitals.nvml.library import Code, NvmlError

# The members that we take from the getters that answer with a structure.
_MEMBERS = {
    "BAR1MemoryInfo": ("bar1Total", "bar1Free", "bar1Used"),
    "GpuFabricInfo": ("status", "state"),
    "GpuFabricInfoV": ("status", "state", "healthMask"),
    "GpuFabricInfoV_v3": ("status", "state", "healthMask", "healthSummary"),
    "MemoryInfo": ("total", "free", "used"),
    "MemoryInfo_v2": ("total", "reserved", "free", "used"),
    "SramEccErrorStatus": ("bThresholdExceeded",),
    "UtilizationRates": ("gpu", "memory"),
}
# These wrappers fill a structure that their caller makes.
_FILLED = {
    "GpuFabricInfo": pynvml.c_nvmlGpuFabricInfo_t,
    "GpuFabricInfoV": pynvml.c_nvmlGpuFabricInfo_v2_t,
    "GpuFabricInfoV_v3": pynvml.c_nvmlGpuFabricInfo_v3_t,
    "SramEccErrorStatus": pynvml.c_nvmlEccSramErrorStatus_v1_t,
}


@cache
def getter(call: str) -> Callable[..., Sequence[int]]:
    """A function from a handle and the call's arguments to its outputs."""
    wrapper = _wrapper(call)
    pick = attrgetter(*_MEMBERS[call]) if call in _MEMBERS else None

    def read(*arguments: object) -> Sequence[int]:
        answer = wrapper(*arguments)
        if pick:
            answer = pick(answer)
        return (answer,) if isinstance(answer, int) else tuple(answer)

    return read


def _wrapper(call: str) -> Callable[..., Any]:
    if call == "MemoryInfo_v2":
        return lambda handle: pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2)
    if call == "UnrepairableMemoryFlag_v1":
        return _unrepairable_memory
    if call == "GridLicensableFeatures":
        return _licensable_features
    # One function fills each version of the fabric's structure.
    function = "GpuFabricInfoV" if call == "GpuFabricInfoV_v3" else call
    wrapper: Callable[..., Any] | None = getattr(pynvml, f"nvmlDeviceGet{function}", None)
    if wrapper is None:  # a later pynvml may drop a deprecated call
        raise NvmlError(Code.FUNCTION_NOT_FOUND)
    if call not in _FILLED:
        return wrapper

    def fill(handle: object) -> object:
        structure = _FILLED[call]()
        wrapper(handle, ctypes.byref(structure))
        return structure

    return fill


def _unrepairable_memory(handle: object) -> int:
    """pynvml's structure starts with a version that nvml.h's lacks, so it always gives 0."""
    # It has room for either layout. A driver that wants a version refuses the call.
    status = (ctypes.c_uint * 2)()
    call_directly("nvmlDeviceGetUnrepairableMemoryFlag_v1", handle, status)
    return int(status[0])


def _licensable_features(handle: object) -> list[int]:
    answer = pynvml.nvmlDeviceGetGridLicensableFeatures(handle)
    outputs = [answer.isGridLicenseSupported]
    for feature in answer.gridLicensableFeatures[: answer.licensableFeaturesCount]:
        outputs += feature.featureCode, feature.featureState
    return outputs


def call_directly(symbol: str, *arguments: object) -> None:
    function = getattr(pynvml.nvmlLib, symbol, None)
    if code := function(*arguments) if function else Code.FUNCTION_NOT_FOUND:
        raise pynvml.NVMLError(code)
