"""Stages that fail or have stopped."""

from collections.abc import Iterator, Sequence

from gpuvitals.catalog import pipelines
from gpuvitals.catalog.alerts.pipeline import PIPELINE_STALLED, STAGE_ERRORS_HIGH
from gpuvitals.catalog.labels import PipelineLabels, StageLabels
from gpuvitals.diagnosis.findings.context import Context, Doubt
from gpuvitals.diagnosis.report import Finding, Verdict
from gpuvitals.diagnosis.stalls import Stall
from gpuvitals.diagnosis.words import amount, last, listing, pipeline_title

_STATES = {
    "stalled": "is stalled",
    "clear": "has no bottleneck",
    "idle": "is idle",
    "unknown": "has no verdict",
    "cpu": "is CPU-bound",
    "io": "is I/O-bound",
    "gpu": "is GPU-bound",
    "memory": "waits for swap",
    "contention": "suffers contention",
}


def running(context: Context) -> list[Verdict]:
    processes = context.now.family(pipelines.PIPELINE_PROCESSES)
    return [verdict for verdict in context.verdicts if processes.get(verdict.key)]


def next_step_from(verdict: Verdict) -> str:
    """The next step for a finding whose cause is the pipeline's bottleneck or its tail."""
    if verdict.bottleneck or verdict.state == "stalled":
        return f"{verdict.summary} {verdict.advice}"
    if verdict.tail:
        return f"{verdict.tail.summary} {verdict.tail.advice}"
    return (
        "No stage is known to be saturated, and no slow item has been kept lately. Times given to "
        "observe() have none, and nor do those of an older client."
    )


def find_failing(context: Context) -> Iterator[Finding]:
    ratio, fewest = STAGE_ERRORS_HIGH["error_ratio"], context.config[STAGE_ERRORS_HIGH["errors"]]
    for key, _ in context.raised(pipelines.STAGE_ERRORS):
        stage = StageLabels._make(key)
        if not context.now.value(
            pipelines.PIPELINE_PROCESSES, stage.owner, stage.pipeline, stage.variant
        ):
            continue
        for window in context.windows(ratio):
            errors = window.gained(pipelines.STAGE_ERRORS, stage)
            items = window.gained(pipelines.STAGE_ITEMS, stage)
            if errors >= fewest and errors > context.config[ratio] * items:
                yield context.finding(
                    STAGE_ERRORS_HIGH,
                    f"{_name(stage)} raised on {amount(errors)} of its {amount(items)} items in "
                    f"{last(window.seconds)}.",
                    **stage._asdict(),
                )
                break


def find_stalled(context: Context) -> Iterator[Finding]:
    of_ranks = {rank.labels[:3] for rank in context.stalled_ranks()}
    for stall in context.stalls:
        if stall.stage[:3] in of_ranks:
            continue
        if stall.outlasted_wait or (stall.worker_died and not stall.too_early):
            sure = stall.outlasted_wait and not stall.others_may_serve
            labels = stall.stage._asdict()
            yield context.finding(PIPELINE_STALLED, _say(stall), stall.advice, sure=sure, **labels)


def doubt(context: Context) -> Doubt | None:
    stall = next((stall for stall in context.stalls if stall.too_early), None)
    return stall and Doubt(f"{_say(stall)} It is too early to call that a stall.", too_early=True)


def _name(stage: StageLabels) -> str:
    return f"Stage {stage.stage} of {pipeline_title(stage.pipeline, stage.variant)}"


def _say(stall: Stall) -> str:
    return f"In {pipeline_title(stall.stage.pipeline, stall.stage.variant)}, {stall.summary}"


def trouble_first(verdicts: Sequence[Verdict], findings: Sequence[Finding]) -> list[Verdict]:
    """A check's line has room for a few pipelines, and those seem to be what it failed for."""
    troubled = {tuple(map(each.labels.get, PipelineLabels._fields)) for each in findings}

    def place(verdict: Verdict) -> tuple[bool, ...]:
        return verdict.state != "stalled", verdict.key not in troubled, verdict.state == "idle"

    return sorted(verdicts, key=place)


def describe_pipelines(context: Context) -> str | None:
    if not context.verdicts:
        return None
    lines = [f"{each.title} {_state(each)}" for each in context.verdicts]
    return f"{listing(lines, 3)}."


def _state(verdict: Verdict) -> str:
    tail = verdict.tail
    if verdict.rank is not None:
        return (
            f"{'is stalled by' if verdict.state == 'stalled' else 'waits for'} rank {verdict.rank}"
        )
    if verdict.state in ("clear", "unknown") and tail and tail.cause != "unknown":
        return f"has slow items ({tail.cause})"
    return _STATES[verdict.bound or verdict.state]
