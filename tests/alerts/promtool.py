"""Turns cases into one file for `promtool test rules`, and its report into a verdict for each.

Every case runs under all the rules. Cases share promtool's evaluations, which are what costs.
"""

import json
import os
import re
import subprocess
from urllib.parse import urlencode

import yaml

from gpuvitals.durations import parse_duration
from rig import tools
from tests.alerts.shipped import ALERTS, RULE_FILES
from tests.alerts.site import SCRAPES_PER_MINUTE

_TEXT = r'"(?:[^"\\]|\\.)*"'


def failures(sites, version, folder):
    """What promtool says of each site that fails, by its name."""
    done = _run([_test(batch) for batch in _batches(sites)], RULE_FILES, version, folder)
    found = {}
    for complaint in re.split(r"\n(?= {4}(?:expr|alertname):)", done.stderr)[1:]:
        for name in set(re.findall(r'cluster=\\?"(\w+)', complaint)):
            found[name] = f"{found.get(name, '')}{complaint}\n"
    assert bool(found) == bool(done.returncode), done.stdout + done.stderr
    return found


def firing(sites, rule_files, folder):
    """The minute and the labels of every alert that fires under those rules."""
    minutes = range(max(site.minutes for site in sites) + 1)
    asked = [('ALERTS{alertstate="firing"}', 60 * at) for at in minutes]
    results = answers(sites, asked, rule_files, 3, folder)
    return [(at // 60, labels) for (_, at), rows in results.items() for labels, _ in rows]


def answers(sites, asked, rule_files, version, folder):
    """The labels and values that each query gives. A query is an expression and a second."""
    # promtool reports what it got only if that is not what was expected, so nothing is.
    checks = [{"expr": expr, "eval_time": f"{at}s"} for expr, at in asked]
    test = _test(sites) | {"promql_expr_test": checks, "alert_rule_test": []}
    said = _run([test], rule_files, version, folder).stderr
    complaints = re.findall(rf"expr: ({_TEXT}), time: (\w+),\s+exp: nil\s+got: (.*)", said)
    assert len(complaints) == said.count("expr:"), said
    assert complaints or not said, said
    return {query: [] for query in asked} | {
        (json.loads(expr), round(parse_duration(time))): [
            (_parsed(labels), float(value))
            for labels, value in re.findall(rf'\{{((?:{_TEXT}|[^"}}])*)\}} ([^,]+)', got)
        ]
        for expr, time, got in complaints
    }


def _parsed(labels):
    pairs = re.findall(rf"(\w+)=({_TEXT})", labels)
    return {name: json.loads(value) for name, value in pairs if name != "__name__"}


def _run(tests, rule_files, version, folder):
    groups = [group for path in rule_files for group in yaml.safe_load(path.read_text())["groups"]]
    suite = {
        "rule_files": list(map(str, rule_files)),
        "evaluation_interval": "1m",
        "group_eval_order": [group["name"] for group in sorted(groups, key=_has_alerts)],
        "tests": tests,
    }
    path = folder / "cases.yml"
    path.write_text(json.dumps(suite, indent=1, ensure_ascii=False))
    command = [tools.promtool(version), "test", "rules", path]
    # With fewer garbage collections it takes a fifth less time, in about 230 MB.
    return subprocess.run(command, text=True, capture_output=True, env=os.environ | {"GOGC": "400"})


def _has_alerts(group):
    return any("alert" in rule for rule in group["rules"])


def _batches(sites):
    """promtool compares all alerts of one name at once, so a text to check needs its name alone."""

    def names(site, *, worded):
        return {firing.alert for firing in site.expected if firing.annotations or not worded}

    def clash(one, other):
        return names(one, worded=True) & names(other, worded=False)

    batches = []
    for site in sorted(sites, key=lambda site: -site.minutes):
        for batch in batches:
            if not any(clash(site, other) or clash(other, site) for other in batch):
                batch.append(site)
                break
        else:
            batches.append([site])
    return batches


def _test(sites):
    return {
        "interval": f"{60 // SCRAPES_PER_MINUTE}s",
        "input_series": [
            {"series": metric + _selector(dict(labels)), "values": _values(values)}
            for site in sites
            for (metric, labels), values in site.series.items()
        ],
        "promql_expr_test": [check for site in sites for check in _timing(site)],
        "alert_rule_test": [
            _wording(firing) for site in sites for firing in site.expected if firing.annotations
        ],
    }


def _values(values):
    """As in a real Prometheus, a series that ends goes stale at once."""
    values = [*values, None]
    return " ".join(
        repr(value) if value is not None else "_" if earlier is None else "stale"
        for earlier, value in zip([None, *values], values, strict=False)
    )


def _selector(labels):
    pairs = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in labels.items())
    return "{" + ", ".join(pairs) + "}"


def rule_of(firing):
    """The rule that the alert should come from, where several share a name."""
    return next(
        rule
        for rule in ALERTS
        if rule["alert"] == firing.alert
        and all(
            firing.labels.get(name, value) == value
            for name, value in rule["labels"].items()
            if name != "simulated"
        )
    )


def _labels(firing):
    return {"severity": rule_of(firing)["labels"]["severity"], "simulated": "false"} | firing.labels


def _timing(site):
    """Exactly these alerts fire, each from its first minute to its last without a break."""
    alerts = f'ALERTS{{cluster="{site.name}", alertstate="firing"}}'
    minutes = f"(timestamp({alerts}) / 60)[{site.minutes}m:1m]"
    for function, expected in {
        "min": lambda firing: firing.start,
        "max": lambda firing: firing.end - 1,
        "count": lambda firing: firing.end - firing.start,
    }.items():
        yield {
            "expr": f"max without (alertstate) ({function}_over_time({minutes}))",
            "eval_time": f"{site.minutes}m",
            "exp_samples": [
                {"labels": _selector({"alertname": it.alert} | _labels(it)), "value": expected(it)}
                for it in site.expected
            ],
        }


def _wording(firing):
    declared = rule_of(firing)["annotations"]
    dashboard, *variables = firing.dashboard
    query = urlencode({f"var-{name}": firing.labels.get(name, "") for name in variables})
    of_gpu = f"?uuid={uuid}" if (uuid := firing.labels.get("uuid")) else ""
    annotations = dict.fromkeys(declared, "") | {
        "summary": declared["summary"],
        "runbook_url": f"http://localhost:10445/runbooks/{firing.alert}.md{of_gpu}",
        "dashboard_url": f"http://localhost:3000/d/gpuvitals-{dashboard}?{query}",
    }
    return {
        "alertname": firing.alert,
        "eval_time": f"{firing.read_at}m",
        "exp_alerts": [
            {"exp_labels": _labels(firing), "exp_annotations": annotations | firing.annotations}
        ],
    }
