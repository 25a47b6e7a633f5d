"""The reader for PyTorch's CUDA allocator. It calls nothing that would initialise CUDA.

A poll holds the GIL while it waits for the allocator's lock, as `torch.cuda.memory_allocated()`
does.
"""

import contextlib
import inspect
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

from gpuvitals.client import cuda
from gpuvitals.client.allocator.reading import PoolReading
from gpuvitals.client.allocator.segments import free_and_largest

_EXPANDABLE = re.compile(r"expandable_segments\s*:\s*True")


class TorchReader:
    framework = "pytorch"

    def __init__(self, torch: ModuleType) -> None:
        self.snapshot_interval: float | None = None
        self._torch = torch
        self._used: set[int] = set()
        self._snapshot_time = -math.inf
        self._exact: dict[int, tuple[int, int]] = {}

    def read(self) -> list[PoolReading]:
        if not self._torch.cuda.is_initialized():
            return []
        cuda.stay_out_of_graph_capture()
        readings = {index: self._read(index, stats) for index, stats in self._used_devices()}
        if self._snapshot_is_due():
            self._take_snapshot(readings)
        for index, (free, largest) in self._exact.items():
            readings[index] = replace(readings[index], free=free, largest_block=largest)
        return list(readings.values())

    def _read_counters(self) -> list[PoolReading]:
        read = self._torch.cuda.memory_stats_as_nested_dict
        return [self._from_stats(index, read(index), None) for index in sorted(self._used)]

    def on_out_of_memory(self, report: Callable[[PoolReading], None]) -> None:
        """Report from inside each failing allocation, since the process may not outlive it."""

        # PyTorch would raise an exception from either of these in the application.
        def observe(index: int, _requested: int, allowed: int, free: int) -> None:
            with contextlib.suppress(Exception):
                stats = self._torch.cuda.memory_stats_as_nested_dict(index)
                report(self._from_stats(index, stats, _within(allowed, free, stats)))

        def attach() -> None:
            with contextlib.suppress(Exception):  # Only the native backend has observers.
                self._torch._C._cuda_attach_out_of_memory_observer(observe)

        # Attaching initialises CUDA, so it waits in PyTorch's list of calls for that moment.
        with contextlib.suppress(AttributeError):
            self._torch.cuda._lazy_call(attach)

    def _used_devices(self) -> Iterator[tuple[int, Mapping[str, Any]]]:
        for index in range(self._torch.cuda.device_count()):
            stats = self._torch.cuda.memory_stats_as_nested_dict(index)
            if _bytes(stats, "reserved") or stats["num_ooms"]:
                self._used.add(index)
            if index in self._used:
                yield index, stats

    def _read(self, index: int, stats: Mapping[str, Any]) -> PoolReading:
        # Only ask about a device that is in use. On any other, the call would create a CUDA
        # context, which costs memory.
        ask_driver = _bytes(stats, "reserved") > 0 and self._is_native()
        driver_free = self._driver_free(index, stats) if ask_driver else None
        return self._from_stats(index, stats, driver_free)

    def _from_stats(
        self, index: int, stats: Mapping[str, Any], driver_free: int | None
    ) -> PoolReading:
        reading = PoolReading(
            gpu=index,
            allocated=_bytes(stats, "allocated"),
            reserved=_bytes(stats, "reserved"),
            active=_bytes(stats, "active"),
        )
        if not self._is_native():
            return reading  # cudaMallocAsync gives 0 for all the rest.
        split = _bytes(stats, "inactive_split")
        return replace(
            reading,
            # Expandable segments have holes too, but this counter leaves them out.
            inactive_split=None if not split and self._is_expandable() else split,
            driver_free=driver_free,
            retries=stats["num_alloc_retries"],
            ooms=stats["num_ooms"],
        )

    def _driver_free(self, index: int, stats: Mapping[str, Any]) -> int | None:
        try:
            free, total = self._torch.cuda.mem_get_info(index)
        except RuntimeError:
            return None  # After a CUDA fault every call fails, but the counters still hold.
        get_fraction = getattr(self._torch.cuda, "get_per_process_memory_fraction", None)
        allowed = int(total * get_fraction(index)) if get_fraction else total
        return _within(allowed, free, stats)

    def _is_native(self) -> bool:
        return bool(self._torch.cuda.get_allocator_backend() == "native")

    def _is_expandable(self) -> bool:
        get_settings = getattr(self._torch._C, "_accelerator_getAllocatorSettings", str)
        settings = (
            get_settings(),
            os.environ.get("PYTORCH_CUDA_ALLOC_CONF", ""),
            os.environ.get("PYTORCH_ALLOC_CONF", ""),
        )
        # The first that mentions the option decides.
        chosen = next((text for text in settings if "expandable_segments" in text), "")
        return bool(_EXPANDABLE.search(chosen))

    def _snapshot_is_due(self) -> bool:
        interval = self.snapshot_interval
        return interval is not None and time.monotonic() - self._snapshot_time >= interval

    def _take_snapshot(self, readings: Mapping[int, PoolReading]) -> None:
        self._exact = {}
        driver_free = {i: r.driver_free for i, r in readings.items() if r.driver_free is not None}
        if not driver_free:
            return
        self._snapshot_time = time.monotonic()
        snapshot = self._torch.cuda.memory_snapshot
        can_skip_traces = "include_traces" in inspect.signature(snapshot).parameters
        segments = snapshot(include_traces=False) if can_skip_traces else snapshot()
        self._exact = {
            index: free_and_largest((s for s in segments if s["device"] == index), free)
            for index, free in driver_free.items()
        }


def _bytes(stats: Mapping[str, Any], kind: str) -> int:
    return int(stats[f"{kind}_bytes"]["all"]["current"])


def _within(allowed: int, driver_free: int, stats: Mapping[str, Any]) -> int:
    """What the pool may still take from the driver, given the process's memory fraction."""
    return min(driver_free, max(allowed - _bytes(stats, "reserved"), 0))
