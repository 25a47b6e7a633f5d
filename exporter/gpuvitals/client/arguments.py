"""Checks at set-up, which is the one time that the client raises."""

import math
import numbers
import operator
from typing import SupportsIndex

from gpuvitals.segment.layout import MAX_LABEL_LENGTH


def name(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a string, not {value!r}")
    if not 0 < len(value) <= MAX_LABEL_LENGTH:
        raise ValueError(f"{what} must have 1 to {MAX_LABEL_LENGTH} characters, not {len(value)}")
    # Return a plain, valid string, since the value may be a StrEnum or a file name with undecodable
    # bytes.
    return value.encode(errors="backslashreplace").decode()[:MAX_LABEL_LENGTH]


def objective(what: str, value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{what} must be a number of seconds, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{what} must be above 0 seconds and finite, not {value!r}")
    return float(value)


def count(what: str, value: object, lowest: int) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        raise TypeError(f"{what} must be a whole number, not {value!r}")
    if not lowest <= operator.index(value) < 2**53:
        raise ValueError(f"{what} must be at least {lowest} and below 2^53, not {value!r}")
    return operator.index(value)


def measurement(value: object, highest: float, lowest: float = 0) -> float | None:
    """The value as a float, or None if it is impossible. It never raises.

    A tensor is rejected, because reading one that is on a GPU would synchronise its stream.
    """
    try:
        if isinstance(value, (float, numbers.Real)) and lowest <= float(value) <= highest:
            return float(value)
    except (OverflowError, TypeError, ValueError):
        pass
    return None
