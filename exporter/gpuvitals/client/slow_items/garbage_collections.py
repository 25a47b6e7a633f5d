"""Notes when the garbage collector ran. It stops every thread of the process.

The callback is built from functions that are written in C. In one written in Python, a signal that
arrived during the collection would be handled, and the handler's exception, such as
KeyboardInterrupt, would be lost.

`watch` adds that one callback to `gc.callbacks`.
"""

import functools
import gc
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import repeat, starmap, tee
from operator import getitem, gt, itemgetter, sub
from time import monotonic
from typing import Any

_SHORTEST = 0.0002
_long: deque[tuple[float, float]] = deque(maxlen=512)
"""The start and the end of each, the oldest first."""


@functools.cache
def watch() -> None:
    began = deque([0.0], maxlen=1)
    starts = map(getitem, repeat(began), repeat(0))
    to_measure, to_keep = tee(zip(starts, iter(monotonic, None), strict=False))
    is_long = map(partial(gt, -_SHORTEST), starmap(sub, to_measure))
    keepers: Iterator[Any] = map(getitem, repeat((deque(maxlen=0), _long)), is_long)

    class Phases:
        start = property(partial(next, map(began.append, iter(monotonic, None))))
        stop = property(partial(next, map(deque.append, keepers, to_keep)))

    # The collector calls it with the name of the phase, and with details that serve as the default.
    gc.callbacks.append(partial(getattr, Phases()))


def seconds_between(start: float, end: float) -> float:
    if not _long or _long[-1][1] <= start:
        return 0.0
    collections = list(_long)
    total = 0.0
    for began, ended in collections[bisect_right(collections, start, key=itemgetter(1)) :]:
        if began >= end:
            break
        total += min(ended, end) - max(began, start)
    return total
