"""A report, narrowed to what was asked, and the exit status that follows."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from gpuvitals.catalog.alerts.faults import GPU_DOWN, GPU_DRIVER_UNAVAILABLE
from gpuvitals.diagnosis.findings import HARDWARE
from gpuvitals.diagnosis.report import Check, Finding, Incident, NotJudged, Report, Verdict, worst
from gpuvitals.diagnosis.words import listing

Health = Literal["healthy", "warning", "critical", "unknown"]
EXIT_CODES: dict[Health, int] = {"healthy": 0, "warning": 1, "critical": 2, "unknown": 3}
RETRY_SECONDS = 0.5
OUTAGES = (GPU_DOWN.name, GPU_DRIVER_UNAVAILABLE.name)
PATIENCE_SECONDS = 5
"""A worker that has crashed is back within 5 s, and no node should be drained for that."""


class NoAnswer(Exception):
    """No report could be had. The message is one line that says why."""


class ReportSource(Protocol):
    name: str
    runbooks: str
    """Where the runbooks are: a URL or a folder."""

    def look(self, deadline: float) -> Report:
        """Returns, or raises `NoAnswer`, by that time on the monotonic clock."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Outcome:
    """`dataclasses.asdict` of it is `gpuvitals doctor --json`."""

    status: Health
    summary: str
    source: str | None = None
    simulated: bool = False
    timestamp: float | None = None
    window_seconds: float | None = None
    checks: tuple[Check, ...] = ()
    findings: tuple[Finding, ...] = ()
    pipelines: tuple[Verdict, ...] = ()
    not_judged: tuple[NotJudged, ...] = ()
    incidents: tuple[Incident, ...] = ()
    """They never change the status."""
    journal: Check | None = None


@dataclass(frozen=True, slots=True)
class Question:
    checks: Collection[str]
    ignored_alerts: Collection[str]
    fail_on: Literal["warning", "critical"]
    patient: bool
    """Whether to ask again for as long as it is too early to tell."""

    def ask(self, source: ReportSource, deadline: float) -> Outcome:
        outcome = self.answer(source.look(deadline), source.name, source.runbooks)
        while self.patient and is_early(outcome) and time.monotonic() + RETRY_SECONDS < deadline:
            time.sleep(RETRY_SECONDS)
            try:
                outcome = self.answer(source.look(deadline), source.name, source.runbooks)
            except NoAnswer:
                break
        return outcome

    def answer(self, report: Report, source: str = "", runbooks: str = "/runbooks") -> Outcome:
        findings = tuple(
            replace(finding, runbook=f"{runbooks}/{finding.alert}.md")
            for finding in report.findings
            if self._covers(finding)
        )
        checks = tuple(
            _without_ignored(check, findings)
            for check in report.checks
            if check.name in self.checks
        )
        verdicts = report.pipelines if "pipelines" in self.checks else ()
        status, summary = self._conclude(checks, findings, verdicts)
        return Outcome(
            status=status,
            summary=summary,
            source=source,
            simulated=report.simulated,
            timestamp=report.timestamp,
            window_seconds=report.window_seconds,
            checks=checks,
            findings=findings,
            pipelines=verdicts,
            not_judged=report.not_judged,
            incidents=tuple(filter(self._covers, report.incidents)),
            journal=report.journal,
        )

    def _covers(self, finding: Finding) -> bool:
        return finding.check in self.checks and finding.alert not in self.ignored_alerts

    def _conclude(
        self, checks: Collection[Check], found: Collection[Finding], verdicts: Collection[Verdict]
    ) -> tuple[Health, str]:
        if (severity := worst(found)) and severity in ("critical", self.fail_on):
            return severity, name_findings(found)
        unsure = [check for check in checks if check.status == "unknown"]
        if unsure:
            return "unknown", min(unsure, key=lambda check: check.too_early).detail
        if found:
            return "healthy", f"Nothing critical; {name_findings(found)}"
        if stalled := [verdict.title for verdict in verdicts if verdict.state == "stalled"]:
            return "healthy", f"No finding, but stalled or paused: {listing(stalled)}."
        return "healthy", "Nothing is wrong."


SHOULD_DRAIN = Question((*HARDWARE, "driver"), (), "critical", patient=True)
"""What the node condition asks. deploy/slurm/healthcheck.sh asks doctor the same by default."""


def is_early(outcome: Outcome) -> bool:
    unsure = [check for check in outcome.checks if check.status == "unknown"]
    return outcome.status == "unknown" and all(check.too_early for check in unsure)


def _without_ignored(check: Check, findings: Collection[Finding]) -> Check:
    if check.status not in ("critical", "warning"):
        return check
    severity = worst(finding for finding in findings if finding.check == check.name)
    return replace(check, status=severity or ("ok" if check.complete else "unknown"))


def name_findings(findings: Collection[Finding]) -> str:
    """Short enough to be the reason for which a node is drained."""
    places: dict[str, dict[str, None]] = {}
    for finding in findings:
        gpus = places.setdefault(finding.alert, {})
        if index := finding.labels.get("gpu"):
            gpus[index] = None
    names = [
        f"{alert} (GPU {', '.join(gpus)})" if gpus else alert for alert, gpus in places.items()
    ]
    return f"{listing(names)}."
