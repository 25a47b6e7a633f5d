"""Chooses the pools to report."""

import functools
import os
from types import ModuleType

from gpuvitals.client import arguments, runtime
from gpuvitals.client.allocator.debug_settings import core_dumps_enabled, slow_settings
from gpuvitals.client.allocator.pool import PoolWatcher
from gpuvitals.client.allocator.pytorch import TorchReader
from gpuvitals.client.allocator.reading import AllocatorReader
from gpuvitals.client.import_hooks import when_imported
from gpuvitals.client.publish import publish_cuda_settings

_pools: dict[str, PoolWatcher] = {}


def watch_allocator(
    reader: AllocatorReader | None = None, *, snapshot_interval: float | None = None
) -> None:
    """Report a GPU memory pool, and the CUDA debug settings, until the process ends.

    An out-of-memory error of PyTorch is written from inside the failing allocation. Its counters go
    on after `reset_accumulated_memory_stats()`.

    A reader that raises or hangs affects no other metric. It is read once more when the program
    exits.

    Args:
        reader: The pool. By default PyTorch's, from when the program has imported it and has
            initialised CUDA. A reader replaces an earlier one of the same framework.
        snapshot_interval: Seconds between snapshots of PyTorch's pool. They make the largest
            block and the fragmentation exact, but stall allocation while they are taken.
    """
    snapshot_interval = arguments.objective("snapshot_interval", snapshot_interval)
    if snapshot_interval and reader is not None:
        raise ValueError("snapshot_interval is for PyTorch's pool, not for another reader")
    if reader is None:
        when_imported("torch", functools.partial(_watch_torch, snapshot_interval))
    else:
        _watch(reader)
    _watch_settings()


def torch_gpus() -> frozenset[int | str]:
    """The CUDA indices on which this process has held PyTorch tensors, if that pool is watched."""
    pool = _pools.get(TorchReader.framework)
    return pool.gpus_in_use if pool else frozenset()


def _watch(reader: AllocatorReader) -> PoolWatcher:
    framework = getattr(reader, "framework", None)
    if not (framework and isinstance(framework, str) and callable(getattr(reader, "read", None))):
        raise TypeError(f"a reader needs a `framework` name and a `read` method: {reader!r}")
    arguments.name("a reader's framework", framework)
    if framework in _pools:
        _pools[framework].reader = reader
    else:
        _pools[framework] = PoolWatcher(reader)
    return _pools[framework]


def _watch_torch(snapshot_interval: float | None, torch: ModuleType) -> None:
    reader = _torch_reader(torch)
    if snapshot_interval is not None:
        reader.snapshot_interval = snapshot_interval


@functools.cache
def _torch_reader(torch: ModuleType) -> TorchReader:
    reader = TorchReader(torch)
    reader.on_out_of_memory(_watch(reader).report)
    return reader


@functools.cache
def _watch_settings() -> None:
    # Polled, because programs often set these variables themselves, just before CUDA starts.
    runtime.poll(
        lambda: publish_cuda_settings(slow_settings(os.environ), core_dumps_enabled(os.environ))
    )
