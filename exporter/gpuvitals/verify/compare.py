"""Compares our snapshots with nvidia-smi's reports. Each side may have several, the newest last."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from gpuvitals.catalog import gpu, health, workloads
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.catalog.metric import PREFIX
from gpuvitals.snapshot import Snapshot
from gpuvitals.verify.nvidia_smi import SmiReport, number
from gpuvitals.verify.pairs import LABELS, Pair, pairs
from gpuvitals.verify.verification import ComparedGpu, ComparedReading, Result

_Values = Mapping[str, str]
# These only say which processes and MIG instances there are.
_IDENTIFIERS = ("/pid", "/gpu_instance_id", "mig_devices")


def compare(snapshots: Sequence[Snapshot], reports: Sequence[SmiReport]) -> Iterator[ComparedGpu]:
    """GPUs are matched by UUID or bus id, since the two programs may list them differently."""
    now, unmatched = snapshots[-1], list(reports[-1].gpus)
    for key, up in now.family(gpu.UP).items():
        device = gpu.UP.pick(GpuLabels, key)
        info = next((row for row, _ in now.rows(gpu.INFO) if row["uuid"] == device.uuid), {})
        matches = [found for report in reports if (found := _find(info, report.gpus))]
        if latest := _find(info, unmatched):
            unmatched.remove(latest)
        if up and latest:
            yield _compare_gpu(device, info, snapshots, matches)
            continue
        errors = (
            gpu.ERROR.label("reason", labels)
            for labels in now.family(gpu.ERROR)
            if gpu.ERROR.pick(GpuLabels, labels) == device
        )
        yield _presence(device.gpu, f"down: {next(errors, '')}" if not up else "up", bool(latest))
    for theirs in unmatched:
        yield _presence(theirs.get(LABELS["pci_bus_id"], "?"), "not listed", True)


def _find(info: _Values, gpus: Sequence[dict[str, str]]) -> dict[str, str] | None:
    for label, theirs in product(("uuid", "pci_bus_id"), gpus):
        if info.get(label) and info[label].lower() == theirs.get(LABELS[label], "").lower():
            return theirs
    return None


def _presence(name: str, ours: str, they_list_it: bool) -> ComparedGpu:
    theirs = "listed" if they_list_it else "not listed"
    reading = ComparedReading(name="up", result="differ", gpuvitals=ours, nvidia_smi=theirs)
    return ComparedGpu(gpu=name, readings=(reading,), not_exported={})


def _compare_gpu(
    device: GpuLabels, info: _Values, snapshots: Sequence[Snapshot], reports: Sequence[_Values]
) -> ComparedGpu:
    latest = reports[-1]
    readings = [
        _compare_text(label, info[label], latest.get(path)) for label, path in LABELS.items()
    ]
    for pair in pairs(latest):
        ours = [
            value for each in snapshots if (value := _our_value(each, device, pair)) is not None
        ]
        theirs = [said for each in reports if (said := _their_value(each, pair)) is not None]
        readings.append(_compare_numbers(pair, ours, theirs))
    paired = compared_paths(latest)
    return ComparedGpu(
        gpu=device.gpu,
        readings=tuple(reading for reading in readings if reading),
        not_exported={path: text for path, text in latest.items() if path not in paired},
    )


def compared_paths(theirs: _Values) -> set[str]:
    paths = {path for pair in pairs(theirs) for total in pair.paths for path in total.split("+")}
    return paths | set(LABELS.values()) | {path for path in theirs if path.endswith(_IDENTIFIERS)}


def _compare_text(label: str, ours: str, theirs: str | None) -> ComparedReading | None:
    if not ours and not theirs:
        return None
    if not ours or not theirs:
        result: Result = "only_gpuvitals" if ours else "only_nvidia_smi"
    else:
        same = ours.strip().lower() == theirs.lower().removesuffix(" lovelace")
        result = "agree" if same else "differ"
    return ComparedReading(name=label, result=result, gpuvitals=ours or None, nvidia_smi=theirs)


def _our_value(snapshot: Snapshot, device: GpuLabels, pair: Pair) -> float | None:
    if pair.metric is workloads.PROCESS_MEMORY:
        held = {(each.uuid, str(each.pid)): each.memory_bytes for each in snapshot.processes}
        (pid,) = pair.labels
        return held.get((device.uuid, pid))
    # Its label changes with its value, so look it up by the GPU alone.
    if pair.metric is health.RECOVERY_ACTION:
        for labels, code in snapshot.family(pair.metric).items():
            if pair.metric.pick(GpuLabels, labels) == device:
                return code
        return None
    return snapshot.value(pair.metric, *device, *pair.labels)


def _their_value(values: _Values, pair: Pair) -> float | str | None:
    """nvidia-smi's value as a number, or as text if we cannot turn it into one."""
    for total in pair.paths:
        texts = [values.get(path, "") for path in total.split("+")]
        if all(texts):
            numbers = [each for each in map(number, texts) if each is not None]
            return sum(numbers) if len(numbers) == len(texts) else " + ".join(texts)
    return None


def _compare_numbers(
    pair: Pair, ours: Sequence[float], said: Sequence[float | str]
) -> ComparedReading | None:
    """Readings that move agree if the ranges that the two sides saw come within the tolerance."""
    if not ours and not said:
        return None
    theirs = [value for value in said if not isinstance(value, str)]
    our_value, their_value = (values[-1] if values else None for values in (ours, said))
    tolerance = None
    if not ours or not said:
        result: Result = "only_gpuvitals" if ours else "only_nvidia_smi"
    elif not theirs:
        result = "unreadable"
    elif math.isinf(pair.tolerance.amount):
        result = "not_judged"
    else:
        closest = min(product(ours, theirs), key=lambda both: abs(both[0] - both[1]))
        our_value, their_value = closest
        tolerance = pair.tolerance.amount + pair.tolerance.share * max(map(abs, closest))
        gap = max(min(ours) - max(theirs), min(theirs) - max(ours))
        result = "agree" if round(gap - tolerance, 6) <= 0 else "differ"
    name = pair.metric.name.removeprefix(f"{PREFIX}gpu_")
    return ComparedReading(
        name=f"{name}{{{','.join(pair.labels)}}}" if pair.labels else name,
        result=result,
        gpuvitals=our_value,
        nvidia_smi=their_value,
        unit=pair.metric.unit,
        tolerance=tolerance,
        moves=pair.tolerance.moves,
    )
