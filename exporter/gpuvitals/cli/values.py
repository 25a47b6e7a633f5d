"""The kinds of value that flags take."""

import ipaddress
import re
from pathlib import Path

import click

from gpuvitals.durations import parse_duration
from gpuvitals.settings import Address

PATH = click.Path(path_type=Path, readable=False)

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[A-Za-z0-9_.-]*)):(?P<port>[0-9]{1,5})")


class Duration(click.ParamType):  # type: ignore[type-arg]  # generic only in newer clicks
    """Seconds, from `500ms`, `1m30s` or a plain number."""

    name = "duration"

    def __init__(self, shortest: float = 0, longest: float = 365 * 86400) -> None:
        self._shortest = shortest
        self._longest = longest

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value).strip()
        try:
            seconds = value if isinstance(value, float) else parse_duration(text)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if not self._shortest <= seconds <= self._longest:
            limits = f"{self._shortest:g}s and {self._longest:.0f}s"
            self.fail(f"{text!r} is not between {limits}", param, ctx)
        return seconds


class Size(click.ParamType):  # type: ignore[type-arg]  # generic only in newer clicks
    """Bytes, from `64MiB` or `1GB`. As in Prometheus's flags, both are powers of two."""

    name = "size"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> int:
        match = re.fullmatch(r"([0-9]{1,6}) ?([MG])(?:i?B|i)?", str(value).strip(), re.IGNORECASE)
        if not match or not int(match[1]):
            self.fail(f"{value!r} is not a size of 1MiB or more, such as 64MiB or 1GiB", param, ctx)
        return int(match[1]) * (2**20 if match[2].upper() == "M" else 2**30)


class ListenAddress(click.ParamType):  # type: ignore[type-arg]  # generic only in newer clicks
    name = "address"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> Address:
        text = str(value).strip()
        match = _ADDRESS.fullmatch(text)
        if not match or (match["ipv6"] and not _is_ipv6(match["ipv6"])):
            self.fail(f"{text!r} is not :PORT, HOST:PORT or [IPV6]:PORT", param, ctx)
        if int(match["port"]) > 65535:
            self.fail(f"{text!r} has a port above 65535", param, ctx)
        return Address(match["ipv6"] or match["host"], int(match["port"]))


def _is_ipv6(text: str) -> bool:
    try:
        ipaddress.IPv6Address(text)
    except ValueError:
        return False
    return True
