"""Firing alerts and Xids, as a table and as annotations."""

from collections.abc import Callable
from functools import partial

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery

from dashboards.kit.palette import Color, State
from dashboards.kit.panels import DATASOURCE, Panel
from dashboards.kit.promql import NODES, Scope, constant, joined, labelled
from dashboards.kit.tables import Column, Key, Link, cell, table
from gpuvitals.catalog import xid
from gpuvitals.catalog.alerts import ALERTS
from gpuvitals.catalog.alerts.ranks import JOB_DASHBOARD
from gpuvitals.catalog.alerts.shared import FLEET_DASHBOARD, MEMORY_DASHBOARD

# With the job variable on All, only their names tell our alerts from the rest of a site's.
OURS = "|".join(ALERTS)
ABOUT_MEMORY = "|".join(name for name, each in ALERTS.items() if each.dashboard == MEMORY_DASHBOARD)
ON_THE_FLEET = "|".join(name for name, each in ALERTS.items() if each.dashboard == FLEET_DASHBOARD)
ABOUT_A_JOB = "|".join(name for name, each in ALERTS.items() if each.dashboard == JOB_DASHBOARD)
SEVERITIES = {"critical": Color.FAULT, "warning": Color.WARNING}
LINKED = ("instance", "uuid", "owner", "program", "pipeline", "variant", "rank_job")


def firing(scope: Scope, *matchers: str) -> str:
    alerts = scope("ALERTS", 'alertstate="firing"', f'alertname=~"{OURS}"', *matchers)
    # The alert of a queue that several nodes watch names no node.
    return alerts.replace('"$instance"', '"$instance|"')


def _routed(alerts: str) -> str:
    """Adds the labels `subject` and `host`, for people, and `dashboard`, for the link."""
    alerts = labelled("subject", "GPU $1", alerts, where="gpu", matches="(.+)")
    alerts = labelled("rank", "rank $1", alerts, where="rank", matches="(.+)")
    parts = ("rank", "subject", "program", "pipeline", "stage", "queue")
    alerts = joined("subject", " ", parts, alerts)
    alerts = labelled("subject", "$1", alerts, where="device", matches="(.+)")
    alerts = labelled("subject", "node", alerts, where="subject", matches=" *")
    alerts = labelled("dashboard", "exporter", alerts)
    for dashboard, label, pattern in (
        ("gpu", "uuid", ".+"),
        ("memory", "alertname", ABOUT_MEMORY),
        ("fleet", "alertname", ON_THE_FLEET),
        ("pipeline", "pipeline", ".+"),
        ("job", "alertname", ABOUT_A_JOB),
    ):
        alerts = labelled("dashboard", dashboard, alerts, where=label, matches=pattern)
    for label in LINKED:
        alerts = labelled(label, "All", alerts, where=label, matches="")
    # A job's alert names one node, but its dashboard has to compare them all.
    alerts = labelled("host", "$1", alerts, where="instance", matches="(.*)")
    return labelled("instance", "All", alerts, where="dashboard", matches="job")


def alert_table(
    scope: Scope,
    *,
    show_node: bool = True,
    choose: Callable[[Callable[..., str]], str] = lambda alerts: alerts(),
) -> Panel:
    """`choose` builds the query of the alerts to list from a function that takes matchers."""
    ranks = {"critical": 2, "warning": 1}
    ranked = " or ".join(
        constant(rank, choose(partial(firing, scope, f'severity="{name}"')))
        for name, rank in ranks.items()
    )
    return table(
        "Firing alerts",
        "Up to 50 alerts, critical ones first. Any row is bad; its name opens the dashboard that "
        "shows the cause. This stays empty if Prometheus has not loaded the alert rules.",
        [
            Key("alertname", "Alert", 240, Link(cell("dashboard"), LINKED)),
            Key("host", "Node" if show_node else ""),
            Key("subject", "About"),
            *(Key(label) for label in ("dashboard", *LINKED)),
        ],
        [
            Column(
                "Severity",
                _routed(f"topk(50, {ranked})"),
                states={rank: State(name, SEVERITIES[name]) for name, rank in ranks.items()},
                width=100,
            )
        ],
        highest="Severity",
        absent="No alert is firing",
    )


def _annotation(name: str, color: Color, expr: str) -> AnnotationQuery:
    return AnnotationQuery().name(name).datasource(DATASOURCE).icon_color(color).expr(expr)


def alert_marks(scope: Scope, *, warnings: bool = True) -> list[AnnotationQuery]:
    """Over a whole fleet, warnings would cover the graphs, so they can start switched off."""
    return [
        _annotation(
            f"{severity.capitalize()} alerts",
            color,
            firing(scope, f'severity="{severity}"'),
        )
        .title_format("{{alertname}}")
        .text_format("{{instance}}")
        .tag_keys("gpu,program,pipeline,stage,queue")
        .enable(warnings or severity == "critical")
        for severity, color in SEVERITIES.items()
    ]


def xid_marks(series: str) -> AnnotationQuery:
    """Marks the moments that `series`, of gpu_xid_last_timestamp_seconds, holds as its values."""
    return (
        _annotation("Xids", Color.SECOND, with_xid_names(f"1000 * ({series}) > $__from"))
        .use_value_for_time(True)
        .title_format("Xid {{xid}} {{xid_name}}")
        .text_format("{{instance}} GPU {{gpu}}")
    )


def with_xid_names(series: str) -> str:
    """Adds what each Xid means. Every exporter has the same table, so one reading of it will do."""
    about = "xid_name, xid_severity, xid_action"
    meanings = f"topk by (xid) (1, group by (xid, {about}) ({NODES(xid.XID_INFO)} @ end()))"
    return f"(({series}) * on (xid) group_left ({about}) {meanings} or on (uuid, xid) ({series}))"
