"""Works out which labels an expression's series may have, and rejects names that cannot exist."""

import re

import promql_parser as promql

from gpuvitals.catalog import METRICS

TARGET_LABELS = {"job", "instance", "cluster", "node", "pod"}
"""Those that Prometheus or its user may add, and that the rules name."""


class UnknownName(Exception):
    pass


def series_of(rules):
    """The labels of every series that a rule may read: scraped, recorded, or Prometheus's own."""
    known = {"up": set(), "ALERTS": {"alertname", "alertstate"}}
    known["kube_node_status_condition"] = {"condition", "status"}
    for name, metric in METRICS.items():
        known[name] = set(metric.labels)
        known["ALERTS"] |= known[name]
        if metric.kind == "histogram":
            known[f"{name}_bucket"] = known[name] | {"le"}
    for rule in rules:
        known["ALERTS"] |= set(rule.get("labels", ()))
    # A record may read one that another file declares later, so this goes round until all are in.
    waiting = [rule for rule in rules if "record" in rule]
    while waiting:
        stuck, error = [], None
        for rule in waiting:
            try:
                labels = labels_of(_without_its_last_result(rule), known) | set(
                    rule.get("labels", ())
                )
            except UnknownName as caught:
                stuck, error = [*stuck, rule], error or caught
            else:
                known[rule["record"]] = known.get(rule["record"], set()) | labels
        if len(stuck) == len(waiting):
            raise error
        waiting = stuck
    for rule in rules:
        if "record" in rule:
            labels_of(rule["expr"], known)
    return known


def _without_its_last_result(rule):
    """A record that falls back on itself gets no new label from that."""
    name = rule["record"]
    last = rf"or (on \([^)]*\) )?last_over_time\({name}\[\w+\]\)|(?s:\nor {name} .*)"
    return re.sub(last, "", rule["expr"])


def labels_of(expression, known):
    # An alert that falls back on itself, while its node is off, gets no new label from that.
    falling_back = r"(?s)\nor on \([^)]*\) (-Inf \* \(|group without \(alertname\)).*"
    expression = re.sub(falling_back, "", expression)
    return _labels(promql.parse(expression), known)


def require(names, among, where):
    if unknown := set(names) - among - TARGET_LABELS:
        raise UnknownName(f"no label {', '.join(sorted(unknown))} in {where}")
    return set(names)


def _labels(node, known):
    match node:
        case promql.VectorSelector():
            if node.name not in known:
                raise UnknownName(f"no metric {node.name}")
            require([each.name for each in node.matchers.matchers], known[node.name], node)
            return known[node.name]
        case promql.MatrixSelector():
            return _labels(node.vector_selector, known)
        case promql.ParenExpr() | promql.UnaryExpr() | promql.SubqueryExpr():
            return _labels(node.expr, known)
        case promql.AggregateExpr():
            return _aggregated(node, _labels(node.expr, known))
        case promql.BinaryExpr():
            return _joined(node, _labels(node.lhs, known), _labels(node.rhs, known))
        case promql.Call():
            labels = set().union(*(_labels(argument, known) for argument in node.args))
            if node.func.name == "label_replace":
                require({node.args[3].val} - {""}, labels, node)
            if node.func.name in ("label_replace", "label_join"):
                labels.add(node.args[1].val)
            return labels - {"le"} if node.func.name == "histogram_quantile" else labels
    return set()


def _aggregated(node, labels):
    named = require(node.modifier.labels if node.modifier else (), labels, node)
    if str(node.op) in ("topk", "bottomk"):
        return labels
    without = node.modifier and node.modifier.type == promql.AggModifierType.Without
    return labels - named if without else named


def _joined(node, left, right):
    if node.modifier and node.modifier.matching:
        on = node.modifier.matching.type == promql.LabelModifierType.Include
        require(node.modifier.matching.labels, left & right if on else left | right, node)
    return left if str(node.op) in ("and", "unless") else left | right
