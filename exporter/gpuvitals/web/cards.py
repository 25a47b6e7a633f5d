"""What the status page shows of each GPU."""

from collections.abc import Sequence
from typing import Any

from gpuvitals.catalog import Metric, gpu
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.diagnosis.load import SLOWDOWNS
from gpuvitals.diagnosis.node import GRAPHED
from gpuvitals.snapshot import Snapshot

_LIMITS = (gpu.MEMORY_TOTAL, gpu.POWER_LIMIT)
_MOST_PROCESSES = 3


def describe(now: Snapshot, earlier: Sequence[Snapshot]) -> dict[str, Any]:
    frames = [*earlier, now]
    devices = sorted(
        map(GpuLabels._make, now.family(gpu.UP)), key=lambda each: (len(each.gpu), each)
    )
    return {
        "graph_ages": [round(now.monotonic - frame.monotonic, 2) for frame in frames],
        "gpus": [_card(frames, device) for device in devices],
    }


def _card(frames: Sequence[Snapshot], device: GpuLabels) -> dict[str, Any]:
    now = frames[-1]
    processes = sorted(
        (process for process in now.processes if process.uuid == device.uuid),
        key=lambda process: -(process.memory_bytes or 0),
    )
    return {
        "gpu": device.gpu,
        "uuid": device.uuid,
        "up": bool(now.value(gpu.UP, *device)),
        "name": _label(now, gpu.INFO, "name", device),
        "error": _label(now, gpu.ERROR, "reason", device),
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


def _label(now: Snapshot, metric: Metric, name: str, device: GpuLabels) -> str | None:
    keys = (key for key in now.family(metric) if metric.pick(GpuLabels, key) == device)
    return next((metric.label(name, key) for key in keys), None)


def _short_name(metric: Metric) -> str:
    return metric.name.partition("_gpu_")[2]
