"""The processes on a GPU. They are sent as a list, which the exporter turns into series.

The `_v3` lists came with R510.
"""

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any

from gpuvitals.catalog import gpu, workloads
from gpuvitals.nvml.capabilities import Capabilities
from gpuvitals.nvml.gpu_values import ALL_ONES, GpuValues
from gpuvitals.nvml.library import NO_INSTANCE, Code, Device, NvmlError, RunningProcess
from gpuvitals.nvml.messages import Process
from gpuvitals.nvml.origins import Function, Origin
from gpuvitals.nvml.reading_types import Reading, Tier
from gpuvitals.nvml.topics import mig

_LISTS = ("ComputeRunningProcesses", "GraphicsRunningProcesses", "MPSComputeRunningProcesses")
_SAMPLES = "ProcessUtilization"
_PID_LIMIT = 2**22  # Linux's PID_MAX_LIMIT
_TIER = Tier.MEDIUM
_JUMP, _CHANGING_SECONDS = 0.2, 60.0
_RECENT_SECONDS = 1.5
"""The driver's sample period is at most a second."""


def processes(capabilities: Capabilities) -> Iterator[Reading]:
    table: dict[str, Any] = {}
    changes = _Changes(table)
    instances = list(mig.devices(capabilities).values())
    for name in _LISTS:
        calls = [f"{name}_v3", f"{name}_v2"]
        origins = [_listing(call) for call in calls]
        if instances:
            # The parent of MIG devices lists their processes only to a privileged caller.
            origins += [_listing(call, instances) for call in calls]
        yield _Column(table, changes, name, *origins)
    yield _Column(table, changes, _SAMPLES, Function(_SAMPLES, partial(_samples, changes)))


class _Changes:
    """To tell whether a neighbour delays slow items, its work must be seen as it comes and goes.

    So when a GPU's utilisation rises by 20 points, its processes and their use are read at once.
    While it has several processes and its load has changed by that much within a minute, their use
    is read in every refresh. A GPU whose load is steady needs no more calls.
    """

    def __init__(self, table: dict[str, Any]) -> None:
        self._table = table
        self._utilization: float | None = None
        self._jumped_at = -math.inf
        self.has_risen = False

    def look(self, gpu_values: GpuValues) -> None:
        before, now = self._utilization, gpu_values.values.get((gpu.UTILIZATION.name, ()))
        self._utilization = now
        change = 0.0 if before is None or now is None else now - before
        self.has_risen = change >= _JUMP
        if abs(change) >= _JUMP:
            self._jumped_at = time.monotonic()

    @property
    def shared_and_changing(self) -> bool:
        pids = {pid for name in _LISTS[::2] for pid, _ in self._table.get(name, ())}
        return len(pids) > 1 and time.monotonic() - self._jumped_at < _CHANGING_SECONDS


class _Column(Reading):
    """One of the answers that make up the table of processes."""

    is_eager = True

    def __init__(
        self, table: dict[str, Any], changes: _Changes, name: str, *origins: Origin
    ) -> None:
        metric = workloads.PROCESS_UTILIZATION if name == _SAMPLES else workloads.PROCESSES
        super().__init__(metric, *origins, tier=_TIER)
        self._table, self._changes, self._name = table, changes, name

    @property
    def batch(self) -> Hashable:
        return "processes"

    def is_wanted_early(self, gpu_values: GpuValues) -> bool:
        changes = self._changes
        if self._name == _LISTS[0]:
            changes.look(gpu_values)
            return changes.has_risen
        return self._name == _SAMPLES and (changes.has_risen or changes.shared_and_changing)

    def take(self, raw: Any, origin: Origin, gpu_values: GpuValues) -> bool:
        dropped = len(gpu_values.dropped)
        check = _shares if self._name == _SAMPLES else _holdings
        self._table[self._name] = check(raw, gpu_values)
        gpu_values.processes = _joined(self._table)
        return len(gpu_values.dropped) == dropped

    def withdraw(self, gpu_values: GpuValues) -> None:
        if self._table.pop(self._name, None) is not None:
            gpu_values.processes = _joined(self._table)


def _listing(call: str, instances: Sequence[Device] = ()) -> Function:
    def read(parent: Device) -> list[RunningProcess]:
        return [process for each in instances or [parent] for process in each.processes(call)]

    return Function(call, read)


def _samples(changes: _Changes, device: Device) -> Sequence[tuple[int, int]]:
    seconds = _RECENT_SECONDS if changes.shared_and_changing else _TIER
    try:
        return device.process_utilization(int((time.time() - seconds) * 1e6))
    except NvmlError as error:
        if error.code != Code.NOT_FOUND:
            raise
        return ()  # every process is idle


def _holdings(
    listed: Sequence[RunningProcess], gpu_values: GpuValues
) -> dict[tuple[int, str], int | None]:
    """Memory, by PID and GPU instance."""
    holdings: dict[tuple[int, str], int | None] = {}
    for pid, memory, instance in listed:
        if not 0 < pid <= _PID_LIMIT:
            gpu_values.drop(workloads.PROCESSES)
            continue
        known = memory <= gpu.BYTES[1] and memory not in ALL_ONES
        if not known and memory not in ALL_ONES:
            gpu_values.drop(workloads.PROCESS_MEMORY)
        holdings[pid, "" if instance == NO_INSTANCE else str(instance)] = memory if known else None
    return holdings


def _shares(samples: Sequence[tuple[int, int]], gpu_values: GpuValues) -> dict[int, float | None]:
    percentages = defaultdict(list)
    for pid, percent in samples:
        percentages[pid].append(percent)
    shares: dict[int, float | None] = {}
    for pid, values in percentages.items():
        if max(values) <= 100:
            shares[pid] = sum(values) / len(values) / 100
        else:
            shares[pid] = None
            gpu_values.drop(workloads.PROCESS_UTILIZATION)
    return shares


def _joined(table: dict[str, Any]) -> tuple[Process, ...]:
    """Merges the lists. A process in two lists counts once, and one with no sample was idle."""
    holdings: dict[tuple[int, str], int | None] = {}
    for name in _LISTS:
        for key, memory in table.get(name, {}).items():
            if holdings.get(key) is None:
                holdings[key] = memory
    shares = table.get(_SAMPLES)
    return tuple(
        (pid, memory, None if shares is None else shares.get(pid, 0.0), instance)
        for (pid, instance), memory in holdings.items()
    )
