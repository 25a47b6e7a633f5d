"""Stages that have work and finish none.

A stage that has stopped for good and one that has paused for a checkpoint mostly look the same. So
a stall is named within seconds, but is a finding only if its worker has died, or after a long time.

A stage has stalled once it has had a backlog and finished nothing for `STALL_SECONDS`, except that:

- A stage that only waits for room in its output is not named.
- An item in progress must also be several times as old as usual, by PipelineStalled's limit.
- A stage's first item may take any time, since it may load a model.
- Work on its GPU, or in a stage that does not feed it, makes it a pause, unless an item is stuck in
  it or its queue grows.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gpuvitals.catalog import gpu, pipelines
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.catalog.alerts.pipeline import PIPELINE_STALLED
from gpuvitals.catalog.labels import PipelineLabels, StageLabels
from gpuvitals.diagnosis import load, views
from gpuvitals.diagnosis.bottleneck import upstream_of
from gpuvitals.diagnosis.history import LongWindows
from gpuvitals.diagnosis.load import StageLoad
from gpuvitals.diagnosis.progress import Progress, StageProgress
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import count, duration

STALL_SECONDS = 20
"""A backlog with no progress for this long is a stall."""
_MOST_TRIES = 16
"""Only this many stages of a pipeline are tried for a pause, since each try visits every stage."""
_HELD_BACK = PIPELINE_STALLED["held_back_ratio"]
_MAY_BE_A_PAUSE = (
    "A pause for validation or a checkpoint looks the same. If this is none, take a stack dump "
    "(py-spy dump)."
)


class Stall(NamedTuple):
    stage: StageLabels
    """Its `stage` is empty for a queue that does not say what reads it."""
    summary: str
    advice: str
    worker_died: bool = False
    outlasted_wait: bool = False
    """PipelineStalled's condition holds, and has for as long as that alert waits."""
    others_may_serve: bool = False
    """All of its work is in queues that other nodes read too."""
    too_early: bool = False
    """It had stopped before we began to watch, too short a time ago to call it a stall."""


def find_stalls(
    pipeline: PipelineLabels,
    progress: Progress,
    recent: Window,
    long: LongWindows,
    config: AlertConfig,
) -> list[Stall]:
    """The surest first."""
    now = recent.now
    if not now.value(pipelines.PIPELINE_PROCESSES, *pipeline) or now.value(
        pipelines.PIPELINE_UNABLE_TO_REPORT, *pipeline
    ):
        return []
    halted = {}
    for key in recent.under(pipelines.STAGE_ITEMS, pipeline):
        state = progress.stages.get(key)
        if (
            state
            and state.work_since is not None
            and state.items == now.value(pipelines.STAGE_ITEMS, *key)
        ):
            halted_before_we_looked = state.items and not state.seen_to_finish
            if halted_before_we_looked or state.halted_seconds(now.monotonic) >= STALL_SECONDS:
                halted[key] = state
    if not halted:
        return []

    finder = _StallFinder(load.measure_stages(recent, pipeline, config), recent, long, config)
    stalls = [
        stall
        for stage in finder.stages
        if stage.labels in halted and (stall := finder.stall_of(stage, halted[stage.labels]))
    ]
    return sorted(stalls, key=lambda stall: (not stall.worker_died, not stall.outlasted_wait))


def find_unread_queues(
    pipeline: PipelineLabels, minute: Window, config: AlertConfig
) -> Iterator[Stall]:
    """Backlogs that no known stage reads, as when a worker has died before it declared its own.

    The whole pipeline must stand still. The minute's frames are sparse, so this can take up to 35
    s.
    """
    window = minute.since_first(pipelines.PIPELINE_PROCESSES, pipeline).latest(STALL_SECONDS)
    stages = window.under(pipelines.STAGE_ITEMS, pipeline)
    if (
        window.seconds < STALL_SECONDS
        or not window.now.value(pipelines.PIPELINE_PROCESSES, *pipeline)
        or any(window.gained(pipelines.STAGE_ITEMS, stage) for stage in stages)
    ):
        return
    names = {pipelines.STAGE_ITEMS.label("stage", key) for key in stages}
    for queue in load.measure_queues(window, pipeline, config):
        depths = set(window.values(pipelines.QUEUE_DEPTH, queue.labels))
        # Results that nobody has fetched yet are no backlog, unless they block their producer.
        awaited = queue.consumer or queue.put_blocked > config[_HELD_BACK]
        if queue.consumer not in names and awaited and queue.depth and len(depths) == 1:
            yield Stall(
                StageLabels(*pipeline, queue.consumer),
                f"{queue.consumer or 'Its reader'} has taken nothing from {queue.name} for "
                f"{duration(STALL_SECONDS)} or more, with {count(queue.depth, 'item')} waiting.",
                "No stage is known to read that queue: see if its reader has started, or died.",
            )


