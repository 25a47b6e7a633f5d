"""A pipeline's verdict: its bottleneck, what bounds it, the evidence, and advice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuvitals.catalog import pipelines
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.catalog.alerts.job import GPU_STARVED
from gpuvitals.catalog.labels import PipelineLabels, StageLabels
from gpuvitals.diagnosis import load
from gpuvitals.diagnosis.bottleneck import Bottleneck, find_bottleneck, find_gil_holder
from gpuvitals.diagnosis.bound import Cause, find_cause
from gpuvitals.diagnosis.case import Case
from gpuvitals.diagnosis.load import StageLoad
from gpuvitals.diagnosis.profile import ON_THREADS, Profile
from gpuvitals.diagnosis.report import UNTIMED, State, Verdict
from gpuvitals.diagnosis.room import find_room
from gpuvitals.diagnosis.sampled_limits import find_lock, find_sampled_limit
from gpuvitals.diagnosis.stalls import Stall
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import amount, count, duration, listing, percent
from gpuvitals.snapshot import Labels

FEWEST_SECONDS = 1.9
FEWEST_ITEMS = 3
_A_PHASE = 0.15
"""A job that saves or runs untimed code for this share of the time has phases."""
_UNTIMED_SECONDS = 4.0
"""A live program's work outside every stage may be its start-up, until it has gone on this long."""


def window_for(pipeline: PipelineLabels, recent: Window, minute: Window) -> Window:
    """The last few seconds, so that a verdict follows a change; the minute, if items are rare.

    The last few seconds are about 6. The minute is used if fewer than `FEWEST_ITEMS` finished in
    them, or if a training job has phases such as validation and checkpoints. Start-up is left out.
    """
    recent = recent.since_first(pipelines.PIPELINE_PROCESSES, pipeline)
    recent = after_start_up(recent, pipeline)
    minute = after_start_up(minute.since_first(pipelines.PIPELINE_PROCESSES, pipeline), pipeline)
    stages = recent.under(pipelines.STAGE_ITEMS, pipeline)
    items = max((recent.increase(pipelines.STAGE_ITEMS, s) or 0 for s in stages), default=0)
    if items and _has_phases(minute, pipeline):
        return minute
    if items >= FEWEST_ITEMS or _oldest_item(recent, stages) >= recent.seconds:
        return recent
    if not any(recent.increase(pipelines.STAGE_BUSY, stage) for stage in stages):
        return recent
    return minute


def _has_phases(minute: Window, pipeline: PipelineLabels) -> bool:
    """A few seconds of a job that also validates or saves would show only one of its phases."""
    loaders = minute.under(pipelines.LOADER_BATCHES, pipeline)
    read = sum(bool(minute.gained(pipelines.LOADER_BATCHES, loader)) for loader in loaders)
    if read != 1:
        return read > 1
    saving = minute.rate(pipelines.STAGE_BUSY, (*pipeline, "checkpoint")) or 0.0
    return saving + Profile(minute, pipeline).total(UNTIMED, *ON_THREADS).flat_out >= _A_PHASE


def after_start_up(window: Window, pipeline: Labels) -> Window:
    """From when a stage first ran. A loop's start-up lasts until its first step has ended."""
    info = pipelines.STAGE_INFO
    keys = window.under(info, pipeline)
    steps = [info.pick(StageLabels, key) for key in keys if info.label("role", key) == "step"]
    if steps:
        return window.since(
            lambda frame: any(frame.value(pipelines.STAGE_ITEMS, *s) for s in steps)
        )
    # A program may declare its stages long before it uses them, and load a model in between.
    stages = window.under(pipelines.STAGE_BUSY, pipeline)
    declared = window.since(lambda frame: any(key in frame.family(info) for key in keys))
    return declared.since(lambda frame: any(frame.value(pipelines.STAGE_BUSY, *s) for s in stages))


def _oldest_item(window: Window, stages: Sequence[Labels]) -> float:
    ages = window.now.family(pipelines.STAGE_OLDEST_IN_FLIGHT)
    return max((ages.get(stage, 0.0) for stage in stages), default=0.0)


