"""Reads --web.config.file, in the format of Prometheus's exporter-toolkit.

The file and the certificates may be UTF-8 or UTF-16, with either kind of line ending. A key that we
do not know or implement is refused by name, and so is a TLS or password section that is empty. A
file with neither section is accepted, and `LiveConfig` warns of it.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gpuvitals.config_file import FilesRead, Section, parse_yaml, read_file
from gpuvitals.durations import parse_duration
from gpuvitals.settings import SetupError
from gpuvitals.web.access.tls import Tls, load_tls

_BCRYPT_HASH = re.compile(
    r"\$2[aby]\$(0[4-9]|[12][0-9]|3[01])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}"
)
_HEADERS = (
    "Content-Security-Policy",
    "Strict-Transport-Security",
    "X-Content-Type-Options",
    "X-Frame-Options",
    "X-XSS-Protection",
)


class RateLimit(NamedTuple):
    interval: float
    burst: int


@dataclass(frozen=True, eq=False)
class WebConfig:
    tls: Tls | None
    users: Mapping[str, bytes]
    """The bcrypt hash of each user's password."""
    headers: Mapping[str, str]
    rate_limit: RateLimit | None

    @property
    def protections(self) -> set[str]:
        in_force = {
            "TLS": self.tls,
            "client certificates": self.tls and self.tls.requires_client_certificate,
            "client_allowed_sans": self.tls and self.tls.allowed_sans,
            "passwords": self.users,
        }
        return {name for name, on in in_force.items() if on}


def load(path: Path, files_read: FilesRead) -> WebConfig:
    """Adds each file that it depends on to `files_read`, even if it then fails."""
    try:
        top = Section("", _parse(path, files_read))
        top.allow("tls_server_config", "http_server_config", "basic_auth_users", "rate_limit")
        for protection in ("tls_server_config", "basic_auth_users"):
            # A template that rendered nothing, or a line that lost its indent.
            if protection in top and not top.section(protection):
                raise top.error(protection, "is empty; fill it in, or remove it to go without")
        return WebConfig(
            tls=load_tls(top.section("tls_server_config"), path.parent, files_read),
            users=_users(top.section("basic_auth_users")),
            headers=_headers(top.section("http_server_config")),
            rate_limit=_rate_limit(top.section("rate_limit")),
        )
    except SetupError as error:
        raise SetupError(f"web configuration {path}: {error}") from error


def _parse(path: Path, files_read: FilesRead) -> object:
    try:
        return parse_yaml(read_file(path, files_read))
    except OSError as error:
        raise SetupError(f"cannot read it: {error.strerror}") from error


def _users(section: Section) -> dict[str, bytes]:
    for name in section:
        if ":" in name:
            raise section.error(name, "cannot be a user name: it has a colon")
        if not _BCRYPT_HASH.fullmatch(section.text(name)):
            raise section.error(name, "is not a bcrypt hash")
    return {name: section.text(name).encode() for name in section}


def _headers(section: Section) -> dict[str, str]:
    section.allow("http2", "headers")
    if section.flag("http2", default=False):
        raise section.error("http2", "is not supported; remove it or set it to false")
    headers = section.section("headers")
    headers.allow(*_HEADERS)
    for name in headers:
        if not (headers.text(name).isascii() and headers.text(name).isprintable()):
            raise headers.error(name, "must be one line of ASCII")
    return {name: headers.text(name) for name in headers}


def _rate_limit(section: Section) -> RateLimit | None:
    section.allow("interval", "burst")
    try:
        interval = parse_duration(section.text("interval") or "0")
    except ValueError as error:
        raise section.error("interval", f"is wrong: {error}") from error
    if not interval:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,8}", section.text("burst")):
        raise section.error("burst", "must be a whole number, 1 or more")
    return RateLimit(interval, int(section.text("burst")))
