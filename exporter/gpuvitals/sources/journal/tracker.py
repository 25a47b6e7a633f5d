"""Follows findings from one report to the next, and makes incidents of them."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

from gpuvitals.catalog import driver, gpu, host
from gpuvitals.catalog.alerts.config import RESERVED_LABELS, AlertConfig
from gpuvitals.catalog.alerts.node import GPU_MISSING
from gpuvitals.diagnosis.findings import CHECKS
from gpuvitals.diagnosis.report import Finding, Incident, Report
from gpuvitals.snapshot import Snapshot
from gpuvitals.sources.ack import Ack
from gpuvitals.sources.journal import recurrence
from gpuvitals.sources.journal.entries import StoredIncident, is_hardware
from gpuvitals.sources.journal.evidence import Evidence
from gpuvitals.sources.journal.recent_past import RecentPast

REOPEN_SECONDS = 15 * 60
"""A finding that comes back within this time belongs to the same incident."""
MOST_SOFTWARE_INCIDENTS = 200
"""At one time. Any local user can make findings, by naming pipelines."""
_RESAVE_SECONDS = 60
_NAMING_LABELS = RESERVED_LABELS - {"reason", "action", "rank"}
"""The others may change while the trouble stays the same."""
_AGE = re.compile(r" [\d.,]+ (?:s|min|h) ago(?=\.$)")

Subject = tuple[str, frozenset[tuple[str, str]]]


@dataclass(slots=True)
class _Tracked:
    stored: StoredIncident
    evidence: Evidence
    spell_began: float
    is_failure: bool = False
    """Its present spell counts as a failure of its GPU."""
    holds_since: float | None = None
    """On the monotonic clock: since when its finding has been in every report."""
    saved_at: float = 0.0

    def change(self, **changes: object) -> None:
        incident = replace(self.stored.incident, **changes)  # type: ignore[arg-type]
        self.stored = replace(self.stored, incident=incident)

    def go_on_until(self, now: float) -> None:
        if self.is_failure:
            self.change(failures=recurrence.lasting_until(self.stored.incident.failures, now))


class IncidentTracker:
    """It holds the incidents that are open, and those that may yet open again."""

    def __init__(self, boot_id: str, config: AlertConfig) -> None:
        self._boot_id, self._config = boot_id, config
        self._past = RecentPast()
        self._tracked: dict[Subject, _Tracked] = {}
        self._changed: dict[int, StoredIncident] = {}
        self._last_id, self._time = 0, 0.0

    def resume(self, saved: Iterable[StoredIncident], last_id: int) -> None:
        """Takes over from an earlier exporter. `saved` has the newest first."""
        self._last_id = max(self._last_id, last_id)
        for each in saved:
            is_failure = bool(each.incident.failures)
            tracked = _Tracked(each, Evidence(each.evidence), each.incident.last_seen, is_failure)
            newest = self._tracked.setdefault(_subject(each.incident), tracked)
            if newest.stored.incident.id != each.incident.id:
                if each.incident.ended is None:
                    # The file could not be read at the start, and the newer one has taken over.
                    tracked.go_on_until(newest.stored.incident.started)
                self._finish(tracked, newest.stored.incident.started)

    def follow(
        self, now: Snapshot, report: Report, *, warming_up: bool, ack: Ack | None = None
    ) -> None:
        self._past.add(now, report)
        self._time = now.timestamp
        found: dict[Subject, Finding] = {}
        for finding in report.findings:  # The critical ones come first.
            found.setdefault(_subject(finding), _for_keeping(finding, now))
        for subject, tracked in list(self._tracked.items()):
            incident = tracked.stored.incident
            if subject not in found and incident.ended is None:
                tracked.holds_since = None
                if _can_tell(incident, now, report, warming_up):
                    tracked.change(ended=now.timestamp)
                    self._mark(tracked)
                else:
                    tracked.go_on_until(now.timestamp)
            if self._is_over(tracked.stored, found.get(subject), now.timestamp, ack):
                self._finish(self._tracked.pop(subject), now.timestamp)
        for subject, finding in found.items():
            if subject in self._tracked or self._open(subject, finding, now.timestamp):
                self._continue(self._tracked[subject], finding, now)
        for tracked in self._tracked.values():
            is_open = tracked.stored.incident.ended is None
            if is_open and abs(now.timestamp - tracked.saved_at) >= _RESAVE_SECONDS:
                self._mark(tracked)

    def take_changes(self, *, everything: bool = False) -> list[StoredIncident]:
        if everything:
            for tracked in self._tracked.values():
                self._mark(tracked)
        changed, self._changed = self._changed, {}
        return list(changed.values())

    def _is_over(
        self, stored: StoredIncident, finding: Finding | None, now: float, ack: Ack | None
    ) -> bool:
        """True once the same finding would be a new incident, as it is after a repair."""
        incident, rebooted = stored.incident, stored.boot_id != self._boot_id
        if incident.ended is None:
            # A state such as a failed remap outlasts a reboot. An event such as an Xid cannot.
            return rebooted and finding is not None and finding.happened is not None
        names = (incident.labels.get(name, "") for name in ("pci_address", "device"))
        acknowledged = ack and is_hardware(incident) and ack.covers(incident.uuid or "", *names)
        expired = abs(now - incident.ended) > REOPEN_SECONDS
        return rebooted or expired or bool(acknowledged) or not stored.may_reopen

    def _finish(self, tracked: _Tracked, now: float) -> None:
        if tracked.stored.may_reopen:
            tracked.change(ended=tracked.stored.incident.ended or now)
            tracked.stored = replace(tracked.stored, may_reopen=False)
            self._mark(tracked)

    def _open(self, subject: Subject, finding: Finding, now: float) -> bool:
        if not is_hardware(finding) and not self._make_room():
            return False
        # Going by the clock keeps ids apart from those of a file that cannot be read just now.
        self._last_id = max(self._last_id + 1, int(now * 1000))
        started = min(finding.happened or now, now)
        incident = Incident(**asdict(finding), id=self._last_id, started=started, last_seen=now)
        stored = StoredIncident(incident=incident, evidence=b"", boot_id=self._boot_id)
        self._tracked[subject] = _Tracked(stored, Evidence(), spell_began=started)
        return True

    def _make_room(self) -> bool:
        software = {
            subject: tracked.stored.incident.ended
            for subject, tracked in self._tracked.items()
            if not is_hardware(tracked.stored.incident)
        }
        if len(software) < MOST_SOFTWARE_INCIDENTS:
            return True
        for subject, ended in software.items():
            if ended is not None:
                self._finish(self._tracked.pop(subject), ended)
                return True
        return False

    def _continue(self, tracked: _Tracked, finding: Finding, now: Snapshot) -> None:
        before = tracked.stored
        if tracked.holds_since is None:
            tracked.holds_since = now.monotonic
        if before.incident.ended is not None:
            tracked.change(ended=None, times=before.incident.times + 1)
            tracked.spell_began, tracked.is_failure = finding.happened or now.timestamp, False
        if (before.incident.severity, finding.severity) == ("warning", "critical"):
            tracked.change(**asdict(finding))
        held = now.monotonic - tracked.holds_since
        if not tracked.is_failure and recurrence.is_gpu_fault(finding, held, self._config):
            tracked.change(
                failures=recurrence.with_spell(before.incident.failures, tracked.spell_began)
            )
            tracked.is_failure = True
        if tracked.evidence.gather(finding, now, self._past):
            # The next step of a late pipeline comes from its verdict.
            tracked.change(next_step=finding.next_step)
        blob = tracked.evidence.blob
        tracked.stored = replace(tracked.stored, evidence=blob, boot_id=self._boot_id)
        changed = tracked.stored != before
        tracked.change(last_seen=now.timestamp)
        tracked.go_on_until(now.timestamp)
        if changed:
            self._mark(tracked)

    def _mark(self, tracked: _Tracked) -> None:
        tracked.saved_at = self._time
        self._changed[tracked.stored.incident.id] = tracked.stored


def _subject(finding: Finding) -> Subject:
    names = _NAMING_LABELS & finding.labels.keys()
    if "rank_job" in names or finding.check == "driver":
        names -= {"gpu", "uuid"}  # These name only the suspect of the moment.
    elif "uuid" in names:
        names -= {"gpu"}  # An index can change at a reboot.
    return finding.alert, frozenset((name, finding.labels[name]) for name in names)


def _missing_gpus(now: Snapshot) -> list[str]:
    return [labels["uuid"] for labels, _ in now.rows(host.MISSING_GPU)]


def _for_keeping(finding: Finding, now: Snapshot) -> Finding:
    """Without an age that would soon be untrue, and tied to its GPU even if that has gone."""
    if finding.happened is not None:
        return replace(finding, summary=_AGE.sub("", finding.summary))
    missing = _missing_gpus(now)
    if finding.alert == GPU_MISSING.name and len(missing) == 1:
        return replace(finding, uuid=missing[0] or None)
    return finding


def _can_tell(incident: Incident, now: Snapshot, report: Report, warming_up: bool) -> bool:
    """Whether its finding would be there if it still held. What we cannot see has not ended."""
    check = next((each for each in report.checks if each.name == incident.check), None)
    if is_hardware(incident) and incident.uuid in _missing_gpus(now):
        return False
    if check and warming_up and CHECKS[check.name].needs_rates:
        return False
    if check is None or check.complete or not CHECKS[check.name].needs_driver:
        return True
    if now.value(driver.NVML_RELEASED) or now.family(driver.NVML_GPUS_AWAITED):
        return False
    if check.name == "driver" and incident.labels.get("reason"):
        return bool(now.value(driver.NVML_UP))
    # The check is incomplete, but perhaps only because another GPU is down.
    down = {labels["uuid"] for labels, up in now.rows(gpu.UP) if not up}
    return bool(now.value(driver.NVML_UP) and down and incident.uuid not in down)