def judge(
    window: Window,
    pipeline: PipelineLabels,
    config: AlertConfig,
    stall: Stall | None = None,
    minute: Window | None = None,
) -> Verdict:
    """A live verdict has the last `minute`. One on a whole run has none."""
    measured = load.measure_stages(window, pipeline, config)
    profile = Profile(window, pipeline, minute and after_start_up(minute, pipeline))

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
            job=profile.job or None,
            untimed=profile.untimed_share(measured),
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
    stages = [profile.refined(stage) for stage in measured]
    lately = f"in the last {amount(window.seconds)} s"
    items = max((stage.items for stage in stages), default=0)
    # One or two items say nothing about a program whose work is nearly all in no stage.
    stray = (
        items < FEWEST_ITEMS
        and profile.shows_untimed_work
        and (profile.untimed_share(stages) or 0) > 0.8
    )
    timed = any(stage.busy or stage.items for stage in stages) and not stray
    if not timed and (waiting := _waiting_queue(window, pipeline, config)):
        return replace(
            verdict(
                "unknown",
                f"Items wait in {waiting}, and none has finished {lately}.",
                "That may be a pause, such as for validation or a checkpoint. See if it lasts.",
            ),
            code=profile.code(UNTIMED),
        )
    if not timed and not profile.shows_untimed_work:
        if stages or profile.sampled:
            return verdict("idle", f"Idle: no item {lately}.", "Nothing to do.")
        return verdict(
            "unknown", "Too little evidence: it has no stages.", "Time its steps with stage.time()."
        )

    oldest = _oldest_item(window, [stage.labels for stage in stages])
    if timed and _is_starting(window, stages):
        return verdict(
            "unknown",
            "Too little evidence: its first step has not ended.",
            "The first step includes start-up, such as compiling the model.",
        )
    if timed and items < FEWEST_ITEMS and oldest < max(window.seconds, 5):
        return verdict(
            "unknown",
            f"Too little evidence: {count(items, 'item')} in {amount(window.seconds)} s.",
            f"A verdict needs at least {FEWEST_ITEMS} items within a minute.",
        )
    # In a training job, work with no stage at work is a pause and never the bottleneck.
    in_training = any(stage.role == "step" for stage in stages)
    if not timed and (in_training or (minute and window.seconds < _UNTIMED_SECONDS)):
        return replace(
            verdict(
                "unknown",
                "Too little evidence: it works, but in no stage.",
                "That may be its start-up, or a pause such as for a checkpoint. See if it lasts.",
            ),
            code=profile.code(UNTIMED),
        )

    explained = _explain(window, stages, profile, config)
    if not explained:
        room = find_room(window, stages, profile, config)
        return replace(verdict(room.state, room.summary, room.advice), code=room.code)

    case, cause = explained
    bottleneck, name = case.bottleneck, case.bottleneck.stage.name
    evidence = (*_evidence(window, bottleneck, stages), *cause.evidence)
    if cause.bound is None:
        summary = f"Too little evidence: {name} is saturated, but {cause.reason}."
        return replace(verdict("unknown", summary, cause.advice, *evidence), code=case.code)

    summary, advice = f"{name} is the bottleneck: {cause.reason}.", cause.advice
    if oldest and not items and name != UNTIMED:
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
        code=case.code,
        forecast=cause.forecast,
    )


def _waiting_queue(window: Window, pipeline: PipelineLabels, config: AlertConfig) -> str | None:
    queues = load.measure_queues(window, pipeline, config)
    return next((q.name for q in queues if q.depth and (q.consumer or q.full)), None)


def _is_starting(window: Window, stages: Sequence[StageLoad]) -> bool:
    steps = [stage for stage in stages if stage.role == "step"]
    return bool(steps) and not any(window.last(pipelines.STAGE_ITEMS, s.labels) for s in steps)


def _explain(
    window: Window, stages: Sequence[StageLoad], profile: Profile, config: AlertConfig
) -> tuple[Case, Cause] | None:
    def explained(found: Bottleneck | None) -> tuple[Case, Cause] | None:
        case = found and Case(window, found, stages, profile, config)
        return (case, find_cause(case)) if case else None

    timed = find_bottleneck(window, stages, profile, config)
    found = explained(
        find_lock(stages, profile, timed) or timed or find_sampled_limit(window, stages, profile)
    )
    if not found or found[1].bound in ("io", None):
        holder = explained(find_gil_holder(window, stages, config))
        if holder and holder[1].bound != "io":
            return holder
    return found


def _evidence(window: Window, bottleneck: Bottleneck, stages: Sequence[StageLoad]) -> Iterator[str]:
    stage, worker, turns = bottleneck.stage, bottleneck.worker, bottleneck.turns
    if worker.role == "fetch":
        yield f"The loop waits for {stage.name} {percent(stage.saturation)} of the time."
    elif stage.name != worker.name != UNTIMED:
        yield f"{stage.name} runs inside {worker.name}, and takes most of its time."
    turns = tuple(turn for turn in turns if turn.saturation >= 0.02)
    if len(turns) > 1 and worker.role != "fetch":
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
    if queue := (stage if worker.role == "fetch" else worker).backlog:
        limit = f" of {amount(queue.capacity)}" if queue.capacity else ""
        state = "is full" if queue.full else "is growing" if queue.growing else "is never empty"
        depth = "" if queue.depth is None else f" ({amount(queue.depth)}{limit} on average)"
        yield f"The queue before it, {queue.name}, {state}{depth}."
    if held := [other.name for other in stages if other.held_back and other.name != worker.name]:
        yield f"It holds back {listing(held)}."


def _starved_gpus(
    window: Window, bottleneck: Bottleneck, stages: Sequence[StageLoad], config: AlertConfig
) -> Iterator[load.GpuLoad]:
    """Idle GPUs whose stage lacks input, rather than room for its output."""
    for stage in stages:
        if (
            stage.name in (bottleneck.stage.name, bottleneck.worker.name)
            or stage.held_back
            or stage.backlog
        ):
            continue
        for gpu in load.measure_gpus(window, stage, config):
            if gpu.utilization is not None and gpu.utilization < config[GPU_STARVED["busy_ratio"]]:
                yield gpu
