"""Tiles: a present value in figures, or a state in words."""

from typing import NamedTuple

from grafana_foundation_sdk.builders import common, stat
from grafana_foundation_sdk.builders.dashboard import FieldColor
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models.dashboard import FieldColorModeId

from dashboards.kit.palette import NEUTRAL, NOT_REPORTED, Color, Levels, State, States, mappings
from dashboards.kit.panels import Series, described, present
from dashboards.kit.promql import first_of, worded

_TONES = (Color.UNKNOWN, Color.PLAIN, Color.GOOD, Color.WARNING, Color.FAULT)
"""A sentence's value is its colour's place here."""


class Case(NamedTuple):
    """What to say while `expr` has data. In the text, {name} stands for one of its labels."""

    text: str
    expr: str
    color: Color


def _styled(panel: stat.Panel, levels: Levels, states: States, absent: str) -> stat.Panel:
    return (
        panel.reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .graph_mode(style.BigValueGraphMode.NONE)
        .justify_mode(style.BigValueJustifyMode.CENTER)
        .color_scheme(FieldColor().mode(FieldColorModeId.THRESHOLDS))
        .thresholds(levels.thresholds())
        .mappings(mappings(states, absent))
    )


def figure(
    title: str,
    description: str,
    unit: str,
    *values: Series | str,
    levels: Levels = NEUTRAL,
    states: States | None = None,
    absent: str = NOT_REPORTED,
) -> stat.Panel:
    """A tile with one value, or with several named ones."""
    series = [Series(title, value) if isinstance(value, str) else value for value in values]
    panel = present(described(stat.Panel(), title, description, unit, absent), *series)
    named = isinstance(values[0], Series)
    return (
        _styled(panel, levels, states or {}, absent)
        .text_mode(style.BigValueTextMode.VALUE_AND_NAME if named else style.BigValueTextMode.VALUE)
        .orientation(style.VizOrientation.VERTICAL)
        .wide_layout(False)
        .text(common.VizTextDisplayOptions().title_size(12).value_size(22))
    )


class Doubt(NamedTuple):
    """What a count says in place of a green 0, while `expr` has data."""

    text: str
    expr: str
    color: Color = Color.UNKNOWN


def fault_count(
    title: str,
    description: str,
    count: str,
    *doubts: Doubt,
    levels: Levels,
    absent: str = NOT_REPORTED,
) -> stat.Panel:
    """A count of bad things, whose 0 gives way to the first doubt that holds."""
    codes = {-number: doubt for number, doubt in enumerate(doubts, 1)}
    doubt = first_of(*(f"{code} * group({each.expr})" for code, each in codes.items()))
    any_doubt = " or ".join(each.expr for each in doubts)
    # This drops a 0 that is in doubt, with no need to count twice.
    trusted = f"({count}) != (0 * group({any_doubt}) or vector(-1))"
    states: States = {code: State(each.text, each.color) for code, each in codes.items()}
    expr = first_of(trusted, doubt)
    return figure(title, description, "none", expr, levels=levels, states=states, absent=absent)


def words(
    title: str, description: str, *cases: Case, absent: str = NOT_REPORTED, size: int = 16
) -> stat.Panel:
    """A tile that says the first case that has data, in at most two sentences."""
    # In this text mode Grafana shows a name even with no data, so absence is a case of its own.
    sentences = first_of(
        *(
            f"{_TONES.index(color)} * group by (text) ({worded('text', text, expr)})"
            for text, expr, color in (*cases, Case(absent, "vector(1)", Color.UNKNOWN))
        )
    )
    panel = described(stat.Panel(), title, description, "none", absent)
    tones: States = {code: State(color.name.lower(), color) for code, color in enumerate(_TONES)}
    return (
        _styled(present(panel, Series("{{text}}", f"topk(2, {sentences})")), NEUTRAL, tones, absent)
        .text_mode(style.BigValueTextMode.NAME)
        .orientation(style.VizOrientation.HORIZONTAL)
        .text(common.VizTextDisplayOptions().value_size(size))
    )
