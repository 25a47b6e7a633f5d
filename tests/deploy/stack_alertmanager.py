"""The Alertmanager of kube-prometheus-stack, as its default values and the operator make it."""

import re

from gpuvitals.durations import parse_duration

_SPEED = 30


def configuration(webhook, resource=None):
    """Every receiver that is meant for people posts to the webhook. Time runs faster."""
    same = ["namespace", "alertname"]
    config = {
        "route": _route(
            {
                "receiver": "default",
                "groupBy": ["namespace"],
                "groupWait": "30s",
                "groupInterval": "5m",
                "repeatInterval": "12h",
            }
        ),
        "inhibit_rules": [
            _inhibition(["severity = critical"], ["severity =~ warning|info"], same),
            _inhibition(["severity = warning"], ["severity = info"], same),
            _inhibition(["alertname = InfoInhibitor"], ["severity = info"], ["namespace"]),
        ],
        "receivers": [{"name": "default", "webhook_configs": [{"url": webhook.url}]}],
    }
    if resource:
        _merge(config, resource)
    return config


def _merge(config, resource):
    """The operator confines a resource's route and inhibitions to the alerts of its namespace."""
    spec, confined = resource["spec"], f'namespace="{resource["metadata"]["namespace"]}"'
    route = _route(spec["route"])
    config["route"]["routes"] = [
        route | {"matchers": [*route["matchers"], confined], "continue": True}
    ]
    for rule in spec["inhibitRules"]:
        source, target = (_matchers(rule[side]) for side in ("sourceMatch", "targetMatch"))
        config["inhibit_rules"].append(
            _inhibition([*source, confined], [*target, confined], rule["equal"])
        )
    for each in spec["receivers"]:
        hooks = each.get("webhookConfigs", [])
        config["receivers"].append({"name": each["name"], "webhook_configs": hooks})


def _inhibition(source, target, equal):
    return {"source_matchers": source, "target_matchers": target, "equal": equal}


def _matchers(matchers):
    return [f'{each["name"]}{each["matchType"]}"{each["value"]}"' for each in matchers]


def _route(route):
    found = {}
    for key, value in route.items():
        if key == "matchers":
            value = _matchers(value)
        elif key == "routes":
            value = [_route(each) for each in value]
        elif key.endswith(("Wait", "Interval")):
            value = f"{round(1000 * parse_duration(value) / _SPEED)}ms"
        found[re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", key)] = value
    return found
