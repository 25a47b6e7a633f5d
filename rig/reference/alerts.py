"""Every alert, every limit that users can change, and the records that their queries may want."""

from gpuvitals.catalog.alerts import reference


def render() -> str:
    return f"""\
# Alerts and their limits

An alert fires once its condition has held for the time under "For". Its name leads to its runbook,
which has the full condition. This page and the runbooks give the default limits.

{reference.alerts()}
## Limits

[`--alerts.config`](../alerts.md#tune-them) changes a limit, but not its window. A limit with no
window applies to the present value, and one whose name ends in `_ratio` takes 0 to 1.

{reference.limits()}
## Recording rules

These records are for your own queries too. The rule files have more, which serve the alerts and
the dashboards.

{reference.records()}"""
