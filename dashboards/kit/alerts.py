"""Firing alerts and Xids, as a table and as annotations."""

from collections.abc import Callable
from functools import partial

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery

from dashboards.kit.palette import Color, State, States
from dashboards.kit.panels import DATASOURCE, Panel
from dashboards.kit.promql import NODE, NODES, THE_NODE, Scope, constant, joined, labelled
from dashboards.kit.tables import STAGE_KEYS, Column, Key, Link, cell, table, with_stage
from dashboards.kit.targets import DOWN_ALERT
from gpuvitals.catalog import xid
from gpuvitals.catalog.alerts import ALERTS

# With the job variable on All, only their names tell our alerts from the rest of a site's.
OURS = "|".join(ALERTS)
SEVERITIES = {"critical": Color.FAULT, "warning": Color.WARNING}
LINKED = tuple(
    sorted({name for each in ALERTS.values() for name in each.dashboard.variables} - {"stage"})
)
OF_A_NODE = ('uuid=""', 'owner=""', 'instance!=""')
"""The matchers of the alerts that are about a whole node."""
XID_MEANINGS = NODE.in_range(xid.XID_INFO)
"""Also those that one node served only before it went down. For a fleet that would be slow."""
_PRESENT_MEANINGS = f"{NODES(xid.XID_INFO)} @ end()"

Alerts = Callable[..., str]
"""Gives the firing alerts that have these matchers."""
Choice = Callable[[Alerts], str]
"""Builds the query of the alerts that concern a dashboard."""


def firing(scope: Scope, *matchers: str) -> str:
    alerts = scope("ALERTS", 'alertstate="firing"', f'alertname=~"{OURS}"', *matchers)
    # The alert of a queue that several nodes watch names no node.
    return alerts.replace('"$instance"', '"$instance|"')


def of_the_card(alerts: Alerts) -> str:
    """The chosen GPU's own alerts, and those of its whole node."""
    its_own = alerts('uuid="$uuid"', 'uuid!=""')
    return f"({its_own} or {alerts(*OF_A_NODE, THE_NODE)})"


def _routed(alerts: str) -> str:
    """Adds the labels `subject` and `host`, for people, and `dashboard`, for the link."""
    alerts = labelled("subject", "GPU $1", alerts, where="gpu", matches="(.+)")
    alerts = labelled("rank", "rank $1", alerts, where="rank", matches="(.+)")
    alerts = labelled("slurm_job", "job $1", alerts, where="slurm_job", matches="(.+)")
    parts = ("rank", "subject", "program", "pipeline", "stage", "queue")
    alerts = joined("subject", " ", (*parts, "workload_pod", "slurm_job"), alerts)
    alerts = labelled("subject", "$1", alerts, where="device", matches="(.+)")
    alerts = labelled("subject", "node", alerts, where="subject", matches=" *")
    alerts = labelled("dashboard", "node", alerts)
    # These three go by an alert's labels, and the others by its name. A later route wins.
    declared = {each.dashboard.name for each in ALERTS.values()} - {"node", "gpu", "pipeline"}
    alerts = labelled("dashboard", "gpu", alerts, where="uuid", matches=".+")
    alerts = labelled("dashboard", "pipeline", alerts, where="pipeline", matches=".+")
    for dashboard in sorted(declared):
        names = "|".join(name for name, each in ALERTS.items() if each.dashboard.name == dashboard)
        alerts = labelled("dashboard", dashboard, alerts, where="alertname", matches=names)
    alerts = labelled("host", "$1", alerts, where="instance", matches="(.*)")
    for label in LINKED:
        alerts = labelled(label, "All", alerts, where=label, matches="")
    # A job's alert names one node, but its dashboard has to compare them all.
    return with_stage(labelled("instance", "All", alerts, where="dashboard", matches="job"))


def alert_table(
    scope: Scope, *, silent: str, choose: Choice = lambda alerts: alerts(), show_node: bool = True
) -> Panel:
    """Each of the `silent` nodes has a row until its alert fires: it can raise no other."""
    ranks = {"critical": 2, "warning": 1}
    paged = scope("ALERTS", DOWN_ALERT, 'alertstate="firing"')
    unpaged = f"group by (instance) ({silent}) unless on (instance) {paged}"
    ranked = " or ".join(
        constant(rank, choose(partial(firing, scope, f'severity="{name}"')))
        for name, rank in ranks.items()
    )
    ranked += f" or 1.5 * {labelled('alertname', 'No readings from the node', unpaged)}"
    states: States = {rank: State(name, SEVERITIES[name]) for name, rank in ranks.items()}
    return table(
        "Firing alerts",
        "Up to 50 alerts, critical ones first, and the nodes that cannot raise any. Any row is "
        "bad; its name opens the dashboard that shows the cause. No alert shows if Prometheus has "
        "not loaded the alert rules.",
        [
            Key("alertname", "Alert", 240, Link(cell("dashboard"), LINKED, stage=True)),
            Key("host", "Node" if show_node else ""),
            Key("subject", "About"),
            *(Key(label) for label in ("dashboard", *LINKED, *STAGE_KEYS)),
        ],
        [
            Column(
                "Severity",
                _routed(f"topk(50, {ranked})"),
                states={**states, 1.5: State("unknown", Color.UNKNOWN)},
                width=100,
            )
        ],
        highest="Severity",
        absent="No alert is firing",
    )


def _annotation(name: str, color: Color, expr: str) -> AnnotationQuery:
    return AnnotationQuery().name(name).datasource(DATASOURCE).icon_color(color).expr(expr)


def alert_marks(
    scope: Scope, *, choose: Choice = lambda alerts: alerts(), warnings: bool = True
) -> list[AnnotationQuery]:
    """Over a whole fleet, warnings would cover the graphs, so they can start switched off."""
    return [
        _annotation(
            f"{severity.capitalize()} alerts",
            color,
            choose(partial(firing, scope, f'severity="{severity}"')),
        )
        .title_format("{{alertname}}")
        .text_format("{{instance}}")
        .tag_keys("gpu,program,pipeline,stage,queue")
        .enable(warnings or severity == "critical")
        for severity, color in SEVERITIES.items()
    ]


def xid_marks(series: str, meanings: str = _PRESENT_MEANINGS) -> AnnotationQuery:
    """Marks the moments that `series`, of gpu_xid_last_timestamp_seconds, holds as its values."""
    return (
        _annotation("Xids", Color.SECOND, with_xid_names(f"1000 * ({series}) > $__from", meanings))
        .use_value_for_time(True)
        .title_format("Xid {{xid}} {{xid_name}}")
        .text_format("{{instance}} GPU {{gpu}}")
    )


def with_xid_names(series: str, meanings: str = XID_MEANINGS) -> str:
    """Adds what each Xid means. Every exporter has the same table, so one reading of it will do."""
    about = "xid_name, xid_severity, xid_action"
    one_each = f"topk by (xid) (1, group by (xid, {about}) ({meanings}))"
    return f"(({series}) * on (xid) group_left ({about}) {one_each} or on (uuid, xid) ({series}))"
