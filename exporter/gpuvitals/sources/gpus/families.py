"""Merges the GPUs' series into families. A family that has not changed stays the same object."""

from weakref import WeakKeyDictionary

import structlog

from gpuvitals.catalog import Metric, gpu, reasons
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.snapshot import GpuProcess, Labels
from gpuvitals.sources.gpus.record import GpuRecord

log = structlog.get_logger()

_Listing = list[tuple[GpuRecord, str, int, GpuLabels, dict[str, str]]]


class Families:
    def __init__(self, *, simulated: bool) -> None:
        self.series: dict[Metric, dict[Labels, float]] = {}
        self.processes: tuple[GpuProcess, ...] = ()
        self.up: list[GpuRecord] = []
        self._simulated = "true" if simulated else ""
        self._listing: tuple[_Listing, str] = [], ""
        self._states: dict[GpuRecord, str] = {}
        self._logged: WeakKeyDictionary[GpuRecord, str] = WeakKeyDictionary()
        self._process_lists: list[tuple[GpuProcess, ...]] = []

    def update(
        self, states: dict[GpuRecord, str], changed: set[Metric], driver_version: str
    ) -> None:
        listing = [(each, state, each.index, each.key, each.info) for each, state in states.items()]
        if (listing, driver_version) != self._listing:
            self._listing = listing, driver_version
            self._log_changes(states)
            self._list_gpus(states, driver_version)
            changed.update(*(record.series for record in states))
        # Sort by name, so that the order of a scrape does not depend on memory addresses.
        for metric in sorted(changed, key=lambda metric: metric.name):
            family: dict[Labels, float] = {}
            for record in self.up:
                family.update(record.series.get(metric, ()))
            self.series[metric] = family
        changed.clear()
        self.series[gpu.LAST_REFRESH] = {
            _key(record, state): record.answered_at
            for record, state in self._states.items()
            if record.answered_at is not None
        }
        lists = [record.processes for record in self.up]
        if lists != self._process_lists:
            self._process_lists = lists
            self.processes = tuple(process for each in lists for process in each)

    def _list_gpus(self, states: dict[GpuRecord, str], driver_version: str) -> None:
        self._states = dict(sorted(states.items(), key=lambda item: item[0].index))
        self.up = [record for record, state in self._states.items() if not state]
        common = {"driver_version": driver_version, "simulated": self._simulated}
        up: dict[Labels, float] = {}
        errors: dict[Labels, float] = {}
        info: dict[Labels, float] = {}
        self.series |= {gpu.UP: up, gpu.ERROR: errors, gpu.INFO: info}
        for record, state in self._states.items():
            key, known = _key(record, state), record.info | common
            up[key] = int(not state)
            if state:
                errors[*key, state] = 1
            if record.uuid:
                info[*key, *(known.get(label, "") for label in gpu.INFO.labels[len(key) :])] = 1

    def _log_changes(self, states: dict[GpuRecord, str]) -> None:
        for record, state in states.items():
            if state in (self._logged.get(record, ""), reasons.RELEASED, reasons.INITIALIZING):
                continue
            self._logged[record] = state
            if state:
                log.warning("a GPU is down", gpu=record.index, uuid=record.uuid, reason=state)
            else:
                log.info("a GPU is back", gpu=record.index, uuid=record.uuid)


def _key(record: GpuRecord, state: str) -> GpuLabels:
    return GpuLabels(str(record.index), record.uuid) if state else record.key
