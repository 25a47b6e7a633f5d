"""Which stage is slow to clear a burst, and the workers that would clear it in time."""

import math
from collections.abc import Iterator, Sequence
from itertools import takewhile
from statistics import fmean
from typing import NamedTuple

from gpuvitals.catalog import pipelines
from gpuvitals.diagnosis.tail.main_cause import Evidence, MainCause
from gpuvitals.diagnosis.words import count, duration, listing
from gpuvitals.segment.item_ring import QUEUE, STAGE, Step
from gpuvitals.segment.slowness import weighted_median

_FEWER_PASSES, _FAR_LONGER = 0.9, 1.5


class _Consumer(NamedTuple):
    """The workers that read a queue, and what they do to a usual item before the next queue."""

    queue: Step
    stage: str
    workers: float | None
    passes: float
    seconds: float
    on_cpu: bool

    @property
    def interval(self) -> float:
        """Between the items that they finish, while they have a backlog."""
        return self.seconds / (self.workers or 1)


class Burst:
    def __init__(self, main: MainCause) -> None:
        self._main = main
        self._work = main.evidence.comparison.usual.work
        self._consumers = list(_consumers(main.evidence))
        # Items wait longest in the first queue with room, even if a later stage is the slow one.
        self._slowest = max(
            filter(self._has_backlog, self._consumers), key=lambda each: each.interval, default=None
        )
        steps = (step for each in main.here for step in each.timing.steps if step.kind == QUEUE)
        self.fullest = max(steps, key=lambda step: step.size)
        """The pass through a queue that had the most items ahead of it."""
        self.size = self.fullest.size + 1

    @property
    def explains_the_wait(self) -> bool:
        workers = self._slowest.workers if self._slowest else None
        waited = self._main.typical(lambda each: each.step.own)
        return self.size * self._work / (workers or 1) >= waited / 2

    @property
    def advice(self) -> str:
        main, slowest = self._main, self._slowest
        if not slowest:
            return "Give the stage after it more workers, or spread the arrivals."
        start = "" if slowest.queue.name == main.step.name else f"{slowest.stage} holds them up. "
        name, objective = _objective(main.evidence)
        if not (slowest.workers and slowest.interval and objective > self._work):
            return f"{start}Give {slowest.stage} more workers, or spread the arrivals."
        needed = self._workers_needed(slowest, slowest.workers, objective - self._work)
        parts = [f"{count(workers, 'worker')} for {each.stage}" for each, workers in needed.items()]
        cores = ", each with a core of its own," if any(each.on_cpu for each in needed) else ""
        return f"{start}{listing(parts)}{cores} would keep the {name} under {duration(objective)}."

    def _has_backlog(self, consumer: _Consumer) -> bool:
        """Slow items wait there for a whole item more than usual ones do."""
        main, key = self._main, (QUEUE, consumer.queue.name)
        # By the mean, since workers that finish together leave every other item with no wait.
        waited = fmean(sum(s.own for s in each.timing.steps if s[:2] == key) for each in main.here)
        return key == main.here[0].key or waited - consumer.queue.own >= consumer.interval

    def _workers_needed(
        self, slowest: _Consumer, workers: float, room: float
    ) -> dict[_Consumer, float]:
        """So that the last item of a burst waits for no longer than `room`."""
        waits = [(each.timing.seconds - self._work, each.seconds) for each in self._main.here]
        # The items in the first workers' hands are ahead too, though they are in no queue.
        ahead = self.fullest.size + (self._consumers[0].workers or 1)
        # The slowest item may have met something else as well, and a bounded queue shows only a
        # part of the burst. So the wait is neither measured alone nor worked out alone.
        worked_out = min(ahead * slowest.interval, max(waits)[0] + slowest.seconds)
        longest = max(worked_out, weighted_median(waits, 0.9))
        interval = slowest.interval * room / max(longest, room)

        def enough(consumer: _Consumer) -> float:
            return min(math.ceil(consumer.seconds / interval), self.size)

        needed = {slowest: max(enough(slowest), workers + 1)}
        # Once the slowest is faster, the burst would wait for the others in its place.
        for each in self._consumers:
            if each.workers and enough(each) > each.workers and not _takes_batches(each, slowest):
                needed.setdefault(each, enough(each))
        return needed


def consumer_of(evidence: Evidence, queue: Step, steps: Sequence[Step]) -> str | None:
    """As declared, or else the stage that comes next."""
    info, labels = pipelines.QUEUE_INFO, (*evidence.pipeline, queue.name)
    declared = (info.label("consumer", key) for key in evidence.window.under(info, labels))
    later = (step.name for step in steps if step.kind == STAGE and step.start >= queue.start)
    return next(filter(None, declared), None) or next(later, None)


def _consumers(evidence: Evidence) -> Iterator[_Consumer]:
    steps = sorted(
        (step for step in evidence.comparison.usual.steps.values() if step.kind in (QUEUE, STAGE)),
        key=lambda step: (step.start, step.kind != QUEUE),
    )
    for position, queue in enumerate(steps):
        if queue.kind == QUEUE and (stage := consumer_of(evidence, queue, steps)):
            its = list(takewhile(lambda step: step.kind == STAGE, steps[position + 1 :]))
            seconds, cpu = sum(step.own for step in its), sum(step.parts.cpu for step in its)
            workers, passes = (
                evidence.window.now.value(metric, *evidence.pipeline, stage)
                for metric in (pipelines.STAGE_WORKERS, pipelines.STAGE_ITEMS)
            )
            yield _Consumer(queue, stage, workers, passes or 0, seconds, cpu > seconds / 2)


def _takes_batches(consumer: _Consumer, slowest: _Consumer) -> bool:
    """It makes fewer passes than the slowest, or keeps up with it though each takes far longer."""
    fewer = consumer.passes < _FEWER_PASSES * slowest.passes
    return fewer or consumer.interval > _FAR_LONGER * slowest.interval


def _objective(evidence: Evidence) -> tuple[str, float]:
    """0 seconds if the pipeline has none."""
    now, metric = evidence.window.now, pipelines.PIPELINE_OBJECTIVE
    found = ((name, now.value(metric, *evidence.pipeline, name)) for name in ("p99", "p95"))
    return next(((name, seconds) for name, seconds in found if seconds), ("", 0.0))
