"""What each colour means, and the words that stand in for a value."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple, cast

from grafana_foundation_sdk.builders.dashboard import FieldColor, ThresholdsConfig
from grafana_foundation_sdk.models import dashboard as model

from gpuvitals.catalog.alerts import Limit


class Color(StrEnum):
    GOOD = "green"
    WARNING = "orange"
    FAULT = "red"
    PLAIN = "text"
    """A figure that is neither good nor bad."""
    UNKNOWN = "#8e8e9a"
    LIMIT = "#a9a9b8"
    OFF = "#8e8e9a22"
    # Readings. None of these says anything about health.
    FIRST = "blue"
    SECOND = "purple"
    THIRD = "#2fc4c0"
    FOURTH = "#c9a87c"
    FIFTH = "#f2a7d8"
    SIXTH = "#bfe3ff"
    SEVENTH = "#5a4fcf"
    EIGHTH = "#1b7a86"


class State(NamedTuple):
    text: str
    color: Color


States = Mapping[float | str, State]
"""Words for values that are codes."""


class Levels(NamedTuple):
    """A value's colour: `base`, and from each step's value up, that step's colour."""

    base: Color
    steps: tuple[tuple[float | Limit, Color], ...] = ()

    def thresholds(self) -> ThresholdsConfig:
        # A limit's placeholder is replaced with a number before the JSON is written.
        steps = [
            model.Threshold(cast(float, str(value)) if isinstance(value, Limit) else value, color)
            for value, color in ((None, self.base), *self.steps)
        ]
        return ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def warn_from(value: float | Limit, base: Color = Color.GOOD) -> Levels:
    return Levels(base, ((value, Color.WARNING),))


def warn_below(value: float | Limit, good: Color = Color.GOOD) -> Levels:
    return Levels(Color.WARNING, ((value, good),))


def fault_from(value: float | Limit, base: Color = Color.GOOD) -> Levels:
    return Levels(base, ((value, Color.FAULT),))


NEUTRAL = Levels(Color.PLAIN)
NOT_REPORTED = "Not reported"


def in_turn(*names: str) -> dict[str, Color]:
    """Gives each name the next of the colours that say nothing about health."""
    colors = list(Color)
    return dict(zip(names, colors[colors.index(Color.FIRST) :], strict=False))


def fixed(color: Color) -> FieldColor:
    return FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color(color)


def mappings(states: States, absent: str) -> list[model.ValueMapping]:
    """Names the states, and greys a missing value, which would take the base (healthy) colour."""
    missing = model.DashboardSpecialValueMapOptions(
        model.SpecialValueMatch.NULL_AND_NAN, model.ValueMappingResult(absent, Color.UNKNOWN)
    )
    named = {str(value): model.ValueMappingResult(*state) for value, state in states.items()}
    return [model.SpecialValueMap(missing), *([model.ValueMap(named)] if named else [])]
