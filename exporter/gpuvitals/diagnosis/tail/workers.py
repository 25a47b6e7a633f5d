"""Which stage is slow to clear a backlog, and the workers that would clear it in time.

The workers go to the slowest stage that has a backlog, which may be further on than the queue in
which items wait longest. They also go to any stage that would then be too slow.

The numbers assume that workers do not slow each other down. So there is no number if the slowest
stage takes batches, reads several queues, or has workers that are seen to wait for each other. A
single worker cannot show that they would, as with pure Python under the GIL.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from statistics import fmean, median
from typing import NamedTuple

from gpuvitals.catalog import pipelines
from gpuvitals.diagnosis.tail.backlogs import WAITING, Backlog
from gpuvitals.diagnosis.tail.comparison import median_steps
from gpuvitals.diagnosis.tail.main_cause import Evidence, MainCause
from gpuvitals.diagnosis.words import count, duration, listing
from gpuvitals.segment.item_ring import QUEUE, STAGE, Step, Timing
from gpuvitals.segment.slowness import weighted_quantile

_SAME_MOMENT = 0.001
_MOST_BACKLOGS = 0.9
"""The advice is for all but the largest tenth, which may have met something else as well."""


class Consumer(NamedTuple):
    """The workers that read a queue, and what they do to a slow item before the next queue."""

    queue: str
    stage: str
    workers: float | None
    seconds: float
    on_cpu: bool
    other_queues: int
    """Those that its stage also reads, as with shards or priorities."""

    @property
    def interval(self) -> float:
        """Between the items that they finish, if they take one at a time."""
        return self.seconds / (self.workers or 1)


class Route:
    """The queues and stages that the slow items go through, which usual ones may not."""

    def __init__(self, main: MainCause) -> None:
        self._evidence, self._queue = main.evidence, main.step.name
        self._timings = [each.timing for each in main.here]
        steps = _steps_in_order(self._timings)
        self._work = sum(step.own for step in steps if step.kind not in WAITING)
        self._consumers = list(_consumers(main.evidence, steps))
        before = takewhile(lambda each: each.queue != self._queue, self._consumers)
        self.onward = self._consumers[len(list(before)) :]
        """From the queue in which they wait longest."""
        # That is the first queue with room, even if a later stage is the slow one.
        self.slowest = max(
            filter(self._has_backlog, self.onward), key=lambda each: each.interval, default=None
        )

    def was_full(self, queue: str) -> bool:
        now, pipeline = self._evidence.window.now, self._evidence.pipeline
        capacity = now.value(pipelines.QUEUE_CAPACITY, *pipeline, queue) or math.inf
        return any(step.size >= capacity for _, step in self._passes(QUEUE, queue))

    def advice(self, backlogs: Sequence[Backlog]) -> str:
        slowest = self.slowest
        if not slowest:
            return "Give the stage after it more workers, or spread the arrivals."
        start = "" if slowest.queue == self._queue else f"{slowest.stage} holds them up. "
        if slowest.other_queues:
            return (
                f"{start}{slowest.stage} reads {slowest.other_queues + 1} queues. If each has its "
                f"own workers, spread the load of {slowest.queue} over the others, or make its "
                "items cheaper. If they share the workers, add some."
            )
        if self._takes_batches(slowest):
            return f"{start}Let {slowest.stage} take larger batches, or give it more workers."
        if waits := self._waits_for_each_other(slowest):
            return (
                f"{start}In a backlog, each pass through {slowest.stage} waits {duration(waits)} "
                "more. If its workers share a lock, a GPU, the GIL or the cores, more of them will "
                "not help: make it cheaper, or spread the arrivals."
            )
        name, objective = _objective(self._evidence)
        if not (slowest.workers and slowest.seconds and objective > self._work):
            return f"{start}Give {slowest.stage} more workers, or spread the arrivals."

        speedups = [(self._speedup(b, slowest, objective - self._work), b.excess) for b in backlogs]
        interval = slowest.interval / max(weighted_quantile(speedups, _MOST_BACKLOGS), 1.0)
        needed = {slowest: max(math.ceil(slowest.seconds / interval), slowest.workers + 1)}
        # Once the slowest is faster, the items would wait for the others in its place.
        for each in self._consumers:
            enough = math.ceil(each.seconds / interval)
            if enough > (each.workers or math.inf) and not self._takes_batches(each):
                needed.setdefault(each, enough)
        parts = [f"{count(workers, 'worker')} for {each.stage}" for each, workers in needed.items()]
        advice = f"{start}{listing(parts)} would keep the {name} under {duration(objective)}."
        return advice + self._condition(list(needed))

    def _speedup(self, backlog: Backlog, slowest: Consumer, room: float) -> float:
        """All that arrived while the backlog grew must be begun within `room` of its arrival."""
        # A full queue makes its producer wait, so the items may all have been there at once.
        rising = 0.0 if self.was_full(self._queue) else backlog.rising_seconds
        # Several workers take their items together, so the wait is in whole passes.
        waited = backlog.peak.waited + slowest.seconds - slowest.interval
        return (waited + rising) / (room + rising)

    def _condition(self, consumers: Sequence[Consumer]) -> str:
        window, pipeline = self._evidence.window, self._evidence.pipeline
        if any(window.under(pipelines.STAGE_GPU_INFO, (*pipeline, c.stage)) for c in consumers):
            return " That holds only if the GPU has room for them. If not, batch the items."
        if any(each.on_cpu for each in consumers):
            return " Each needs a core of its own, and a process if its work is pure Python."
        return ""

    def _has_backlog(self, consumer: Consumer) -> bool:
        # By the mean, since workers that finish together leave every other item with no wait.
        waited = fmean(step.own for _, step in self._passes(QUEUE, consumer.queue))
        is_main = consumer.queue == self._queue
        return is_main or waited >= consumer.interval or self.was_full(consumer.queue)

    def _waits_for_each_other(self, consumer: Consumer) -> float:
        """The extra seconds off the CPU when all its workers are busy, if those are many."""
        usual = self._evidence.comparison.usual.steps.get((STAGE, consumer.stage))
        waits = [step.own - step.parts.cpu for _, step in self._passes(STAGE, consumer.stage)]
        if not (usual and waits and (consumer.workers or 0) > 1):
            return 0.0
        extra = median(waits) - (usual.own - usual.parts.cpu)
        return extra if extra >= usual.own / 2 else 0.0

    def _takes_batches(self, consumer: Consumer) -> bool:
        """Then several items have the very same pass."""
        passes = sorted((step.seconds, at) for at, step in self._passes(STAGE, consumer.stage))
        return any(
            seconds == other_seconds and other_at - at < _SAME_MOMENT
            for (seconds, at), (other_seconds, other_at) in pairwise(passes)
        )

    def _passes(self, kind: int, name: str) -> Iterator[tuple[float, Step]]:
        """Each with the time when it began."""
        for timing in self._timings:
            for step in timing.steps:
                if step.kind == kind and step.name == name:
                    yield timing.start + step.start, step


def consumer_of(evidence: Evidence, queue: Step, steps: Sequence[Step]) -> str | None:
    """As declared, or else the stage that comes next."""
    info, labels = pipelines.QUEUE_INFO, (*evidence.pipeline, queue.name)
    declared = (info.label("consumer", key) for key in evidence.window.under(info, labels))
    later = (step.name for step in steps if step.kind == STAGE and step.start >= queue.start)
    return next(filter(None, declared), None) or next(later, None)


def _steps_in_order(timings: Sequence[Timing]) -> list[Step]:
    """The medians, in one item's order. If some items end early, the median starts are in none."""
    medians, longest = median_steps(timings), max((each.steps for each in timings), key=len)
    ordered = sorted(longest, key=lambda step: (step.start, step.kind != QUEUE))
    return [medians[key] for step in ordered if (key := (step.kind, step.name)) in medians]


