"""Draws an `Outcome` for a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from gpuvitals.diagnosis.report import LATELY_DAYS, Finding
from gpuvitals.diagnosis.words import amount, duration, moment
from gpuvitals.doctor.outcome import Outcome
from gpuvitals.terminal.incidents import how_long
from gpuvitals.terminal.text import plain
from gpuvitals.terminal.verdict import render_verdict

_STYLES = {
    "critical": "bold red",
    "warning": "bold yellow",
    "ok": "green",
    "healthy": "bold green",
    "skipped": "dim",
    "unknown": "bold magenta",
}


def render_details(outcome: Outcome) -> RenderableType:
    return Group(*_details(outcome))


def render_conclusion(outcome: Outcome) -> Text:
    """One line, which scripts can take from the end of the output."""
    word = "COULD NOT CHECK" if outcome.status == "unknown" else outcome.status.upper()
    simulated = " (simulated GPUs)" if outcome.simulated else ""
    return Text.assemble((f"{word}{simulated}: ", _STYLES[outcome.status]), plain(outcome.summary))


def _details(outcome: Outcome) -> Iterator[RenderableType]:
    if outcome.window_seconds is None:
        return
    source = "this node, read directly" if outcome.source == "local" else outcome.source
    yield plain(f"The last {amount(outcome.window_seconds)} s of {source}", "bold")
    yield ""
    for check in outcome.checks:
        row = Table.grid(Column(width=10), Column(width=11), Column(overflow="fold"))
        row.add_row(
            Text(check.status, _STYLES[check.status]),
            plain(check.name, "bold"),
            plain(check.detail, "dim" if check.status == "skipped" else ""),
        )
        yield row
        steps: dict[str, list[Finding]] = {}
        for finding in outcome.findings:
            if finding.check == check.name:
                steps.setdefault(finding.next_step, []).append(finding)
        for next_step, findings in steps.items():
            yield from _findings(findings, next_step)
    yield ""
    reasons: dict[str, list[str]] = {}
    for each in outcome.not_judged:
        reasons.setdefault(each.reason, []).append(each.alert)
    if reasons:
        yield Text("This does not judge:", "bold")
        for reason, alerts in reasons.items():
            yield Padding.indent(plain(f"{', '.join(alerts)}: {reason}", "dim"), 2)
        yield ""
    for verdict in outcome.pipelines:
        yield render_verdict(verdict, with_job=True)
        yield ""
    yield from _recent_incidents(outcome)


def _recent_incidents(outcome: Outcome) -> Iterator[RenderableType]:
    """They come last, where they are seen first by someone who arrives after the trouble."""
    if outcome.journal is None:
        return
    days = f"the last {LATELY_DAYS} days"
    works = outcome.journal.status == "ok"
    if outcome.journal.detail:
        yield plain(outcome.journal.detail, "dim" if works else _STYLES["unknown"])
    if works and not outcome.incidents:
        yield Text(f"The journal has no incident of these checks from {days}.", "dim")
    if outcome.incidents:
        yield Text(f"The latest incidents, from {days}:", "bold")
    for incident in outcome.incidents:
        age = duration(max(1, round((outcome.timestamp or 0) - incident.started)))
        alert = plain(incident.alert, _STYLES[incident.severity])
        when = f" began {age} ago, at {moment(incident.started)}, and {how_long(incident)}."
        yield Padding.indent(Text.assemble(alert, when), 2)
        yield Padding.indent(plain(incident.summary), 4)
    if outcome.incidents:
        yield Text("  For their evidence, open the status page, or run: gpuvitals report node.html")
    yield ""


def _findings(findings: Sequence[Finding], next_step: str) -> Iterator[RenderableType]:
    for finding in findings:
        alert = plain(f"{finding.alert}: ", _STYLES[finding.severity])
        yield Padding.indent(Text.assemble(alert, plain(finding.summary)), 2)
    yield Padding.indent(Text.assemble(("Next: ", "bold"), plain(next_step)), 4)
    for runbook in dict.fromkeys(finding.runbook for finding in findings):
        # Never folded, so that it can be pasted.
        parts = ("    Runbook: ", "bold"), plain(runbook, "cyan")
        yield Text.assemble(*parts, no_wrap=True, overflow="ignore")
