"""Writes the chosen items to the segment's ring, in the background.

An item reaches the exporter within 2 s, so a process that is killed loses its last ones.
"""

import math
import os
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING, NamedTuple

from gpuvitals.client import core_wait, runtime, thread_clocks
from gpuvitals.client.slow_items import garbage_collections, steps
from gpuvitals.client.slow_items.ring import Ring
from gpuvitals.client.slow_items.selection import Chosen, Selection
from gpuvitals.client.slow_items.visits import Fields, Visit
from gpuvitals.client.stacks import registry
from gpuvitals.client.stacks.registry import Sighting
from gpuvitals.segment import item_ring
from gpuvitals.segment.item_ring import PoolChange, Timing

if TYPE_CHECKING:
    from gpuvitals.client.items import Item

_MOST_PER_TICK = 32
"""Items and passes of all the process's pipelines and stages together."""
_DETAILED_SECONDS, _DETAILED_ITEMS = 120.0, 100
"""Telling sleep from a wait for a core or the GIL takes costlier readings, which last this long.

They start after a slow item that waited, so part of the first slow items' time may be unexplained.
"""


class Pass(NamedTuple):
    """A pass through a stage, which is kept alone unless its item ends in this process."""

    visit: Fields
    item: "Item | None"
    trace_id: object


class _Keeper:
    def __init__(self) -> None:
        self.selections: list[Selection] = []
        self.slow_at = -math.inf
        """When a slow item last ended."""
        self._waiting: list[tuple[Selection, list[Chosen]]] = []
        self.ring = Ring()

    def tick(self) -> None:
        """Items wait for one tick, in which the stack sampler interprets what it saw of them."""
        ready, self._waiting = self._waiting, [(s, c) for s in self.selections if (c := s.take())]
        if not ready:
            return
        # Each pipeline and stage takes its turn, so that a busy one does not crowd out the others.
        turns = zip_longest(*(self._timings(*each) for each in ready))
        self.ring.write(*islice(filter(None, chain.from_iterable(turns)), _MOST_PER_TICK))
        self.selections.append(self.selections.pop(0))

    def finish(self) -> None:
        self.tick()
        self.tick()

    def _timings(self, selection: Selection, chosen: list[Chosen]) -> Iterator[Timing]:
        for each in chosen:
            slow = each.slow and each.seconds > selection.threshold > 0
            item = each.what.item if isinstance(each.what, Pass) else None
            # Where many items queue behind a slow one, that one may not be among those chosen.
            if item and item._ended and not (slow and each is chosen[0] and item._unkept is None):
                continue
            timing = _timing(each, registry.sightings, slow=slow)
            if slow:
                self.slow_at = max(self.slow_at, timing.end)
                worked = (step for step in timing.steps if step.kind != item_ring.QUEUE)
                waited = sum(s.own - s.parts.cpu - s.parts.core - s.parts.gc for s in worked)
                if waited > timing.seconds / 10:
                    seconds = max(_DETAILED_SECONDS, _DETAILED_ITEMS * timing.seconds)
                    thread_clocks.read_details_for(seconds)
            yield timing


def _timing(chosen: Chosen, sightings: Sequence[Sighting], *, slow: bool) -> Timing:
    if isinstance(chosen.what, Pass):
        fields, item, trace_id = chosen.what
        whole = Visit(*fields)
        start, passes, trace_id = whole.start, [whole], trace_id or (item and item.trace_id)
        its_steps = steps.of_pass(whole, sightings, slow=slow)
    else:
        item, whole, lateness = chosen.what
        start, trace_id = (lateness or whole).start, item.trace_id
        passes = [Visit(*fields) for fields in item._visits.copy()]
        its_steps = steps.of_item(whole, lateness, passes, sightings, slow=slow)
    return Timing(
        subject=whole.subject,
        item=item._id() if item else 0,
        pid=os.getpid(),
        thread=whole.task or (whole.clocks.ident if whole.clocks else 0),
        start=start,
        seconds=chosen.seconds,
        slow=chosen.slow,
        late=whole.late,
        sample_weight=chosen.sample_weight,
        slow_weight=chosen.slow_weight,
        pixels=any(visit.pixels for visit in passes),
        trace_id=trace_id if isinstance(trace_id, str) else "",
        steps=its_steps,
    )


_keeper = _Keeper()


def keep_from(selection: Selection) -> None:
    garbage_collections.watch()
    core_wait.reader()
    _keeper.selections.append(selection)


def last_slow_item() -> float:
    """When it ended, on the monotonic clock."""
    return _keeper.slow_at


def note_pool_change(start: float, end: float, retries: float, grown_bytes: float) -> None:
    _keeper.ring.write(PoolChange(os.getpid(), start, end, retries, grown_bytes))


def _after_fork() -> None:
    global _keeper
    _keeper = _Keeper()


runtime.on_tick(lambda: _keeper.tick())
runtime.on_exit(lambda: _keeper.finish())
runtime.on_fork(_after_fork)
