"""Times a refresh's calls by hand and through pynvml. Prints the medians, in microseconds."""

import ctypes
import json
import struct
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import pynvml

from gpuvitals.nvml import layouts
from gpuvitals.nvml.getters import getter

ROUNDS = 50
FIELDS = [
    (number, 0)
    for number in (
        3,
        4,
        5,
        6,
        74,
        76,
        77,
        78,
        79,
        82,
        83,
        142,
        143,
        144,
        145,
        185,
        230,
        269,
        270,
        271,
    )
]
# Each getter's arguments, and for the call by hand its outputs and the version in its structure.
GETTERS = {
    "UtilizationRates": ((), "II", 0),
    "MemoryInfo_v2": ((), "8xQQQQ", pynvml.nvmlMemory_v2),
    "TemperatureV": ((0,), "8xi", pynvml.nvmlTemperature_v1),
    "MarginTemperature": ((), "4xi", pynvml.nvmlMarginTemperature_v1),
    "ClockInfo": ((1,), "I", 0),
    "CurrentClocksEventReasons": ((), "Q", 0),
}


def prepared(name: str) -> Callable[[Any], object]:
    """The fastest way: a buffer that is made once."""
    arguments, outputs, version = GETTERS[name]
    layout, function = struct.Struct(outputs), getattr(pynvml.nvmlLib, f"nvmlDeviceGet{name}")
    buffer = ctypes.create_string_buffer(struct.pack("I", version), layout.size)
    rest = (buffer,) if version else (*arguments, buffer)

    def read(handle: Any) -> object:
        if function(handle, *rest):
            raise RuntimeError(f"{name} failed")
        return layout.unpack(buffer)

    return read


def fields_by_hand(handle: Any) -> object:
    batch = bytearray().join(map(layouts.field_request, FIELDS))
    start = ctypes.byref(ctypes.c_char.from_buffer(batch))
    pynvml.nvmlLib.nvmlDeviceGetFieldValues(handle, len(FIELDS), start)
    return layouts.field_answers(batch)


def fields_by_pynvml(handle: Any) -> object:
    values = pynvml.nvmlDeviceGetFieldValues(handle, FIELDS)
    return [(each.nvmlReturn, each.timestamp, each.valueType, each.value.ullVal) for each in values]


def main() -> None:
    pynvml.nvmlInit()
    handles = [pynvml.nvmlDeviceGetHandleByIndex(i) for i in range(pynvml.nvmlDeviceGetCount())]

    def microseconds(read: Callable[[Any], object]) -> float:
        time.sleep(0.1)  # a refresh finds the CPU's caches cold
        started = time.perf_counter()
        for handle in handles:
            read(handle)
        return (time.perf_counter() - started) * 1e6

    def medians(*readers: Callable[[Any], object]) -> list[float]:
        rounds = [[microseconds(each) for each in readers] for _ in range(ROUNDS)]
        return [median(column) for column in zip(*rounds, strict=True)]

    by_hand = [prepared(name) for name in GETTERS]
    wrapped = [(getter(name), arguments) for name, (arguments, _, _) in GETTERS.items()]
    getters = medians(
        lambda handle: [read(handle) for read in by_hand],
        lambda handle: [read(handle, *arguments) for read, arguments in wrapped],
    )
    print(json.dumps({"getters": getters, "fields": medians(fields_by_hand, fields_by_pynvml)}))


if __name__ == "__main__":
    main()
