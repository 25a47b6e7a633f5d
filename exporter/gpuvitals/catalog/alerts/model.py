"""What an alert's declaration holds.

In any of its texts, `<<name>>` stands for the value of its limit of that name, `<<name%>>` for the
same as a percentage, and `<<name.window>>` for that limit's window. Elsewhere, such as in a record
or a dashboard, a limit is `<<Alert.name>>`. `<<job>>` is the scrape job's name, in quotes, and
`<<Alert.excuse.kind>>` a quoted regular expression for the names that the user has excused.
"""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from gpuvitals.catalog.metric import FRACTION, NON_NEGATIVE, Metric, Range
from gpuvitals.durations import parse_duration

Severity = Literal["critical", "warning"]
Role = Literal["fault", "late", "symptom", "gap", "past"]


@dataclass(frozen=True, eq=False)
class Limit:
    """A number that users may change. A name that ends in `_ratio` takes 0 to 1."""

    name: str
    default: float
    meaning: str
    window: str = ""
    """The time over which it is measured. Empty if it applies to the present value.

    Users cannot change it, since the recording rules are named after it.
    """
    of: Sequence[Metric] = ()
    """What its finding reads over that window. The exporter's history keeps exactly these."""
    bounds: Range = NON_NEGATIVE
    whole: bool = False
    alert: str = ""

    @property
    def key(self) -> str:
        return f"{self.alert}.{self.name}"

    @property
    def valid(self) -> Range:
        return FRACTION if self.name.endswith("_ratio") else self.bounds

    @property
    def takes(self) -> str:
        """Its valid values, in words."""
        low, high = self.valid
        span = f"from {low:g} to {high:g}" if math.isfinite(high) else f"of {low:g} or more"
        return f"a {'whole ' if self.whole else ''}number {span}"

    @cached_property
    def seconds(self) -> float:
        return parse_duration(self.window)

    @property
    def percent(self) -> str:
        return f"<<{self.key}%>>"

    def __str__(self) -> str:
        return f"<<{self.key}>>"


@dataclass(frozen=True, kw_only=True)
class Rule:
    severity: Severity
    wait: str
    when: str
    """The condition in a line, for the manual. A link in it is relative to docs/."""
    expr: str
    description: str
    next_step: str = ""
    """Ends the description, and is the finding's too. Empty if it differs from case to case."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """They tell it from the other rules of its alert."""
    comment: str = ""
    unless: str = ""
    """A clause that follows `expr`, and keeps the rule quiet where another alert says it all."""

    @property
    def query(self) -> str:
        return f"{self.expr}\n{self.unless}".strip()

    @property
    def wait_seconds(self) -> float:
        return parse_duration(self.wait)


class Dashboard(NamedTuple):
    name: str
    variables: tuple[str, ...]
    """The alert's labels that its link passes on."""


@dataclass(frozen=True, eq=False)
class Alert:
    name: str
    summary: str
    rules: Sequence[Rule]
    limits: Mapping[str, Limit]
    excuses: Mapping[str, str]
    """The kinds of name that users may excuse from it, each with the label that holds them."""
    annotations: Mapping[str, str]
    dashboard: Dashboard
    check: str
    """The check of the diagnosis that finds it, or nothing."""
    not_judged: str
    """Why the diagnosis has no finding for it, or nothing."""
    role: Role
    """How the status page treats its finding. The page looks for a `fault` behind a `late` pipeline
    or another `symptom`. It says "cannot tell" for a `gap` in the readings, and never takes
    something `past` for a cause."""
    has_uuid: bool
    """Whether it has that label, for its runbook link. By default, if its dashboard takes it."""
    outlasts_outage: bool
    """Whether it goes on firing while its node does not answer, as a fault of hardware does."""

    def __getitem__(self, name: str) -> Limit:
        return self.limits[name]

    def rule_for(self, labels: Mapping[str, str]) -> Rule:
        return next(rule for rule in self.rules if rule.labels.items() <= labels.items())


class Record(NamedTuple):
    name: str
    expr: str
    comment: str
    labels: Mapping[str, str]
    meaning: str
    """For the reference, if users' own queries may want it. The rule file does not get this."""


@dataclass
class RuleGroup:
    """Prometheus evaluates a group's rules together, in the order in which they are declared."""

    name: str
    interval: str
    comment: str = ""
    members: list[Alert | Record] = field(default_factory=list)
    annotations: Mapping[str, str] = field(default_factory=dict)
    """Each of its alerts has these, beside its own."""
    outlasts_outage: bool = False

    def record(
        self,
        name: str,
        expr: str,
        comment: str = "",
        labels: Mapping[str, str] | None = None,
        meaning: str = "",
    ) -> None:
        self.members.append(Record(name, _block(expr), comment, labels or {}, meaning))

    def alert(
        self,
        name: str,
        summary: str,
        *rules: Rule,
        dashboard: Dashboard,
        limits: Sequence[Limit] = (),
        excuses: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        check: str = "",
        not_judged: str = "",
        role: Role = "fault",
        has_uuid: bool | None = None,
        outlasts_outage: bool | None = None,
    ) -> Alert:
        if bool(check) == bool(not_judged):
            raise ValueError(f"{name} needs either a check, or the reason why it is not judged")
        own = {limit.name: replace(limit, alert=name) for limit in limits}

        def qualified(text: str) -> str:
            text = re.sub(r"<<([a-z_]+)\.window>>", lambda found: own[found[1]].window, text)
            return re.sub(r"<<(?!job>>)([a-z_]+)", lambda found: f"<<{own[found[1]].key}", text)

        rules = tuple(
            replace(
                rule,
                when=qualified(rule.when),
                expr=qualified(_block(rule.expr)),
                description=qualified(_block(rule.description)),
            )
            for rule in rules
        )
        texts = {**self.annotations, **(annotations or {})}
        if has_uuid is None:
            has_uuid = "uuid" in dashboard.variables
        alert = Alert(
            name,
            summary,
            rules,
            own,
            excuses or {},
            {key: _block(text) for key, text in texts.items()},
            dashboard,
            check,
            not_judged,
            role,
            has_uuid,
            self.outlasts_outage if outlasts_outage is None else outlasts_outage,
        )
        self.members.append(alert)
        return alert


class RuleFile(NamedTuple):
    name: str
    comment: str
    groups: Sequence[RuleGroup]

    @property
    def alerts(self) -> list[Alert]:
        return [each for group in self.groups for each in group.members if isinstance(each, Alert)]


def _block(text: str) -> str:
    return textwrap.dedent(text).strip()
