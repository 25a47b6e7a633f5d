"""Chooses which items of a pipeline, or passes through a stage, are kept until the next tick.

In each tick of one second, it keeps the slowest item, a random 8 of the other slow ones, and about
2 usual ones. Each has a weight, so that the kept items stand for the rest in the metric.
"""

import math
from collections import deque
from random import Random
from typing import Any

from gpuvitals.segment.slowness import slow_from, weighted_median

MOST_SLOW = 8
"""In each tick. Any more are stood for by a random choice of this many, and by the slowest."""
_SAMPLES_PER_TICK, _SAMPLES_WHEN_QUIET = 2.0, 0.2
_QUIET_TICKS = 10
_MOST_SAMPLES = 6
_FEWEST_FOR_A_MEDIAN = 3
_random = Random().random  # The program's own generator must not be advanced.


class Chosen:
    __slots__ = ("sample_weight", "seconds", "slow", "slow_weight", "what")

    def __init__(self, what: Any, seconds: float, *, slow: bool) -> None:
        self.what = what
        self.slow = slow
        self.seconds = seconds
        self.sample_weight = self.slow_weight = 0.0


class Selection:
    """Its fields are shared without a lock: a lost update only shifts a sample.

    The caller adds 1 to `count` for each item, and offers it if it took over `threshold` seconds or
    the count has reached `next_sample`.
    """

    __slots__ = (
        *(
            "_counted",
            "_durations",
            "_gap",
            "_quiet_ticks",
            "_sampled_at",
            "_samples",
            "_slow",
            "_slow_count",
        ),
        *("_slowest", "count", "next_sample", "objective", "threshold"),
    )

    def __init__(self, objective: float = math.inf) -> None:
        self.set_objective(objective)
        self._quiet_ticks = 0
        self.count = self.next_sample = self._sampled_at = self._counted = self._gap = 0
        self._durations: deque[tuple[float, float]] = deque(maxlen=63)
        self._samples: list[Chosen] = []
        self._slow: list[Chosen] = []
        self._slowest: Chosen | None = None
        self._slow_count = 0

    def set_objective(self, seconds: float) -> None:
        self.objective = seconds
        # With none, any item may be a slow one until the usual time is known.
        self.threshold = seconds if seconds < math.inf else 0.0

    def offer(self, what: Any, seconds: float, *, slow: bool, counted: bool = True) -> None:
        chosen = Chosen(what, seconds, slow=slow)
        if counted and self.count >= self.next_sample:
            self._sample(chosen)
        if not slow:
            chosen.slow_weight = chosen.sample_weight
            return
        slowest, kept = self._slowest, self._slow
        if slowest is None or seconds > slowest.seconds:
            self._slowest = chosen
            if slowest is None:
                return
            chosen = slowest
        self._slow_count += 1
        if len(kept) < MOST_SLOW:
            kept.append(chosen)
        elif (place := int(_random() * self._slow_count)) < MOST_SLOW:
            kept[place] = chosen

    def _sample(self, chosen: Chosen) -> None:
        """By the count and not by the clock, which would favour the item that follows a pause."""
        chosen.sample_weight, self._sampled_at = self.count - self._sampled_at, self.count
        self._durations.append((chosen.seconds, chosen.sample_weight))
        self._samples.append(chosen)
        if len(self._samples) >= _MOST_SAMPLES:
            self._gap = 2 * self._gap + 1
        self._plan_next_sample()

    def _plan_next_sample(self) -> None:
        self.next_sample = self.count + 1 + int(2 * self._gap * _random())

    def take(self) -> list[Chosen]:
        """Those since the last call, with their weights. Call it once a tick."""
        if self.count == self._counted and not self._slowest:
            return []
        samples, slow, slowest, count = self._samples, self._slow, self._slowest, self._slow_count
        self._samples, self._slow, self._slowest, self._slow_count = [], [], None, 0
        for chosen in slow:
            chosen.slow_weight = max(count / len(slow), 1.0)
        if slowest:
            slowest.slow_weight = 1.0
            slow.insert(0, slowest)
        self._quiet_ticks = 0 if slowest else self._quiet_ticks + 1
        wanted = _SAMPLES_WHEN_QUIET if self._quiet_ticks > _QUIET_TICKS else _SAMPLES_PER_TICK
        self._gap, self._counted = int((self.count - self._counted - 1) / wanted), self.count
        if self.next_sample > self.count + 1 + 2 * self._gap:
            self._plan_next_sample()
        if samples and self.objective == math.inf and len(self._durations) >= _FEWEST_FOR_A_MEDIAN:
            self.threshold = slow_from(weighted_median(list(self._durations)))
        return list(dict.fromkeys([*slow, *samples]))
