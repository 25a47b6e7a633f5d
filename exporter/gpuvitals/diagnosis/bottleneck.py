"""Which stage limits a pipeline, by the stages' timers. A stage's name plays no part.

- A stage is saturated when its workers are busy for `SATURATION` of the time. With a backlog before
  it, and for a loop or stages that take turns, `_BETWEEN_BLOCKS` less is enough.
- Of several saturated stages, the one with a backlog before it and room behind it is the
  bottleneck. The stages that it holds back are not.
- Stages that take turns on one thread saturate together, and the slowest is named.
- If a stage takes most of a request or of a pool's task, that stage is named, and the advice is
  about the workers around it.

`sampled_limits` finds the limits that only the stack samples show.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from gpuvitals.catalog import pipelines
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.catalog.alerts.job import GPU_STARVED
from gpuvitals.diagnosis import load
from gpuvitals.diagnosis.load import OUTER_ROLES, QueueLoad, StageLoad, measure_program
from gpuvitals.diagnosis.profile import Profile
from gpuvitals.diagnosis.report import LoaderView
from gpuvitals.diagnosis.window import Window

SATURATION = GPU_STARVED["saturation_ratio"]
_BETWEEN_BLOCKS = 0.05
"""A thread that never rests still spends up to this share of its time between timed blocks."""
_SAMPLING_ERROR = 0.15
PREFETCH_WAIT = 0.2
"""A loop that waits this much for batches that busy workers prepare is limited by them."""
_NEARLY_AS_LONG = 0.7
WORKERS_BUSY = 0.7
GIL_TAKEN = 0.6
"""From this share of probes that find it taken, a program's work is done under the GIL."""
_MOST_READERS = 16
"""Only this many of the stages that read a queue, the busiest, are tried for turns. Each try visits
every stage, so this keeps the cost linear.
"""


class Bottleneck(NamedTuple):
    stage: StageLoad
    """The stage that the verdict names."""
    worker: StageLoad
    """The stage that has the workers: the same, the one around it, or the one behind a loader."""
    turns: tuple[StageLoad, ...] = ()
    """All the stages that take turns on its threads, if it shares them."""
    limit: Literal["workers", "gil", "lock", "event loop"] = "workers"
    """What has no time to spare."""
    loader: LoaderView | None = None


def nearly_saturated(config: AlertConfig) -> float:
    """The share that is enough where there is other evidence: a backlog, a loop, or turns."""
    return config[SATURATION] - _BETWEEN_BLOCKS


