"""alerts/alertmanager.yml in the form of the Prometheus Operator's AlertmanagerConfig."""

import re
from collections.abc import Callable
from typing import Any

import yaml

from gpuvitals.catalog.alerts import ALERTS
from rig.repository import ROOT

_HEADER = """\
# Written by `make generate` from alerts/alertmanager.yml.
# templates/alertmanagerconfig.yaml gives the routes their receivers.
"""
_RECEIVERS = ("pages", "tickets", "drills")
_TWO_SEVERITIES = [
    name for name, alert in ALERTS.items() if len({rule.severity for rule in alert.rules}) > 1
]
_COPIES = {name: f"{name}Warning" for name in _TWO_SEVERITIES}


def render() -> str:
    config = yaml.safe_load((ROOT / "alerts/alertmanager.yml").read_text(encoding="utf-8"))
    route = _route(config["route"])
    for each, receiver in zip(route["routes"], _RECEIVERS, strict=True):
        each["receiver"] = receiver
    content = {
        "warningCopies": _COPIES,
        "route": route,
        "inhibitRules": [
            {
                "sourceMatch": [_matcher(text) for text in rule["source_matchers"]],
                "targetMatch": [_with_copies(_matcher(text)) for text in rule["target_matchers"]],
                "equal": list(rule["equal"]),
            }
            for rule in config["inhibit_rules"]
        ],
    }
    return _HEADER + yaml.safe_dump(content, default_flow_style=None, sort_keys=False, width=100)


def _route(route: dict[str, Any]) -> dict[str, Any]:
    parts: dict[str, Callable[[Any], Any]] = {
        "matchers": _matcher,
        "routes": _route,
        "group_by": str,
    }
    return {
        re.sub(r"_(\w)", lambda found: found[1].upper(), key): (
            [parts[key](each) for each in value] if key in parts else value
        )
        for key, value in route.items()
        if key != "receiver"
    }


def _matcher(text: str) -> dict[str, str]:
    name, kind, value = re.split(r"(=~|!~|!=|=)", text, maxsplit=1)
    return {"name": name, "matchType": kind, "value": value.strip('"')}


def _with_copies(matcher: dict[str, str]) -> dict[str, str]:
    """What silences a warning must silence its copy too."""
    names = matcher["value"].split("|")
    copies = [_COPIES[name] for name in names if name in _COPIES]
    return matcher | {"matchType": "=~", "value": "|".join(names + copies)} if copies else matcher
