"""Finds the ranks that the others wait for.

Ranks that synchronise all take as long over a step, so a slow one shows only in how it spends that
time: it works, or waits for its data, while the others wait for it.

On CUDA a waiting rank spins with its GPU at 100%, so CPU time and utilisation are not compared. The
stack samples are. Time in a collective, in `backward`, or in a call such as `item`, `cpu`, `to` or
`synchronize` is a wait. Where a wait has no such name, the rank whose time goes to other lines than
the rest's stands out. PyTorch's sequence numbers tell a late rank from one that is early, or that
only waits elsewhere.

A rank is named once it costs `SMALLEST_LOSS` of each step, differs by `_DEVIATIONS` standard
errors, and does so in each third of the last 8 s, 20 s or minute.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import mean, median
from typing import NamedTuple

from gpuvitals.catalog import gpu
from gpuvitals.catalog.alerts.ranks import GPU_BUSY_RATIO, IN_STEP_RATIO, OWN_WAIT_RATIO
from gpuvitals.catalog.ranks import COLLECTIVES
from gpuvitals.diagnosis.code_lines import Line
from gpuvitals.diagnosis.ranks.job import Rank, RankLoad
from gpuvitals.diagnosis.window import Window

_FEWEST_SECONDS = 4.0
SMALLEST_LOSS = 0.1
"""Of each step. A rank that costs less than this is not named."""
_WINDOWS = (8.0, 20.0, math.inf)
_PARTS = 3
_SLICE_SECONDS = 2.5
_DEVIATIONS = 4.0
"""A sampled share must differ by this many standard errors, or one of 64 ranks would by chance."""
_DOUBTFUL_LOSS = 0.25
"""A difference this large is reason to hold the verdict back, even before it is sure."""
_ON_TIME = 0.3
"""A rank that is later by less than this share of its apparent cost does not hold the job up."""
_SAME_PACE = 0.05
_SAME_COST = 2.5
"""In standard errors."""
_IN_TURNS = 0.3
"""If others held the job up for this much of the time that a rank did, they take turns."""

Loads = Sequence[RankLoad]
Measure = Callable[[Loads], "Shares | None"]


class Shares(NamedTuple):
    """The share in which each rank may keep the others waiting, and the error of a difference."""

    values: Mapping[Rank, float]
    error: float = 0.0

    def over_median(self) -> dict[Rank, float]:
        usual = sorted(self.values.values())[(len(self.values) - 1) // 2]
        return {rank: value - usual for rank, value in self.values.items()}


class Slow(NamedTuple):
    slow: Loads
    """The slowest first."""
    others: Loads
    lost: float
    """The share of each step that the job would gain if they kept up with the next rank."""
    error: float = 0.0
    """The standard error of `lost`, where that comes from samples."""


class Unsettled(NamedTuple):
    """A rank has stood out lately, but not for long or steadily enough to be named."""

    in_turns: bool = False


def compare(ranks: Sequence[Rank], history: Window, *, live: bool) -> Slow | Unsettled | None:
    """The shortest window that shows a steady difference decides, so a change is soon followed."""
    unsettled = None
    windows = [*dict.fromkeys(map(history.latest, _WINDOWS))] if live else [history]
    for position, window in enumerate(windows):
        loads = _loads(ranks, window)
        if not are_in_step(loads):
            continue
        for measure in (_own_time, _data_wait, _unusual_code, _core_wait):
            if not (shares := measure(loads)) or not (found := _standing_out(loads, shares)):
                continue
            if not _holds_them_up(found, measure):
                # Lateness is measured against one pace, so it cannot clear a rank across a change.
                if live and not position and _has_slowed(found.slow[0]):
                    unsettled = Unsettled()
                continue
            if max(shares.over_median().values()) < _DEVIATIONS * shares.error:
                unsettled = Unsettled()
                continue
            if _take_turns(found, ranks, history, measure):
                return Unsettled(in_turns=True)
            if _is_steady(found, ranks, window, measure):
                return _with_surer_cost(found, ranks, windows[position + 1 :], measure)
            if not position:
                unsettled = Unsettled()
            break
    return unsettled


def is_enough(window: Window) -> bool:
    return window.seconds >= _FEWEST_SECONDS and len(window.frames) > _PARTS


def are_in_step(loads: Loads) -> bool:
    """Tasks that one launcher has started need not wait for each other at all."""
    counts = [load.events for load in loads]
    return min(counts) + 1 > IN_STEP_RATIO * max(counts)


def _loads(ranks: Sequence[Rank], window: Window) -> Loads:
    return [RankLoad(rank, window) for rank in ranks]


def _own_time(loads: Loads) -> Shares | None:
    waits = {load.rank: load.sync_wait for load in loads if load.sync_wait is not None}
    if len(waits) < len(loads):
        return None
    return Shares({rank: 1 - share for rank, share in waits.items()}, _error(loads))


def _data_wait(loads: Loads) -> Shares | None:
    waits = {load.rank: load.data_wait for load in loads if load.data_wait is not None}
    return Shares(waits) if len(waits) == len(loads) else None


def _unusual_code(loads: Loads) -> Shares | None:
    """For waits that no name gives away: a rank's time in lines where the others spend less."""
    if not all(load.own_lines and load.samples.looks for load in loads):
        return None
    if len(loads) == 2:
        # Each differs from the other as much, so only the order of their arrival can tell.
        if not (lateness := _lateness(loads)):
            return None
        early, late = sorted(loads, key=lambda load: lateness[load.rank])
        values = {early.rank: 0.0, late.rank: sum(extra_time(late, [early]).values())}
    else:
        usual = _usual_time(loads)
        values = {load.rank: sum(_more_than(usual, load).values()) for load in loads}
    return Shares(values, 1.5 * _error(loads))


