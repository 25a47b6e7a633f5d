"""Slow items and the usual one, for people to look at."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from gpuvitals.diagnosis.report import UNTIMED, ItemView, StepView
from gpuvitals.diagnosis.tail.comparison import Usual
from gpuvitals.diagnosis.tail.excess import Excess, largest, total
from gpuvitals.segment import item_ring
from gpuvitals.segment.item_ring import Step, Timing
from gpuvitals.snapshot import Snapshot

MOST_SHOWN = 10
LATE = "(late start)"
_NEGLIGIBLE = 0.02
"""Untimed time is left out when it is less than this share of the item."""
_KINDS: dict[int, Literal["stage", "queue"]] = {item_ring.STAGE: "stage", item_ring.QUEUE: "queue"}


def step_name(step: Step) -> str:
    return {item_ring.UNTIMED: UNTIMED, item_ring.LATE: LATE}.get(step.kind, step.name)


def slowest(
    slow: Sequence[Timing], excesses: Sequence[list[Excess]], now: Snapshot
) -> tuple[ItemView, ...]:
    pairs = sorted(zip(slow, excesses, strict=True), key=lambda pair: -pair[0].seconds)
    return tuple(_item(timing, its, now) for timing, its in pairs[:MOST_SHOWN])


def usual(of: Usual) -> ItemView | None:
    if not of.timings:
        return None
    return ItemView(seconds=of.seconds, steps=_steps(list(of.steps.values()), of.seconds, []))


def _item(timing: Timing, its: list[Excess], now: Snapshot) -> ItemView:
    steps = {(step.kind, step.name): step for step in timing.steps}
    own = [each for each in its if each.held_up is None]
    for each in own:
        if each.key not in steps:  # It is a pass that was kept apart.
            steps[each.key] = each.step._replace(start=each.start - timing.start)
    return ItemView(
        seconds=timing.seconds,
        steps=_steps(list(steps.values()), timing.seconds, its),
        trace_id=timing.trace_id or None,
        timestamp=round(now.timestamp - (now.monotonic - timing.end), 1),
        cause=largest(its, lambda each: each.cause)[0] if its else None,
    )


def _steps(steps: Sequence[Step], seconds: float, its: list[Excess]) -> tuple[StepView, ...]:
    views = []
    for step in sorted(steps, key=lambda step: (step.start, -step.seconds)):
        if step.kind not in _KINDS and step.seconds < _NEGLIGIBLE * seconds:
            continue
        view = StepView(
            kind=_KINDS.get(step.kind, "untimed"),
            name=step_name(step),
            start=step.start,
            seconds=step.seconds,
            size=step.size or None,
        )
        if here := [each for each in its if (each.held_up or each.key) == (step.kind, step.name)]:
            view = replace(view, excess=total(here), cause=largest(here, lambda e: e.cause)[0])
        views.append(view)
    return tuple(views)
