"""Finds the GPUs that a run uses, and sums up their readings and its memory pools."""

from collections import defaultdict
from collections.abc import Iterator

from gpuvitals.catalog import Metric, allocators, gpu, pipelines, ranks
from gpuvitals.catalog.labels import GpuLabels, PoolLabels
from gpuvitals.client import procfs
from gpuvitals.diagnosis.load import SLOWDOWNS, find_gpu
from gpuvitals.run.results import GpuUse, PoolPeaks
from gpuvitals.run.timeline import Aggregate
from gpuvitals.snapshot import Snapshot

_READINGS = (gpu.UTILIZATION, gpu.MEMORY_USED, gpu.MEMORY_TOTAL, gpu.POWER, gpu.TEMPERATURE)
_POOL_FIGURES = {
    "allocated_bytes": allocators.ALLOCATED,
    "reserved_bytes": allocators.RESERVED,
    "fragmentation_ratio": allocators.FRAGMENTATION,
    "retries": allocators.RETRIES,
    "ooms": allocators.OOMS,
}
_MOST_ANCESTORS = 64


class GpuRecorder:
    def __init__(self, pid: int) -> None:
        """`pid` is the command's."""
        self._pid = pid
        self._used: dict[str, defaultdict[Metric | str, Aggregate]] = {}
        self._identities: dict[str, dict[str, str]] = {}
        self._pools: defaultdict[PoolLabels, dict[str, float]] = defaultdict(dict)

    def add(self, now: Snapshot, seconds: float) -> None:
        for name, metric in _POOL_FIGURES.items():
            for labels, value in now.family(metric).items():
                peaks = self._pools[PoolLabels._make(labels)]
                peaks[name] = max(value, peaks.get(name, 0))
        for identity, _ in now.rows(gpu.INFO):
            self._identities[identity["uuid"]] = identity
        for uuid in filter(None, self._in_use(now)):
            self._used.setdefault(uuid, defaultdict(Aggregate))
        for uuid, aggregates in self._used.items():
            if card := find_gpu(now, uuid):
                for key, reading in _readings(now, card).items():
                    if reading is not None:
                        aggregates[key] = aggregates[key].joined(Aggregate.of(reading, seconds))

    def gpus(self) -> tuple[GpuUse, ...]:
        found = (self._sum_up(uuid, dict(aggregates)) for uuid, aggregates in self._used.items())
        return tuple(sorted(found, key=lambda use: (int(use.gpu or -1), use.uuid)))

    def pools(self) -> tuple[PoolPeaks, ...]:
        return tuple(
            PoolPeaks(
                program=pool.program,
                framework=pool.framework,
                uuid=pool.uuid,
                mig_uuid=pool.mig_uuid or None,
                **{name: peaks.get(name) for name in _POOL_FIGURES},
            )
            for pool, peaks in sorted(self._pools.items())
            if peaks.get("reserved_bytes") or peaks.get("ooms")
        )

    def _in_use(self, now: Snapshot) -> Iterator[str]:
        """The client knows PyTorch's GPUs, also in a container. NVML knows any program's."""
        yield from (pool.uuid for pool in self.pools())
        for metric in (pipelines.STAGE_GPU_INFO, ranks.INFO):
            yield from (metric.label("uuid", key) for key in now.family(metric))
        for process in now.processes:
            if process.uuid not in self._used and _descends_from(process.pid, self._pid):
                yield process.uuid

    def _sum_up(self, uuid: str, aggregates: dict[Metric | str, Aggregate]) -> GpuUse:
        means = {key: aggregate.mean for key, aggregate in aggregates.items()}
        peaks = {key: aggregate.peak for key, aggregate in aggregates.items()}
        identity = self._identities.get(uuid, {})
        return GpuUse(
            uuid=uuid,
            gpu=identity.get("gpu"),
            name=identity.get("name"),
            utilization_ratio=means.get(gpu.UTILIZATION),
            peak_memory_bytes=peaks.get(gpu.MEMORY_USED),
            memory_total_bytes=peaks.get(gpu.MEMORY_TOTAL),
            power_watts=means.get(gpu.POWER),
            peak_temperature_celsius=peaks.get(gpu.TEMPERATURE),
            throttled={reason: means[reason] for reason in SLOWDOWNS if means.get(reason)},
        )


def _readings(now: Snapshot, card: GpuLabels) -> dict[Metric | str, float | None]:
    return {
        **{metric: now.value(metric, *card) for metric in _READINGS},
        **{reason: now.value(gpu.THROTTLED, *card, reason) for reason in SLOWDOWNS},
    }


def _descends_from(pid: int, ancestor: int) -> bool:
    for _ in range(_MOST_ANCESTORS):
        if pid == ancestor:
            return True
        if not (pid := procfs.parent(pid)):
            break
    return False
