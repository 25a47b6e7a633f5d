"""When each stage last finished an item, and since when it has had work."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuvitals.catalog import pipelines
from gpuvitals.catalog.labels import QueueLabels, StageLabels
from gpuvitals.snapshot import Labels, Snapshot


class StageProgress(NamedTuple):
    """Times are on the monotonic clock."""

    items: float
    errors: float
    finished_at: float
    """When it last finished an item, or else the latest that this can have been."""
    seen_to_finish: bool
    raised_last: bool
    """One of its last items raised. If we did not see them finish, any item counts."""
    had_workers: bool
    work_since: float | None
    """Since when it has had an item in progress or in its queue, if it has one."""

    def halted_seconds(self, now: float) -> float:
        return 0.0 if self.work_since is None else now - max(self.finished_at, self.work_since)


@dataclass(frozen=True)
class Progress:
    stages: Mapping[Labels, StageProgress] = field(default_factory=dict)

    def after(self, now: Snapshot) -> "Progress":
        info, depths = pipelines.QUEUE_INFO, now.family(pipelines.QUEUE_DEPTH)
        with_backlog = set()
        for key in now.family(info):
            queue = info.pick(QueueLabels, key)
            if depths.get(queue):
                consumer = info.label("consumer", key)
                with_backlog.add(StageLabels(queue.owner, queue.pipeline, queue.variant, consumer))

        errors, workers = now.family(pipelines.STAGE_ERRORS), now.family(pipelines.STAGE_WORKERS)
        in_flight = now.family(pipelines.STAGE_IN_FLIGHT)
        ages = now.family(pipelines.STAGE_OLDEST_IN_FLIGHT)
        stages = {}
        for stage, items in now.family(pipelines.STAGE_ITEMS).items():
            raised, began = errors.get(stage, 0.0), now.monotonic - ages.get(stage, 0.0)
            old = self.stages.get(stage) or StageProgress(
                items, raised, began if items else -math.inf, False, raised > 0, False, None
            )
            moved = items != old.items
            work_since = None
            if stage in with_backlog or in_flight.get(stage):
                work_since = began if old.work_since is None else min(began, old.work_since)
            stages[stage] = StageProgress(
                items=items,
                errors=raised,
                finished_at=now.monotonic if moved else old.finished_at,
                seen_to_finish=moved or old.seen_to_finish,
                raised_last=raised > old.errors or (old.raised_last and not moved),
                had_workers=old.had_workers or bool(workers.get(stage)),
                work_since=work_since,
            )
        return Progress(stages)
