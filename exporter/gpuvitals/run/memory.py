"""The most memory that a run held, as figures to compare."""

from collections import deque
from collections.abc import Iterator

from gpuvitals.catalog import allocators, pipelines
from gpuvitals.run.results import Figure
from gpuvitals.snapshot import Snapshot

_FIGURES = {
    "peak_memory_bytes": pipelines.PROGRAM_RESIDENT,
    "peak_gpu_memory_bytes": allocators.RESERVED,
}
_HELD_READINGS = 10
"""A peak that is gone sooner, in about two seconds, could be missed in another run."""


class MemoryPeaks:
    def __init__(self) -> None:
        self._recent = {name: deque([0.0], maxlen=_HELD_READINGS) for name in _FIGURES}
        self._held = dict.fromkeys(_FIGURES, 0.0)
        self._peaks = dict.fromkeys(_FIGURES, 0.0)

    def add(self, now: Snapshot) -> None:
        for name, metric in _FIGURES.items():
            recent = self._recent[name]
            recent.append(sum(now.family(metric).values()))
            self._held[name] = max(self._held[name], min(recent))
            self._peaks[name] = max(self._peaks[name], recent[-1])

    def figures(self) -> Iterator[Figure]:
        for name, peak in self._peaks.items():
            if held := self._held[name]:
                yield Figure(figure=name, value=peak, low=held, high=peak, doubt="a brief peak")
            elif peak:
                yield Figure(figure=name, value=peak, doubt="too short a run")
