"""Plays a case's series to the diagnosis, as its exporters would have seen them."""

from collections import defaultdict
from pathlib import Path

from gpuvitals.catalog import METRICS
from gpuvitals.catalog.alerts import ALERTS
from gpuvitals.catalog.alerts.config import DEFAULTS
from gpuvitals.diagnosis.node import NodeDiagnosis
from gpuvitals.settings import Settings
from gpuvitals.snapshot import Snapshot
from tests.alerts.site import SCRAPES_PER_MINUTE


def findings(site, minutes, config=DEFAULTS):
    """The findings by minute, and then by instance. A node that is down is left out."""
    nodes = defaultdict(list)
    for (name, labels), values in site.series.items():
        labels = dict(labels)
        if metric := METRICS.get(name):
            key = tuple(labels.get(label, "") for label in metric.labels)
            nodes[labels["instance"]].append((metric, key, values))

    found = defaultdict(dict)
    interval = 60 / SCRAPES_PER_MINUTE
    settings = Settings(pipeline_dir=Path(), state_dir=Path(), interval=interval, alerts=config)
    for instance, its_series in nodes.items():
        diagnosis = NodeDiagnosis(settings)
        for index, minute in enumerate(site.scrapes):
            series = defaultdict(dict)
            for metric, key, values in its_series:
                if values[index] is not None:
                    series[metric][key] = values[index]
            if series:
                now = Snapshot(60 * minute, 60 * minute, series)
                diagnosis.add(now)
                if minute in minutes:
                    found[minute][instance] = diagnosis.report(now).findings
    return found


def matching(found, alert, labels):
    """The findings of one minute that are this alert's, or None if its node was not there."""
    nodes = [each for name, each in found.items() if labels.get("instance", name) == name]
    if not nodes:
        return None
    return [
        finding
        for its_findings in nodes
        for finding in its_findings
        if finding.alert == alert
        and all(labels.get(name, value) == value for name, value in finding.labels.items())
    ]


def is_judged(alert):
    return not ALERTS[alert].not_judged
