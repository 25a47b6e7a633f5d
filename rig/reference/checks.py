"""What the diagnosis checks on one node, and the alerts that it cannot judge."""

from gpuvitals.catalog.alerts import reference
from gpuvitals.diagnosis.findings import CHECKS


def render() -> str:
    return (
        f"# What the diagnosis checks\n\n{reference.checks(list(CHECKS))}\n"
        f"## Alerts that one node cannot judge\n\n{reference.not_judged()}"
    )
