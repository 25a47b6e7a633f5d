"""Which slow items had a cause that has since stopped, while others go on.

A cause has stopped once `_FEWEST_SINCE` slow items have come without it, over `_SHORTEST_ABSENCE`
seconds and twice its longest gap. The advice still mentions it while it has a fifth of the excess,
and its items stay among the slowest.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from gpuvitals.diagnosis.tail.excess import Excess, largest
from gpuvitals.segment.item_ring import Timing

_FEWEST_SINCE = 10
_SHORTEST_ABSENCE = 15.0
_LONGEST_GAPS = 2


def positions_of_ended(slow: Sequence[Timing], items: Sequence[list[Excess]]) -> set[int]:
    """`slow` has the oldest first, and `items` has the excesses of each."""
    by_cause = defaultdict(list)
    for position, its in enumerate(items):
        if its:
            by_cause[largest(its, lambda each: (each.cause, each.key))[0]].append(position)
    ended: set[int] = set()
    for positions in by_cause.values():
        ends = [slow[position].end for position in positions]
        gap = max((later - earlier for earlier, later in pairwise(ends)), default=0.0)
        is_overdue = slow[-1].end - ends[-1] > max(_SHORTEST_ABSENCE, _LONGEST_GAPS * gap)
        if is_overdue and positions[-1] < len(slow) - _FEWEST_SINCE:
            ended.update(positions)
    return ended
