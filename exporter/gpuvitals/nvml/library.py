"""The boundary to NVML: raw answers in NVML's own units, with no fallback and no validation.

`binding.py` implements it on the driver's library, and the demo in pure Python. A method stands for
one NVML function, may block for ever, and raises `NvmlError` as that function would fail. Calls are
named as in nvml.h, without the prefix `nvmlDeviceGet`.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

NO_INSTANCE = 0xFFFFFFFF
NOT_THREAD_SAFE = frozenset({"nvmlDeviceGetFieldValues", "nvmlGpmSampleGet", "nvmlGpmMigSampleGet"})
"""nvml.h says otherwise, but two threads inside these have crashed or had wrong answers."""


class Code(IntEnum):
    """The return codes that we tell apart. A driver may give others."""

    POSTPONED = -1
    """This code is ours, not NVML's. The call was not made because a stalled call blocks it."""
    UNINITIALIZED = 1
    INVALID_ARGUMENT = 2
    NOT_SUPPORTED = 3
    NO_PERMISSION = 4
    NOT_FOUND = 6
    INSUFFICIENT_SIZE = 7
    INSUFFICIENT_POWER = 8
    DRIVER_NOT_LOADED = 9
    TIMEOUT = 10
    IRQ_ISSUE = 11
    LIBRARY_NOT_FOUND = 12
    FUNCTION_NOT_FOUND = 13
    CORRUPTED_INFOROM = 14
    GPU_IS_LOST = 15
    RESET_REQUIRED = 16
    OPERATING_SYSTEM = 17
    LIB_RM_VERSION_MISMATCH = 18
    IN_USE = 19
    MEMORY = 20
    NO_DATA = 21
    INSUFFICIENT_RESOURCES = 23
    ARGUMENT_VERSION_MISMATCH = 25
    DEPRECATED = 26
    NOT_READY = 27
    GPU_NOT_FOUND = 28
    INVALID_STATE = 29
    UNKNOWN = 999


UNSUPPORTED = frozenset(
    {
        Code.INVALID_ARGUMENT,
        Code.NOT_SUPPORTED,
        Code.NO_PERMISSION,
        Code.FUNCTION_NOT_FOUND,
        Code.ARGUMENT_VERSION_MISMATCH,
        Code.DEPRECATED,
    }
)
"""Asking again will not help."""
GPU_DOWN = frozenset(
    {Code.INSUFFICIENT_POWER, Code.IRQ_ISSUE, Code.GPU_IS_LOST, Code.RESET_REQUIRED}
)
"""Whichever call returns one of these, it means that the whole GPU is down."""


class NvmlError(Exception):
    def __init__(self, code: int) -> None:
        super().__init__(code)
        self.code = code

    def without_frames(self) -> "NvmlError":
        """Drops the traceback, whose frames would form a reference cycle if we keep the error."""
        self.__context__ = None
        return self.with_traceback(None)


def decode(text: bytes) -> str:
    """Decodes leniently, because drivers have returned garbled names."""
    return text.decode(errors="replace")


FieldId = tuple[int, int]
"""A field's number and its scope."""
Answer = float | NvmlError
"""One member of a batch, which fails on its own."""


class RunningProcess(NamedTuple):
    pid: int
    memory_bytes: int
    gpu_instance: int = NO_INSTANCE


class Device(Protocol):
    """A GPU or a MIG device. One thread uses it at a time."""

    def text(self, call: str, *arguments: int) -> bytes:
        """A getter of text, such as `UUID` or `InforomVersion`, or `PciInfo` for the bus id."""

    def numbers(self, call: str, *arguments: int) -> Sequence[int]:
        """The outputs of a numeric getter, in nvml.h's order, less any version or input member.

        `UtilizationRates` gives (gpu, memory), `MemoryInfo_v2` (total, reserved, free, used),
        `BAR1MemoryInfo` (total, free, used), `GpuFabricInfoV` (status, state, health mask), and
        `SramEccErrorStatus` its threshold flag alone. `GridLicensableFeatures` gives whether there
        is licensing, and then each feature's code and state.
        """

    def fields(self, ids: tuple[FieldId, ...]) -> Sequence[Answer]:
        """`FieldValues`."""

    def processes(self, call: str) -> Sequence[RunningProcess]:
        """`ComputeRunningProcesses_v3` and the other lists of processes."""

    def process_utilization(self, since_microseconds: int) -> Sequence[tuple[int, int]]:
        """`ProcessUtilization`: a PID and its SM percentage for each sample."""

    def gpm(self, ids: tuple[int, ...], gpu_instance: int = NO_INSTANCE) -> Sequence[Answer]:
        """Take a GPM sample, and give these metrics since they were last asked for.

        The first time raises NO_DATA.
        """

    def mig_device(self, index: int) -> "Device":
        """`MigDeviceHandleByIndex`. An empty slot raises NOT_FOUND."""

    def watch_xids(self) -> None:
        """Makes `Library.wait_for_xid` report this GPU. It costs no call if that is already so."""


class Library(Protocol):
    """Initialised by the callable that returns it, and closed by the end of the process."""

    calls: int
    """How many NVML functions it and its devices have called."""

    def driver_version(self) -> bytes: ...

    def library_version(self) -> bytes: ...

    def cuda_version(self) -> int:
        """13010 for 13.1."""

    def count(self) -> int: ...

    def device(self, index: int) -> Device: ...

    def wait_for_xid(self, seconds: float) -> tuple[int, int]:
        """The index of a watched GPU and its next Xid. Raises TIMEOUT if none comes."""
