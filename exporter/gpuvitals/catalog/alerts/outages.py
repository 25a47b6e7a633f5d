"""Keeps a node's hardware alerts firing while the node is off.

A node that stops answering has not been repaired, so Alertmanager must not say "resolved".
"""

import textwrap
from dataclasses import replace

from gpuvitals.catalog.alerts.model import Rule, RuleGroup
from gpuvitals.catalog.alerts.shared import NODE, alerts_of

_READY = "instance:gpuvitals_kubernetes_node_ready:bool"
_DISCOVERED = "instance:gpuvitals_last_discovered_timestamp_seconds:max"
_AWAITED = "instance:gpuvitals_awaited:info"
_FIRED = "alert:gpuvitals_fired_on_awaited_node:info"
_SILENT = "instance:gpuvitals_awaited_and_silent:info"
_UNREAD = "instance:gpuvitals_awaited_and_unread:info"

_outages = RuleGroup("gpuvitals-outages", "30s")

_outages.record(
    _READY,
    """
        label_replace(
          max by (cluster, node) (kube_node_status_condition{condition="Ready", status="true"}),
          "instance", "$1", "node", "(.*)"
        )
    """,
    comment="From kube-state-metrics, and empty without it.",
)
_outages.record(
    _DISCOVERED,
    f"""
        max by ({NODE}) (timestamp(up) or last_over_time({_DISCOVERED}[10m]))
        and on ({NODE}) ALERTS{{simulated!=""}}
    """,
    comment="When each node that has one of our alerts was last in service discovery.",
)
_outages.record(
    _AWAITED,
    f"""
        group without () (
          time() - {_DISCOVERED} < <<GpuvitalsDown.forget_seconds>>
          or {_DISCOVERED} and on (cluster, instance) last_over_time({_READY}[150s]) == 0
        )
        unless on (cluster, instance) (
          last_over_time({_READY}[1h]) unless last_over_time({_READY}[150s]) and on (cluster) {_READY}
        )
        unless on ({NODE}) (up == 1 unless on ({NODE}) gpuvitals_build_info)
        unless on ({NODE}) (
          {_DISCOVERED} and on (cluster, instance) gpuvitals_build_info unless on ({NODE}) up
        )
    """,
    comment="Of those, the nodes that may come back. One that left service discovery long ago will "
    "not, unless Kubernetes still waits for it. Nor will one that Kubernetes has deleted, one "
    "at whose address another program answers, or one that is now scraped under another job. A "
    "deletion is remembered for longer than any hardware alert's window.",
)
_outages.record(_SILENT, f"{_AWAITED} unless on ({NODE}) gpuvitals_build_info")
_outages.record(
    _UNREAD,
    f"""
        {_SILENT}
        or last_over_time({_UNREAD}[150s])
        and on ({NODE}) gpuvitals_nvml_up == 0 and on ({NODE}) gpuvitals_host_expected_gpus > 0
    """,
    comment="The silent nodes, and those that have come back and still have no driver.",
)
_outages.record(
    _FIRED,
    f"""
        group without (alertstate) (
          ALERTS{{simulated!=""}}
          and ignoring (alertstate) last_over_time(ALERTS{{simulated!="", alertstate="firing"}}[1h])
          unless (ALERTS{{alertstate="pending"}} and on ({NODE}) last_over_time(gpuvitals_build_info[4m]))
        )
        and on ({NODE}) {_AWAITED}
    """,
    comment="The alerts that have fired, on nodes that may come back. After a restart of Prometheus "
    "they are pending again. But one that is pending on a node that has just answered is a new fault.",
)


def awaiting(alert: str, rule: Rule | None = None) -> str:
    """A query for the alerts of that rule that have fired, on nodes that may come back."""
    labels = rule.labels if rule else {}
    return f"group without (alertname) ({alerts_of(alert, _FIRED, **labels)})"


def after_outage(alert: str) -> str:
    """A query that keeps the alert of an outage firing for as long as the faults that it inhibits.

    Otherwise Alertmanager would repeat their pages for a node that has come back repaired.
    """
    return (
        f"{awaiting(alert)}\n"
        f"  and on ({NODE}) last_over_time({_SILENT}[210s])\n"
        f'  and on ({NODE}) ALERTS{{alertname!="{alert}", alertstate="firing", simulated!=""}}'
    )


def outlasting(alert: str, rule: Rule) -> Rule:
    """The rule, made to go on while its node is off. Its value is then -Inf, for no reading."""
    # Once the node is back, it takes a moment to read the GPUs, and two scrapes to have a rate.
    judged = f"gpuvitals_build_info unless on ({NODE}) last_over_time({_UNREAD}[150s])"
    held = textwrap.indent(f"{awaiting(alert, rule)}\nunless on ({NODE}) ({judged})", "  ")
    return replace(
        rule,
        expr=f"{rule.query}\nor on ({NODE}, gpu, pci_address, device, port) -Inf * (\n{held}\n)",
        unless="",
        description='{{ if eq (printf "%v" $value) "-Inf" }}{{ $labels.instance }} stopped '
        "answering, and\nthis fault is not known to be repaired.{{ else -}}\n"
        f"{rule.description}{{{{ end }}}}",
    )
