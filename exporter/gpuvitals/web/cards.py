"""What the status page shows of each GPU."""

from collections.abc import Mapping, Sequence
from typing import Any

from gpuvitals.catalog import Metric, gpu, workloads
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.diagnosis.node import GRAPHED
from gpuvitals.exposition.gpus import reading_name
from gpuvitals.snapshot import Snapshot
from gpuvitals.web import gpu_details
from gpuvitals.web.gpu_details import RowsByGpu

_LIMITS = (gpu.MEMORY_TOTAL, gpu.POWER_LIMIT)
_MIG_READINGS = {
    "utilization": gpu.MIG_GRAPHICS_ACTIVITY,
    "memory_bytes": gpu.MIG_MEMORY_USED,
    "memory_total_bytes": gpu.MIG_MEMORY_TOTAL,
}
_WORKLOAD_READINGS = {
    "utilization": workloads.WORKLOAD_UTILIZATION,
    "memory_bytes": workloads.WORKLOAD_MEMORY,
}


def describe(now: Snapshot, earlier: Sequence[Snapshot]) -> dict[str, Any]:
    frames, rows = [*earlier, now], RowsByGpu(now)
    devices = sorted(
        map(GpuLabels._make, now.family(gpu.UP)), key=lambda each: (len(each.gpu), each)
    )
    return {
        "graph_ages": [round(now.monotonic - frame.monotonic, 2) for frame in frames],
        "gpus": [_card(frames, rows, device) for device in devices],
    }


def _card(frames: Sequence[Snapshot], rows: RowsByGpu, device: GpuLabels) -> dict[str, Any]:
    now = frames[-1]
    # In steps of a tenth, so that processes that are about as busy do not swap places each second.
    processes = sorted(
        (process for process in now.processes if process.uuid == device.uuid),
        key=lambda each: (-round(each.utilization or 0, 1), -(each.memory_bytes or 0), each.pid),
    )
    return {
        "gpu": device.gpu,
        "uuid": device.uuid,
        "up": bool(now.value(gpu.UP, *device)),
        "name": rows.labels(gpu.INFO, device).get("name"),
        "error": rows.labels(gpu.ERROR, device).get("reason"),
        "age_seconds": now.timestamp - (now.value(gpu.LAST_REFRESH, *device) or now.timestamp),
        "limits": {reading_name(metric): now.value(metric, *device) for metric in _LIMITS},
        "graphs": {
            reading_name(metric): [frame.value(metric, *device) for frame in frames]
            for metric in GRAPHED
        },
        "details": gpu_details.describe(rows, device),
        "mig": _with_readings(rows, device, gpu.MIG_INFO, _MIG_READINGS),
        "workloads": _with_readings(rows, device, workloads.WORKLOAD_INFO, _WORKLOAD_READINGS),
        "processes": [process._asdict() for process in processes],
    }


def _with_readings(
    rows: RowsByGpu, device: GpuLabels, info: Metric, readings: Mapping[str, Metric]
) -> list[dict[str, Any]]:
    """The labels of each series of `info`, with the readings that share them."""
    return [
        labels
        | {
            name: rows.now.value(metric, *(labels[label] for label in metric.labels))
            for name, metric in readings.items()
        }
        for labels, _ in rows.of(info, device)
    ]
