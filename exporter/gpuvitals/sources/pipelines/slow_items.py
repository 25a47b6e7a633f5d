"""Keeps the recent slow and usual items of each pipeline. They are not saved, and are no series."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from gpuvitals.catalog.pipelines import PIPELINE_PROCESSES
from gpuvitals.segment import subjects
from gpuvitals.segment.item_ring import PoolChange, Timing
from gpuvitals.snapshot import ITEMS, MOST_SLOW, MOST_USUAL, KeptItems, Labels, Timings
from gpuvitals.sources.pipelines.gpu_spells import GpuSpells
from gpuvitals.sources.source import Draft

MOST_PER_OWNER = 64
"""Pipelines, and as many stages. One that has been quiet for long makes room for another."""
_QUIET_SECONDS = 600.0
_MOST_POOL_CHANGES = 1024


class ItemStore:
    """Whatever it hands out is replaced and never changed, since a snapshot may have it."""

    def __init__(self, *, stacks: bool) -> None:
        self._stacks = stacks
        self._timings: dict[Labels, Mapping[str, Timings]] = {}
        self._pool_changes: dict[str, tuple[PoolChange, ...]] = {}
        """By owner."""
        self._added: dict[tuple[Labels, str], float] = {}
        self._counts: Counter[tuple[str, bool]] = Counter()

    def add(self, owner: str, entries: Iterable[Timing | PoolChange], now: float) -> None:
        for entry in entries:
            if isinstance(entry, PoolChange):
                changes = (*self._pool_changes.get(owner, ()), entry)
                self._pool_changes[owner] = changes[-_MOST_POOL_CHANGES:]
            else:
                self._add_timing(owner, entry, now)

    def _add_timing(self, owner: str, timing: Timing, now: float) -> None:
        labels = timing.subject.labels
        pipeline = (owner, *labels[:2])
        name = labels[2] if timing.subject.kind == subjects.STAGE else ITEMS
        if (pipeline, name) not in self._added:
            if self._counts[owner, name == ITEMS] >= MOST_PER_OWNER:
                return
            self._counts[owner, name == ITEMS] += 1
        self._added[pipeline, name] = now
        if not self._stacks:
            timing = timing._replace(steps=tuple(s._replace(sites=()) for s in timing.steps))
        kept = self._timings.get(pipeline, {})
        slow, usual = kept.get(name) or Timings()
        if timing.slow and timing.slow_weight:
            slow = (*slow, timing)[-MOST_SLOW:]
        if timing.sample_weight and not timing.late:
            usual = (*usual, timing)[-MOST_USUAL:]
        self._timings[pipeline] = {**kept, name: Timings(slow, usual)}

    def finish(self, draft: Draft, spells: GpuSpells) -> dict[Labels, KeptItems]:
        """Those of the draft's pipelines. Any other's are dropped."""
        self._keep_only(draft.family(PIPELINE_PROCESSES), draft.monotonic)
        return {
            labels: KeptItems(timings, self._pool_changes.get(labels[0], ()), spells.by_uuid)
            for labels, timings in self._timings.items()
        }

    def _keep_only(self, pipelines: Collection[Labels], now: float) -> None:
        for (pipeline, name), added in list(self._added.items()):
            group = pipeline[0], name == ITEMS
            crowded = self._counts[group] >= MOST_PER_OWNER and now - added > _QUIET_SECONDS
            if crowded or pipeline not in pipelines:
                del self._added[pipeline, name]
                self._counts -= Counter([group])
                if rest := {
                    n: each for n, each in self._timings.pop(pipeline).items() if n != name
                }:
                    self._timings[pipeline] = rest
        for owner in self._pool_changes.keys() - {pipeline[0] for pipeline in pipelines}:
            del self._pool_changes[owner]
