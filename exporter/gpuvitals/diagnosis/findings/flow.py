"""Pipelines that are late, failing or stuck, and GPUs that wait for them."""

from collections.abc import Iterator

from gpuvitals.catalog import gpu, pipelines
from gpuvitals.diagnosis import thresholds
from gpuvitals.diagnosis.findings.readings import Readings, finding, gpu_finding
from gpuvitals.diagnosis.findings.reporting import find_gaps
from gpuvitals.diagnosis.report import Finding, Severity, StageView, Verdict
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import amount, duration, listing, percent
from gpuvitals.snapshot import Labels

STUCK_SECONDS = 900
"""As long as the rules wait. Anything shorter may be a checkpoint."""
SUSPECT_SECONDS = 20

_STAGE = "Stage", pipelines.STAGE_ITEMS, pipelines.STAGE_OVER_OBJECTIVE
_PIPELINE = "Pipeline", pipelines.PIPELINE_ITEMS, pipelines.PIPELINE_OVER_OBJECTIVE
_STATES = {
    "clear": "has no bottleneck",
    "idle": "is idle",
    "unknown": "has no verdict",
    "cpu": "is CPU-bound",
    "io": "is I/O-bound",
    "gpu": "is GPU-bound",
    "memory": "waits for swap",
    "contention": "suffers contention",
}


def find_slow(readings: Readings) -> Iterator[Finding]:
    yield from _hung(readings)
    for verdict in readings.verdicts:
        if not readings.now.value(pipelines.PIPELINE_PROCESSES, *verdict.key):
            continue
        late = [each for part in (None, *verdict.stages) for each in _late(readings, verdict, part)]
        yield from late
        if late:
            yield from _full_queues(readings, verdict)
        may_wait = _with_reason_to_wait(readings, verdict)
        for stage in verdict.stages:
            yield from _failing(readings, verdict, stage)
            if stage.stage not in may_wait:
                yield from _stalled(readings, verdict, stage)
        for uuid in verdict.starved_gpus:
            yield finding(
                "warning",
                "GpuStarved",
                f"{readings.gpu_name(uuid)} idles while {verdict.title} waits for "
                f"{verdict.bottleneck}.",
                _next_step(verdict),
                **_labels(verdict, uuid=uuid),
            )
    yield from find_gaps(readings)


def _next_step(verdict: Verdict) -> str:
    if verdict.bottleneck:
        return f"Start with the bottleneck, {verdict.bottleneck}: its verdict says what to do."
    return "No stage is known to be saturated: look for slow inputs, bursts or a slow dependency."


def _labels(verdict: Verdict, **more: str) -> dict[str, str]:
    return dict(zip(pipelines.PIPELINE, verdict.key, strict=True), **more)


def _late(readings: Readings, verdict: Verdict, stage: StageView | None) -> Iterator[Finding]:
    kind, items, over = _STAGE if stage else _PIPELINE
    key = (*verdict.key, stage.stage) if stage else verdict.key
    if (readings.now.value(items, *key) or 0) < thresholds.FEWEST_TIMED_ITEMS:
        return
    part = stage or verdict
    for objective, seconds in part.objectives.items():
        late = readings.minute.gained(over, (*key, objective))
        share = late / max(readings.minute.gained(items, key), late, 1)
        if late >= thresholds.FEWEST_LATE_ITEMS and share > thresholds.OVER_OBJECTIVE[objective]:
            subject = f"Stage {stage.stage} of {verdict.title}" if stage else verdict.title
            tail = part.latency and duration(getattr(part.latency, objective))
            yield finding(
                "critical",
                f"{kind}{objective.upper()}LatencyHigh",
                f"{subject} misses its {objective} objective of {duration(seconds)} with "
                f"{percent(share)} of its items{f'; the {objective} is {tail}' if tail else ''}.",
                _next_step(verdict),
                **_labels(verdict, stage=stage.stage if stage else "", objective=objective),
            )


def _full_queues(readings: Readings, verdict: Verdict) -> Iterator[Finding]:
    for queue in verdict.queues:
        depth = readings.minute.mean(pipelines.QUEUE_DEPTH, (*verdict.key, queue.queue))
        if depth and queue.capacity and depth / queue.capacity > thresholds.QUEUE_FULL:
            yield finding(
                "warning",
                "QueueSaturated",
                f"Queue {queue.queue} of {verdict.title} is {percent(depth / queue.capacity)} "
                "full, and each item waits behind the rest.",
                "Speed up the stage after the last full queue, or shed load. A longer queue only "
                "adds latency.",
                **_labels(verdict, queue=queue.queue),
            )


