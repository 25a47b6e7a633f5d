"""Every generated file in the repository. `make generate` writes them, and a test compares them."""

import math
import re
import sys
from pathlib import Path

import yaml

import dashboards
from gpuvitals.alert_config import LONGEST_WAIT
from gpuvitals.catalog import reference as metrics_page
from gpuvitals.catalog.alerts import ALERTS, FILES, Limit, reference
from gpuvitals.catalog.alerts.config import DEFAULTS, RESERVED_LABELS, AlertConfig
from gpuvitals.client.integrations.declarations import INTEGRATIONS
from gpuvitals.diagnosis.findings import CHECKS
from gpuvitals.durations import parse_duration
from gpuvitals.generate import rules
from gpuvitals.generate.dashboards import find_places
from rig import chart_routes
from rig.repository import ROOT

_CHART_HEADER = """\
# Written by `make generate`: each alert's limits, and where the rule files hold them.
# templates/_tuning.tpl checks the values against it, and puts them there.
"""


def files() -> dict[Path, str]:
    alerts, diagnosis = ROOT / "docs/alerts.md", ROOT / "docs/diagnosis.md"
    run = ROOT / "docs/run.md"
    checks = reference.checks(list(CHECKS))
    return {
        **{ROOT / "alerts" / file.name: rules.render(file, DEFAULTS) for file in FILES},
        **dashboards.render(),
        ROOT / "deploy/helm/gpuvitals/alert-limits.yml": _for_the_chart(),
        ROOT / "deploy/helm/gpuvitals/alert-routes.yml": chart_routes.render(),
        ROOT / "docs/metrics.md": metrics_page.render(),
        alerts: _with_tables(alerts, alerts=reference.alerts(), limits=reference.limits()),
        run: _with_tables(run, versions=_versions()),
        diagnosis: _with_tables(diagnosis, checks=checks, not_judged=reference.not_judged()),
    }


def _versions() -> str:
    names: dict[str, list[str]] = {}
    for name, integration in INTEGRATIONS.items():
        names.setdefault(integration.versions, []).append(f"`{name}`")
    rows = (f"| {', '.join(each)} | {versions} |\n" for versions, each in names.items())
    return "".join(["| Integration | Versions |\n|---|---|\n", *rows])


def _with_tables(page: Path, **tables: str) -> str:
    text = page.read_text(encoding="utf-8")
    for name, table in tables.items():
        before, start, _, end, after = re.split(
            rf"(?s)(<!-- make generate: {name} -->\n)(.*?)(<!-- end -->)", text
        )
        text = f"{before}{start}\n{table}\n{end}{after}"
    return text


class _Unfilled(AlertConfig):
    def fill(self, text: str) -> str:
        return text


def _for_the_chart() -> str:
    content = {
        "reservedLabels": sorted(RESERVED_LABELS),
        "longestWait": parse_duration(LONGEST_WAIT),
        "alerts": {
            alert.name: {name: _limit(limit) for name, limit in alert.limits.items()}
            for alert in ALERTS.values()
        },
        "excuses": {name: list(alert.excuses) for name, alert in ALERTS.items() if alert.excuses},
        "places": {
            file.name: list(find_places(yaml.safe_load(rules.render(file, _Unfilled()))))
            for file in FILES
        },
    }
    return _CHART_HEADER + yaml.safe_dump(
        content, default_flow_style=None, sort_keys=False, width=math.inf
    )


def _limit(limit: Limit) -> dict[str, object]:
    low, high = limit.valid
    return {
        "default": limit.default,
        "low": low,
        "high": min(high, sys.float_info.max),  # Helm reads YAML as JSON, which has no infinity.
        "whole": limit.whole,
        "takes": limit.takes,
    }


if __name__ == "__main__":
    for path, text in files().items():
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.write_text(text, encoding="utf-8")
            print(path.relative_to(ROOT))
