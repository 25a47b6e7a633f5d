"""Everything that we know about one GPU. It is kept across workers, faults and changes of index."""

from collections import defaultdict

from gpuvitals.catalog import METRICS, Metric, dcgm, gpu, health
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.nvml.messages import GpuReport, Key
from gpuvitals.snapshot import GpuProcess, Labels
from gpuvitals.sources.gpus.totals import Peak, Total

_BY_NAME = METRICS | dcgm.READINGS
_PEAKS = (
    (gpu.MEMORY_USED, gpu.MEMORY_USED_PEAK),
    (gpu.TEMPERATURE, gpu.TEMPERATURE_PEAK),
    (gpu.POWER, gpu.POWER_PEAK),
)
_COUNTED_IN_32_BITS = (health.PCIE_REPLAYS, health.PCIE_ERRORS)


class GpuRecord:
    def __init__(self, index: int, uuid: str, changed: set[Metric]) -> None:
        """The UUID is empty for a GPU that NVML counts but that has not been identified yet."""
        self.index, self.uuid = index, uuid
        self.info: dict[str, str] = {}
        self.error: str | None = None
        self.awaited_since: float | None = None
        """When it was asked for the readings that are still outstanding, or last made progress."""
        self.hung_at = 0.0
        """When it was last seen to hang."""
        self.grace_periods = 0
        """How many restarts of the worker have extended the deadline for its next answer."""
        self.answered_at: float | None = None
        """When the refresh that gave its readings began, in seconds since the epoch."""
        self.key = GpuLabels(str(index), uuid)
        """The labels of its series. After `index` changes, the next whole report updates them."""
        self.series: dict[Metric, dict[Labels, float]] = defaultdict(dict)
        self.processes: tuple[GpuProcess, ...] = ()
        self.seconds: dict[str, float] = {}
        self.failing: frozenset[str] = frozenset()
        self._changed = changed
        self._reported: float | None = None
        self._raw: dict[Key, float | None] = {}
        self._peaks = {peak: Peak() for _, peak in _PEAKS}
        self._busy = Total()
        self._throttled: dict[str, Total] = defaultdict(Total)
        self._counted_by_driver: set[str] = set()
        self._wrapping: dict[tuple[Metric, Labels], Total] = defaultdict(lambda: Total(wraps=True))

    def interrupt(self) -> None:
        """Forgets the last report's time, so that nothing is integrated while the GPU was down."""
        self._reported = None

    def apply(self, report: GpuReport, now: float) -> None:
        values = report.values
        if report.whole:
            if self._reported is not None and report.began < self._reported:
                values = self._never_back(values)
            self._raw.clear()
            self._changed.update(self.series)
            self.series.clear()
            self._counted_by_driver.clear()
            self.key = GpuLabels(str(self.index), self.uuid)
        self._raw.update(values)
        for (name, labels), value in values.items():
            self._take(_BY_NAME[name], labels, value)
        if report.processes is not None:
            self.processes = tuple(GpuProcess(self.uuid, *each) for each in report.processes)
        self.seconds |= report.seconds
        self.failing = report.failing
        self._integrate(0 if self._reported is None else now - self._reported)
        self._reported = now
        for metric, peak in _PEAKS:
            value = self.series[metric].get(self.key)
            self._set(peak, self.key, None if value is None else self._peaks[peak].add(now, value))

    def _never_back(self, values: dict[Key, float | None]) -> dict[Key, float | None]:
        """Keeps counters from falling when another worker takes over.

        The new worker may have read a counter before the old worker sent its final report.
        """
        return values | {
            (name, labels): seen
            for (name, labels), seen in self._raw.items()
            if _BY_NAME[name].kind == "counter"
            and seen
            and (values.get((name, labels)) or seen) < seen
        }

    def _take(self, metric: Metric, labels: Labels, value: float | None) -> None:
        key = self.key + labels
        if metric is gpu.THROTTLED_SECONDS:
            reason = metric.label("reason", key)
            if value is None:
                self._counted_by_driver.discard(reason)
            else:
                self._counted_by_driver.add(reason)
                value = self._throttled[reason].follow(value)
        elif metric is gpu.THROTTLED and value is None:
            if metric.label("reason", key) not in self._counted_by_driver:
                self._set(gpu.THROTTLED_SECONDS, key, None)
        elif metric in _COUNTED_IN_32_BITS and value is not None:
            value = self._wrapping[metric, labels].follow(value)
        self._set(metric, key, value)

    def _integrate(self, seconds: float) -> None:
        use = self.series[gpu.UTILIZATION].get(self.key)
        self._set(gpu.BUSY, self.key, None if use is None else self._busy.add(use * seconds))
        served = self.series[gpu.THROTTLED_SECONDS]
        for labels, on in self.series[gpu.THROTTLED].items():
            if not on and labels in served:
                continue
            if (reason := gpu.THROTTLED.label("reason", labels)) not in self._counted_by_driver:
                self._set(gpu.THROTTLED_SECONDS, labels, self._throttled[reason].add(on * seconds))

    def _set(self, metric: Metric, labels: Labels, value: float | None) -> None:
        family = self.series[metric]
        if family.get(labels) != value:
            self._changed.add(metric)
            if value is None:
                del family[labels]
            else:
                family[labels] = value
