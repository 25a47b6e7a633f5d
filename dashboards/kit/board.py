"""What every dashboard has: variables, links, annotations and a grid."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import dashboard as model

from dashboards.kit.panels import DATASOURCE, Panel
from dashboards.kit.promql import CARD, NODES, PLACE, Scope, first_of, joined
from dashboards.kit.tables import Link
from dashboards.kit.targets import UNSEEN_GPUS, scraped
from gpuvitals.catalog import exporter, gpu
from gpuvitals.catalog.alerts.node import GPUVITALS_DOWN

COLUMNS = 24
TAG = "gpuvitals"
ALL = model.VariableOption(selected=True, text="All", value="$__all")
# Grafana offers its default data source only if both the text and the value are this word. If
# that source is not a Prometheus, it takes the first one that is.
DEFAULT_SOURCE = model.VariableOption(selected=True, text="default", value="default")
IN_CLUSTER = 'cluster=~"$cluster"'


class Line(NamedTuple):
    """Panels side by side. They share the width equally, unless `widths` gives each its columns."""

    height: int
    panels: Sequence[Panel]
    widths: Sequence[int] = ()


class Row(NamedTuple):
    title: str
    lines: Sequence[Line]


def _variable(name: str, label: str, query: str) -> build.QueryVariable:
    return (
        build.QueryVariable(name)
        .label(label)
        .datasource(DATASOURCE)
        # Grafana's pattern for these calls does not match across lines.
        .query(query.replace("\n", " "))
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
    )


def one_of(label: str, series: str) -> build.QueryVariable:
    """A variable that picks one value of a label."""
    return _variable(label, label.capitalize(), f"label_values({series}, {label})")


def any_of(label: str, series: str) -> build.QueryVariable:
    return one_of(label, series).multi(True).include_all(True).all_value(".+").current(ALL)


def optional(name: str, label: str, series: str) -> build.QueryVariable:
    """Like `any_of`, for a label that may be missing: All also matches the series without it."""
    return any_of(label, series).name(name).label(name.capitalize()).all_value(".*")


def exporters(scope: Scope) -> str:
    """A node that is down stays a choice, or Grafana would show other nodes in its place."""
    names = f'__name__=~"{exporter.BUILD_INFO.name}|ALERTS"'
    return scope("", names, f'alertname=~"{GPUVITALS_DOWN.name}|"')


def choice(name: str, label: str, options: Mapping[str, int], default: str) -> build.CustomVariable:
    listed = [
        model.VariableOption(text == default, text, str(value)) for text, value in options.items()
    ]
    return (
        build.CustomVariable(name)
        .label(label)
        .values(",".join(f"{text} : {value}" for text, value in options.items()))
        .options(listed)
        .current(next(option for option in listed if option.selected))
    )


def gpu_variables() -> list[build.QueryVariable]:
    """The variable `uuid`, whose choices read "node-3 GPU 2", and the hidden `node` that has it."""

    def known(scope: Scope) -> str:
        places = (scope(gpu.UP), scope(UNSEEN_GPUS), scope.in_range(gpu.UP))
        return f"group by ({PLACE}) ({first_of(*places, on='uuid')})"

    named = joined("place", " GPU ", ("instance", "gpu"), known(NODES))
    node = f"group by (instance) ({first_of(known(CARD), scraped(NODES))})"
    picker = _variable("uuid", "GPU", f"query_result({named})")
    hidden = _variable("node", "Node", f"query_result({node})")
    hidden.hide(model.VariableHide.HIDE_VARIABLE)
    # Or a link from the Node dashboard could set it to a node that does not have the GPU.
    hidden.build().skip_url_sync = True
    return [
        picker.regex('/place="(?<text>[^"]+)".*uuid="(?<value>[^"]+)"/'),
        hidden.regex('/instance="(?<value>[^"]+)"/'),
    ]


def node_link() -> build.DashboardLink:
    """Opens the Node dashboard on the variable `node`."""
    url = f"{Link('node', ()).url()}&var-instance=${{node:percentencode}}"
    return build.DashboardLink("This node's GPUs").type(model.DashboardLinkType.LINK).url(url)


def board(
    title: str,
    question: str,
    *,
    by_cluster: bool = False,
    variables: Sequence[build.QueryVariable | build.CustomVariable] = (),
    links: Sequence[build.DashboardLink] = (),
    annotations: Sequence[build.AnnotationQuery],
    first_screen: Sequence[Line],
    rows: Sequence[Row],
) -> model.Dashboard:
    others = build.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
    dashboard = (
        build.Dashboard(f"gpuvitals / {title}")
        .uid(f"gpuvitals-{title.lower()}")
        .description(question)
        .tags([TAG])
        .readonly()
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .links([*links, others.as_dropdown(True).include_vars(True).keep_time(True)])
        .annotations(list(annotations))
        .with_variable(
            build.DatasourceVariable("datasource")
            .label("Data source")
            .type("prometheus")
            .current(DEFAULT_SOURCE)
        )
        .with_variable(any_of("job", exporters(Scope(()))))
    )
    scope = Scope(('job=~"$job"',))
    if by_cluster:
        dashboard.with_variable(optional("cluster", "cluster", exporters(scope)))
        scope = scope.narrowed(IN_CLUSTER)
    dashboard.with_variable(any_of("instance", exporters(scope)))
    for variable in variables:
        dashboard.with_variable(variable)

    ids = count(1)

    def place(lines: Sequence[Line]) -> None:
        for height, panels, widths in lines:
            spans = widths or [COLUMNS // len(panels)] * len(panels)
            for panel, span in zip(panels, spans, strict=True):
                dashboard.with_panel(panel.id(next(ids)).height(height).span(span))

    place(first_screen)
    for row in rows:
        dashboard.with_row(build.Row(row.title).id(next(ids)))
        place(row.lines)
    # By default the SDK tucks these into a menu that only the newest Grafana has.
    for control in (*links, others, *annotations):
        vars(control.build())["placement"] = None
    return dashboard.build()
