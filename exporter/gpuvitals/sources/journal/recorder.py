"""Takes one report after another into the journal."""

import math

from gpuvitals.catalog import driver
from gpuvitals.diagnosis.findings.drivers import may_be_starting
from gpuvitals.diagnosis.node import WARM_UP_SECONDS
from gpuvitals.diagnosis.report import Report
from gpuvitals.settings import Settings
from gpuvitals.snapshot import Snapshot
from gpuvitals.sources.ack import Ack
from gpuvitals.sources.files import read_text
from gpuvitals.sources.journal import reading, tracker
from gpuvitals.sources.journal.entries import Event
from gpuvitals.sources.journal.hardware import HardwareLog
from gpuvitals.sources.journal.store import Store
from gpuvitals.sources.journal.tables import Filter

_RETRY_SECONDS = 5
_PRUNE_SECONDS = 600
_MOST_RESUMED = 1000


class Recorder:
    """It waits for the disk, so it must not run on the thread that refreshes."""

    def __init__(self, settings: Settings) -> None:
        self.store = Store(settings.state_dir, settings.journal)
        self.summary: reading.Summary | None = None
        boot_id = read_text(f"{settings.procfs}/sys/kernel/random/boot_id")
        self._tracker = tracker.IncidentTracker(boot_id, settings.alerts)
        self._hardware = HardwareLog()
        self._resumed = False
        self._began: float | None = None
        self._latest_saved: float | None = None
        self._saved = -math.inf

    def start(self, timestamp: float) -> None:
        """Checks the file, and takes over its open incidents."""
        self._save(timestamp)
        self._resume(timestamp)

    def record(self, now: Snapshot, report: Report, ack: Ack | None = None) -> None:
        if not self._resumed:
            self._resume(now.timestamp)
        if self._began is None:
            self._began = now.monotonic
        running = now.monotonic - self._began
        warming_up = running < WARM_UP_SECONDS
        if warming_up and (may_be_starting(now) or now.family(driver.NVML_GPUS_AWAITED)):
            return  # Until the GPUs have names, a finding would be filed under the wrong one.
        self._tracker.follow(now, report, warming_up=warming_up, ack=ack)
        incidents, events = self._tracker.take_changes(), self._hardware.events(now)
        for uuid in ack.repaired if ack else ():
            key = f"repaired {uuid} {now.timestamp}"
            events.append(Event(key, uuid, "repaired", now.timestamp, {}))
        failing = self.summary and self.summary.trouble
        due = now.monotonic - self._saved >= (_RETRY_SECONDS if failing else _PRUNE_SECONDS)
        if incidents or events or due:
            self.store.add(incidents, events)
            self._saved = now.monotonic
            # Ages go by the time that we have seen pass, or a wrong clock would erase everything.
            seen = min(now.timestamp, (self._latest_saved or 0) + running)
            self._save(now.timestamp, ages_from=seen)

    def stop(self) -> None:
        self.store.add(self._tracker.take_changes(everything=True), ())
        self.store.save()

    def _save(self, timestamp: float, ages_from: float = 0) -> None:
        if new_file := self.store.save(ages_from):
            # It needs all that we still know.
            self._hardware = HardwareLog()
            began = Event("began", "", "began", timestamp, new_file._asdict())
            self.store.add(self._tracker.take_changes(everything=True), [began])
            self.store.save()
        self.summary = reading.summarise(self.store, timestamp)

    def _resume(self, timestamp: float) -> None:
        reader, since = reading.Reader(self.store), timestamp - tracker.REOPEN_SECONDS
        newest = reader.incidents(Filter(limit=1))
        saved = reader.incidents(Filter(limit=_MOST_RESUMED, since=since, with_evidence=True))
        self._tracker.resume(saved, newest[0].incident.id if newest else 0)
        self._hardware.resume(reader.events("xid"))
        self._latest_saved = reader.latest_time()
        self._resumed = not reader.error
