"""Readings that are missing: for a limit, a full segment folder or a collector that fails."""

from collections.abc import Iterator

from gpuvitals.catalog import NVML_COLLECTORS, driver, exporter, pipelines
from gpuvitals.catalog.alerts.node import GPUVITALS_COLLECTOR_FAILING, PIPELINE_CANNOT_REPORT
from gpuvitals.catalog.alerts.pipeline import PIPELINE_OVER_LIMIT
from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.diagnosis.findings.context import Context
from gpuvitals.diagnosis.report import Finding
from gpuvitals.diagnosis.words import amount, count, last, percent, pipeline_title
from gpuvitals.segment import subjects

_LIMITS = {
    "pipeline": subjects.KINDS[subjects.PIPELINE].limit,
    "stage": subjects.KINDS[subjects.STAGE].limit,
    "queue": subjects.KINDS[subjects.QUEUE].limit,
}
KEEPS_FAILING_SECONDS = 30


def find_gaps(context: Context) -> Iterator[Finding]:
    for labels, held in context.now.rows(pipelines.PIPELINE_OVER_LIMIT):
        if not held:
            continue
        title, kind = pipeline_title(labels["pipeline"], labels["variant"]), labels["kind"]
        culprit = "is one of too many" if kind == "pipeline" else f"has {count(held, kind)}"
        yield context.finding(
            PIPELINE_OVER_LIMIT,
            f"{title} {culprit}. {labels['owner']} is over the limit of {amount(_LIMITS[kind])} "
            f"{kind}s, so more are left out.",
            f"Give its {kind}s fixed names, with no id or file name in them, and restart it.",
            sure=True,
            **labels,
        )
    unable = [
        PipelineLabels._make(key) for key, _ in context.raised(pipelines.PIPELINE_UNABLE_TO_REPORT)
    ]
    for pipeline in unable:
        title = pipeline_title(pipeline.pipeline, pipeline.variant)
        summary = f"{title} is unable to report: the segment folder has no room."
        yield context.finding(PIPELINE_CANNOT_REPORT, summary, **pipeline._asdict())
    if not unable and context.now.value(pipelines.SEGMENT_FOLDER_FULL):
        summary = "The segment folder is full, so a program that starts now is unable to report."
        yield context.finding(
            PIPELINE_CANNOT_REPORT, summary, "Free some space there, or enlarge it."
        )


def find_failing_collectors(context: Context) -> Iterator[Finding]:
    limit, success = GPUVITALS_COLLECTOR_FAILING["failed_ratio"], exporter.COLLECTOR_SUCCESS
    for key in context.now.family(success):
        collector = success.label("collector", key)
        for window in context.windows(limit):
            if window.seconds < KEEPS_FAILING_SECONDS:
                continue
            # These all fail while NVML is down, which is a finding of its own.
            if collector in NVML_COLLECTORS and 0 in window.values(driver.NVML_UP, ()):
                continue
            failed = 1 - (window.mean(success, key) or 0)
            if failed > context.config[limit]:
                yield context.finding(
                    GPUVITALS_COLLECTOR_FAILING,
                    f"The {collector} collector failed for {percent(failed)} of "
                    f"{last(window.seconds)}, so a fault in what it reads would be missed.",
                    collector=collector,
                )
                break
