"""What the status page shows of each GPU."""

from collections.abc import Sequence
from typing import Any

from gpuvitals.catalog import Metric, gpu
from gpuvitals.diagnosis.load import SLOWDOWNS
from gpuvitals.diagnosis.source import GRAPHED
from gpuvitals.snapshot import Labels, Snapshot

_LIMITS = (gpu.MEMORY_TOTAL, gpu.POWER_LIMIT)
_MOST_PROCESSES = 3


def describe(now: Snapshot, earlier: Sequence[Snapshot]) -> dict[str, Any]:
    frames = [*earlier, now]
    devices = sorted(now.family(gpu.UP), key=lambda device: (len(device[0]), device))
    return {
        "graph_ages": [round(now.monotonic - frame.monotonic, 2) for frame in frames],
        "gpus": [_card(frames, device) for device in devices],
    }


def _card(frames: Sequence[Snapshot], device: Labels) -> dict[str, Any]:
    now = frames[-1]
    processes = sorted(
        (process for process in now.processes if process.uuid == device[1]),
        key=lambda process: -(process.memory_bytes or 0),
    )
    return {
        "gpu": device[0],
        "uuid": device[1],
        "up": bool(now.value(gpu.UP, *device)),
        "name": _first_label(now, gpu.INFO, device),
        "error": _first_label(now, gpu.ERROR, device),
        "age_seconds": now.timestamp - (now.value(gpu.LAST_REFRESH, *device) or now.timestamp),
        "throttled": [each for each in SLOWDOWNS if now.value(gpu.THROTTLED, *device, each)],
        "limits": {_short_name(metric): now.value(metric, *device) for metric in _LIMITS},
        "graphs": {
            _short_name(metric): [frame.value(metric, *device) for frame in frames]
            for metric in GRAPHED
        },
        "processes": [process._asdict() for process in processes[:_MOST_PROCESSES]],
        "other_processes": len(processes[_MOST_PROCESSES:]),
    }


def _first_label(now: Snapshot, metric: Metric, device: Labels) -> str | None:
    """The label that follows the GPU's own two."""
    return next((labels[2] for labels in now.family(metric) if labels[:2] == device), None)


def _short_name(metric: Metric) -> str:
    return metric.name.partition("_gpu_")[2]