def _core_wait(loads: Loads) -> Shares | None:
    """For a rank that is kept from its core within `backward`, which passes for a wait.

    Ranks that spin crowd each other's cores too, so it counts only where lateness can be told.
    """
    if not _lateness(loads):
        return None
    return Shares({load.rank: load.core_wait for load in loads}, _error(loads))


def extra_time(load: RankLoad, others: Loads) -> dict[Line, float]:
    return _more_than(_usual_time(others), load)


def _usual_time(loads: Loads) -> dict[Line, float]:
    seen: dict[Line, list[float]] = {}
    for load in loads:
        for line, times in load.own_lines.items():
            seen.setdefault(line, []).append(times.wall)
    return {line: median([*some, *[0.0] * (len(loads) - len(some))]) for line, some in seen.items()}


def _more_than(usual: Mapping[Line, float], load: RankLoad) -> dict[Line, float]:
    extra = {line: times.wall - usual.get(line, 0.0) for line, times in load.own_lines.items()}
    return {line: seconds for line, seconds in extra.items() if seconds > 0}


def _error(loads: Loads) -> float:
    """A share's standard error is greatest at one half. Of many ranks, the median's is small."""
    looks = max(min(load.samples.looks for load in loads), 1.0)
    return math.sqrt(0.25 / looks * (1 + 1 / (len(loads) - 1)))


def _lateness(loads: Loads) -> dict[Rank, float]:
    """How much later than the others each rank begins the same collective, in seconds on average.

    Every rank's sequence number rises along the same line, and a late rank's lies below the rest.
    """
    if not all(load.samples.counted_looks for load in loads):
        return {}
    rates = [load.window.rate(COLLECTIVES, load.rank.labels) or 0.0 for load in loads]
    if min(rates) <= IN_STEP_RATIO * max(rates):
        return {}
    rate = mean(rates)
    return {
        load.rank: (load.samples.times - load.samples.collectives / rate)
        / load.samples.counted_looks
        for load in loads
    }


def _standing_out(loads: Loads, shares: Shares) -> Slow | None:
    excess = shares.over_median()
    most = max(excess.values())
    doubtful = max(_DOUBTFUL_LOSS, (2 + _highest_of(len(loads) - 1) / 2) * shares.error)
    if most < max(SMALLEST_LOSS, min(doubtful, _DEVIATIONS * shares.error)):
        return None
    ordered = sorted(loads, key=lambda load: -excess[load.rank])
    slow = [load for load in ordered if excess[load.rank] >= most / 2]
    others = ordered[len(slow) :]
    # The slowest of many others is partly that by chance.
    usual = max(excess[others[0].rank] - shares.error * _highest_of(len(others)), 0.0)
    error = _error_between(slow[0], others, shares) if shares.error else 0.0
    return Slow(slow, others, most - usual, error)


def _error_between(odd: RankLoad, others: Loads, shares: Shares) -> float:
    def variance(load: RankLoad) -> float:
        # Agresti and Coull's correction keeps a share of 0 or 1 from seeming exact.
        looks = load.samples.looks + 4
        share = (min(shares.values[load.rank], 1.0) * load.samples.looks + 2) / looks
        return share * (1 - share) / looks

    return math.sqrt(variance(odd) + mean(map(variance, others)) / len(others))


