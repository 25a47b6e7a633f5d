"""Tells a program's DataLoaders apart, and counts the time of each.

A loader is for training once one of its steps has called a model in training mode with gradients
on. The others are then called validation.
"""

import contextlib
import sys
import weakref
from typing import Any

from gpuvitals.client import runtime
from gpuvitals.client.cells import Counters, Gauges
from gpuvitals.client.integrations import session
from gpuvitals.segment import subjects
from gpuvitals.segment.layout import Subject

MOST_LOADERS = 8
"""Any further ones count as the last."""


class Loader:
    """One DataLoader, and those like it that the program makes to replace it."""

    def __init__(self, subject: Subject, shape: object) -> None:
        self.shape = shape
        self.source: weakref.ref[Any] | None = None
        self.wrong_loops = 0
        """How many of the loops around its `next` proved to end before the step did."""
        self.trust = 0
        """The steps that were seen to stay in the loop that is now taken for its own."""
        self.trains = False
        self.last_step_seconds = 0.0
        self._counters = Counters(subject)
        self._gauges = Gauges(subject)

    def begin_epoch(self, workers: int, batches: int | None) -> None:
        self._gauges.set(subjects.LOADER_WORKERS, workers)
        self._gauges.set(subjects.LOADER_LENGTH, batches)
        if not (self.trains or sys.modules["torch"].is_grad_enabled()):
            self._gauges.set(subjects.TRAINS, False)
        self._gauges.show()

    def note_training(self) -> None:
        self.trains = True
        self._gauges.set(subjects.TRAINS, True)

    def count_batch(self, waited: float, *, first: bool) -> None:
        self._counters.add(
            (subjects.BATCHES, 1),
            (subjects.LOADER_WAIT, waited),
            (subjects.FIRST_WAIT, waited * first),
        )

    def count_step(self, seconds: float) -> None:
        self.last_step_seconds = seconds
        self._counters.add((subjects.LOADER_STEP, seconds))


_loaders: dict[tuple[str, ...], list[Loader]] = {}
"""By pipeline, in the order of their first use."""


def of(source: Any, iterator: Any) -> Loader:
    """Call it at the start of each pass. `source` is None if the DataLoader is gone by then."""
    workers, batches = getattr(iterator, "_num_workers", 0), _batches(iterator)
    shape = type(getattr(iterator, "_dataset", None)).__name__, batches, workers
    pipeline = session.current.automatic.name
    known = _loaders.setdefault(pipeline, [])
    sources = [(each, each.source() if each.source else None) for each in known]
    same = [each for each, its in sources if source is not None and its is source]
    replaced = [each for each, its in sources if its is None and each.shape == shape]
    if not (same or replaced) and len(known) < MOST_LOADERS:
        known.append(Loader(Subject(subjects.LOADER, (*pipeline, str(len(known) + 1))), shape))
    loader = (*same, *replaced, known[-1])[0]
    loader.source = None if source is None else weakref.ref(source)
    loader.begin_epoch(workers, batches)
    return loader


def _batches(iterator: Any) -> int | None:
    """Only PyTorch's own samplers are asked. Another may count by drawing random numbers."""
    sampler = getattr(iterator, "_index_sampler", None)
    parts = sampler, getattr(sampler, "sampler", sampler)
    if all(type(part).__module__.startswith("torch.") for part in parts):
        with contextlib.suppress(TypeError):  # A stream has no length.
            return len(sampler)  # type: ignore[arg-type]
    return None


runtime.on_fork(_loaders.clear)
