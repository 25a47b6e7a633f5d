"""Durations as Prometheus users write them."""

import re

_SECONDS_IN = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"[0-9]+(?:\.[0-9]*)?|\.[0-9]+"
_TERM = rf"({_NUMBER})(us|ms|s|m|h|d)"


def parse_duration(text: str) -> float:
    """Seconds, from `500ms`, `1m30s` or a plain number."""
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if re.fullmatch(f"(?:{_TERM})+", text):
        return sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(_TERM, text))
    raise ValueError(f"{text!r} is not a duration such as 1s, 500ms or 1m30s")


def format_duration(seconds: int) -> str:
    """`1m30s`, in the units that every Prometheus reads."""
    text = ""
    for unit in "dhms":
        number, seconds = divmod(seconds, int(_SECONDS_IN[unit]))
        text += f"{number}{unit}" if number else ""
    return text or "0s"