def find_bottleneck(
    window: Window, stages: Sequence[StageLoad], profile: Profile, config: AlertConfig
) -> Bottleneck | None:
    """Finds the saturated stage, or the part that limits a loop over a loader.

    In a loop, the checkpoint or the untimed code is named if together they take longer than the
    wait for the loader, and `_NEARLY_AS_LONG` as the steps. Otherwise the loader is named if the
    loop mostly waits for it, or waits `PREFETCH_WAIT` of the time for busy workers. Otherwise it is
    the step, or a stage inside the step that takes most of its time.
    """
    outer = [
        stage for stage in stages if stage.role in OUTER_ROLES and (stage.items or stage.backlog)
    ]
    work = [s for s in stages if s.role == "work" and not profile.is_inside(s, outer)]
    elsewhere = max(_saturated(window, [*outer, *work], config), key=_bottleneck_rank, default=None)
    if elsewhere:
        elsewhere = elsewhere._replace(stage=profile.innermost(elsewhere.stage, stages))

    loop = [stage for stage in stages if stage.role in ("loader", "step", "checkpoint")]
    loader, step = _busiest(loop, "loader"), _busiest(loop, "step")
    if not (loader or step):
        return elsewhere
    timed = sum(stage.saturation for stage in loop)
    # Untimed work on other threads is no part of the loop.
    rest = profile.on_full_threads(profile.untimed_stage(), load.loops(stages), most=1 - timed)
    if timed + max(rest.saturation - _BETWEEN_BLOCKS, 0) < nearly_saturated(config) - min(
        rest.saturation, _SAMPLING_ERROR
    ):
        return elsewhere
    turns = (*loop, rest) if rest.saturation > _BETWEEN_BLOCKS else tuple(loop)
    pauses = [stage for stage in turns if stage.role in ("checkpoint", "untimed")]
    paused = sum(stage.saturation for stage in pauses)
    # The steps are what the loop is for, so pauses that take nearly as long are the thing to cut.
    if paused > max(
        _NEARLY_AS_LONG * (step.saturation if step else 0), loader.saturation if loader else 0
    ):
        longest = max(pauses, key=lambda stage: stage.saturation)
        return Bottleneck(longest, longest, turns)

    if loader:
        views = load.measure_loaders(window, loader.labels[:3], load.loops(stages))
        slowest = max(views, key=lambda view: view.waited, default=None)
        producers = {queue.producer for queue in loader.inputs}
        feeder = _busiest([stage for stage in stages if stage.name in producers])
        if slowest and not slowest.workers:
            feeder = None
        falls_behind = (
            feeder
            and loader.saturation >= PREFETCH_WAIT
            and workers_are_busy(feeder, slowest, loader)
        )
        if not step or falls_behind or loader.saturation > step.saturation:
            if feeder:
                # Behind a queue of ordinary stages, the wait is only a symptom.
                found = Bottleneck(loader, feeder, turns, loader=slowest)
                return found if feeder.role == "fetch" else elsewhere
            asleep = loader.split is not None and loader.split.off_cpu >= 0.5
            found = Bottleneck(loader, loader, turns, loader=slowest)
            return elsewhere if elsewhere and asleep else found

    assert step is not None
    inner = _inside_the_body(step, stages)
    if inner and inner.devices:
        return Bottleneck(inner, inner)
    return Bottleneck(inner or step, step, turns)


def workers_are_busy(feeder: StageLoad, view: LoaderView | None, loader: StageLoad) -> bool:
    """Counts only the time in which their own loader is read. Other loaders' workers rest then."""
    if view is None:
        return feeder.saturation >= WORKERS_BUSY
    workers = view.workers * (loader.workers or 1)
    return feeder.busy >= WORKERS_BUSY * workers * (view.waited + view.stepped)


def _inside_the_body(step: StageLoad, stages: Sequence[StageLoad]) -> StageLoad | None:
    """A stage that takes most of a loop's body is a more precise answer than the body."""
    if step.devices:
        return None
    work = [stage for stage in stages if stage.role == "work" and not stage.inputs]
    if on_gpu := _busiest([s for s in work if s.devices and s.busy >= step.busy / 2]):
        return on_gpu
    # The stage may run outside the body: in a loader's workers, or to fill a queue.
    if any(stage.role == "fetch" for stage in stages):
        return None
    return _busiest([s for s in work if not s.outputs and 0.7 * step.busy < s.busy <= step.busy])


def find_gil_holder(
    window: Window, stages: Sequence[StageLoad], config: AlertConfig
) -> Bottleneck | None:
    """The stage that runs the most, in a program whose GIL has no time to spare.

    No stage need look saturated then: threads also wait for the GIL between their timed blocks,
    and a stage that sleeps often is slowed far more than the one that holds it.
    """
    if not stages:
        return None
    # The time of a stage that runs inside a pool's task is in the task's too.
    stages = [stage for stage in stages if stage.role in OUTER_ROLES] or stages
    holder = max(stages, key=lambda stage: stage.running)
    program = measure_program(window, holder)
    peers = [stage for stage in stages if stage.programs == holder.programs]
    cpu = sum(stage.busy * stage.split.cpu for stage in peers if stage.split)
    # Well over a core for each process: most of the work releases the GIL.
    if program.gil_taken < GIL_TAKEN or cpu > 1.3 * program.processes:
        return None
    threaded = (holder.workers or 0) > program.processes
    working = max(1, program.processes - 1)  # One process may only supervise the others.
    enough = 0.7 if threaded else nearly_saturated(config)
    if sum(stage.running for stage in peers) < enough * working:
        return None
    return Bottleneck(holder, holder, limit="gil")


