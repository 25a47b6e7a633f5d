"""Finds the GPU, and the MIG instance, behind each id that the kubelet or Slurm reports."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from gpuvitals.catalog import gpu
from gpuvitals.snapshot import Family

_Holder = TypeVar("_Holder")

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# Each matches the start of an id: sharing adds a replica, such as ::3 or /vgpu3.
_FORMS = tuple(
    re.compile(form)
    for form in (
        rf"(?:dra:)?(?P<uuid>GPU-{_UUID})",
        rf"(?:dra:)?(?P<mig>MIG-{_UUID})",
        rf"MIG-(?P<uuid>GPU-{_UUID})/(?P<instance>\d+)/",  # Drivers before R470.
        r"nvidia(?P<minor>\d+)(?:/gi(?P<instance>\d+))?(?:/|$)",  # GKE.
        r"dra:gpu-(?P<minor>\d+)(?:-mig-(?P<profile>.+)-\d+-\d+)?$",
    )
)


class Container(NamedTuple):
    namespace: str = ""
    pod: str = ""
    name: str = ""


class Allocation(NamedTuple):
    container: Container
    device_id: str


class GpuInstance(NamedTuple):
    uuid: str
    instance: str = ""


def find_holders(
    allocations: Iterable[tuple[_Holder, str]], info: Family, mig_info: Family
) -> dict[GpuInstance, set[_Holder]]:
    """The holders of each device. An id that is none of our GPUs is passed over."""
    gpus = [dict(zip(gpu.INFO.labels, labels, strict=True)) for labels in info]
    migs = [dict(zip(gpu.MIG_INFO.labels, labels, strict=True)) for labels in mig_info]
    holders = defaultdict(set)
    for holder, device_id in allocations:
        match = next(filter(None, (form.match(device_id) for form in _FORMS)), None)
        if match and (device := _find(match.groupdict(""), gpus, migs)):
            holders[device].add(holder)
    return dict(holders)


def _find(
    parts: dict[str, str], gpus: list[dict[str, str]], migs: list[dict[str, str]]
) -> GpuInstance | None:
    if "mig" in parts:
        found = (
            GpuInstance(m["uuid"], m["gpu_instance"]) for m in migs if m["mig_uuid"] == parts["mig"]
        )
        return next(found, None)
    key = "uuid" if "uuid" in parts else "minor"
    uuid = next((row["uuid"] for row in gpus if row[key] == parts[key]), None)
    if uuid is None:
        return None
    # A DRA name has the instance's profile and placement, but not its id. If several instances have
    # that profile, the pod gets its `gpu_instance` only once it runs a process.
    alike = {
        mig["gpu_instance"]
        for mig in migs
        if mig["uuid"] == uuid
        and mig["profile"].replace(".", "").replace("+", "-") == parts.get("profile")
    }
    return GpuInstance(uuid, alike.pop() if len(alike) == 1 else parts.get("instance", ""))
