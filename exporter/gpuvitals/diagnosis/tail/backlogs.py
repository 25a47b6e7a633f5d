"""The times when items piled up in a queue, and how their waits grew."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gpuvitals.diagnosis.tail.excess import total
from gpuvitals.diagnosis.tail.main_cause import MainCause
from gpuvitals.segment.item_ring import LATE, QUEUE, Step, Timing

WAITING = (QUEUE, LATE)
_NOTICEABLE_RISE = 0.1
"""As a share of the longest wait."""


class QueuedItem(NamedTuple):
    start: float
    waited: float
    """In all its queues, since a full one makes items wait in those before it."""
    step: Step
    """Its time in the queue in question."""
    timing: Timing


@dataclass(frozen=True)
class Backlog:
    items: list[QueuedItem]
    """Those that were kept, in the order of their arrival. Their waits overlap."""
    excess: float

    @cached_property
    def peak(self) -> QueuedItem:
        return max(self.items, key=lambda each: each.waited)

    @property
    def rise(self) -> list[QueuedItem]:
        return [each for each in self.items if each.start <= self.peak.start]

    @cached_property
    def growth(self) -> float:
        """The seconds that each second of arrivals added to the wait, or 0 if none was seen.

        At 1, items arrive twice as fast as they are finished. A burst gives far more. After a
        pause the first item has waited longest, so there is no growth.
        """
        first, peak = self.items[0], self.peak
        rise = peak.waited - first.waited
        if rise < _NOTICEABLE_RISE * peak.waited:
            return 0.0
        return rise / max(peak.start - first.start, 1e-6)

    @property
    def rising_seconds(self) -> float:
        return self.peak.waited / self.growth if self.growth else 0.0


def find_backlogs(main: MainCause) -> list[Backlog]:
    """Those that the slow items were in. Other items that were kept fill in how each began."""
    kept = main.evidence.kept
    items = [
        QueuedItem(
            timing.start, sum(s.own for s in timing.steps if s.kind in WAITING), step, timing
        )
        for timing in {id(each): each for each in (*kept.slow, *kept.usual)}.values()
        for step in timing.steps
        if step.kind == QUEUE and step.name == main.step.name
    ]
    found = []
    for group in _overlapping(sorted(items, key=lambda each: (each.start, each.waited))):
        members = {id(each.timing) for each in group}
        if excess := total(each for each in main.here if id(each.timing) in members):
            found.append(Backlog(group, excess))
    return found


def _overlapping(items: Iterable[QueuedItem]) -> Iterator[list[QueuedItem]]:
    group: list[QueuedItem] = []
    until = -math.inf
    for item in items:
        if group and item.start > until:
            yield group
            group = []
        until = max(until, item.start + item.waited)
        group.append(item)
    yield group
