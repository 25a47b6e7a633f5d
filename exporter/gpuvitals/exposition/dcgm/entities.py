"""The GPUs and MIG instances that get a series, with dcgm-exporter's labels."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpuvitals.catalog import dcgm, driver, gpu, workloads
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.exposition.dcgm.names import LABELS
from gpuvitals.exposition.dcgm.values import Entity
from gpuvitals.node_name import node_name
from gpuvitals.snapshot import Family, Labels, Snapshot

NATIVE_LABELS = {
    "gpu": "`gpu`",
    "UUID": "`uuid`",
    "pci_bus_id": "`pci_bus_id` on `gpu_info`",
    "device": "`gpu`, after the word `nvidia`",
    "modelName": "`name` on `gpu_info`",
    "Hostname": "The scrape's `instance`. The value is `$NODE_NAME`, or else the host name",
    "hostname": "The same as `Hostname`",
    "GPU_I_PROFILE": "`profile` on `gpu_mig_info`",
    "GPU_I_ID": "`gpu_instance` on `gpu_mig_info`",
    "namespace": "`workload_namespace` on `gpu_workload_info`",
    "pod": "`workload_pod` on `gpu_workload_info`",
    "container": "`workload_container` on `gpu_workload_info`",
    "err_code": "`xid` on `xid_info`",
    "err_msg": "`xid_name` on `xid_info`",
}
"""For the reference: each label that we write for dcgm-exporter, and its native equivalent."""

_INPUTS = (gpu.INFO, gpu.MIG_INFO, workloads.WORKLOAD_INFO, driver.NVML_INFO, dcgm.TEXT)
_WORKLOAD = ("namespace", "pod", "container")
_COMPUTE_SLICES = re.compile(r"^\d+c\.")


class Entities:
    def __init__(self, label_fields: Sequence[str], *, exported: bool) -> None:
        # dcgm-exporter spelled it Hostname up to 4.8.2, and hostname since.
        self.labels = (
            *("gpu", "UUID", "pci_bus_id", "device", "modelName", *label_fields),
            *("Hostname", "hostname", "GPU_I_PROFILE", "GPU_I_ID", *_WORKLOAD),
            *(f"exported_{label}" for label in _WORKLOAD if exported),
        )
        self._label_fields = label_fields
        self._hostname = node_name()
        self._inputs: list[Family] = []
        self._entities: list[Entity] = []

    def of(self, snapshot: Snapshot) -> list[Entity]:
        inputs = [snapshot.family(metric) for metric in _INPUTS]
        if inputs != self._inputs:
            self._inputs, self._entities = inputs, list(self._find(snapshot))
        return self._entities

    def _find(self, snapshot: Snapshot) -> Iterator[Entity]:
        profiles, pods = _profiles(snapshot), _pods(snapshot)
        for info, _ in snapshot.rows(gpu.INFO):
            index, uuid, texts = info["gpu"], info["uuid"], _texts(snapshot, info)
            labels = {
                "gpu": index,
                "UUID": uuid,
                "pci_bus_id": info["pci_bus_id"],
                "device": f"nvidia{index}",
                "modelName": info["name"],
                "Hostname": self._hostname,
                "hostname": self._hostname,
            } | {field: texts.get(LABELS[field], "") for field in self._label_fields}
            for instance, profile in profiles.get(uuid, {"": ""}).items():
                labels |= {"GPU_I_PROFILE": profile, "GPU_I_ID": instance}
                labels |= zip(_WORKLOAD, pods.get((uuid, instance), ("", "", "")), strict=True)
                key = tuple(labels[name.removeprefix("exported_")] for name in self.labels)
                yield Entity(GpuLabels(index, uuid), instance, key)


def _profiles(snapshot: Snapshot) -> dict[str, dict[str, str]]:
    """By UUID and GPU instance."""
    profiles: dict[str, dict[str, str]] = defaultdict(dict)
    for mig, _ in snapshot.rows(gpu.MIG_INFO):
        profiles[mig["uuid"]][mig["gpu_instance"]] = _COMPUTE_SLICES.sub("", mig["profile"])
    return profiles


def _pods(snapshot: Snapshot) -> dict[tuple[str, str], Labels]:
    """A series for each pod that shares a GPU would multiply every sum, so only one is named."""
    pods: dict[tuple[str, str], Labels] = {}
    for row, _ in snapshot.rows(workloads.WORKLOAD_INFO):
        if row["workload_pod"]:
            pod = tuple(row[f"workload_{label}"] for label in _WORKLOAD)
            device = row["uuid"], row["gpu_instance"]
            pods[device] = min(pod, pods.get(device, pod))
    return pods


def _texts(snapshot: Snapshot, info: dict[str, str]) -> dict[str, str]:
    """All that a `label` line can name for the GPU with this row of gpu_info."""
    versions = next((row for row, _ in snapshot.rows(driver.NVML_INFO)), {})
    rows = [row for row, _ in snapshot.rows(dcgm.TEXT) if row["uuid"] == info["uuid"]]
    return versions | info | {row["name"]: row["text"] for row in rows}
