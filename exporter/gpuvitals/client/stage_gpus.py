"""Joins a stage to the GPUs that it uses."""

import functools

from gpuvitals.client import cuda, runtime
from gpuvitals.client.cells import Gauges, admit
from gpuvitals.segment import subjects
from gpuvitals.segment.layout import Subject

_unresolved: set["StageGpus"] = set()


class StageGpus:
    def __init__(self, stage: tuple[str, ...]) -> None:
        self.declared: tuple[int | str, ...] = ()
        self._stage = stage
        self._links: dict[int | str, Gauges | None] = {}

    def add(self, gpu: int | str) -> None:
        if gpu not in self.declared:
            self.declared += (gpu,)

    def show(self) -> None:
        for gpu in self.declared:
            if gpu not in self._links and (device := cuda.resolve(gpu)):
                subject = Subject(subjects.STAGE_GPU, (*self._stage, *device))
                self._links[gpu] = Gauges(subject) if admit(subject) else None
            if link := self._links.get(gpu):
                link.show()
        # An index has no meaning until the application has started CUDA.
        if len(self._links) < len(self.declared):
            _unresolved.add(self)
            _keep_resolving()
        else:
            _unresolved.discard(self)


@functools.cache
def _keep_resolving() -> None:
    runtime.poll(_resolve)


def _resolve() -> None:
    for each in _unresolved.copy():
        each.show()


runtime.on_fork(_unresolved.clear)
