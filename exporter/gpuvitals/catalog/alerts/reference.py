"""The tables in docs/reference/ that come from the declarations of alerts and records."""

from collections import defaultdict
from collections.abc import Sequence

from gpuvitals.catalog.alerts import ALERTS, FILES, LIMITS
from gpuvitals.catalog.alerts.config import DEFAULTS
from gpuvitals.catalog.alerts.model import Record


def alerts() -> str:
    tables = []
    for file in (file for file in FILES if file.alerts):
        rows = [
            (
                f"[{alert.name}](../runbooks/{alert.name}.md)",
                rule.severity,
                rule.wait,
                DEFAULTS.fill(rule.when).replace("](", "](../"),
            )
            for alert in file.alerts
            for rule in alert.rules
        ]
        title = file.comment.partition("\n")[0].removesuffix(".")
        tables.append(_table((title, "Severity", "For", "When"), rows))
    return "\n".join(tables)


def limits() -> str:
    rows = [
        (each.alert, f"`{each.name}`", DEFAULTS.fill(str(each)), each.window, each.meaning)
        for each in LIMITS.values()
    ]
    return _table(("Alert", "Limit", "Default", "Window", "Meaning"), rows)


def records() -> str:
    members = (member for file in FILES for group in file.groups for member in group.members)
    rows = [(f"`{it.name}`", it.meaning) for it in members if isinstance(it, Record) and it.meaning]
    return _table(("Record", "Meaning"), rows)


def checks(order: list[str]) -> str:
    names = defaultdict(list)
    for alert in ALERTS.values():
        names[alert.check].append(f"`{alert.name}`")
    return _table(("Check", "Findings"), [(f"`{each}`", ", ".join(names[each])) for each in order])


def not_judged() -> str:
    rows = [(f"`{each.name}`", each.not_judged) for each in ALERTS.values() if each.not_judged]
    return _table(("Not judged", "Why"), rows)


def _table(headings: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(cells)} |\n" for cells in (headings, *rows)]
    return "".join([lines[0], "|---" * len(headings) + "|\n", *lines[1:]])
