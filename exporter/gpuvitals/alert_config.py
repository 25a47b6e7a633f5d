"""Reads --alerts.config, a YAML file in UTF-8 or UTF-16 of up to 128 KiB.

A mistake stops the command with one line, such as "alerts.GpuDwn is not a known alert; the nearest
is GpuDown".
"""

import base64
import json
import math
import re
from pathlib import Path
from typing import get_args

from gpuvitals.catalog.alerts import ALERTS, Alert, Limit, links
from gpuvitals.catalog.alerts.config import DEFAULT_JOB, RESERVED_LABELS, AlertConfig, Changes
from gpuvitals.catalog.alerts.model import Severity
from gpuvitals.config_file import Section, nearest, parse_yaml
from gpuvitals.durations import format_duration, parse_duration
from gpuvitals.settings import SetupError

LARGEST_FILE = 2**17
LONGEST_WAIT = "30d"
LABEL_NAME = r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*"
_SEVERITIES: dict[str, Severity] = {name: name for name in get_args(Severity)}


def load(path: Path) -> AlertConfig:
    try:
        try:
            with path.open("rb") as file:
                content = file.read(LARGEST_FILE + 1)
        except OSError as error:
            raise SetupError(f"cannot read it: {error.strerror}") from error
        return _parse(content)
    except SetupError as error:
        raise SetupError(f"alerts configuration {path}: {error}") from error


def to_query(config: AlertConfig) -> str:
    """All that findings depend on, for `doctor` to send to an exporter in a URL."""
    alerts = {
        name: {
            "enabled": changes.enabled,
            "for": changes.wait,
            "severity": changes.severity,
            "limits": changes.limits,
            "labels": changes.labels,
        }
        | ({"excuse": changes.excuse} if changes.excuse else {})
        for name, changes in config.alerts.items()
    }
    text = json.dumps({"labels": config.labels, "alerts": alerts}, ensure_ascii=False)
    return base64.urlsafe_b64encode(text.encode()).decode()


def from_query(text: str) -> AlertConfig:
    try:
        return _parse(base64.urlsafe_b64decode(text))
    except ValueError as error:
        raise SetupError("it is not base64") from error


def _parse(content: bytes) -> AlertConfig:
    if len(content) > LARGEST_FILE:
        raise SetupError(f"it is larger than {LARGEST_FILE // 1024} KiB")
    top = Section("", parse_yaml(content))
    top.allow("job", "links", "labels", "alerts")
    alerts = top.section("alerts")
    alerts.allow(*ALERTS, kind="alert")
    return AlertConfig(
        job=_line(top, "job") if top.text("job") else DEFAULT_JOB,
        links=_links(top.section("links")),
        labels=_labels(top.section("labels")),
        alerts={name: _changes(alerts, ALERTS[name]) for name in alerts},
    )


def _changes(alerts: Section, alert: Alert) -> Changes:
    section = alerts.section(alert.name, "enabled: false")
    for name in alert.limits.keys() & section:
        raise section.error(name, f"is a limit, so it belongs under limits: {{{name}: ...}}")
    section.allow(
        "enabled", "limits", "for", "severity", "labels", *(["excuse"] if alert.excuses else [])
    )
    limits = section.section("limits")
    if limits and not alert.limits:
        raise section.error(
            f"limits.{next(iter(limits))}", "is not known: this alert has no limits"
        )
    limits.allow(*alert.limits, kind="limit")
    severity = section.text("severity")
    if severity and severity not in _SEVERITIES:
        hint = f"the nearest is {nearest(severity, _SEVERITIES)}"
        raise section.error("severity", f"must be critical or warning, not {severity!r}; {hint}")
    return Changes(
        enabled=section.flag("enabled", default=True),
        wait=_wait(section) if section.text("for") else None,
        severity=_SEVERITIES.get(severity),
        limits={name: _number(limits, alert[name]) for name in limits},
        labels=_labels(section.section("labels")),
        excuse=_excuses(section.section("excuse", "programs: [server.py]"), alert),
    )


def _excuses(section: Section, alert: Alert) -> dict[str, list[str]]:
    section.allow(*alert.excuses)
    for kind in section:
        if not all(name and name.isprintable() for name in section.texts(kind)):
            raise section.error(kind, "must hold names, each one line of text")
    return {kind: section.texts(kind) for kind in section}


def _number(section: Section, limit: Limit) -> float:
    text = section.text(limit.name)
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    low, high = limit.valid
    if not (math.isfinite(value) and low <= value <= high) or (limit.whole and value % 1):
        raise section.error(limit.name, f"must be {limit.takes}, not {text!r}")
    return value


def _wait(section: Section) -> str:
    text = section.text("for")
    try:
        seconds = parse_duration(text)
    except ValueError:
        seconds = math.inf
    if seconds > parse_duration(LONGEST_WAIT) or seconds % 1:
        wanted = f"a duration such as 90s or 5m, in whole seconds up to {LONGEST_WAIT}"
        raise section.error("for", f"must be {wanted}, not {text!r}")
    return format_duration(int(seconds))


def _links(section: Section) -> dict[str, str]:
    section.allow(*links.DEFAULTS)
    for name in section:
        if not re.fullmatch(r"(https?://\S+)?", section.text(name)):
            raise section.error(name, "must be an address that starts with http:// or https://")
    return {name: _line(section, name).rstrip("/") for name in section if section.text(name)}


def _labels(section: Section) -> dict[str, str]:
    for name in section:
        if not re.fullmatch(LABEL_NAME, name):
            raise section.error(name, "is not a label's name: use letters, digits and _")
        if name in RESERVED_LABELS:
            raise section.error(name, "is a label that the alerts have already: use another name")
    return {name: _line(section, name) for name in section}


def _line(section: Section, key: str) -> str:
    text = section.text(key)
    if not text or not text.isprintable():
        raise section.error(key, "must be one line of text")
    return text
