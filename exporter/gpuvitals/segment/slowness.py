"""What is slow where there is no objective. The client and the diagnosis must agree on it."""

from collections.abc import Sequence

_TIMES_THE_USUAL = 2.0
SHORTEST_EXCESS = 0.001
"""Seconds. A thread's clocks are not read often enough to explain less."""


def slow_from(usual_seconds: float) -> float:
    return max(_TIMES_THE_USUAL * usual_seconds, usual_seconds + SHORTEST_EXCESS)


def weighted_median(values: Sequence[tuple[float, float]]) -> float:
    return weighted_quantile(values, 0.5)


def weighted_quantile(values: Sequence[tuple[float, float]], share: float) -> float:
    """Of values with their weights."""
    left = share * sum(weight for _, weight in values)
    value = 0.0
    for value, weight in sorted(values):  # noqa: B007
        if (left := left - weight) <= 0:
            break
    return value