def _consumers(evidence: Evidence, steps: Sequence[Step]) -> Iterator[Consumer]:
    others = _consumers_of_other_queues(evidence, steps)
    for position, queue in enumerate(steps):
        if queue.kind == QUEUE and (stage := consumer_of(evidence, queue, steps)):
            until_next = takewhile(lambda step: step.kind != QUEUE, steps[position + 1 :])
            its = [step for step in until_next if step.kind == STAGE]
            seconds, cpu = sum(step.own for step in its), sum(step.parts.cpu for step in its)
            workers = evidence.window.now.value(pipelines.STAGE_WORKERS, *evidence.pipeline, stage)
            yield Consumer(queue.name, stage, workers, seconds, cpu > seconds / 2, others[stage])


def _consumers_of_other_queues(evidence: Evidence, route: Sequence[Step]) -> Counter[str | None]:
    on_route = {step.name for step in route if step.kind == QUEUE}
    others = {
        step.name: (step, timing.steps)
        for timing in (*evidence.kept.slow, *evidence.kept.usual)
        for step in timing.steps
        if step.kind == QUEUE and step.name not in on_route
    }
    return Counter(consumer_of(evidence, queue, steps) for queue, steps in others.values())


def _objective(evidence: Evidence) -> tuple[str, float]:
    """0 seconds if the pipeline has none."""
    now, metric = evidence.window.now, pipelines.PIPELINE_OBJECTIVE
    found = ((name, now.value(metric, *evidence.pipeline, name)) for name in ("p99", "p95"))
    return next(((name, seconds) for name, seconds in found if seconds), ("", 0.0))
