"""The Grafana dashboards. `make generate` writes NAME.json from each boards/NAME.py.

A board names an alert's limit by putting the `Limit` in a query, a text or a threshold.
The boards are built with Grafana's SDK, so mypy checks them against its schema's types.
"""

import json
import math
from pathlib import Path

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards.boards import exporter, fleet, gpu, job, memory, node, pipeline, usage
from gpuvitals.catalog.alerts.config import DEFAULTS
from gpuvitals.generate.dashboards import PLACES_FILE, filled, find_places

_PLACES_HEADER = """\
# Written by `make generate`: where each dashboard holds a limit of an alert, or the job's name.
# `gpuvitals generate` and the Helm chart put a user's own values there.
"""


def render() -> dict[Path, str]:
    """The text that each generated file should hold."""
    files, places = {}, {}
    for module in (fleet, node, gpu, pipeline, job, memory, usage, exporter):
        name = f"{module.__name__.rpartition('.')[2]}.json"
        dashboard = json.loads(json.dumps(module.dashboard(), cls=JSONEncoder, sort_keys=True))
        places[name] = list(find_places(dashboard))
        files[name] = filled(dashboard, places[name], DEFAULTS)
    listed = yaml.safe_dump(places, default_flow_style=None, allow_unicode=True, width=math.inf)
    files[PLACES_FILE] = _PLACES_HEADER + listed
    return {Path(__file__).with_name(name): text for name, text in files.items()}