def _failing(readings: Readings, verdict: Verdict, stage: StageView) -> Iterator[Finding]:
    items = readings.minute.gained(pipelines.STAGE_ITEMS, (*verdict.key, stage.stage))
    if stage.errors >= thresholds.FEWEST_ERRORS and stage.errors > thresholds.ERROR_SHARE * items:
        yield finding(
            "warning",
            "StageErrorsHigh",
            f"Stage {stage.stage} of {verdict.title} raised on {amount(stage.errors)} of its "
            f"last {amount(items)} items.",
            "The exceptions are in the program's log.",
            **_labels(verdict, stage=stage.stage),
        )


def _with_reason_to_wait(readings: Readings, verdict: Verdict) -> set[str | None]:
    """The stages in which an old item is no stall of their own."""
    names = {
        queue.producer
        for queue in verdict.queues
        if (readings.minute.rate(pipelines.QUEUE_PUT_BLOCKED, (*verdict.key, queue.queue)) or 0)
        > thresholds.HELD_BACK
    }
    # A loop's body holds its pauses, such as a validation pass in other stages.
    if any(stage.latency for stage in verdict.stages):
        names.update(stage.stage for stage in verdict.stages if stage.role == "step")
    return names


def _stalled(readings: Readings, verdict: Verdict, stage: StageView) -> Iterator[Finding]:
    now, key = readings.now, (*verdict.key, stage.stage)
    age = now.value(pipelines.STAGE_OLDEST_IN_FLIGHT, *key) or 0
    if age < STUCK_SECONDS or stage.latency:
        return
    busy, in_flight, items = (
        now.value(metric, *key) or 0
        for metric in (pipelines.STAGE_BUSY, pipelines.STAGE_IN_FLIGHT, pipelines.STAGE_ITEMS)
    )
    mean = (busy - age * in_flight) / items if items else 0
    if age < thresholds.STALL_FACTOR * max(stage.objectives.values(), default=mean):
        return
    yield finding(
        "critical",
        "PipelineStalled",
        f"Stage {stage.stage} of {verdict.title} has held an item for {duration(age)}, and "
        "finishes none.",
        "Take a stack dump (py-spy dump), then restart it.",
        **_labels(verdict, stage=stage.stage),
    )


def _hung(readings: Readings) -> Iterator[Finding]:
    recent = readings.minute.latest(SUSPECT_SECONDS)
    if recent.seconds < SUSPECT_SECONDS:
        return
    progressing = {
        uuid
        for *stage, uuid, _ in readings.now.family(pipelines.STAGE_GPU_INFO)
        if recent.increase(pipelines.STAGE_ITEMS, tuple(stage))
    }
    long = readings.half_hour.latest(STUCK_SECONDS)
    for device in readings.gpus():
        if device[1] in progressing or not _spins(recent, device):
            continue
        certain = long.seconds >= STUCK_SECONDS and _spins(long, device)
        severity: Severity = "critical" if certain else "warning"
        yield gpu_finding(
            severity,
            "GpuJobHung",
            device,
            "looks fully busy at low power, with no memory traffic and no progress, as in a "
            "collective deadlock",
            "Dump every rank's stack, then restart the job."
            + ("" if certain else " But a wait for a checkpoint looks the same: see if it lasts."),
        )


def _spins(window: Window, device: Labels) -> bool:
    power, traffic = (window.mean(metric, device) for metric in (gpu.POWER, gpu.MEMORY_UTILIZATION))
    limit = window.now.value(gpu.POWER_LIMIT, *device)
    if power is None or traffic is None or not limit:
        return False
    return (
        (window.rate(gpu.BUSY, device) or 0) > thresholds.HUNG_BUSY
        and power / limit < thresholds.HUNG_POWER
        and traffic < thresholds.HUNG_MEMORY_TRAFFIC
    )


def describe_pipelines(readings: Readings) -> str | None:
    if not readings.verdicts:
        return None
    lines = [f"{each.title} {_STATES[each.bound or each.state]}" for each in readings.verdicts]
    return f"{listing(lines, 3)}."