def _busiest(stages: Sequence[StageLoad], role: str | None = None) -> StageLoad | None:
    chosen = (stage for stage in stages if role in (None, stage.role))
    return max(chosen, key=lambda stage: stage.saturation, default=None)


def _saturated(
    window: Window, stages: Sequence[StageLoad], config: AlertConfig
) -> Iterator[Bottleneck]:
    saturated, nearly = config[SATURATION], nearly_saturated(config)
    for stage in stages:
        backlog = None if stage.held_back else stage.backlog
        if stage.workers:
            if stage.saturation >= (nearly if backlog else saturated):
                yield Bottleneck(stage, stage)
        # With no worker count, the only evidence is a backlog and hardly any wait for input.
        elif backlog and stage.busy >= nearly and backlog.get_blocked < 0.1:
            yield Bottleneck(stage, stage)
    for turns in _possible_turns(stages):
        total = sum(stage.saturation for stage in turns)
        if nearly <= total <= 1.1 and _never_overlap(window, turns):
            slowest = max(turns, key=lambda stage: stage.saturation)
            if slowest.saturation < saturated:
                yield Bottleneck(slowest, slowest, turns)


def _bottleneck_rank(candidate: Bottleneck) -> tuple[bool, bool, float]:
    """The true bottleneck has a backlog before it, and room in the queue after it."""
    stages = candidate.turns or (candidate.stage,)
    return (
        not any(stage.held_back for stage in stages),
        any(stage.backlog for stage in stages),
        sum(stage.saturation for stage in stages),
    )


def _possible_turns(stages: Sequence[StageLoad]) -> Iterator[tuple[StageLoad, ...]]:
    """Sets of stages that the same threads may run: at most one of them reads a queue.

    Turns are inferred, since the exporter does not know which thread runs which stage. The stages
    must have as many workers and no queue between them. `_saturated` also requires shares that add
    up to about 1, and hardly any overlap in the readings.
    """
    pools: dict[object, list[StageLoad]] = {}
    for stage in stages:
        if stage.workers and stage.busy and stage.role == "work":
            pools.setdefault((stage.programs, stage.workers), []).append(stage)
    readers: list[tuple[StageLoad, list[StageLoad]]] = []
    for pool in pools.values():
        free = [stage for stage in pool if not stage.inputs]
        if len(free) > 1:
            yield tuple(free)
        if free:
            readers += [(stage, free) for stage in pool if stage.inputs]
    inputs = {stage.name: stage.inputs for stage in stages}
    for head, free in heapq.nlargest(_MOST_READERS, readers, key=lambda each: each[0].saturation):
        upstream = upstream_of(head, inputs)
        if followers := [stage for stage in free if stage.name not in upstream]:
            yield (head, *followers)


def upstream_of(stage: StageLoad, inputs: Mapping[str, Sequence[QueueLoad]]) -> set[str]:
    """The names of the stages that feed it, through any number of queues."""
    names: set[str] = set()
    queues = stage.inputs
    while new := {queue.producer for queue in queues} - names:
        names |= new
        queues = [queue for name in new for queue in inputs.get(name, ())]
    return names


def _never_overlap(window: Window, stages: Sequence[StageLoad]) -> bool:
    """Stages on threads of their own are sometimes at work together; stages in turn never are."""
    overlaps = sum(
        sum(frame.family(pipelines.STAGE_IN_FLIGHT).get(stage.labels, 0) for stage in stages)
        > (stages[0].workers or 0)
        for frame in window.frames
    )
    # A reading may catch one thread in the stage that it leaves and in the one that it enters.
    return overlaps <= len(window.frames) // 10
