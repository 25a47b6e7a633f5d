"""Counts each Xid once, however many places report it, and follows the log's other faults."""

import contextlib
import itertools
import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import Literal

from gpuvitals.catalog import Metric, gpu, health, xid
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.settings import Settings
from gpuvitals.snapshot import Family, Labels, XidLine
from gpuvitals.sources.ack import Ack
from gpuvitals.sources.files import read_text
from gpuvitals.sources.pci import gpu_folder, pci_address
from gpuvitals.sources.source import Draft
from gpuvitals.sources.state_file import StateFile
from gpuvitals.sources.xid import series
from gpuvitals.sources.xid.counts import GpuLocation, XidCounts, XidTotal
from gpuvitals.sources.xid.faults import LoggedFaults
from gpuvitals.sources.xid.kernel_log import KernelLog, LogLine
from gpuvitals.sources.xid.messages import XidMessage, without_process_name

COUNTS_FILE, FAULTS_FILE = "xid.json", "logged-faults.json"
SAME_EVENT_SECONDS = 10.0
_LINES_KEPT, _LONGEST_LINE = 4, 500
_REBOOTS = (2, 7)
"""The recovery actions that ask for a reboot. `gpuvitals ack` does not clear them."""

Reporter = Literal["nvml", "xid line", "lost line"]


