"""Tables whose rows link to other dashboards.

A table is one query: every column's series, told apart by the label `column`, which Grafana turns
into columns. So the choice of rows is made once, and ties in a `topk` cannot tear a row apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from grafana_foundation_sdk.builders import common
from grafana_foundation_sdk.builders import table as grafana_table
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig

from dashboards.kit.palette import NEUTRAL, Color, Levels, States, mappings
from dashboards.kit.panels import Series, described, present, properties
from dashboards.kit.promql import labelled, max_by
from gpuvitals.catalog.alerts import Limit

MISSING = "n/a"
_NO_STAGE = "|[(]untimed[)]"


@dataclass(frozen=True)
class Link:
    """Opens a dashboard with the time range kept, and its variables set from the row's labels."""

    dashboard: str
    labels: tuple[str, ...]
    kept: tuple[str, ...] = ()
    """More of this dashboard's own variables to pass on."""
    stage: bool = False
    """Also passes the row's stage, if it has one. The row needs `with_stage` and `STAGE_KEYS`."""

    def url(self) -> str:
        parts = [
            "${__url_time_range}",
            *(f"${{{name}:queryparam}}" for name in ("datasource", "job", *self.kept)),
            *(f"var-{label}={cell(label)}" for label in self.labels),
            *([f"{cell('stage_parameter')}={cell('stage')}"] if self.stage else []),
        ]
        return f"/d/gpuvitals-{self.dashboard}?{'&'.join(parts)}"


def cell(label: str) -> str:
    """Stands for the row's value of a label, in a URL."""
    return f"${{__data.fields.{label}:percentencode}}"


@dataclass(frozen=True)
class Key:
    """A label that tells rows apart. One with no heading is hidden, for links to use."""

    label: str
    heading: str = ""
    width: int | None = None
    link: Link | None = None
    from_rows: bool = False
    """True for a label that only the table's `rows` query has."""


NODE_KEY = Key("instance", "Node", link=Link("node", ("instance",)))
STAGE_KEYS = ("stage", "stage_parameter")


def with_stage(rows: str) -> str:
    """Grafana would take an empty `var-stage` for a stage's name, so such a row sets none."""
    rows = labelled("stage_parameter", "var-stage", rows)
    rows = labelled("stage_parameter", "no-stage", rows, where="stage", matches=_NO_STAGE)
    return labelled("stage", "none", rows, where="stage", matches="")


@dataclass(frozen=True)
class Column:
    heading: str
    expr: str
    unit: str = "none"
    levels: Levels = NEUTRAL
    states: States = field(default_factory=dict)
    width: int | None = None
    decimals: int | None = None
    bar: bool = False
    """Draws a share, from 0 to 1, as a bar."""


def gpu_keys(dashboard: str = "gpu") -> list[Key]:
    """The node of a GPU, which opens the Node dashboard, and its index, which opens its own."""
    return [NODE_KEY, Key("gpu", "GPU", 55, Link(dashboard, ("instance", "uuid"))), Key("uuid")]


def _key_look(key: Key) -> dict[str, object]:
    # The unit keeps a name such as "007" from being formatted as a number.
    look: dict[str, object] = {"unit": "string"}
    if not key.heading:
        # Grafana 12.2 renamed the first setting to the second; each version ignores the other.
        return look | {"custom.hidden": True, "custom.hideFrom.viz": True}
    look["displayName"] = key.heading
    if key.width:
        look["custom.width"] = key.width
    if key.link:
        look["links"] = [{"title": "Open its dashboard", "url": key.link.url()}]
    return look


def _column_look(column: Column) -> dict[str, object]:
    look: dict[str, object] = {
        "unit": column.unit,
        "thresholds": column.levels.thresholds().build(),
        "mappings": mappings(column.states, MISSING),
        "custom.cellOptions": style.TableColorTextCellOptions(),
    }
    if column.bar:
        gauge = style.TableBarGaugeCellOptions(
            style.BarGaugeDisplayMode.BASIC, style.BarGaugeValueMode.TEXT
        )
        look |= {"min": 0, "max": 1, "custom.cellOptions": gauge}
    if column.width:
        look["custom.width"] = column.width
    if column.decimals is not None:
        look["decimals"] = column.decimals
    return look


def share(heading: str, expr: str, levels: Levels = NEUTRAL, width: int | None = None) -> Column:
    return Column(heading, expr, "percentunit", levels, width=width, decimals=0)


def bar(heading: str, expr: str, high: Limit | None = None, width: int | None = None) -> Column:
    """A share as a bar, which turns to the warning colour from `high` up."""
    levels = Levels(Color.FIRST, () if high is None else ((high, Color.WARNING),))
    return Column(heading, expr, "percentunit", levels, width=width, decimals=0, bar=True)


def table(
    title: str,
    description: str,
    keys: Sequence[Key],
    columns: Sequence[Column],
    *,
    absent: str,
    rows: str = "",
    highest: str = "",
    lowest: str = "",
) -> grafana_table.Panel:
    """`rows` is a query that picks the rows; `highest` or `lowest` heads the sort column."""
    labels = ", ".join(key.label for key in keys if not key.from_rows)
    extras = ", ".join(key.label for key in keys if key.from_rows)
    expr = "\nor ".join(
        labelled("column", column.heading, max_by(labels, column.expr)) for column in columns
    )
    if extras:
        one_each = f"topk by ({labels}) (1, group by ({labels}, {extras}) ({rows}))"
        expr = f"({expr})\n* on ({labels}) group_left ({extras}) {one_each}"
    elif rows:
        expr = f"({expr})\nand on ({labels}) ({rows})"
    order = [*(key.label for key in keys), *(column.heading for column in columns)]
    sorts = [(highest, True), (lowest, False), (keys[0].heading, False)]
    panel = (
        present(
            described(grafana_table.Panel(), title, description, "none", absent),
            Series("{{column}}", expr),
        )
        .transformations(
            [
                DataTransformerConfig("labelsToFields", options={"valueLabel": "column"}),
                DataTransformerConfig("merge", options={}),
                DataTransformerConfig(
                    "organize",
                    options={
                        "excludeByName": {"Time": True},
                        "indexByName": {name: index for index, name in enumerate(order)},
                    },
                ),
            ]
        )
        .sort_by(
            [
                common.TableSortByFieldState().display_name(name).desc(down)
                for name, down in sorts
                if name
            ]
        )
        .cell_height(style.TableCellHeight.SM)
        .align(style.FieldTextAlignment.LEFT)
        .min_width(60)
        .cell_options(style.TableAutoCellOptions())
    )
    for key in keys:
        panel.override_by_name(key.label, properties(_key_look(key)))
    for column in columns:
        panel.override_by_name(column.heading, properties(_column_look(column)))
    return panel
