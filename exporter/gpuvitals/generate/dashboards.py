"""Puts a user's limits into the dashboards.

The dashboards are built with Grafana's SDK, which an installation does not have. So they ship as
JSON with the default limits, beside a list of the places in it that hold one.
"""

import json
from collections.abc import Iterator
from typing import Any, TypedDict

import yaml

from gpuvitals import folders
from gpuvitals.catalog.alerts.config import PLACEHOLDER, AlertConfig

PLACES_FILE = "limits.yml"


class Place(TypedDict):
    path: list[str | int]
    template: str


def render(config: AlertConfig) -> dict[str, str]:
    folder = folders.shipped("dashboards")
    places = yaml.safe_load((folder / PLACES_FILE).read_bytes())
    return {
        path.name: filled(json.loads(path.read_bytes()), places.get(path.name, []), config)
        for path in sorted(folder.glob("*.json"))
    }


def filled(dashboard: Any, places: list[Place], config: AlertConfig) -> str:
    """The JSON text. A placeholder that stands alone, as in a threshold, becomes a number."""
    for place in places:
        *parents, last = place["path"]
        node = dashboard
        for step in parents:
            node = node[step]
        text = config.fill(place["template"])
        node[last] = json.loads(text) if PLACEHOLDER.fullmatch(place["template"]) else text
    return json.dumps(dashboard, indent=2, sort_keys=True) + "\n"


def find_places(node: Any, path: tuple[str | int, ...] = ()) -> Iterator[Place]:
    if isinstance(node, dict | list):
        for step, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from find_places(child, (*path, step))
    elif isinstance(node, str) and PLACEHOLDER.search(node):
        yield Place(path=list(path), template=node)