class Bursts:
    """Tells a repeat from a second report of the same event.

    Events have no id to match them by. But no reporter reports an event twice, so a burst of one
    code on one GPU has as many events as the highest count from any one reporter. A burst ends
    after `quiet_seconds` without a report.

    The reporters are NVML's events, the log's Xid lines, and its bare "fallen off the bus" lines,
    which count as Xid 79.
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
        self._settings = settings
        self._log = KernelLog(settings.kmsg)
        boot_id = read_text(f"{settings.procfs}/sys/kernel/random/boot_id")
        self._counts_file = StateFile(settings.state_dir / COUNTS_FILE, 1, "Xid counts")
        counts = self._counts_file.load(XidCounts.from_json)
        self._counts = counts if counts and counts.boot_id == boot_id else XidCounts(boot_id)
        self._faults_file = StateFile(settings.state_dir / FAULTS_FILE, 1, "logged faults")
        faults = self._faults_file.load(LoggedFaults.from_json)
        self._faults = faults if faults and faults.boot_id == boot_id else LoggedFaults(boot_id)
        self._bursts = Bursts(max(SAME_EVENT_SECONDS, 3 * settings.interval))
        self._info: Family = {}
        self._seen: set[str] = set()
        self._families: dict[Metric, dict[Labels, float]] = {}
        self._failed_gpus: dict[str, str] = {}
        self._lines_by_code: dict[tuple[str, int], deque[XidLine]] = {}
        self._lines: tuple[XidLine, ...] = ()
        self._counts_changed, self._faults_changed = True, False

    def read(self, draft: Draft) -> None:
        if (info := draft.family(gpu.INFO)) != self._info:
            self._identify(info)
        # The Xids of one refresh are dated a microsecond apart, so that one of them is the last.
        clock = itertools.count(draft.timestamp, 1e-6)
        self._read_log(draft, clock)
        for event in draft.xid_events:
            place = self._counts.place_of(event.uuid)
            if self._bursts.is_new(place, event.xid, "nvml", event.monotonic):
                self._record(event.uuid, event.xid, self._new_event(place, next(clock)))
        if draft.ack:
            self._acknowledge(draft.ack, next(clock))
        if self._faults.recovery_actions and "ecc" in self._settings.collectors:
            self._write_recovery_actions(draft)
        if self._counts_changed or self._faults_changed:
            self._save(draft.ack)
            self._families = series.build(self._counts, self._faults, self._seen)
            self._failed_gpus = series.failed_gpus(self._counts, self._faults)
        draft.series.update(self._families)
        draft.failed_gpus, draft.xid_lines = self._failed_gpus, self._lines

    def close(self) -> None:
        self._log.close()

    def _identify(self, info: Family) -> None:
        self._info = info
        self._counts_changed = True
        for labels in info:
            device = gpu.INFO.pick(GpuLabels, labels)
            address = pci_address(gpu.INFO.label("pci_bus_id", labels))
            self._seen.add(device.uuid)
            self._counts.identify(device.uuid, GpuLocation(device.gpu, address))

    def _read_log(self, draft: Draft, clock: Iterator[float]) -> None:
        saved = self._counts.cursor
        lines = self._log.read()
        for line in lines:
            age = max(0.0, draft.monotonic - line.monotonic) if line.backlog else 0.0
            unread = not line.backlog or (saved is not None and line.sequence > saved)
            # An earlier run may have counted any other line, so use it only for its timestamp.
            event = XidTotal(0, next(clock) - age)
            if unread:
                event = self._new_event(line.message.address, event.last_seen)
            if isinstance(line.message, XidMessage) and (unread or saved is None):
                self._take_xid(line.message, event, draft.monotonic - age)
            self._take_fault(line, event)
            self._keep_text(line, event.last_seen)
        if lines:
            self._lines = tuple(sorted(itertools.chain(*self._lines_by_code.values())))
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
            self._counts_changed = True
        draft.set(xid.KERNEL_LOG_READABLE, (), int(self._log.readable))

    def _keep_text(self, line: LogLine, when: float) -> None:
        """Keeps the last lines of each code, so that a flood of one Xid pushes out no other."""
        key = line.message.address, getattr(line.message, "code", 0)
        text = line.text[:_LONGEST_LINE]
        if "processes" not in self._settings.collectors:
            text = without_process_name(text)
        kept = self._lines_by_code.setdefault(key, deque(maxlen=_LINES_KEPT))
        kept.append(XidLine(when, *key, text))

    def _new_event(self, place: str, when: float) -> XidTotal:
        """It is dated after any acknowledgement, even if the clock has been set back since."""
        return XidTotal(1, max(when, self._faults.acknowledged.get(place, 0) + 0.001))

    def _take_xid(self, message: XidMessage, event: XidTotal, monotonic: float) -> None:
        reporter: Reporter = "lost line" if message.implied else "xid line"
        if not event.total or self._bursts.is_new(
            message.address, message.code, reporter, monotonic
        ):
            self._record(self._counts.device_at(message.address), message.code, event)

    def _take_fault(self, line: LogLine, event: XidTotal) -> None:
        unread = not line.backlog or line.sequence > self._faults.cursor
        if unread and self._faults.take(line.message, event):
            self._faults.cursor = line.sequence
            self._faults_changed = True

    def _record(self, device: str, code: int, xid_total: XidTotal) -> None:
        self._counts.add(device, code, xid_total)
        self._counts_changed = True

    def _write_recovery_actions(self, draft: Draft) -> None:
        """What Xid 154 has named, for each GPU that NVML gives no recovery action for."""
        metric, logged = health.RECOVERY_ACTION, self._faults.recovery_actions
        actions = dict(draft.family(metric))
        from_nvml = {metric.pick(GpuLabels, key) for key in actions}
        for key, up in draft.family(gpu.UP).items():
            card = GpuLabels._make(key)
            place = self._counts.place_of(card.uuid)
            if place in logged and card in from_nvml:
                # NVML knows better: a reset ends the need for an action and may log nothing.
                del logged[place]
                self._faults_changed = True
            elif place in logged and up:
                actions[*card, health.recovery_action_name(logged[place])] = logged[place]
        draft.series[metric] = actions

    def _acknowledge(self, ack: Ack, now: float) -> None:
        counts, faults = self._counts, self._faults
        events: dict[str, dict[str, float]] = defaultdict(dict)
        for (device, code), (_, when) in sorted(counts.totals.items()):
            events[counts.place_of(device)][f"Xid {code}"] = when
        for (address, code, _), (_, when) in sorted(faults.sxids.items()):
            name = f"SXid {code}"
            events[address][name] = max(when, events[address].get(name, 0))
        for place in sorted({*events, *faults.start_failures}):
            device = counts.device_at(place)
            index = counts.gpus[device].gpu if device in counts.gpus else ""
            if not ack.covers(place, device):
                continue
            names = [name for name, when in events[place].items() if faults.is_open(place, when)]
            # A card that has failed to start and is still on the bus has not been dealt with.
            on_the_bus = os.path.exists(gpu_folder(self._settings.sysfs, place))
            if place in faults.start_failures and not on_the_bus:
                faults.start_failures.remove(place)
                names.append("its failure to start")
            if names:
                faults.acknowledged[place] = max([now, *events[place].values()])
                if faults.recovery_actions.get(place, 0) not in (0, *_REBOOTS):
                    faults.recovery_actions[place] = 0
                self._faults_changed = True
                subject = f"GPU {index}" if index else f"The device at {place}"
                ack.done.append(f"{subject}: acknowledged {', '.join(names)}.")

    def _save(self, ack: Ack | None) -> None:
        if self._faults_changed and not self._faults_file.save(self._faults.to_json()) and ack:
            ack.saved = False
        if self._counts_changed and not self._counts_file.save(self._counts.to_json()):
            # Remove the old file. After a restart it would restore only part of the totals, and the
            # rest would be counted again.
            with contextlib.suppress(OSError):
                self._counts_file.path.unlink()
        self._counts_changed = self._faults_changed = False