def _with_surer_cost(
    found: Slow, ranks: Sequence[Rank], longer: Sequence[Window], measure: Measure
) -> Slow:
    """Takes the cost from the longest window in which the job had the same pace and cost.

    The loads stay those of the short window, since the cause may have changed all the same.
    """
    odd, surest = found.slow[0], found
    for window in longer if found.error else ():
        events = RankLoad(odd.rank, window).events * odd.window.seconds / window.seconds
        if not odd.events or abs(events - odd.events) > 1 + _SAME_PACE * odd.events:
            break
        loads = _loads(ranks, window)
        surer = (shares := measure(loads)) and _standing_out(loads, shares)
        if not surer or {each.rank for each in surer.slow} != {each.rank for each in found.slow}:
            break
        if abs(surer.lost - found.lost) > _SAME_COST * found.error:
            break
        surest = surer
    return found._replace(lost=surest.lost, error=surest.error)


def _highest_of(draws: int) -> float:
    """About how many standard errors the highest of that many equal shares reads too high."""
    return math.sqrt(2 * math.log(draws))


def _holds_them_up(found: Slow, measure: Measure) -> bool:
    """A rank may differ from the others and cost them nothing."""
    odd = found.slow[0]
    if odd.events + 1 < (1 - found.lost / 2) * median(each.events for each in found.others):
        return False  # They go on without it.
    late = _late_share(found)
    if measure is _own_time:
        # It may wait for its GPU in a line whose name does not say so.
        collectives = odd.window.increase(COLLECTIVES, odd.rank.labels) or 0.0
        in_each_step = bool(odd.steps) and collectives > IN_STEP_RATIO * odd.events
        if late is not None and in_each_step and late < _ON_TIME:
            return False
    elif _waits_more(found) or (late is not None and late < _ON_TIME / 3):
        return False
    return not _overlaps_its_gpu(found, late)


def _has_slowed(load: RankLoad) -> bool:
    """Whether its window began at a much faster pace than it ended."""
    frames = load.window.frames
    first, last = (RankLoad(load.rank, Window(part)) for part in (frames[:2], frames[-3:]))
    expected = (last.events + 1) * first.window.seconds / last.window.seconds
    return first.events - 1 > expected / (1 - _DOUBTFUL_LOSS)


def _overlaps_its_gpu(found: Slow, late: float | None) -> bool:
    """Work that a rank does while its GPU is busy costs nothing, unless its collectives slip."""
    odd = found.slow[0]
    busy = odd.window.mean(gpu.UTILIZATION, odd.rank.card) or 0.0
    if busy <= GPU_BUSY_RATIO or (odd.sync_wait or 0.0) <= OWN_WAIT_RATIO:
        return False
    # A loop that runs ahead of its GPU may be late by whole steps, and still keep it fed.
    return not 0.5 < (late or 0.0) < 1.5


def _late_share(found: Slow) -> float | None:
    """How much later it begins each collective, over the time that it seems to cost each step."""
    odd = found.slow[0]
    if not (lateness := _lateness([odd, *found.others])):
        return None
    late = lateness[odd.rank] - median(lateness[each.rank] for each in found.others)
    cost = found.lost * (odd.step_seconds or 0.0)
    return late / cost if cost else math.copysign(math.inf, late)


def _waits_more(found: Slow) -> bool:
    """A rank that is faster than the others also differs from them, by waiting."""
    theirs = median(each.sync_wait or 0.0 for each in found.others)
    return (found.slow[0].sync_wait or 0.0) > theirs + found.lost / 4


def _is_steady(found: Slow, ranks: Sequence[Rank], window: Window, measure: Measure) -> bool:
    if not is_enough(window):
        return False
    cuts = [round(part * (len(window.frames) - 1) / _PARTS) for part in range(_PARTS + 1)]
    for start, end in pairwise(cuts):
        loads = _loads(ranks, Window(window.frames[start : end + 1]))
        shares = measure(loads)
        halted = any(load.rank.detail.events and not load.events for load in loads)
        if halted or not shares or shares.over_median()[found.slow[0].rank] < found.lost / 3:
            return False
    return True


def _take_turns(found: Slow, ranks: Sequence[Rank], history: Window, measure: Measure) -> bool:
    slow = {load.rank for load in found.slow}
    theirs = ours = 0.0
    for piece in _slices(history):
        if shares := measure(_loads(ranks, piece)):
            rank, excess = max(shares.over_median().items(), key=lambda each: each[1])
            if excess > max(found.lost / 2, _DEVIATIONS * shares.error):
                ours += piece.seconds * (rank in slow)
                theirs += piece.seconds * (rank not in slow)
    return theirs > _IN_TURNS * max(ours, _FEWEST_SECONDS)


def _slices(history: Window) -> Iterator[Window]:
    start = 0
    for end, frame in enumerate(history.frames):
        if frame.monotonic - history.frames[start].monotonic >= _SLICE_SECONDS:
            yield Window(history.frames[start : end + 1])
            start = end
