"""The last minutes, in memory, for the evidence of an incident that has yet to open."""

from collections import deque
from collections.abc import Hashable, Iterable
from typing import Any

from gpuvitals.catalog import TOPICS, Metric, allocators, gpu, workloads
from gpuvitals.catalog.labels import GpuLabels, PoolLabels
from gpuvitals.diagnosis.load import SLOWDOWNS
from gpuvitals.diagnosis.report import Report, Verdict
from gpuvitals.exposition.gpus import reading_name
from gpuvitals.snapshot import Labels, Snapshot

SECONDS_KEPT = 300
_READINGS_APART_SECONDS = 2.5
_GRAPHED: dict[Metric, Labels] = {
    gpu.UTILIZATION: (),
    gpu.MEMORY_USED: (),
    gpu.TEMPERATURE: (),
    gpu.MEMORY_TEMPERATURE: (),
    gpu.POWER: (),
    gpu.CLOCK: ("sm",),
}
_MOST_USERS, _MOST_REMEMBERED = 32, 2000
_SLACK_SECONDS = 5
_OF_POOLS = [metric for metric in TOPICS["allocators"] if metric.labels == PoolLabels._fields]


class _Recent:
    """The latest value of each key, for some minutes after it was last seen."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[float, Any]] = {}

    def update(self, now: Snapshot, entries: Iterable[tuple[Hashable, Any]]) -> None:
        for key, value in entries:
            self._entries.pop(key, None)
            self._entries[key] = now.monotonic, value
        while self._entries:
            oldest, (seen, _) = next(iter(self._entries.items()))
            if now.monotonic - seen <= SECONDS_KEPT and len(self._entries) <= _MOST_REMEMBERED:
                break
            del self._entries[oldest]

    def newest_first(self, now: Snapshot) -> list[tuple[float, Any]]:
        """Each with the time since the epoch at which it was last seen."""
        offset = now.timestamp - now.monotonic
        return [(seen + offset, value) for seen, value in reversed(self._entries.values())]


class RecentPast:
    """A fault often kills its job before it is found, so who was there is remembered too."""

    def __init__(self) -> None:
        self._readings: deque[tuple[float, dict[str, tuple[float | None, ...]]]] = deque()
        self._verdicts, self._processes = _Recent(), _Recent()
        self._workloads, self._throttled, self._pools = _Recent(), _Recent(), _Recent()

    def add(self, now: Snapshot, report: Report) -> None:
        # The present moment is always the last reading, and replaces one that came just before.
        readings = self._readings
        if len(readings) > 1 and readings[-1][0] - readings[-2][0] < _READINGS_APART_SECONDS:
            readings.pop()
        cards = [GpuLabels._make(key) for key in now.family(gpu.UP)]
        values = {
            card.uuid: tuple(now.value(metric, *card, *more) for metric, more in _GRAPHED.items())
            for card in cards
        }
        readings.append((now.monotonic, values))
        while now.monotonic - readings[0][0] > SECONDS_KEPT:
            readings.popleft()
        working = (each for each in report.pipelines if each.state != "idle")
        self._verdicts.update(now, (((each.key, each.job), each) for each in working))
        self._processes.update(now, (((each.uuid, each.pid), each) for each in now.processes))
        jobs = (labels for labels, _ in now.rows(workloads.WORKLOAD_INFO))
        self._workloads.update(now, ((tuple(labels.values()), labels) for labels in jobs))
        slowed = [
            (card.uuid, reason)
            for card in cards
            for reason in SLOWDOWNS
            if now.value(gpu.THROTTLED, *card, reason)
        ]
        self._throttled.update(now, ((each, each) for each in slowed))
        pools = (
            PoolLabels._make(key) for key, held in now.family(allocators.RESERVED).items() if held
        )
        self._pools.update(now, ((pool, _pool_figures(pool, now)) for pool in pools))

    def reaches_back_to(self, timestamp: float, now: Snapshot) -> bool:
        return now.timestamp - timestamp <= now.monotonic - self._readings[0][0] + _SLACK_SECONDS

    def verdicts(self, now: Snapshot) -> list[tuple[float, Verdict]]:
        """The last of each job from while it worked, with its time. The newest come first."""
        return self._verdicts.newest_first(now)

    def of_gpu(self, uuid: str, now: Snapshot) -> dict[str, Any]:
        offset, absent = now.timestamp - now.monotonic, (None,) * len(_GRAPHED)
        columns = zip(*(values.get(uuid, absent) for _, values in self._readings), strict=True)
        processes = [
            {**each._asdict(), "last_seen": seen}
            for seen, each in self._processes.newest_first(now)
            if each.uuid == uuid
        ]
        processes.sort(key=lambda each: (-each["last_seen"], -(each["memory_bytes"] or 0)))
        jobs = [
            {name: labels[name] for name in workloads.WORKLOAD if labels[name]}
            for _, labels in self._workloads.newest_first(now)
            if labels["uuid"] == uuid
        ]
        slowed = (each for _, each in self._throttled.newest_first(now))
        pools = (each for _, each in self._pools.newest_first(now))
        return {
            "times": [round(monotonic + offset, 1) for monotonic, _ in self._readings],
            "graphs": dict(zip(map(reading_name, _GRAPHED), columns, strict=True)),
            "throttled": [reason for of_gpu, reason in slowed if of_gpu == uuid],
            "processes": processes[:_MOST_USERS],
            "pools": [each for each in pools if each["uuid"] == uuid][:_MOST_USERS],
            "workloads": jobs[:_MOST_USERS],
        }


def _pool_figures(pool: PoolLabels, now: Snapshot) -> dict[str, Any]:
    figures = {each.name.partition("allocator_")[2]: now.value(each, *pool) for each in _OF_POOLS}
    return pool._asdict() | figures
