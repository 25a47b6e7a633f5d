"""Follows a rank's training loop through the stack sampler's looks."""

import os
from time import monotonic, time

from gpuvitals.client.ranks import places
from gpuvitals.client.ranks.places import Place
from gpuvitals.client.ranks.process_group import ProcessGroup
from gpuvitals.client.stacks import registry
from gpuvitals.client.stacks.accounting import Look
from gpuvitals.client.stacks.watched import Watched
from gpuvitals.segment.rank import Samples

_MOST_PLACES = 4096


class Loop:
    """The sampler's thread writes to it, and the one that reports reads it."""

    def __init__(self, group: ProcessGroup) -> None:
        self.thread: Watched | None = None
        self.place = Place()
        self.is_new = self.trains = False
        self.samples = Samples()
        self.moved_at, self.worked_at = monotonic(), time()
        """When its stack or its sequence number last changed, on each of the two clocks."""
        self._group = group
        self._seen: set[int] = set()
        self._state: object = None

    def add(self, look: Look) -> None:
        collectives = self._group.sequence_number()
        self.thread = self._choose(look.threads)
        if self.thread and self.thread in look.moved and (stack := look.moved[self.thread].stack):
            self._arrive(places.of(stack))
        if (state := (self.place.key, collectives)) != self._state:
            self._state, self.moved_at, self.worked_at = state, look.now, time()
        looks, seconds, waiting, counted_looks, times, numbers = self.samples
        if collectives is not None:
            counted_looks, times, numbers = (
                counted_looks + 1,
                times + look.now,
                numbers + collectives,
            )
        waiting += look.seconds * self.place.waits
        self.samples = Samples(
            looks + 1, seconds + look.seconds, waiting, counted_looks, times, numbers
        )

    def _arrive(self, place: Place) -> None:
        if place.key != self.place.key:
            if len(self._seen) >= _MOST_PLACES:
                self._seen.clear()
            # Every step passes through `backward`, even if no look has caught it there.
            self.is_new = place.key not in self._seen and not place.in_backward
            self._seen.add(place.key)
            self.trains |= place.in_backward
            self.place = place

    def _choose(self, threads: list[Watched]) -> Watched | None:
        """The thread that last took a step. Until one has, the main thread."""
        for thread in (self.thread, *threads):
            if thread and any(registry.roles.get(stage) == "step" for stage in thread.stages):
                return thread
        if self.thread in threads:
            return self.thread
        return next((thread for thread in threads if thread.native_id == os.getpid()), None)
