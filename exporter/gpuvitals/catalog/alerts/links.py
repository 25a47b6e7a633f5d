"""Where the alerts' links lead. Set `links` in --alerts.config to change them."""

from gpuvitals.catalog.alerts.model import RuleGroup

RECORD = "gpuvitals:links:info"
DEFAULTS = {
    "runbooks": "http://localhost:10445/runbooks",
    "grafana": "http://localhost:3000",
    "nodes": "http://ADDRESS",
}
"""In `nodes`, HOST stands for an alert's `instance` without its port, and ADDRESS for it with one."""

_links = RuleGroup("gpuvitals-links", "30s")

_links.record(RECORD, "vector(1)", labels=DEFAULTS)