class _StallFinder:
    """Judges the stages of one pipeline."""

    def __init__(
        self, stages: Sequence[StageLoad], recent: Window, long: LongWindows, config: AlertConfig
    ) -> None:
        self.stages, self._recent, self._config = stages, recent, config
        self._now = recent.now
        self._rule_window = long[_HELD_BACK]
        self._wait = config.wait_seconds(PIPELINE_STALLED)
        self._worked_in_rule_window = self._works(self._rule_window, stages)
        self._in_loop_body = any(each.role == "step" and self._in_flight(each) for each in stages)
        self._loop_inputs = [q for each in stages if each.role == "loader" for q in each.inputs]
        self._tries = 0

    def stall_of(self, stage: StageLoad, state: StageProgress) -> Stall | None:
        if self._in_flight(stage) and not self._item_is_overdue(stage):
            return None
        # A pool's task may be a loop that runs for ever, and a request may be a long poll.
        if stage.role in load.OUTER_ROLES and not self._backlog(stage):
            return None
        now = self._now.monotonic
        seconds = state.halted_seconds(now)
        died = state.raised_last and self._has_no_worker_left(stage, state)
        assert state.work_since is not None
        rule_began = max(state.finished_at + _HELD_BACK.seconds, state.work_since)
        outlasted = now - rule_began >= self._wait and self._meets_the_rule(stage)
        if not outlasted and not self._neglects_its_backlog(stage, state, died=died):
            return None

        advice = PIPELINE_STALLED.rules[0].next_step if outlasted else _MAY_BE_A_PAUSE
        if died:
            advice = (
                "It raised an exception, and its workers have ended. See its log, and restart it."
            )
        backlog = self._backlog(stage)
        work = " and ".join(f"{count(depth, 'item')} waiting in {q.name}" for q, depth in backlog)
        return Stall(
            stage.labels,
            f"{stage.name} has finished nothing for {duration(max(round(seconds), 1))}, with "
            + (f"{work}." if work else "an item in progress."),
            advice,
            worker_died=died,
            outlasted_wait=outlasted,
            others_may_serve=not self._in_flight(stage) and all(q.watched for q, _ in backlog),
            too_early=seconds < STALL_SECONDS,
        )

    def _meets_the_rule(self, stage: StageLoad) -> bool:
        window = self._rule_window
        if self._held_back(window, stage):
            return False
        return not self._worked_in_rule_window or self._is_no_pause(window, stage)

    def _neglects_its_backlog(self, stage: StageLoad, state: StageProgress, *, died: bool) -> bool:
        if not self._backlog(stage) or stage.held_back or self._held_back(self._recent, stage):
            return False
        if stage.role == "loader" and self._in_loop_body:  # The step is the one to name.
            return False
        if self._in_flight(stage) and not state.items:  # A first item may load a model.
            return False
        if died or self._is_no_pause(self._recent, stage):
            return True
        self._tries += 1
        if self._tries > _MOST_TRIES:
            return False
        # The stages that feed it may go on and drop their items. Work in any other is a pause.
        feeders = upstream_of(stage, {each.name: each.inputs for each in self.stages})
        return not self._works(self._recent, (s for s in self.stages if s.name not in feeders))

    def _is_no_pause(self, window: Window, stage: StageLoad) -> bool:
        """True if an item is stuck in it or its queue grows, whatever the other stages do.

        An item in a loop's body does not count, since the loop's pauses are inside that.
        """
        depths = (window.values(pipelines.QUEUE_DEPTH, queue.labels) for queue in stage.inputs)
        grows = any(values and values[-1] > values[0] for values in depths)
        return grows or (self._in_flight(stage) and stage.role != "step")

    def _has_no_worker_left(self, stage: StageLoad, state: StageProgress) -> bool:
        """The end of an asyncio task is not seen, nor that of a thread under an older client that
        declares `workers=`.
        """
        if self._now.value(pipelines.STAGE_THREADS_ENDED, *stage.labels):
            return True
        return state.had_workers and not self._now.value(pipelines.STAGE_WORKERS, *stage.labels)

    def _item_is_overdue(self, stage: StageLoad) -> bool:
        age, busy, in_flight, items = (
            self._now.value(metric, *stage.labels) or 0.0
            for metric in (
                pipelines.STAGE_OLDEST_IN_FLIGHT,
                pipelines.STAGE_BUSY,
                pipelines.STAGE_IN_FLIGHT,
                pipelines.STAGE_ITEMS,
            )
        )
        objectives = views.objectives(self._recent, pipelines.STAGE_OBJECTIVE, stage.labels)
        mean = (busy - age * in_flight) / items if items else 0.0
        usual = max(objectives.values(), default=mean)
        return age >= self._config[PIPELINE_STALLED["usual_time_factor"]] * usual

    def _in_flight(self, stage: StageLoad) -> bool:
        return bool(self._now.value(pipelines.STAGE_IN_FLIGHT, *stage.labels))

    def _backlog(self, stage: StageLoad) -> list[tuple[load.QueueLoad, float]]:
        """Each queue in which items wait for it. What waits for a loader waits for its loop."""
        queues = [*stage.inputs, *(self._loop_inputs if stage.role == "step" else ())]
        depths = self._now.family(pipelines.QUEUE_DEPTH)
        return [(queue, depth) for queue in queues if (depth := depths.get(queue.labels))]

    def _held_back(self, window: Window, stage: StageLoad) -> bool:
        return any(
            (window.rate(pipelines.QUEUE_PUT_BLOCKED, queue.labels) or 0) > self._config[_HELD_BACK]
            for queue in stage.outputs
            if queue.consumer
        )

    def _works(self, window: Window, stages: Iterable[StageLoad]) -> bool:
        """True if one of them has finished an item, or its GPU has used its memory."""
        for stage in stages:
            if window.increase(pipelines.STAGE_ITEMS, stage.labels):
                return True
            for device in stage.devices:
                if instance := load.find_mig_instance(self._now, device):
                    traffic = window.mean(gpu.MIG_DRAM_ACTIVITY, instance)
                    limit = PIPELINE_STALLED["mig_memory_traffic_ratio"]
                else:
                    card = load.find_gpu(self._now, device.uuid)
                    traffic = window.mean(gpu.MEMORY_UTILIZATION, card) if card else None
                    limit = PIPELINE_STALLED["memory_traffic_ratio"]
                if (traffic or 0) > self._config[limit]:
                    return True
        return False
