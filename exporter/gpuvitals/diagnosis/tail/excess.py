"""Splits a slow item's extra time by step and by cause, from what the client measured.

Each step's excess goes first to `gc`, then to `queue` or `input`. The rest is split by the thread's
clocks.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import median
from typing import NamedTuple, TypeVar

from gpuvitals.diagnosis.report import TailCause
from gpuvitals.diagnosis.tail.comparison import StepKey, Usual, input_size
from gpuvitals.segment import item_ring
from gpuvitals.segment.item_ring import Parts, Step, Timing

_K = TypeVar("_K")
_NEAREST = 3
_WAIT_PER_CPU = 2.0
"""On a busy host, more work also means more waiting for a core or for the GIL. Such waits count as
`compute`, up to this multiple of the extra CPU time.
"""
_UNTIMED = (item_ring.UNTIMED, item_ring.LATE)
_NOTHING = Step(0, "", 0.0, 0.0, 0.0, 0.0, Parts())


class Excess(NamedTuple):
    """Some of an item's extra time."""

    cause: TailCause
    seconds: float
    step: Step
    usual: Step
    timing: Timing
    """That of `step`. It is another item's, if this one was held up by that."""
    detail: str = ""
    """For contention, the field of `Parts`. For a GPU or an allocator, what coincided."""
    held_up: StepKey | None = None
    """Where this item waited, if `step` is another's."""

    @property
    def start(self) -> float:
        return self.timing.start + self.step.start

    @property
    def end(self) -> float:
        return self.start + self.step.seconds

    @property
    def key(self) -> StepKey:
        return self.step.kind, self.step.name


def of_timing(timing: Timing, usual: Usual) -> list[Excess]:
    found = []
    for step in timing.steps:
        base = usual.steps.get((step.kind, step.name), _NOTHING)
        if step.own > base.own:
            for cause, seconds, detail in _split(step, base, _by_size(timing, step, base, usual)):
                if seconds > 0:
                    found.append(Excess(cause, seconds, step, base, timing, detail))
    return found


def _by_size(timing: Timing, step: Step, base: Step, usual: Usual) -> float:
    """The extra seconds that the size of its input can explain.

    If usual items are as large, the size explains no more than they take.
    """
    size, others = input_size(timing, step), usual.sizes.get((step.kind, step.name))
    if not (size and others):
        return 0.0
    nearest = sorted(others, key=lambda other: abs(math.log(size / other[0])))[:_NEAREST]
    # Work may grow with the square of its input.
    return max(median(own * max(size / its, 1.0) ** 2 for its, own in nearest) - base.own, 0.0)


def _split(step: Step, base: Step, by_size: float) -> Iterator[tuple[TailCause, float, str]]:
    more = Parts._make(
        max(now - then, 0.0) for now, then in zip(step.parts, base.parts, strict=True)
    )
    rest = step.own - base.own
    yield "gc", min(more.gc, rest), ""
    rest -= min(more.gc, rest)
    if step.kind == item_ring.QUEUE:
        yield "queue", rest, ""
        return
    by_input = min(rest, by_size)
    yield "input", by_input, ""
    unmeasured = max(step.own - sum(step.parts) - (base.own - sum(base.parts)), 0.0)
    if not (total := sum(more) - more.gc + unmeasured):
        return
    scale, waits = (rest - by_input) / total, more.core + more.gil
    for_more_work = min(waits, _WAIT_PER_CPU * more.cpu)
    yield "compute", (more.cpu + for_more_work) * scale, ""
    yield "wait", more.asleep * scale, ""
    for name in ("core", "gil") if waits else ():
        yield "contention", getattr(more, name) * (1 - for_more_work / waits) * scale, name
    yield "contention", more.loop * scale, "loop"
    yield "unknown", unmeasured * scale, ""


def with_passes(
    timing: Timing, own: list[Excess], passes: Iterable[Sequence[Excess]]
) -> list[Excess]:
    """Adds the item's slow passes that were kept apart from it, as those in another process are."""
    for its in passes:
        other = its[0].timing
        same = other.item == timing.item and (
            timing.item or (other.pid, other.thread) == (timing.pid, timing.thread)
        )
        if not (same and timing.start <= other.start and other.end <= timing.end + 1e-3):
            continue
        step = other.steps[0]
        if any((each.kind, each.name) == (step.kind, step.name) for each in timing.steps):
            # Only the process that ran the stage has seen its code.
            own = [
                each._replace(step=each.step._replace(sites=step.sites))
                if each.key == (step.kind, step.name) and not each.step.sites
                else each
                for each in own
            ]
            continue
        around = [e for e in own if e.start <= other.start and other.end <= e.end + 1e-3]
        around = around or [each for each in own if each.step.kind == item_ring.UNTIMED]
        moved = min(total(its), total(around))
        if moved > 0:
            kept = [each for each in own if each not in around]
            own = [*kept, *_scaled(around, total(around) - moved), *_scaled(its, moved)]
    return own


def _held_up_by(excess: Excess, others: Iterable[Excess]) -> list[Excess]:
    """The extra time in stages that was long enough, and recent enough, to cause this wait."""
    found = distinct(
        other
        for other in others
        if other.timing is not excess.timing
        and other.start < excess.end
        and other.end + other.seconds > excess.start
    )
    return found if total(found) >= (excess.step.own - excess.usual.own) / 2 else []


def distinct(excesses: Iterable[Excess]) -> list[Excess]:
    """The same pass may be known both alone and as a step of each of its items."""
    ordered = sorted(excesses, key=lambda each: each.seconds)
    return list({(round(e.start, 4), e.key, e.cause, e.detail): e for e in ordered}.values())


def with_culprits(own: list[Excess], others: Sequence[Excess]) -> list[Excess]:
    """An item that was late to begin, or waited in no known place, takes the cause of one ahead."""
    found = []
    for each in own:
        in_doubt = each.step.kind == item_ring.LATE or (
            each.cause == "unknown" and each.step.kind in _UNTIMED
        )
        culprits = _held_up_by(each, others) if in_doubt and each.cause != "gc" else []
        found += [c._replace(held_up=each.key) for c in _scaled(culprits, each.seconds)] or [each]
    return found


def may_hold_others_up(excess: Excess) -> bool:
    at_work = excess.step.kind in (item_ring.STAGE, item_ring.UNTIMED) and not excess.held_up
    return at_work and excess.cause != "unknown"


def total(excesses: Iterable[Excess]) -> float:
    return sum(each.seconds for each in excesses)


def shares(excesses: Sequence[Excess], key: Callable[[Excess], _K]) -> dict[_K, float]:
    """The largest first."""
    found: dict[_K, float] = defaultdict(float)
    everything = total(excesses)
    for each in excesses:
        found[key(each)] = min(found[key(each)] + each.seconds / everything, 1.0)
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))


def largest(excesses: Sequence[Excess], key: Callable[[Excess], _K]) -> tuple[_K, list[Excess]]:
    """The key that has the most seconds, and its excesses."""
    most = next(iter(shares(excesses, key)))
    return most, [each for each in excesses if key(each) == most]


def _scaled(excesses: Sequence[Excess], seconds: float) -> list[Excess]:
    factor = seconds / total(excesses) if excesses else 0.0
    return [each._replace(seconds=each.seconds * factor) for each in excesses if factor > 0]
