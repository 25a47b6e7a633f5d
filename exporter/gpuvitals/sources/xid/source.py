"""Counts each Xid once, however many places report it."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Literal

import structlog

from gpuvitals.catalog import Metric, gpu, xid
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.settings import Settings
from gpuvitals.snapshot import Family, Labels
from gpuvitals.sources.files import read_text
from gpuvitals.sources.source import Draft
from gpuvitals.sources.xid.counts import GpuLocation, XidCounts, XidTotal
from gpuvitals.sources.xid.kernel_log import KernelLog, pci_address

log = structlog.get_logger()

STATE_FILE = "xid.json"
SAME_EVENT_SECONDS = 10.0

Reporter = Literal["nvml", "xid line", "lost line"]


class Bursts:
    """Tells a repeat from a second report of the same event.

    Events have no id to match them by. But no reporter reports an event twice, so a burst of one
    code on one GPU has as many events as the highest count from any one reporter.
    """

    def __init__(self, quiet_seconds: float) -> None:
        self._quiet_seconds = quiet_seconds
        self._bursts: dict[tuple[str, int], tuple[float, Counter[Reporter]]] = {}

    def is_new(self, device: str, code: int, reporter: Reporter, when: float) -> bool:
        last, reports = self._bursts.get((device, code), (when, Counter()))
        if abs(when - last) > self._quiet_seconds:
            reports.clear()
        events = max(reports.values(), default=0)
        reports[reporter] += 1
        self._bursts[device, code] = when, reports
        return reports[reporter] > events


class XidSource:
    collector = "xid"

    def __init__(self, settings: Settings) -> None:
        self._log = KernelLog(settings.kmsg)
        self._path = settings.state_dir / STATE_FILE
        boot_id = read_text(f"{settings.procfs}/sys/kernel/random/boot_id")
        self._counts = XidCounts.load(self._path, boot_id)
        self._bursts = Bursts(max(SAME_EVENT_SECONDS, 3 * settings.interval))
        self._info: Family = {}
        self._seen: set[str] = set()
        self._families: dict[Metric, dict[Labels, float]] = {}
        self._changed = True
        self._cannot_save = False

    def read(self, draft: Draft) -> None:
        if (info := draft.family(gpu.INFO)) != self._info:
            self._identify(info)
        # The Xids of one refresh are dated a microsecond apart, so that one of them is the last.
        clock = itertools.count(draft.timestamp, 1e-6)
        self._read_log(draft, clock)
        for event in draft.xid_events:
            known = self._counts.gpus.get(event.uuid)
            place = known.address if known and known.address else event.uuid
            if self._bursts.is_new(place, event.xid, "nvml", event.monotonic):
                self._record(event.uuid, event.xid, XidTotal(1, next(clock)))
        if self._changed:
            self._changed = False
            self._save()
            self._families = self._build()
        draft.series.update(self._families)

    def close(self) -> None:
        self._log.close()

    def _identify(self, info: Family) -> None:
        self._info = info
        self._changed = True
        for labels in info:
            device = gpu.INFO.pick(GpuLabels, labels)
            address = pci_address(gpu.INFO.label("pci_bus_id", labels))
            self._seen.add(device.uuid)
            self._counts.identify(device.uuid, GpuLocation(device.gpu, address))

    def _read_log(self, draft: Draft, clock: Iterator[float]) -> None:
        saved = self._counts.cursor
        for line in self._log.read():
            if line.backlog and saved is not None and line.sequence <= saved:
                continue
            age = max(0.0, draft.monotonic - line.monotonic) if line.backlog else 0.0
            device = self._counts.device_at(line.address)
            reporter: Reporter = "lost line" if line.implied else "xid line"
            if line.backlog and saved is None:
                # An earlier run may have counted this line, so use it only for the Xid's timestamp.
                self._record(device, line.code, XidTotal(0, next(clock) - age))
            elif self._bursts.is_new(line.address, line.code, reporter, draft.monotonic - age):
                self._record(device, line.code, XidTotal(1, next(clock) - age))
        if self._log.caught_up:
            cursor = self._log.last_sequence
        elif self._log.readable and saved is not None:
            cursor = max(saved, self._log.last_sequence)
        else:
            # Only NVML's events are counted for now, so the log lines for the same Xids must not be
            # counted later.
            cursor = None
        if cursor != saved:
            self._counts.cursor = cursor
            self._changed = True
        draft.set(xid.KERNEL_LOG_READABLE, (), int(self._log.readable))

    def _record(self, device: str, code: int, xid_total: XidTotal) -> None:
        self._counts.add(device, code, xid_total)
        self._changed = True

    def _save(self) -> None:
        try:
            self._counts.save(self._path)
        except OSError as error:
            if not self._cannot_save:
                log.warning("cannot save Xid counts", path=str(self._path), error=error.strerror)
            self._cannot_save = True
            # Remove the old file. After a restart it would restore only part of the totals, and the
            # rest would be counted again.
            with contextlib.suppress(OSError):
                self._path.unlink()

    def _build(self) -> dict[Metric, dict[Labels, float]]:
        gpus, totals = self._counts.gpus, self._counts.totals
        zeros = {(uuid, code): XidTotal() for uuid in self._seen for code in xid.STARTS_AT_ZERO}
        families = Draft()
        for (device, code), xid_total in sorted((zeros | totals).items()):
            families.set(xid.XID_INFO, (str(code), *xid.describe(code)), 1)
            if device not in gpus:
                families.set(xid.XID_UNPLACED, (device, str(code)), xid_total.last_seen)
                continue
            labels = (*GpuLabels(gpus[device].gpu, device), str(code))
            families.set(xid.XID_ERRORS, labels, xid_total.total)
            if xid_total.last_seen:
                families.set(xid.XID_LAST_SEEN, labels, xid_total.last_seen)
        return families.series
