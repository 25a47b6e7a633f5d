"""Pipelines whose series are not whole, because of a limit or a full segment folder."""

from collections.abc import Iterator

from gpuvitals.catalog import pipelines
from gpuvitals.diagnosis.findings.readings import Readings, finding, named
from gpuvitals.diagnosis.report import Finding
from gpuvitals.diagnosis.words import amount, count, pipeline_title
from gpuvitals.segment import subjects

_LIMITS = {
    "pipeline": subjects.KINDS[subjects.PIPELINE].limit,
    "stage": subjects.KINDS[subjects.STAGE].limit,
    "queue": subjects.KINDS[subjects.QUEUE].limit,
}


def find_gaps(readings: Readings) -> Iterator[Finding]:
    for labels, held in readings.raised(pipelines.PIPELINE_OVER_LIMIT):
        owner, pipeline, variant, kind = labels
        title, limit = pipeline_title(pipeline, variant), amount(_LIMITS[kind])
        culprit = (
            f"{title} is one of too many"
            if kind == "pipeline"
            else f"{title} has {count(held, kind)}"
        )
        yield finding(
            "warning",
            "PipelineOverLimit",
            f"{culprit}. {owner} is over the limit of {limit} {kind}s, so more are left out.",
            f"Give its {kind}s fixed names, with no id or file name in them, and restart it.",
            **named(pipelines.PIPELINE_OVER_LIMIT, labels),
        )
    unable = [labels for labels, _ in readings.raised(pipelines.PIPELINE_UNABLE_TO_REPORT)]
    for labels in unable:
        yield finding(
            "warning",
            "PipelineCannotReport",
            f"{pipeline_title(*labels[1:])} is unable to report: the segment folder has no room.",
            "Free some space there before it ends. It counts in memory meanwhile.",
            **named(pipelines.PIPELINE_UNABLE_TO_REPORT, labels),
        )
    if not unable and readings.now.value(pipelines.SEGMENT_FOLDER_FULL):
        yield finding(
            "warning",
            "PipelineCannotReport",
            "The segment folder is full, so a program that starts now is unable to report.",
            "Free some space there, or enlarge it.",
        )
