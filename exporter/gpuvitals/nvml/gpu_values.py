"""One GPU's current values, and what has changed since they were last sent."""

from gpuvitals.catalog import Metric
from gpuvitals.nvml.messages import Key, Process

ALL_ONES = (2**32 - 1, 2**64 - 1)
"""NVML's sentinels for a value that it does not have."""


class GpuValues:
    def __init__(self) -> None:
        self.values: dict[Key, float] = {}
        self.changes: dict[Key, float | None] = {}
        self.processes: tuple[Process, ...] = ()
        self.dropped: list[str] = []

    def put(self, metric: Metric, labels: tuple[str, ...], value: float) -> bool:
        """False if the value is impossible, and was dropped."""
        lowest, highest = metric.valid
        if not lowest <= value <= highest or value in ALL_ONES:
            self.drop(metric, labels)
            return False
        key = metric.name, labels
        if self.values.get(key) != value:
            self.values[key] = self.changes[key] = value
        return True

    def drop(self, metric: Metric, labels: tuple[str, ...] = ()) -> None:
        self.dropped.append(metric.name)
        self.remove(metric, labels)

    def remove(self, metric: Metric, labels: tuple[str, ...]) -> None:
        if self.values.pop((metric.name, labels), None) is not None:
            self.changes[metric.name, labels] = None
