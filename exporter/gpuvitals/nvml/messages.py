"""What the exporter and its worker say to each other, and how it is framed."""

import pickle
import struct
from typing import Any, NamedTuple

SYSTEM = -1
"""Used in place of a GPU's index to mean the driver as a whole."""
NO_UUID = "unknown-"
"""This prefix and a bus id replace the UUID of a GPU that does not give one."""
HUNG_SECONDS = 2.8
"""Just short of three default intervals, so that the third refresh sees it whatever the jitter."""

Key = tuple[str, tuple[str, ...]]
"""A series of one GPU: its metric's name, and the labels that follow `gpu` and `uuid`."""
Process = tuple[int, int | None, float | None, str]
"""PID, memory in bytes, utilisation, GPU instance."""

_LENGTH = struct.Struct("I")


class Setup(NamedTuple):
    """The exporter's first message. Each later one is an `Ask`."""

    interval: float
    collectors: frozenset[str]
    simulation: tuple[str, str] | None
    shares_stderr: bool = True
    """If true, a worker that is stuck in the driver keeps our caller's pipe open after we exit."""
    records: bool = False
    """Whether to send a `Timed` and an `Answered` for each call."""
    for_dcgm: bool = False
    """Whether to take the further readings that dcgm-exporter's names need."""


class Ask(NamedTuple):
    indexes: list[int]
    whole: list[int]
    """The indexes to read and report in full, because another worker has read them in between."""


class DriverInfo(NamedTuple):
    """The answer for SYSTEM."""

    gpus: int
    driver_version: str
    library_version: str
    cuda_version: str


class GpuIdentity(NamedTuple):
    """Sent as soon as it is known, so that a GPU that hangs in its first refresh has a name."""

    gpu: int
    uuid: str
    labels: dict[str, str]


class GpuReport(NamedTuple):
    """The answer for a GPU."""

    gpu: int
    began: float
    """When the refresh began, on the monotonic clock."""
    whole: bool
    """If false, it holds only what differs from the last report."""
    values: dict[Key, float | None]
    processes: tuple[Process, ...] | None
    seconds: dict[str, float]
    """Time taken, by the collectors that ran."""
    failing: frozenset[str]
    dropped: list[str]
    """A metric's name for each impossible value."""


class Down(NamedTuple):
    """The answer for a GPU, or for SYSTEM, that cannot be read."""

    gpu: int
    code: int


class CallFailed(NamedTuple):
    call: str
    code: int


class XidReport(NamedTuple):
    gpu: int
    xid: int
    monotonic: float


class Bug(NamedTuple):
    traceback: str


class Timed(NamedTuple):
    call: str
    seconds: float


class Answered(NamedTuple):
    """What a method of `Device` returned, or the `NvmlError` that it raised."""

    gpu: int
    mig_slot: int | None
    method: str
    arguments: tuple[Any, ...]
    answer: Any


Message = (
    DriverInfo | GpuIdentity | GpuReport | Down | CallFailed | XidReport | Bug | Timed | Answered
)


class StalledCall(NamedTuple):
    """A call that has been running for half the time after which it counts as hung."""

    gpu: int
    call: str
    alone: bool
    """Another GPU has answered since this one was asked, so they did not all stop together."""
    in_kernel: bool
    """It seems to wait in the kernel module, where it holds the driver's lock."""


class Progress(NamedTuple):
    """How the worker's calls are going."""

    moved: dict[int, float]
    """For each index that is being read, when it last made progress."""
    stalled: list[StalledCall]
    """The oldest first."""
    hung_seconds: float
    call_seconds: dict[int, float]
    """For each index, the mean time that its recent calls have taken."""


class MessageBatch(NamedTuple):
    """What the worker sends. While it is reading, it sends one even if it has no message."""

    messages: list[Message]
    progress: Progress
    calls: int
    cpu_seconds: float


def frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(data)) + data


def unframe(received: bytearray) -> list[Any]:
    """Takes the complete messages off the front. Both ends of the socket are our own code."""
    messages = []
    while len(received) >= _LENGTH.size:
        end = _LENGTH.size + _LENGTH.unpack_from(received)[0]
        if len(received) < end:
            break
        messages.append(pickle.loads(received[_LENGTH.size : end]))
        del received[:end]
    return messages
