"""Hands over what was asked for when a run has ended: its summary, its report, its comparison."""

import contextlib
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from gpuvitals.reports import document
from gpuvitals.reports.baselines import REGRESSION_EXIT_CODE
from gpuvitals.run import baseline as baselines
from gpuvitals.run import terminal
from gpuvitals.run.comparison import compare
from gpuvitals.run.program import CANNOT_EXECUTE, NOT_FOUND, say
from gpuvitals.run.results import RunReport
from gpuvitals.settings import SetupError
from gpuvitals.text import printable

_NOTHING = (
    "gpuvitals: nothing to summarise: it timed no stage, used no CUDA memory, and was not seen to "
    "work for half a second.\n"
)
_STATUSES = {"worse": REGRESSION_EXIT_CODE, "incomparable": 1}


class Outputs:
    def __init__(
        self, summary: bool, report: Path | None, baseline: Path | None, tolerance: float
    ) -> None:
        """Raises `SetupError` now, so that a mistake does not waste the run."""
        if report:
            document.check_destination(report)
        self._summary = summary
        # By name and not by our working folder, which the program may remove and make again.
        self.path = report and report.absolute()
        self.baseline = baselines.load(baseline) if baseline else None
        self._tolerance = tolerance

    def deliver(self, report: RunReport) -> int:
        """Returns the exit status for a program that has itself succeeded."""
        if self.baseline:
            report = replace(report, comparison=compare(self.baseline, report, self._tolerance))
        # The file comes first, since a terminal can block and a scheduler's SIGKILL may be near.
        written, message = _store(self.path, report) if self.path else (True, "")
        if self._summary or not written:
            started = report.ending.exit_code not in (CANNOT_EXECUTE, NOT_FOUND)
            say(terminal.summary(report) or (_NOTHING if started else ""))
        if report.comparison:
            say(terminal.before_and_after(report.comparison))
        if message:
            say(f"gpuvitals: {printable(message)}\n")
        return _STATUSES.get(report.comparison.outcome, 0) if report.comparison else 0


def _store(path: Path, report: RunReport) -> tuple[bool, str]:
    """Whether the report is where it should be, and what to tell the user.

    If the write fails, an earlier report stays whole, and this one goes to the temporary folder.
    """
    try:
        _write(path, report)
    except SetupError as error:
        with contextlib.suppress(OSError, SetupError):
            spare = Path(tempfile.mkdtemp(prefix="gpuvitals-report-"), path.name)
            _write(spare, report)
            return False, f"{error}; it is in {spare} instead"
        return False, str(error)
    return True, f"wrote the report {path}"


def _write(path: Path, report: RunReport) -> None:
    title = f"{report.program} on {report.node}"
    document.write(
        path, asdict(report), script="run_report.js", title=title, text=terminal.whole(report)
    )
