"""`Library` on the driver's libnvidia-ml.

Calls go through pynvml's wrappers, except for the structures in `layouts` and for texts. pynvml's
batches of fields are too slow, and its process lists take the driver's write lock twice. Drivers
have also returned garbled names, which it refuses to decode.
"""

import ctypes
import struct
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import pynvml

from gpuvitals.nvml import layouts
from gpuvitals.nvml.calls import Calls
from gpuvitals.nvml.events import Events, address_of
from gpuvitals.nvml.getters import call_directly, getter
from gpuvitals.nvml.library import NO_INSTANCE, Answer, Code, FieldId, NvmlError, RunningProcess

_TEXT_BYTES = 256
_MOST_LIST_ENTRIES = 1 << 20
_GPM_SAMPLE_GAP_SECONDS = 0.11


class DriverLibrary:
    def __init__(self, calls: Calls) -> None:
        self.calls = 0
        self._make = calls.make
        self.events = Events(self.wrapped)
        self.wrapped("nvmlInit")

    def run(self, name: str, function: Callable[..., Any], *arguments: object) -> Any:
        """`function` makes one NVML call, and raises as pynvml does."""
        try:
            answer = self._make(name, function, *arguments)
        except pynvml.NVMLError as error:
            self.calls += error.value != Code.FUNCTION_NOT_FOUND
            raise NvmlError(error.value) from None
        self.calls += 1
        return answer

    def wrapped(self, name: str, *arguments: object) -> Any:
        return self.run(name, getattr(pynvml, name), *arguments)

    def call(self, symbol: str, *arguments: object) -> None:
        """Calls the C function directly, without pynvml's wrapper."""
        self.run(symbol, call_directly, symbol, *arguments)

    def text(self, symbol: str, *arguments: object) -> bytes:
        buffer = ctypes.create_string_buffer(_TEXT_BYTES)
        self.call(symbol, *arguments, buffer, _TEXT_BYTES)
        return buffer.value

    def driver_version(self) -> bytes:
        return self.text("nvmlSystemGetDriverVersion")

    def library_version(self) -> bytes:
        return self.text("nvmlSystemGetNVMLVersion")

    def cuda_version(self) -> int:
        # The _v2 call would load libcuda.
        return int(self.wrapped("nvmlSystemGetCudaDriverVersion"))

    def count(self) -> int:
        return int(self.wrapped("nvmlDeviceGetCount"))

    def device(self, index: int) -> "DriverDevice":
        return DriverDevice(self, self.wrapped("nvmlDeviceGetHandleByIndex", index), index)

    def wait_for_xid(self, seconds: float) -> tuple[int, int]:
        return self.events.wait(seconds)


