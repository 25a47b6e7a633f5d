"""Distributed jobs that have stopped."""

from collections.abc import Iterator

from gpuvitals.catalog.alerts.ranks import JOB_HUNG
from gpuvitals.diagnosis.findings.context import Context, Doubt
from gpuvitals.diagnosis.report import Finding
from gpuvitals.diagnosis.words import pipeline_title

_COMPARED_AFTER_SECONDS = 6.0


def find_hung_jobs(context: Context) -> Iterator[Finding]:
    for stall in context.job_stalls:
        if stall.paused:
            continue
        labels = stall.job.labels._asdict()
        if suspect := stall.suspect:
            labels |= {"rank": suspect.labels.rank, **suspect.card._asdict()}
        title = pipeline_title(labels["pipeline"], labels["variant"])
        # The ranks on other nodes may be at work, and only the alert sees those.
        sure = stall.pages and stall.job.is_whole
        summary = f"{title} has stalled: {stall.summary}"
        yield context.finding(JOB_HUNG, summary, stall.advice, sure=sure, **labels)


def doubt(context: Context) -> Doubt | None:
    """It keeps a `doctor` that has only just begun to watch waiting for the ranks' verdict."""
    several = (verdict for verdict in context.verdicts if len(verdict.ranks) > 1)
    unsure = next((verdict for verdict in several if verdict.state == "unknown"), None)
    if unsure and context.watched_seconds < _COMPARED_AFTER_SECONDS:
        return Doubt(f"It is too early to compare the ranks of {unsure.title}.", too_early=True)
    return None
