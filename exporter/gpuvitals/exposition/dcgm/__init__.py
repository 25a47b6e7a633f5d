"""The same readings under dcgm-exporter's names, units and labels: --compat.dcgm."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import structlog

from gpuvitals.catalog import Metric, gpu, xid
from gpuvitals.catalog.metric import Kind
from gpuvitals.exposition.dcgm import values
from gpuvitals.exposition.dcgm.entities import Entities
from gpuvitals.exposition.dcgm.names import LABELS, NAMES, Name
from gpuvitals.settings import DcgmCounter, Settings
from gpuvitals.snapshot import Family, Snapshot

log = structlog.get_logger()

# A rate needs two readings, which are up to five refreshes apart.
_REFRESHES_TO_READ_ALL = 20
# Release 0.1.0 made DcgmNames with no argument.
_NO_OPTIONS = Settings(pipeline_dir=Path(), state_dir=Path())


class DcgmNames:
    """Translates a snapshot, and warns once of each line of the counters file that is not served.

    An unknown name, or a type that does not fit the field, is logged at the start. A field that no
    GPU gives, or whose collector is off, is logged at a scrape 20 refreshes after the first scrape
    that finds a GPU.
    """

    def __init__(self, settings: Settings = _NO_OPTIONS) -> None:
        listed = settings.compat_dcgm_counters
        counters = _servable(listed) if listed else _default_counters()
        self._entities = Entities(
            [each.name for each in counters if each.kind == "label"],
            exported=settings.compat_dcgm_exported_labels,
        )
        self._names: dict[Metric, Name] = {}
        self._unseen: dict[Metric, DcgmCounter] = {}
        for counter in (each for each in counters if each.kind != "label"):
            name = NAMES[counter.name]
            if settings.compat_dcgm_engine_active and name.source is values.ENGINE_ACTIVE:
                name = name._replace(source=values.ENGINE_ACTIVE_OR_UTILIZATION)
            labels = self._entities.labels + (("err_code", "err_msg") if _is_xid(name) else ())
            kind, collector = cast(Kind, counter.kind), name.source.metric.collector
            metric = Metric(name.name, kind, counter.help or _help(name), labels, collector)
            self._names[metric] = name
            if listed and name.source is not values.LAST_XID:
                self._unseen[metric] = counter
        self._collectors = settings.collectors
        self._patience = _REFRESHES_TO_READ_ALL * settings.interval
        self._first_read: float | None = None

    def __call__(self, snapshot: Snapshot) -> dict[Metric, Family]:
        entities = self._entities.of(snapshot)
        read: dict[values.Source, list[float | None]] = {}
        families: dict[Metric, Family] = {}
        for metric, name in self._names.items():
            if name.source not in read:
                read[name.source] = [name.source.read(snapshot, each) for each in entities]
            is_xid, convert = _is_xid(name), name.unit.convert
            families[metric] = {
                entity.labels + _xid_labels(value) if is_xid else entity.labels: convert(value)
                for entity, value in zip(entities, read[name.source], strict=True)
                if value is not None
            }
        if self._unseen:
            self._log_unseen(snapshot, families)
        return families

    def _log_unseen(self, snapshot: Snapshot, families: dict[Metric, Family]) -> None:
        """Names the lines for which no GPU has given a value, once they have all had the time."""
        self._unseen = {
            metric: counter
            for metric, counter in self._unseen.items()
            if not families[metric] or self._is_off(metric)
        }
        if not any(snapshot.family(gpu.UP).values()):
            self._first_read = None
        elif self._first_read is None:
            self._first_read = snapshot.monotonic
        elif snapshot.monotonic - self._first_read >= self._patience:
            for metric, counter in self._unseen.items():
                off = f"the {metric.collector} collector is off"
                _log_unserved(counter, off if self._is_off(metric) else "no GPU here gives it")
            self._unseen = {}

    def _is_off(self, metric: Metric) -> bool:
        return metric.collector is not None and metric.collector not in self._collectors


def _default_counters() -> list[DcgmCounter]:
    """A further label would make new series of all the others, so only the usual one is added."""
    return [
        DcgmCounter(0, "DCGM_FI_DRIVER_VERSION", "label", ""),
        *(DcgmCounter(0, each.name, each.kind, "") for each in NAMES.values() if each.by_default),
    ]


def _servable(counters: Sequence[DcgmCounter]) -> list[DcgmCounter]:
    servable = []
    for counter in counters:
        kinds = ("label",) if counter.name in LABELS else ("gauge", "counter")
        if counter.name not in LABELS and counter.name not in NAMES:
            _log_unserved(counter, "gpuvitals has no such field")
        elif counter.kind not in kinds:
            _log_unserved(counter, f"it can only be a {' or a '.join(kinds)}")
        else:
            servable.append(counter)
    return servable


def _log_unserved(counter: DcgmCounter, reason: str) -> None:
    message = "a line of the counters file is not served"
    log.warning(message, line=counter.line, name=counter.name, reason=reason)


def _help(name: Name) -> str:
    unit = f", in {name.unit.name}" if name.unit.name else ""
    return f"dcgm-exporter's field of this name{unit}, from NVML."


def _is_xid(name: Name) -> bool:
    return name.source.metric is xid.XID_LAST_SEEN


def _xid_labels(code: float) -> tuple[str, str]:
    return str(code), xid.describe(int(code)).name if code else "No Error"
