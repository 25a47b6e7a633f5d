"""The simulated library and its devices."""

import threading
import time
from collections.abc import Mapping, Sequence
from typing import NoReturn, TypeVar

from gpuvitals.demo.driver import answers
from gpuvitals.demo.node import (
    GPU_COUNT,
    MIB,
    DemoGpu,
    Node,
    RaisedXid,
    Tenant,
    pci_address_of,
    pid_of,
    uuid_of,
)
from gpuvitals.demo.script import Script
from gpuvitals.nvml.calls import Calls
from gpuvitals.nvml.library import NO_INSTANCE, Answer, Code, FieldId, NvmlError, RunningProcess

_K = TypeVar("_K")
_V = TypeVar("_V")
_FRAME_SECONDS = 0.2
_NAME = b"Simulated H100 80GB HBM3"
_MIG_MEMORY = 40448 * MIB
# What came after the R550 driver.
_NEW_CALLS = {
    "TemperatureV",
    "MarginTemperature",
    "RepairStatus",
    "UnrepairableMemoryFlag_v1",
    "GpuFabricInfoV_v3",
}
_NEW_FIELDS = {230, 269, 270, 271}


class SimulatedLibrary:
    """A `gpuvitals.nvml.library.Library` that plays a script, given as its JSON."""

    def __init__(self, script: str, calls: Calls | None = None) -> None:
        self._make = (calls or Calls()).make
        self._script = Script.loads(script)
        first_start = self._script.start()
        self._node = self._script.node()
        self._lock = threading.Lock()
        self.calls = 0
        if self._node.driver_mismatch:
            raise NvmlError(Code.LIB_RM_VERSION_MISMATCH)
        self._devices = [SimulatedGpu(self, index) for index in range(GPU_COUNT)]
        # A restarted worker reports only the Xids that are raised after its start.
        self._reported: list[RaisedXid] = [] if first_start else list(self._node.xids)

    def node(self) -> Node:
        """The node's state. It is cached briefly, so that the readings of one refresh agree."""
        with self._lock:
            if time.monotonic() - self._node.gpus[0].now > _FRAME_SECONDS:
                self._node = self._script.node()
            return self._node

    def call(self) -> Node:
        """Counted and timed as a call to the driver is."""
        self.calls += 1
        node: Node = self._make("simulated", self.node)
        return node

    def driver_version(self) -> bytes:
        return self._node.driver_version.encode()

    def library_version(self) -> bytes:
        return b"%d.%s" % (self.cuda_version() // 1000, self.driver_version())

    def cuda_version(self) -> int:
        return 12040 if self._node.old_driver else 13010

    def count(self) -> int:
        return sum(not gpu.failed_to_start for gpu in self._node.gpus)

    def device(self, index: int) -> "SimulatedGpu":
        self._devices[index].gpu()
        return self._devices[index]

    def wait_for_xid(self, seconds: float) -> tuple[int, int]:
        deadline = time.monotonic() + seconds
        while True:
            raised = self.node().xids
            for xid in raised:
                if self._devices[xid.gpu].watched and raised.count(xid) > self._reported.count(xid):
                    self._reported.append(xid)
                    return xid
            if (left := deadline - time.monotonic()) <= 0:
                raise NvmlError(Code.TIMEOUT)
            time.sleep(min(left, 0.5))


class SimulatedGpu:
    def __init__(self, library: SimulatedLibrary, index: int) -> None:
        self.watched = False
        self._library, self._index = library, index
        self._counters = answers.RunningCounters()
        self._answered: DemoGpu | None = None
        self._numbers: Mapping[answers.Call, Sequence[int]] = {}

    def gpu(self) -> DemoGpu:
        gpu = self._library.call().gpus[self._index]
        if gpu.lost:
            raise NvmlError(Code.GPU_IS_LOST)
        return gpu

    def text(self, call: str, *arguments: int) -> bytes:
        index = self.gpu().index
        texts = {
            "UUID": uuid_of(index).encode(),
            "Name": _NAME,
            "Serial": b"SIMULATED%04d" % index,
            "VbiosVersion": b"96.00.A5.00.01",
            "PciInfo": b"0000" + pci_address_of(index).upper().encode(),
            "InforomImageVersion": b"G520.0200.00.05",
        }
        if call == "InforomVersion":
            return _supported({0: b"2.1", 1: b"7.16"}, arguments[0])  # OEM and ECC
        return _supported(texts, call)

    def numbers(self, call: str, *arguments: int) -> Sequence[int]:
        if (gpu := self.gpu()) is not self._answered:
            self._answered, self._numbers = gpu, answers.numbers(gpu)
        if call in _NEW_CALLS and self._library.node().old_driver:
            raise NvmlError(Code.FUNCTION_NOT_FOUND)
        asked: answers.Call = (call, *arguments)
        return _supported(self._numbers, asked)

    def fields(self, ids: tuple[FieldId, ...]) -> Sequence[Answer]:
        gpu = self.gpu()
        self._counters.advance(gpu)
        known = answers.fields(gpu, self._counters)
        if self._library.node().old_driver:
            known = {key: value for key, value in known.items() if key[0] not in _NEW_FIELDS}
        return _batch(known, ids)

    def processes(self, call: str) -> Sequence[RunningProcess]:
        tenants = self.gpu().tenants if call.startswith("ComputeRunningProcesses") else []
        return [
            RunningProcess(self._pid(tenant), tenant.memory, tenant.gpu_instance or NO_INSTANCE)
            for tenant in tenants
        ]

    def process_utilization(self, since_microseconds: int) -> Sequence[tuple[int, int]]:
        if (gpu := self.gpu()).mig:
            raise NvmlError(Code.NOT_SUPPORTED)
        return [(self._pid(each), round(100 * each.busy)) for each in gpu.tenants if each.busy]

    def gpm(self, ids: tuple[int, ...], gpu_instance: int = NO_INSTANCE) -> Sequence[Answer]:
        gpu, share = self.gpu(), 1.0
        if gpu_instance != NO_INSTANCE:
            tenant = next(each for each in gpu.tenants if each.gpu_instance == gpu_instance)
            share = len(gpu.tenants) * tenant.busy / gpu.busy
        return _batch(answers.gpm(gpu, share), ids)

    def mig_device(self, index: int) -> "SimulatedInstance":
        gpu = self.gpu()
        if not gpu.mig or index >= len(gpu.tenants):
            raise NvmlError(Code.NOT_FOUND)
        return SimulatedInstance(gpu.tenants[index])

    def watch_xids(self) -> None:
        self.watched = True

    def _pid(self, tenant: Tenant) -> int:
        return pid_of(tenant.program, self._index)


class SimulatedInstance:
    """A MIG device, with its one tenant."""

    def __init__(self, tenant: Tenant) -> None:
        self._instance, self._memory = tenant.gpu_instance or 0, tenant.memory

    def text(self, call: str, *arguments: int) -> bytes:
        uuid = b"MIG-51d0de00-0000-5000-8000-%012x" % self._instance
        return _supported({"UUID": uuid, "Name": _NAME + b" MIG 3g.40gb"}, call)

    def numbers(self, call: str, *arguments: int) -> Sequence[int]:
        known = {
            "GpuInstanceId": [self._instance],
            "ComputeInstanceId": [0],
            "MemoryInfo_v2": answers.memory(_MIG_MEMORY, 0, self._memory),
        }
        return _supported(known, call)

    def _unsupported(self, *arguments: object, **named: object) -> NoReturn:
        raise NvmlError(Code.NOT_SUPPORTED)

    fields = processes = process_utilization = gpm = mig_device = watch_xids = _unsupported


def _supported(known: Mapping[_K, _V], key: _K) -> _V:
    if key not in known:
        raise NvmlError(Code.NOT_SUPPORTED)
    return known[key]


def _batch(known: Mapping[_K, float], keys: Sequence[_K]) -> list[Answer]:
    return [known[key] if key in known else NvmlError(Code.NOT_SUPPORTED) for key in keys]
