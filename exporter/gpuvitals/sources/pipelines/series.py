"""Writes the pipeline series: the totals, and the combined gauges of the running processes."""

from collections.abc import Callable, Iterable

from gpuvitals.catalog import Metric, allocators, gpu, pipelines
from gpuvitals.catalog.labels import DeviceLabels, PoolLabels, QueueDetails, StageLabels
from gpuvitals.histogram import Histogram
from gpuvitals.segment import subjects
from gpuvitals.segment.reader import ONE
from gpuvitals.snapshot import Labels
from gpuvitals.sources.pipelines.pipeline_totals import PipelineTotals
from gpuvitals.sources.pipelines.totals import Series
from gpuvitals.sources.source import Draft

_OBJECTIVES = (("p95", subjects.OVER_P95), ("p99", subjects.OVER_P99))
_LATENCY_METRICS = {
    subjects.PIPELINE: (
        *(pipelines.PIPELINE_DURATION, pipelines.PIPELINE_ITEMS, pipelines.PIPELINE_OVERFLOW),
        *(pipelines.PIPELINE_OBJECTIVE, pipelines.PIPELINE_OVER_OBJECTIVE),
    ),
    subjects.STAGE: (
        *(pipelines.STAGE_DURATION, pipelines.STAGE_ITEMS, pipelines.STAGE_OVERFLOW),
        *(pipelines.STAGE_OBJECTIVE, pipelines.STAGE_OVER_OBJECTIVE),
    ),
}
_STAGE_TOTALS = {
    pipelines.STAGE_ERRORS: subjects.ERRORS,
    pipelines.STAGE_BUSY: subjects.BUSY,
    pipelines.STAGE_CPU: subjects.CPU,
    pipelines.STAGE_CORE_WAIT: subjects.CORE_WAIT,
    pipelines.STAGE_OFF_CPU: subjects.OFF_CPU,
}
_LOADER_TOTALS = {
    pipelines.LOADER_BATCHES: subjects.BATCHES,
    pipelines.LOADER_WAIT: subjects.LOADER_WAIT,
    pipelines.LOADER_FIRST_WAIT: subjects.FIRST_WAIT,
    pipelines.LOADER_STEP: subjects.LOADER_STEP,
}
_ROUTE_TOTALS = {
    pipelines.ROUTE_REQUESTS: subjects.REQUESTS,
    pipelines.ROUTE_FAILURES: subjects.FAILURES,
    pipelines.ROUTE_SECONDS: subjects.REQUEST_SECONDS,
}
_POOL_SUMS = {
    allocators.ALLOCATED: subjects.ALLOCATED,
    allocators.RESERVED: subjects.RESERVED,
    allocators.ACTIVE: subjects.ACTIVE,
    allocators.INACTIVE_SPLIT: subjects.INACTIVE_SPLIT,
}
_POOL_WORST = {
    allocators.FREE: subjects.FREE,
    allocators.LARGEST_BLOCK: subjects.LARGEST_BLOCK,
    allocators.FRAGMENTATION: subjects.FRAGMENTATION,
}
_POOL_TOTALS = ((allocators.RETRIES, subjects.RETRIES), (allocators.OOMS, subjects.OOMS))

Values = tuple[float, ...]


