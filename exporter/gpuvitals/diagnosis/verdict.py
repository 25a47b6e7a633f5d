"""A pipeline's verdict: its bottleneck, what bounds it, the evidence, and advice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuvitals.catalog import pipelines
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.catalog.alerts.job import GPU_STARVED
from gpuvitals.catalog.labels import PipelineLabels
from gpuvitals.diagnosis import load
from gpuvitals.diagnosis.bottleneck import (
    Bottleneck,
    find_bottleneck,
    find_gil_holder,
    nearly_saturated,
)
from gpuvitals.diagnosis.bound import find_cause
from gpuvitals.diagnosis.load import StageLoad
from gpuvitals.diagnosis.report import State, Verdict
from gpuvitals.diagnosis.stalls import Stall
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import amount, count, duration, listing, percent
from gpuvitals.snapshot import Labels

FEWEST_SECONDS = 1.9
FEWEST_ITEMS = 3


def window_for(pipeline: Labels, recent: Window, minute: Window) -> Window:
    """The last few seconds, so that a verdict follows a change; the minute, if items are rare."""
    recent = recent.since_first(pipelines.PIPELINE_PROCESSES, pipeline)
    stages = recent.under(pipelines.STAGE_ITEMS, pipeline)
    items = max((recent.increase(pipelines.STAGE_ITEMS, s) or 0 for s in stages), default=0)
    if items >= FEWEST_ITEMS or _oldest_item(recent, stages) >= recent.seconds:
        return recent
    if not any(recent.increase(pipelines.STAGE_BUSY, stage) for stage in stages):
        return recent
    return minute.since_first(pipelines.PIPELINE_PROCESSES, pipeline)


def _oldest_item(window: Window, stages: Sequence[Labels]) -> float:
    ages = window.now.family(pipelines.STAGE_OLDEST_IN_FLIGHT)
    return max((ages.get(stage, 0.0) for stage in stages), default=0.0)


def judge(
    window: Window, pipeline: PipelineLabels, config: AlertConfig, stall: Stall | None = None
) -> Verdict:
    def verdict(state: State, summary: str, advice: str, *evidence: str) -> Verdict:
        return Verdict(
            owner=pipeline.owner,
            pipeline=pipeline.pipeline,
            variant=pipeline.variant,
            state=state,
            summary=summary,
            advice=advice,
            evidence=evidence,
            window_seconds=window.seconds,
        )

    if window.now.value(pipelines.PIPELINE_UNABLE_TO_REPORT, *pipeline):
        return verdict(
            "unknown",
            "It is running, but unable to report: the segment folder has no room.",
            "Free some space there. It counts in memory meanwhile, and then writes all of it.",
        )
    if any(window.values(pipelines.PIPELINE_UNABLE_TO_REPORT, pipeline)):
        # Its late counts arrived all at once, and would pass for a burst of work.
        return verdict(
            "unknown",
            "Too little evidence: it has only just been able to report again.",
            "A verdict needs a few seconds of steady load.",
        )
    if window.seconds < FEWEST_SECONDS:
        return verdict(
            "unknown",
            f"Too little evidence: {amount(window.seconds)} s of readings.",
            "A verdict needs a few seconds of steady load.",
        )
    if not any(window.values(pipelines.PIPELINE_PROCESSES, pipeline)[-2:]):
        return verdict("idle", "The job has ended.", "Nothing to do.")
    if stall:
        stalled = verdict("stalled", stall.summary, stall.advice)
        return replace(stalled, bottleneck=stall.stage.stage or None)
    stages = load.measure_stages(window, pipeline, config)
    if not stages:
        return verdict(
            "unknown", "Too little evidence: it has no stages.", "Time its steps with stage.time()."
        )
    if not any(stage.busy or stage.items for stage in stages):
        lately = f"in the last {amount(window.seconds)} s"
        queues = load.measure_queues(window, pipeline, config)
        for queue in (each for each in queues if each.depth and (each.consumer or each.full)):
            return verdict(
                "unknown",
                f"Items wait in {queue.name}, and none has finished {lately}.",
                "That may be a pause, such as for validation or a checkpoint. See if it lasts.",
            )
        return verdict("idle", f"Idle: no item {lately}.", "Nothing to do.")

    items = max(stage.items for stage in stages)
    oldest = _oldest_item(window, [stage.labels for stage in stages])
    if items < FEWEST_ITEMS and oldest < max(window.seconds, 5):
        return verdict(
            "unknown",
            f"Too little evidence: {count(items, 'item')} in {amount(window.seconds)} s.",
            f"A verdict needs at least {FEWEST_ITEMS} items within a minute.",
        )

    bottleneck = find_bottleneck(window, stages, config)
    cause = bottleneck and find_cause(window, bottleneck, stages, config)
    if (not cause or cause.bound in ("io", None)) and (
        holder := find_gil_holder(window, stages, config)
    ):
        bottleneck, cause = holder, find_cause(window, holder, stages, config)
    if not bottleneck or not cause:
        return verdict(*_unsaturated(stages, config), *_backlogs(stages))

    name = bottleneck.stage.name
    evidence = (*_evidence(window, bottleneck, stages), *cause.evidence)
    if cause.bound is None:
        summary = f"Too little evidence: {name} is saturated, but {cause.reason}."
        return verdict("unknown", summary, cause.advice, *evidence)

    summary, advice = f"{name} is the bottleneck: {cause.reason}.", cause.advice
    if not items:
        advice = (
            f"An item has been in progress for {duration(oldest)}, and none finishes. If that is "
            f"longer than usual, take a stack dump (py-spy dump). Otherwise: {advice}"
        )
    if starved := {gpu.uuid: gpu for gpu in _starved_gpus(window, bottleneck, stages, config)}:
        busiest = max(starved.values(), key=lambda gpu: gpu.utilization or 0)
        who = f"{busiest.name} is" if len(starved) == 1 else f"{len(starved)} GPUs are"
        advice += f" Meanwhile {who} starved, at {percent(busiest.utilization or 0)} busy."
    return replace(
        verdict("bottleneck", summary, advice, *evidence),
        bottleneck=name,
        bound=cause.bound,
        starved_gpus=tuple(starved),
    )


def _unsaturated(stages: Sequence[StageLoad], config: AlertConfig) -> tuple[State, str, str]:
    for stage in stages:
        if not stage.workers and stage.busy >= nearly_saturated(config):
            return (
                "unknown",
                f"Too little evidence: {stage.name} does not say how many workers it has.",
                f"It has {count(stage.busy, 'item')} in flight. Give it workers= to learn whether "
                "that is its limit.",
            )
    # A loader that waits for an idle queue is not at work.
    working = [stage for stage in stages if stage.role != "loader"] or stages
    busiest = max(working, key=lambda stage: stage.saturation)
    if not busiest.workers:
        return "clear", "No bottleneck.", "No stage keeps even one worker busy."
    return (
        "clear",
        "No bottleneck.",
        f"The busiest stage, {busiest.name}, is busy {percent(busiest.saturation)} on "
        f"{count(busiest.workers, 'worker')}.",
    )


def _backlogs(stages: Sequence[StageLoad]) -> Iterator[str]:
    for stage in stages:
        if stage.backlog and not stage.held_back and stage.role == "work":
            yield (
                f"Items wait in {stage.backlog.name}, yet {stage.name} is not saturated: its "
                "workers are paced, or spend their time outside the timed block."
            )


def _evidence(window: Window, bottleneck: Bottleneck, stages: Sequence[StageLoad]) -> Iterator[str]:
    stage, worker, turns, _ = bottleneck
    if stage is not worker:
        yield f"The loop waits for {stage.name} {percent(stage.saturation)} of the time."
    elif turns:
        shares = [f"{turn.name} {percent(turn.saturation)}" for turn in turns]
        yield f"These stages take turns on the same workers: {listing(shares)}."
    if worker.items:
        each = duration(worker.busy * window.seconds / worker.items)
        rate = count(worker.items / window.seconds, "item")
        yield f"{worker.name} finishes {rate} a second, and takes {each} for each."
    if split := worker.split:
        yield (
            f"Its time is {percent(split.cpu)} on a CPU, {percent(split.core_wait)} waiting for a "
            f"core and {percent(split.off_cpu)} asleep."
        )
    if queue := stage.backlog:
        limit = f" of {amount(queue.capacity)}" if queue.capacity else ""
        state = "is full" if queue.full else "is growing"
        depth = "" if queue.depth is None else f" ({amount(queue.depth)}{limit} on average)"
        yield f"The queue before it, {queue.name}, {state}{depth}."
    if held := [other.name for other in stages if other.held_back and other is not worker]:
        yield f"It holds back {listing(held)}."


def _starved_gpus(
    window: Window, bottleneck: Bottleneck, stages: Sequence[StageLoad], config: AlertConfig
) -> Iterator[load.GpuLoad]:
    """Idle GPUs whose stage lacks input, rather than room for its output."""
    for stage in stages:
        if stage is bottleneck.stage or stage.held_back or stage.backlog:
            continue
        for gpu in load.measure_gpus(window, stage, config):
            if gpu.utilization is not None and gpu.utilization < config[GPU_STARVED["busy_ratio"]]:
                yield gpu
