"""The same readings under dcgm-exporter's names, units and labels: --compat.dcgm."""

import re
from typing import NamedTuple

from gpuvitals.catalog import Metric, exporter, gpu, health, workloads, xid
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.node_name import node_name
from gpuvitals.snapshot import Family, Labels, Snapshot

# dcgm-exporter spelled it Hostname up to 4.8.2, and hostname since.
_LABELS = (
    *("gpu", "UUID", "pci_bus_id", "device", "modelName", "DCGM_FI_DRIVER_VERSION"),
    *("Hostname", "hostname", "GPU_I_PROFILE", "GPU_I_ID", "namespace", "pod", "container"),
)
_MEGA, _MEBI = 1e-6, 2**-20
_COMPUTE_SLICES = re.compile(r"^\d+c\.")


class DcgmField(NamedTuple):
    metric: Metric
    source: Metric
    selector: Labels
    """The source's label values after the GPU's."""
    scale: float | None
    """From our unit to DCGM's, in which it is a whole number. None leaves the value as it is."""
    mig_source: Metric | None
    """An instance's own reading. Without one, each instance repeats the GPU's, as in DCGM."""


def _field(
    name: str, source: Metric, *selector: str, scale: float | None = None, mig: Metric | None = None
) -> DcgmField:
    origin = source.name + "".join(f" ({value})" for value in selector)
    text = f"{origin}, in dcgm-exporter's unit."
    metric = Metric(f"DCGM_FI_{name}", source.kind, text, _LABELS, source.collector)
    return DcgmField(metric, source, selector, scale, mig)


FIELDS = (
    _field("DEV_SM_CLOCK", gpu.CLOCK, "sm", scale=_MEGA),
    _field("DEV_MEM_CLOCK", gpu.CLOCK, "memory", scale=_MEGA),
    _field("DEV_GPU_TEMP", gpu.TEMPERATURE),
    _field("DEV_MEMORY_TEMP", gpu.MEMORY_TEMPERATURE),
    _field("DEV_POWER_USAGE", gpu.POWER),
    _field("DEV_TOTAL_ENERGY_CONSUMPTION", gpu.ENERGY, scale=1000),
    _field("DEV_GPU_UTIL", gpu.UTILIZATION, scale=100),
    _field("DEV_MEM_COPY_UTIL", gpu.MEMORY_UTILIZATION, scale=100),
    _field("DEV_ENC_UTIL", gpu.ENGINE_UTILIZATION, "encoder", scale=100),
    _field("DEV_DEC_UTIL", gpu.ENGINE_UTILIZATION, "decoder", scale=100),
    _field("DEV_FB_FREE", gpu.MEMORY_FREE, scale=_MEBI, mig=gpu.MIG_MEMORY_FREE),
    _field("DEV_FB_USED", gpu.MEMORY_USED, scale=_MEBI, mig=gpu.MIG_MEMORY_USED),
    _field("DEV_PCIE_REPLAY_COUNTER", health.PCIE_REPLAYS),
    _field("DEV_CORRECTABLE_REMAPPED_ROWS", health.REMAPPED_ROWS, "corrected"),
    _field("DEV_UNCORRECTABLE_REMAPPED_ROWS", health.REMAPPED_ROWS, "uncorrected"),
    _field("DEV_ROW_REMAP_FAILURE", health.ROW_REMAP_FAILED),
    _field("DEV_ECC_SBE_VOL_TOTAL", health.ECC_ERRORS, "corrected"),
    _field("DEV_ECC_DBE_VOL_TOTAL", health.ECC_ERRORS, "uncorrected"),
    _field("DEV_ECC_SBE_AGG_TOTAL", health.ECC_LIFETIME_ERRORS, "corrected"),
    _field("DEV_ECC_DBE_AGG_TOTAL", health.ECC_LIFETIME_ERRORS, "uncorrected"),
    _field("DEV_POWER_VIOLATION", gpu.THROTTLED_SECONDS, "sw_power_cap", scale=1e9),
    _field("DEV_THERMAL_VIOLATION", gpu.THROTTLED_SECONDS, "sw_thermal", scale=1e9),
    _field("PROF_GR_ENGINE_ACTIVE", gpu.GRAPHICS_ACTIVITY, mig=gpu.MIG_GRAPHICS_ACTIVITY),
    _field("PROF_PIPE_TENSOR_ACTIVE", gpu.TENSOR_ACTIVITY, mig=gpu.MIG_TENSOR_ACTIVITY),
    _field("PROF_DRAM_ACTIVE", gpu.DRAM_ACTIVITY, mig=gpu.MIG_DRAM_ACTIVITY),
    _field("PROF_PCIE_TX_BYTES", health.PCIE_TRANSMIT, scale=1),
    _field("PROF_PCIE_RX_BYTES", health.PCIE_RECEIVE, scale=1),
)
RESERVED = _field("DEV_FB_RESERVED", gpu.MEMORY_RESERVED).metric
LAST_XID = Metric(
    "DCGM_FI_DEV_XID_ERRORS",
    "gauge",
    "The code of the last Xid since the exporter started, or 0.",
    (*_LABELS, "err_code", "err_msg"),
    xid.XID_ERRORS.collector,
)


