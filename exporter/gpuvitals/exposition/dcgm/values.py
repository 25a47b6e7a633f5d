"""How the value of one of DCGM's fields is found in a snapshot, in our base units."""

from collections.abc import Callable
from typing import NamedTuple

from gpuvitals.catalog import Metric, dcgm, exporter, gpu, health, xid
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.snapshot import Labels, Snapshot

_LINKS = [str(link) for link in range(health.MOST_NVLINKS)]
_FABRIC_COMPLETED, _FABRIC_FAILED = 3, 4


class Entity(NamedTuple):
    """What dcgm-exporter gives a series to: a GPU, or else each of its MIG instances."""

    gpu: GpuLabels
    instance: str
    labels: Labels


class Source(NamedTuple):
    metric: Metric
    """The metric that it mainly comes from, whose collector turns it off."""
    read: Callable[[Snapshot, Entity], float | None]
    inputs: tuple[tuple[Metric, Labels], ...] = ()
    """For the reference: each metric that it reads, with the values of its last labels."""


def reading(metric: Metric, *labels: str, mig: Metric | None = None) -> Source:
    """`mig` is an instance's own reading. Without one, each repeats the GPU's, as in DCGM."""

    def read(snapshot: Snapshot, entity: Entity) -> float | None:
        if mig and entity.instance:
            return snapshot.value(mig, *entity.gpu, entity.instance, *labels)
        return snapshot.value(metric, *entity.gpu, *labels)

    return Source(metric, read, ((metric, labels),))


def combined(combine: Callable[..., float | None], *parts: Source) -> Source:
    """A value that is computed from `parts`. It is unknown if any of them is."""

    def read(snapshot: Snapshot, entity: Entity) -> float | None:
        values = [part.read(snapshot, entity) for part in parts]
        return None if None in values else combine(*values)

    return Source(parts[0].metric, read, tuple(each for part in parts for each in part.inputs))


def over_links(metric: Metric, label: str) -> Source:
    """The sum over the links that answer."""

    def read(snapshot: Snapshot, entity: Entity) -> float | None:
        family, (index, uuid) = snapshot.family(metric), entity.gpu
        values = [family[key] for link in _LINKS if (key := (index, uuid, link, label)) in family]
        return sum(values) if values else None

    return Source(metric, read, ((metric, (label,)),))


MEMORY_TOTAL = reading(gpu.MEMORY_TOTAL, mig=gpu.MIG_MEMORY_TOTAL)
MEMORY_USED = reading(gpu.MEMORY_USED, mig=gpu.MIG_MEMORY_USED)
MEMORY_FREE = reading(gpu.MEMORY_FREE, mig=gpu.MIG_MEMORY_FREE)
_MEMORY_LEFT_OVER = combined(
    lambda total, used, free: total - used - free, MEMORY_TOTAL, MEMORY_USED, MEMORY_FREE
)


def _reserved_memory(snapshot: Snapshot, entity: Entity) -> float | None:
    if entity.instance:
        return _MEMORY_LEFT_OVER.read(snapshot, entity)
    return snapshot.value(gpu.MEMORY_RESERVED, *entity.gpu)


def _engine_active_or_utilization(snapshot: Snapshot, entity: Entity) -> float | None:
    """A GPM reading that fails is not replaced, and an instance is not given its GPU's use."""
    if snapshot.value(dcgm.LACKS_GPM, *entity.gpu) and not entity.instance:
        return snapshot.value(gpu.UTILIZATION, *entity.gpu)
    return ENGINE_ACTIVE.read(snapshot, entity)


def _fabric_manager_status(snapshot: Snapshot, entity: Entity) -> float | None:
    """NVML's state, with one more for a registration that ended in an error."""
    state = snapshot.value(health.FABRIC_STATE, *entity.gpu)
    failed = state == _FABRIC_COMPLETED and snapshot.value(health.FABRIC_STATUS, *entity.gpu)
    return _FABRIC_FAILED if failed else state


def _last_xid(snapshot: Snapshot, entity: Entity) -> float | None:
    """Alerts on this gauge are cleared by restarting the exporter, so older Xids are left out."""
    started = snapshot.value(exporter.START_TIME) or 0
    seen = [
        (when, int(row["xid"]))
        for row, when in snapshot.rows(xid.XID_LAST_SEEN)
        if row["uuid"] == entity.gpu.uuid and when >= started
    ]
    return sorted(seen, key=lambda each: each[0])[-1][1] if seen else None


MEMORY_RESERVED = Source(gpu.MEMORY_RESERVED, _reserved_memory)
ENGINE_ACTIVE = reading(gpu.GRAPHICS_ACTIVITY, mig=gpu.MIG_GRAPHICS_ACTIVITY)
ENGINE_ACTIVE_OR_UTILIZATION = Source(gpu.GRAPHICS_ACTIVITY, _engine_active_or_utilization)
FABRIC_MANAGER_STATUS = Source(health.FABRIC_STATE, _fabric_manager_status)
LAST_XID = Source(xid.XID_LAST_SEEN, _last_xid)
LAST_XID_OR_ZERO = Source(xid.XID_LAST_SEEN, lambda *where: _last_xid(*where) or 0)
