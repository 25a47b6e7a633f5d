"""Numbers as people read them."""

import time
from collections.abc import Sequence


def percent(share: float) -> str:
    return f"{share:.0%}"


def amount(value: float) -> str:
    if value >= 10:
        return f"{value:,.0f}"
    return f"{round(value, 1 if value >= 0.1 else 2):g}"


def count(value: float, noun: str) -> str:
    number = amount(value)
    return f"{number} {noun}" if number == "1" else f"{number} {noun}s"


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return f"{amount(seconds * 1e6)} µs"
    if seconds < 1:
        return f"{amount(seconds * 1e3)} ms"
    if seconds < 120:
        return f"{amount(seconds)} s"
    if seconds < 7200:
        return f"{amount(seconds / 60)} min"
    return f"{amount(seconds / 3600)} h" if seconds < 172_800 else f"{amount(seconds / 86400)} days"


def moment(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(timestamp))


def last(seconds: float) -> str:
    return f"the last {duration(max(round(seconds), 1))}"


def size(number_of_bytes: float) -> str:
    if number_of_bytes < 2**30:
        return f"{amount(number_of_bytes / 2**20)} MiB"
    return f"{amount(number_of_bytes / 2**30)} GiB"


def listing(names: Sequence[str], most: int = 6) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def pipeline_title(pipeline: str, variant: str) -> str:
    return pipeline if variant == "default" else f"{pipeline} ({variant})"
