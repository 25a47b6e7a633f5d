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
    "GpuFabricInfoV": ("status", "state"),
    "MemoryInfo": ("total", "free", "used"),
    "MemoryInfo_v2": ("total", "reserved", "free", "used"),
    "SramEccErrorStatus": ("bThresholdExceeded",),
    "UtilizationRates": ("gpu", "memory"),
}
# These wrappers fill a structure that their caller makes.
_FILLED = {
    "GpuFabricInfo": pynvml.c_nvmlGpuFabricInfo_t,
    "GpuFabricInfoV": pynvml.c_nvmlGpuFabricInfo_v2_t,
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
    wrapper: Callable[..., Any] | None = getattr(pynvml, f"nvmlDeviceGet{call}", None)
    if wrapper is None:  # a later pynvml may drop a deprecated call
        raise NvmlError(Code.FUNCTION_NOT_FOUND)
    if call not in _FILLED:
        return wrapper

    def fill(handle: object) -> object:
        structure = _FILLED[call]()
        wrapper(handle, ctypes.byref(structure))
        return structure

    return fill
