"""The shipped rules, and the history that they would have written."""

import re
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

import yaml

from benchmarks.fleet.series import HISTORY_SECONDS, Series
from benchmarks.fleet.stores import Store
from gpuvitals.durations import parse_duration


class Rule(NamedTuple):
    name: str
    expr: str
    labels: dict[str, str]
    """The labels of the series that it writes."""


class Group(NamedTuple):
    name: str
    interval: int
    rules: list[Rule]


def groups() -> list[Group]:
    return [
        Group(group["name"], int(parse_duration(group["interval"])), [*map(_rule, group["rules"])])
        for path in sorted((Path(__file__).parents[2] / "alerts").glob("*.rules.yml"))
        for group in yaml.safe_load(path.read_text())["groups"]
    ]


def _rule(entry: dict) -> Rule:
    name = entry.get("record") or entry["alert"]
    labels = {key: text for key, text in entry.get("labels", {}).items() if "{{" not in text}
    if "alert" in entry:
        labels |= {"__name__": "ALERTS", "alertname": name, "alertstate": "firing"}
        labels |= {"simulated": "false"}  # The rules know our alerts by this label.
    else:
        labels |= {"__name__": name}
    return Rule(name, entry["expr"], labels)


def backfill(store: Store, end: int) -> list[Series]:
    """Evaluates each rule over the hour, after the records that it reads. Alerts fire with no wait.

    Some records read alerts that read them in turn, so a second round adds what the first lacked.
    """
    rules = [(rule, group.interval) for group in groups() for rule in group.rules]
    reads = {
        number: [other for other, (source, _) in enumerate(rules) if _reads(rule, source)]
        for number, (rule, _) in enumerate(rules)
    }
    written: dict[str, Series] = {}
    for number in 2 * list(TopologicalSorter(reads).static_order()):
        rule, step = rules[number]
        span = {"start": end - HISTORY_SECONDS, "end": end, "step": step}
        new = {}
        for row in store.api("query_range", query=rule.expr, **span)["result"]:
            labels = row["metric"] | rule.labels
            alert = labels["__name__"] == "ALERTS"
            samples = [(moment, 1.0 if alert else float(text)) for moment, text in row["values"]]
            if (key := str(sorted(labels.items()))) not in written:
                new[key] = Series(labels, samples)
        store.write([(series.labels, series) for series in new.values()])
        written |= new
    return list(written.values())


def _reads(rule: Rule, source: Rule) -> bool:
    name = source.labels["__name__"]
    words = re.findall(r"[\w:]+", rule.expr)
    return name not in ("ALERTS", rule.labels["__name__"]) and name in words