class SeriesWriter:
    def __init__(self, totals: PipelineTotals, edges: range) -> None:
        self._totals = totals
        self._top_edge = edges[-1]
        self._draft = Draft()
        self._histograms: dict[Metric, dict[Labels, Histogram]] = {}
        self._mig_parents: dict[str, str] = {}
        self._throttled: dict[Series, dict[float, float]] = {}
        self._throttled_before = self._throttled
        self._writers: dict[int, Callable[[Series, Labels, list[Values]], None]] = {
            subjects.PIPELINE: self._pipeline,
            subjects.STAGE: self._stage,
            subjects.STAGE_GPU: self._stage_gpu,
            subjects.QUEUE: self._queue,
            subjects.PROGRAM: self._program,
            subjects.POOL: self._pool,
            subjects.SETTING: self._setting,
            subjects.DROPS: self._drops,
            subjects.LOADER: self._loader,
            subjects.ROUTE: self._route,
        }

    def write(self, draft: Draft) -> None:
        self._draft, self._histograms = draft, {}
        self._throttled_before, self._throttled = self._throttled, {}
        if self._totals.series:
            for labels in draft.family(gpu.MIG_INFO):
                device = gpu.MIG_INFO.pick(DeviceLabels, labels)
                self._mig_parents[device.mig_uuid] = device.uuid
        for (owner, kind, labels), series in self._totals.series.items():
            if series.last_active is not None:
                if series.live:
                    self._totals.remember(series, [record for _, record in series.live])
                live = [record.values for _, record in series.live]
                self._writers[kind](series, (owner, *labels), live)
        self._totals.gaps.write(draft, self._totals.series.values())
        draft.histograms.update(self._histograms)

    def _pipeline(self, series: Series, labels: Labels, live: list[Values]) -> None:
        self._latency(series, labels)
        self._draft.set(pipelines.PIPELINE_PROCESSES, labels, len(live))

    def _stage(self, series: Series, labels: Labels, live: list[Values]) -> None:
        self._latency(series, labels)
        draft = self._draft
        self._counters(_STAGE_TOTALS, series, labels)
        for details in series.details:
            draft.set(pipelines.STAGE_INFO, labels + details, 1)
        entries = {entry for entry, _ in series.live}
        draft.set(pipelines.STAGE_IN_FLIGHT, labels, sum([e.unfinished for e in entries]))
        oldest = max([entry.oldest for entry in entries], default=0)
        draft.set(pipelines.STAGE_OLDEST_IN_FLIGHT, labels, oldest)
        working = [values for values in live if values[subjects.STAGE_STATE] != subjects.STANDBY]
        self._set(pipelines.STAGE_WORKERS, labels, _sum(working or live, subjects.WORKERS))
        if {values[subjects.STAGE_STATE] for values in working} == {subjects.THREADS_ENDED}:
            draft.set(pipelines.STAGE_THREADS_ENDED, labels, 1)

    def _latency(self, series: Series, labels: Labels) -> None:
        duration, items, overflow, objective, over = _LATENCY_METRICS[series.key.kind]
        histogram = series.build_histogram()
        self._histograms.setdefault(duration, {})[labels] = histogram
        self._draft.set(items, labels, histogram.observations)
        past_top = max(histogram.buckets, default=self._top_edge) > self._top_edge
        self._draft.set(overflow, labels, histogram.above(self._top_edge) if past_top else 0)
        for (name, index), seconds in zip(_OBJECTIVES, series.declared, strict=False):
            if seconds:
                self._draft.set(objective, (*labels, name), seconds)
                self._draft.set(over, (*labels, name), series.total(index))

    def _stage_gpu(self, series: Series, labels: Labels, live: list[Values]) -> None:
        if live:
            info = pipelines.STAGE_GPU_INFO
            stage, device = info.pick(StageLabels, labels), info.pick(DeviceLabels, labels)
            self._draft.set(info, (*stage, self._gpu_uuid(device), device.mig_uuid), 1)

    def _queue(self, series: Series, labels: Labels, live: list[Values]) -> None:
        details = [QueueDetails._make(record.details) for _, record in series.live]
        scopes = {each.scope for each in details}
        if live:
            # Write a single row, because rules join on it. The producer and the consumer may be
            # named by different processes.
            merged = QueueDetails(
                producer=max(each.producer for each in details),
                consumer=max(each.consumer for each in details),
                scope=max(scopes),
            )
            self._draft.set(pipelines.QUEUE_INFO, labels + merged, 1)
        # A watched queue has no waits to count, and a zero would say that there were none.
        timed = series.totals or scopes - {subjects.WATCHED}
        if timed:
            for metric, index in (
                (pipelines.QUEUE_PUT_BLOCKED, subjects.PUT_BLOCKED),
                (pipelines.QUEUE_GET_BLOCKED, subjects.GET_BLOCKED),
            ):
                self._draft.set(metric, labels, series.total(index))

        private: list[Values] = []
        shared: list[Values] = []
        for values, each in zip(live, details, strict=True):
            (private if each.scope == subjects.PRIVATE else shared).append(values)
        for metric, position, rank in (
            (pipelines.QUEUE_DEPTH, subjects.DEPTH, subjects.READ_AT),
            (pipelines.QUEUE_DEPTH_PEAK, subjects.PEAK, subjects.PEAK),
            (pipelines.QUEUE_CAPACITY, subjects.CAPACITY, subjects.CAPACITY),
        ):
            once = _highest([values for values in shared if values[position] >= 0], rank)
            self._set(metric, labels, _sum([*private, *once], position))

    def _program(self, series: Series, labels: Labels, live: list[Values]) -> None:
        draft = self._draft
        draft.set(pipelines.PROGRAM_PROCESSES, labels, len(live))
        draft.set(pipelines.PROGRAM_CPU, labels, series.total(subjects.PROGRAM_CPU))
        for kind, index in (
            ("voluntary", subjects.VOLUNTARY),
            ("involuntary", subjects.INVOLUNTARY),
        ):
            draft.set(pipelines.PROGRAM_CONTEXT_SWITCHES, (*labels, kind), series.total(index))
        self._count_throttling(series, live)
        draft.set(pipelines.PROGRAM_CPU_THROTTLED, labels, series.total(subjects.THROTTLED))
        self._set(pipelines.PROGRAM_RESIDENT, labels, _sum(live, subjects.RESIDENT))
        self._set(pipelines.PROGRAM_CORES, labels, allowed_cores(live))
        for metric, position in (
            (pipelines.PROGRAM_GIL_WAIT, subjects.GIL_TAKEN),
            (allocators.CORE_DUMPS, subjects.CORE_DUMPS),
        ):
            for values in _highest(live, position):
                self._set(metric, labels, values[position])

    def _count_throttling(self, series: Series, live: list[Values]) -> None:
        """Every process reports its whole cgroup's figure, so each cgroup counts once."""
        before = self._throttled_before.get(series, {})
        now = self._throttled[series] = {}
        for values in live:
            group, seconds = values[subjects.CGROUP], values[subjects.CGROUP_THROTTLED]
            if group >= 0 and seconds >= 0:
                now[group] = max(seconds, now.get(group, before.get(group, 0.0)))
        if growth := sum(seconds - before.get(group, seconds) for group, seconds in now.items()):
            series.add({subjects.THROTTLED: int(growth * ONE)}, folded=True)
            self._totals.unsaved = True

    def _pool(self, series: Series, labels: Labels, live: list[Values]) -> None:
        pool = PoolLabels._make(labels)
        uuid = self._gpu_uuid(pool)
        identity = pool.program, pool.framework, uuid, pool.mig_uuid
        if (pool.owner, subjects.POOL, identity) not in self._totals.series:
            labels = pool._replace(uuid=uuid)
        for metric, position in _POOL_SUMS.items():
            self._set(metric, labels, _sum(live, position))
        for worst in _highest(live, subjects.FRAGMENTATION) or live[:1]:
            for metric, position in _POOL_WORST.items():
                self._set(metric, labels, worst[position])
        for (metric, index), counted in zip(_POOL_TOTALS, series.declared or (0, 0), strict=True):
            if counted or index in series.totals:
                self._draft.set(metric, labels, series.total(index))

    def _setting(self, series: Series, labels: Labels, live: list[Values]) -> None:
        if live:
            self._draft.set(allocators.DEBUG_SETTING, labels, 1)

    def _drops(self, series: Series, labels: Labels, live: list[Values]) -> None:
        self._draft.set(pipelines.CLIENT_DROPPED, labels, series.total(subjects.DROPPED))

    def _loader(self, series: Series, labels: Labels, live: list[Values]) -> None:
        self._counters(_LOADER_TOTALS, series, labels)
        self._set(pipelines.LOADER_WORKERS, labels, _sum(live, subjects.LOADER_WORKERS))
        for metric, position in (
            (pipelines.LOADER_LENGTH, subjects.LOADER_LENGTH),
            (pipelines.LOADER_TRAINS, subjects.TRAINS),
        ):
            for values in _highest(live, position):
                self._set(metric, labels, values[position])

    def _route(self, series: Series, labels: Labels, live: list[Values]) -> None:
        self._counters(_ROUTE_TOTALS, series, labels)

    def _counters(self, indexes: dict[Metric, int], series: Series, labels: Labels) -> None:
        for metric, index in indexes.items():
            self._draft.set(metric, labels, series.total(index))

    def _gpu_uuid(self, device: DeviceLabels | PoolLabels) -> str:
        """The GPU's UUID.

        A process in a MIG instance may only know the instance's UUID. NVML knows its GPU.
        """
        return device.uuid or self._mig_parents.get(device.mig_uuid, "")

    def _set(self, metric: Metric, labels: Labels, value: float | None) -> None:
        if value is not None and metric.valid[0] <= value <= metric.valid[1]:
            self._draft.set(metric, labels, int(value) if value % 1 == 0 else value)


def _sum(live: Iterable[Values], position: int) -> float | None:
    known = [values[position] for values in live if values[position] >= 0]
    return sum(known) if known else None


def _highest(live: Iterable[Values], position: int) -> list[Values]:
    """A list of the one process with the highest known value at that position, or an empty list."""
    known = [values for values in live if values[position] >= 0]
    return [max(known, key=lambda values: values[position])] if known else []


def allowed_cores(live: list[Values]) -> float | None:
    """The cores that any of the processes may run on, or their cgroups' limits if less."""
    affinity = slice(subjects.AFFINITY.start, subjects.AFFINITY.stop)
    known = [values for values in live if values[subjects.AFFINITY.start] >= 0]
    mask = 0
    for cells in {values[affinity] for values in known}:
        for position, part in enumerate(cells):
            if part > 0:
                mask |= int(part) << position * subjects.CORES_PER_CELL
    if not mask:
        return None
    limits = {values[subjects.CGROUP]: values[subjects.CGROUP_CORES] for values in known}
    if all(cores > 0 for cores in limits.values()):
        return min(mask.bit_count(), sum(limits.values()))
    return mask.bit_count()