class DriverDevice:
    def __init__(self, library: DriverLibrary, handle: Any, index: int) -> None:
        self.handle, self.index = handle, index
        self._library = library
        self._list_room = 64
        self._event_set: object = None

    def text(self, call: str, *arguments: int) -> bytes:
        if call != "PciInfo":
            return self._library.text(f"nvmlDeviceGet{call}", self.handle, *arguments)
        pci = self._library.wrapped("nvmlDeviceGetPciInfo_v3", self.handle)
        return bytes(pci)[pynvml.nvmlPciInfo_t.busId.offset :].partition(b"\0")[0]

    def numbers(self, call: str, *arguments: int) -> Sequence[int]:
        outputs: Sequence[int] = self._library.run(
            f"nvmlDeviceGet{call}", getter(call), self.handle, *arguments
        )
        return outputs

    def fields(self, ids: tuple[FieldId, ...]) -> Sequence[Answer]:
        batch = bytearray().join(map(layouts.field_request, ids))
        start = ctypes.byref(ctypes.c_char.from_buffer(batch))
        self._library.call("nvmlDeviceGetFieldValues", self.handle, len(ids), start)
        return layouts.field_answers(batch)

    def processes(self, call: str) -> Sequence[RunningProcess]:
        symbol = f"nvmlDeviceGet{call}"
        entries = self._list(symbol, layouts.PROCESS, lambda count, array: (count, array))
        return [RunningProcess(*entry) for entry in entries]

    def process_utilization(self, since_microseconds: int) -> Sequence[tuple[int, int]]:
        since = ctypes.c_ulonglong(since_microseconds)
        return self._list(
            "nvmlDeviceGetProcessUtilization",
            layouts.PROCESS_SAMPLE,
            lambda count, array: (array, count, since),
        )

    def _list(self, symbol: str, entry: struct.Struct, arrange: Any) -> list[Any]:
        """Reads a list into a buffer sized for earlier lists, and retries if it has grown."""
        while True:
            count = ctypes.c_uint(self._list_room)
            # Allocate twice the size, because early R535 drivers wrote longer entries.
            array = ctypes.create_string_buffer(2 * entry.size * self._list_room)
            try:
                self._library.call(symbol, self.handle, *arrange(ctypes.byref(count), array))
            except NvmlError as error:
                too_small = self._list_room < count.value < _MOST_LIST_ENTRIES
                if error.code != Code.INSUFFICIENT_SIZE or not too_small:
                    raise
                self._list_room = 2 * count.value
            else:
                return list(entry.iter_unpack(array.raw[: entry.size * count.value]))

    def gpm(self, ids: tuple[int, ...], gpu_instance: int = NO_INSTANCE) -> Sequence[Answer]:
        return _gpm_sampler(self._library, address_of(self.handle), gpu_instance, ids).measure()

    def mig_device(self, index: int) -> "DriverDevice":
        handle = self._library.wrapped("nvmlDeviceGetMigDeviceHandleByIndex", self.handle, index)
        return DriverDevice(self._library, handle, self.index)

    def watch_xids(self) -> None:
        self._event_set = self._library.events.watch(self.handle, self.index, self._event_set)


class _GpmSampler:
    """Alternates between two samples, so that each measurement starts where the last one ended."""

    def __init__(
        self, library: DriverLibrary, address: int | None, gpu_instance: int, ids: tuple[int, ...]
    ) -> None:
        handle = ctypes.c_void_p(address)
        if not library.wrapped("nvmlGpmQueryDeviceSupport", handle).isSupportedDevice:
            raise NvmlError(Code.NOT_SUPPORTED)
        self._library, self._ids = library, ids
        self._take: tuple[Any, ...] = (
            ("nvmlGpmSampleGet", handle)
            if gpu_instance == NO_INSTANCE
            else ("nvmlGpmMigSampleGet", handle, gpu_instance)
        )
        self._samples = [library.wrapped("nvmlGpmSampleAlloc") for _ in range(2)]
        self._taken: float | None = None
        self._request = pynvml.c_nvmlGpmMetricsGet_t(version=pynvml.NVML_GPM_METRICS_GET_VERSION)

    def measure(self) -> list[Answer]:
        ids, last = self._ids, self._taken
        if last is not None and (rest := last + _GPM_SAMPLE_GAP_SECONDS - time.monotonic()) > 0:
            time.sleep(rest)
        # A failure can spoil only the older sample, which the next attempt overwrites.
        self._library.wrapped(*self._take, self._samples[0])
        self._taken = time.monotonic()
        self._samples.reverse()
        if last is None:
            raise NvmlError(Code.NO_DATA)
        request = self._request
        request.numMetrics = len(ids)
        request.sample1, request.sample2 = self._samples
        metrics = request.metrics[: len(ids)]
        for metric, number in zip(metrics, ids, strict=True):
            metric.metricId = number
        self._library.wrapped("nvmlGpmMetricsGet", request)
        return [NvmlError(each.nvmlReturn) if each.nvmlReturn else each.value for each in metrics]


# NVML allocates the samples. Caching them by handle keeps them from leaking when a GPU is opened
# again.
_gpm_sampler = cache(_GpmSampler)
