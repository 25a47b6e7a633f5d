"""A snapshot's GPU readings as JSON, with the processes' PIDs."""

from collections.abc import Iterable
from typing import Any

from gpuvitals.catalog import Metric, driver, gpu
from gpuvitals.catalog.metric import PREFIX
from gpuvitals.snapshot import Snapshot

_GPU_PREFIX = f"{PREFIX}gpu_"


def reading_name(metric: Metric) -> str:
    return metric.name.removeprefix(_GPU_PREFIX)


def describe(snapshot: Snapshot, only: Iterable[Metric] | None = None) -> dict[str, Any]:
    """With `only`, those metrics and no processes."""
    # By UUID, or by index for one that failed before it gave its UUID.
    gpus: dict[str, dict[str, Any]] = {
        row["uuid"] or row["gpu"]: {**row, "up": bool(up), "readings": {}, "processes": []}
        for row, up in snapshot.rows(gpu.UP)
    }
    for metric in only or snapshot.series:
        if metric.name.startswith(_GPU_PREFIX) and metric is not gpu.UP:
            _add_readings(gpus, metric, snapshot)
    for process in () if only else snapshot.processes:
        if process.uuid in gpus:
            fields = process._asdict()
            del fields["uuid"]
            gpus[process.uuid]["processes"].append(fields)
    reasons = [row["reason"] for row, on in snapshot.rows(driver.NVML_ERROR) if on]
    return {
        "timestamp": snapshot.timestamp,
        "nvml": {
            "up": bool(snapshot.value(driver.NVML_UP)),
            "error": reasons[0] if reasons else None,
            "released": bool(snapshot.value(driver.NVML_RELEASED)),
        },
        "gpus": sorted(gpus.values(), key=lambda each: (len(each["gpu"]), each["gpu"])),
    }


def _add_readings(gpus: dict[str, dict[str, Any]], metric: Metric, snapshot: Snapshot) -> None:
    """A number if the GPU is the metric's only label; else a list of labels with their values."""
    name = reading_name(metric)
    for labels, value in snapshot.rows(metric):
        entry = gpus.get(labels["uuid"] or labels["gpu"])
        if entry is None:
            continue
        others = {key: text for key, text in labels.items() if text and key not in gpu.GPU}
        if metric is gpu.INFO:
            entry.update(others, simulated="simulated" in others)
        elif metric.labels == gpu.GPU:
            entry["readings"][name] = value
        else:
            entry["readings"].setdefault(name, []).append({**others, "value": value})