class Entity(NamedTuple):
    """What dcgm-exporter gives a series to: a GPU, or else each of its MIG instances."""

    gpu: GpuLabels
    instance: str
    labels: Labels


class DcgmNames:
    def __init__(self) -> None:
        self._hostname = node_name()
        self._layout: list[Family] = []
        self._entities: list[Entity] = []

    def __call__(self, snapshot: Snapshot) -> dict[Metric, Family]:
        layout = [snapshot.family(m) for m in (gpu.INFO, gpu.MIG_INFO, workloads.WORKLOAD_INFO)]
        if layout != self._layout:
            self._layout, self._entities = layout, _entities(snapshot, self._hostname)
        families = {field.metric: _convert(field, snapshot, self._entities) for field in FIELDS}
        families[RESERVED] = _reserved(snapshot, self._entities)
        families[LAST_XID] = _last_xids(snapshot, self._entities)
        return families


def _entities(snapshot: Snapshot, hostname: str) -> list[Entity]:
    profiles: dict[str, dict[str, str]] = {}
    for mig, _ in snapshot.rows(gpu.MIG_INFO):
        profile = _COMPUTE_SLICES.sub("", mig["profile"])
        profiles.setdefault(mig["uuid"], {})[mig["gpu_instance"]] = profile
    # A series for each pod that shares a GPU would multiply every sum, so only the first is named.
    pods: dict[tuple[str, str], Labels] = {}
    for row, _ in snapshot.rows(workloads.WORKLOAD_INFO):
        if row["workload_pod"]:
            pod = row["workload_namespace"], row["workload_pod"], row["workload_container"]
            device = row["uuid"], row["gpu_instance"]
            pods[device] = min(pod, pods.get(device, pod))
    entities = []
    for info, _ in snapshot.rows(gpu.INFO):
        index, uuid = info["gpu"], info["uuid"]
        card = index, uuid, info["pci_bus_id"], f"nvidia{index}", info["name"]
        node = info["driver_version"], hostname, hostname
        for instance, profile in profiles.get(uuid, {"": ""}).items():
            labels = *card, *node, profile, instance, *pods.get((uuid, instance), ("", "", ""))
            entities.append(Entity(GpuLabels(index, uuid), instance, labels))
    return entities


def _convert(field: DcgmField, snapshot: Snapshot, entities: list[Entity]) -> Family:
    whole = snapshot.family(field.source)
    values = {}
    for device, instance, labels in entities:
        if instance and field.mig_source:
            value = snapshot.value(field.mig_source, *device, instance)
        else:
            value = whole.get(device + field.selector)
        if value is not None:
            values[labels] = round(value * field.scale) if field.scale else value
    return values


def _reserved(snapshot: Snapshot, entities: list[Entity]) -> Family:
    """Reserved memory.

    A MIG instance has no such reading, so it is the total less used and free.
    """
    values = {}
    for device, instance, labels in entities:
        if instance:
            total, used, free = (
                snapshot.value(metric, *device, instance)
                for metric in (gpu.MIG_MEMORY_TOTAL, gpu.MIG_MEMORY_USED, gpu.MIG_MEMORY_FREE)
            )
            reserved = (
                None if total is None or used is None or free is None else total - used - free
            )
        else:
            reserved = snapshot.value(gpu.MEMORY_RESERVED, *device)
        if reserved is not None:
            values[labels] = round(reserved * _MEBI)
    return values


def _last_xids(snapshot: Snapshot, entities: list[Entity]) -> Family:
    """Alerts on this gauge are cleared by restarting the exporter, so older Xids are left out."""
    started = snapshot.value(exporter.START_TIME) or 0
    seen = sorted(snapshot.rows(xid.XID_LAST_SEEN), key=lambda item: item[1])
    last = {row["uuid"]: int(row["xid"]) for row, when in seen if when >= started}
    values = {}
    for device, _, labels in entities:
        code = last.get(device.uuid, 0)
        values[*labels, str(code), xid.describe(code).name if code else "No Error"] = code
    return values
