"""Stages that have work and finish none.

A stage that has stopped for good and one that has paused for a checkpoint mostly look the same. So
a stall is named within seconds, but is a finding only with further evidence or after a long time.
"""

from collections.abc import Iterable, Sequence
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
_MOST_STALLS = 16
"""Only this many stages of a pipeline are named early. Trying one visits every other stage."""
_HELD_BACK = PIPELINE_STALLED["held_back_ratio"]


class Stall(NamedTuple):
    stage: StageLabels
    description: str
    """Ends the sentence "The stage ..."."""
    advice: str
    worker_gone: bool = False
    """There is evidence that this is no pause."""
    outlasted_wait: bool = False
    """PipelineStalled's condition holds, and has for as long as that alert waits."""
    only_here: bool = True
    """False if its work is all in queues that other nodes may be serving."""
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
        if state and state.items == now.value(pipelines.STAGE_ITEMS, *key):
            seconds = _halted_seconds(state, now.monotonic)
            if seconds >= STALL_SECONDS or (state.work_since is not None and _unseen(state)):
                halted[key] = state
    if not halted:
        return []

    case = _Pipeline(load.measure_stages(recent, pipeline, config), recent, long, config)
    stalls = [
        stall
        for stage in case.stages
        if stage.labels in halted and (stall := case.stall_of(stage, halted[stage.labels]))
    ]
    return sorted(stalls, key=lambda stall: (not stall.worker_gone, not stall.outlasted_wait))


def _halted_seconds(state: StageProgress, now: float) -> float:
    return 0.0 if state.work_since is None else now - max(state.finished_at, state.work_since)


def _unseen(state: StageProgress) -> bool:
    return state.items > 0 and not state.seen_to_finish


class _Pipeline:
    def __init__(
        self, stages: Sequence[StageLoad], recent: Window, long: LongWindows, config: AlertConfig
    ) -> None:
        self.stages, self._recent, self._config = stages, recent, config
        self._now = recent.now
        self._rule_window = long[_HELD_BACK]
        self._wait = config.wait_seconds(PIPELINE_STALLED)
        self._worked_in_rule_window = self._works(self._rule_window, stages)
        self._in_loop_body = any(each.role == "step" and self._in_flight(each) for each in stages)
        self._tries = 0

    def stall_of(self, stage: StageLoad, state: StageProgress) -> Stall | None:
        if self._in_flight(stage) and not self._item_is_overdue(stage):
            return None
        now = self._now.monotonic
        seconds = _halted_seconds(state, now)
        gone = self._sign_of_death(stage, state)
        assert state.work_since is not None
        rule_began = max(state.finished_at + _HELD_BACK.seconds, state.work_since)
        outlasted = now - rule_began >= self._wait and self._meets_the_rule(stage)
        if not outlasted and not self._has_left_its_backlog(stage, state, gone=bool(gone)):
            return None

        waiting = self._waiting(stage)
        work = " and ".join(f"{count(depth, 'item')} in {name}" for name, depth in waiting.items())
        if gone:
            advice = f"{gone}, so its worker has probably died. Look in its log, then restart it."
        elif outlasted:
            advice = PIPELINE_STALLED.rules[0].next_step
        else:
            advice = (
                "A pause for validation or a checkpoint looks the same. If this is none, take a "
                "stack dump (py-spy dump)."
            )
        here = any(not queue.watched for queue in stage.inputs if queue.name in waiting)
        return Stall(
            stage.labels,
            f"has finished nothing for {duration(max(round(seconds), 1))}, with "
            + (f"{work} waiting" if work else "an item in progress"),
            advice,
            worker_gone=bool(gone),
            outlasted_wait=outlasted,
            only_here=here or self._in_flight(stage),
            too_early=seconds < STALL_SECONDS,
        )

    def _meets_the_rule(self, stage: StageLoad) -> bool:
        window = self._rule_window
        if self._held_back(window, stage):
            return False
        # While the rest of the pipeline works, the stage has only paused, unless an item is stuck
        # in it or its queue grows. A loop's body is never stuck then: the pause is inside it.
        stuck = self._in_flight(stage) and stage.role != "step"
        return not self._worked_in_rule_window or stuck or self._piles_up(window, stage)

    def _has_left_its_backlog(self, stage: StageLoad, state: StageProgress, *, gone: bool) -> bool:
        if not self._waiting(stage) or stage.held_back or self._held_back(self._recent, stage):
            return False
        if stage.role != "work" and self._in_loop_body:
            return False
        if self._in_flight(stage) and not state.items:  # A first item may load a model.
            return False
        if gone or self._piles_up(self._recent, stage):
            return True
        self._tries += 1
        if self._tries > _MOST_STALLS:
            return False
        # The stages that feed it may go on and drop their items. Work in any other is a pause.
        feeders = upstream_of(stage, {each.name: each.inputs for each in self.stages})
        return not self._works(self._recent, (s for s in self.stages if s.name not in feeders))

    def _sign_of_death(self, stage: StageLoad, state: StageProgress) -> str:
        if self._in_flight(stage):
            return ""
        if state.had_workers and not self._now.value(pipelines.STAGE_WORKERS, *stage.labels):
            return "No thread that ran it is left"
        return "It raised an exception before it stopped" if state.raised_last else ""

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

    def _waiting(self, stage: StageLoad) -> dict[str, float]:
        depths = self._now.family(pipelines.QUEUE_DEPTH)
        return {queue.name: depth for queue in stage.inputs if (depth := depths.get(queue.labels))}

    def _held_back(self, window: Window, stage: StageLoad) -> bool:
        return any(
            (window.rate(pipelines.QUEUE_PUT_BLOCKED, queue.labels) or 0) > self._config[_HELD_BACK]
            for queue in stage.outputs
            if queue.consumer
        )

    def _piles_up(self, window: Window, stage: StageLoad) -> bool:
        depths = (window.values(pipelines.QUEUE_DEPTH, queue.labels) for queue in stage.inputs)
        return any(values and values[-1] > values[0] for values in depths)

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
