"""Decides what the condition should say, with the same check that the Slurm scripts make.

A fault is reported at once. But if a GPU or the driver stops answering, or the check cannot be
made, that must first last 6 s at the default interval, since a worker that crashed is back by then.
If every GPU gives `unknown_error`, it must last 31 s. After a start, the condition stays as it is
until the GPUs have been read, for about 2 minutes at most.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

from gpuvitals.catalog import driver, gpu, host, reasons
from gpuvitals.diagnosis.findings.drivers import may_be_starting, nvml_error
from gpuvitals.diagnosis.report import Finding, Report
from gpuvitals.doctor.outcome import (
    OUTAGES,
    PATIENCE_SECONDS,
    SHOULD_DRAIN,
    Outcome,
    is_early,
    name_findings,
)
from gpuvitals.snapshot import Snapshot
from gpuvitals.text import printable

START_SECONDS = 120
"""A slow driver takes a minute to give every GPU, and a start that hangs is a fault by then."""
_NEW_WORKER_SECONDS = 25
"""A worker whose GPUs all fail has been replaced by then."""
_MOST_BYTES = 1024
"""The API's limit for an event's note."""


class Health(NamedTuple):
    status: Literal["True", "False", "Unknown"]
    reason: str
    headline: str
    """It holds no changing figure, so a new headline is always worth a write and an event."""
    details: str = ""

    @property
    def message(self) -> str:
        text = printable(f"{self.headline} {self.details}".strip()).encode()
        if len(text) > _MOST_BYTES:
            text = text[: _MOST_BYTES - 4] + b" ..."
        return text.decode(errors="ignore")

    @property
    def is_trouble(self) -> bool:
        return self.status != "True" and self not in (STARTING, _RELEASED)

    def is_like(self, status: str, reason: str, message: str) -> bool:
        """Whether a condition with these fields says the same, but for the details."""
        opening = self._replace(details="").message.removesuffix(" ...")
        return (status, reason) == (self.status, self.reason) and message.startswith(opening)


STARTING = Health("Unknown", "Starting", "The GPUs have not been read for long enough yet.")
STUCK = Health(
    "Unknown",
    "ReadingsStopped",
    "gpuvitals has stopped refreshing its readings.",
    "Next: Check the disk that holds its state folder, and restart it.",
)
FAILED = Health("Unknown", "CouldNotCheck", "The check has failed.", "Next: Read gpuvitals' log.")
_RELEASED = Health(
    "Unknown", "Released", "NVML is closed, by gpuvitals release.", "Next: Run gpuvitals resume."
)
_SIMULATED = Health("Unknown", "Simulated", "The GPUs are simulated.")


class Judge:
    """Its methods return None while the condition should stay as it is.

    Node Health Check and Cluster API count from the condition's last transition. So a moment of
    Unknown, at a restart of the exporter or of its worker, would start their wait anew.
    """

    def __init__(self, interval: float, began: float) -> None:
        # A recovery shows only at the next refresh, and a first rate at the one after it.
        self._patience = PATIENCE_SECONDS + interval
        self._start_seconds = START_SECONDS + 2 * interval
        self._unknown_since: float | None = began
        self._outage_since: float | None = None

    def look(self, now: Snapshot, report: Report) -> Health | None:
        if report.simulated:
            return _SIMULATED
        question = SHOULD_DRAIN
        if _may_be_the_containers_fault(now):
            question = replace(question, ignored_alerts=OUTAGES)
        outcome = question.answer(report)
        critical = {each.alert for each in outcome.findings if each.severity == "critical"}
        if not critical or not critical.issubset(OUTAGES):
            self._outage_since = None
        else:
            if self._outage_since is None:
                self._outage_since = now.monotonic
            longer = _NEW_WORKER_SECONDS if _may_have_lost_its_devices(now) else 0
            if now.monotonic - self._outage_since < self._patience + longer:
                return None
        if outcome.status == "unknown":
            return self.unknown(_why_unknown(now, outcome), now.monotonic)
        self._unknown_since = None
        return _broken(outcome) if critical else _healthy(outcome)

    def unknown(self, health: Health, monotonic: float) -> Health | None:
        if self._unknown_since is None:
            self._unknown_since = monotonic
        patience = self._start_seconds if health is STARTING else self._patience
        return health if monotonic - self._unknown_since >= patience else None


def _may_be_the_containers_fault(now: Snapshot) -> bool:
    """A pod can lack NVIDIA's library or devices while other pods use the GPUs without trouble.

    So `library_not_found` and `unknown_error_recreate_container` give Unknown, although Slurm would
    drain the node. So does `driver_not_loaded` while the host collector sees the kernel module.
    """
    if (reason := nvml_error(now)) == reasons.DRIVER_NOT_LOADED:
        # NVML also says so when the module is loaded and only the device files are missing.
        return any(labels["module_version"] for labels, _ in now.rows(host.DRIVER_INFO))
    return reason in reasons.A_CONTAINERS_OWN


def _may_have_lost_its_devices(now: Snapshot) -> bool:
    """Such a container sees every GPU fail at once. Only a new worker shows that it is cut off."""
    errors = [labels["reason"] for labels, _ in now.rows(gpu.ERROR)]
    return bool(errors) and errors == [reasons.UNKNOWN_ERROR] * len(now.family(gpu.UP))


def _healthy(outcome: Outcome) -> Health:
    warnings = f"Warnings: {name_findings(outcome.findings)}" if outcome.findings else ""
    return Health("True", "NoCriticalFault", "No GPU or driver has a critical fault.", warnings)


def _broken(outcome: Outcome) -> Health:
    critical = [each for each in outcome.findings if each.severity == "critical"]
    # Quote one finding per alert, so that eight GPUs with one fault leave room for other faults.
    firsts: dict[str, Finding] = {}
    for finding in critical:
        firsts.setdefault(finding.alert, finding)
    steps = [f"{each.summary} Next: {each.next_step}" for each in firsts.values()]
    uuids = {
        f"GPU {each.labels['gpu']} is {each.uuid}.": None
        for each in critical
        if each.uuid and "gpu" in each.labels
    }
    return Health("False", critical[0].alert, name_findings(critical), " ".join([*steps, *uuids]))


def _why_unknown(now: Snapshot, outcome: Outcome) -> Health:
    if now.value(driver.NVML_RELEASED):
        return _RELEASED
    if (
        is_early(outcome)
        or may_be_starting(now)
        or now.value(driver.NVML_UP) is None
        or now.value(driver.NVML_GPUS_AWAITED)
    ):
        return STARTING
    reason = nvml_error(now) or next((row["reason"] for row, _ in now.rows(gpu.ERROR)), None)
    step = reasons.advice(reason) if reason else "run gpuvitals doctor there"
    return Health(
        "Unknown", "CouldNotCheck", outcome.summary, f"Next: {step[0].upper()}{step[1:]}."
    )
