"""What the diagnosis checks on one node, and the alerts that it cannot judge."""

from gpuvitals.catalog.alerts import reference
from gpuvitals.diagnosis.findings import CHECKS, CheckKind, device
from gpuvitals.diagnosis.node import WARM_UP_SECONDS


def render() -> str:
    needs = "".join(_needs(name, kind) for name, kind in CHECKS.items())
    return f"""\
# What the diagnosis checks

Each [finding](../diagnosis.md#findings) belongs to one check, and has the name of its alert.

{reference.checks(list(CHECKS))}
## What each check needs

A check that has no finding is `unknown` while one of its collectors fails, or while it lacks
anything else that it needs.

| Check | Collectors | Also needs |
|---|---|---|
{needs}
## Alerts that one node cannot judge

{reference.not_judged()}"""


def _needs(name: str, kind: CheckKind) -> str:
    collectors = ", ".join(f"`{each}`" for each in (*kind.collectors, *kind.also_reads))
    others = {
        "the driver": kind.needs_driver,
        "every GPU": kind.needs_every_gpu or device.doubt in kind.doubts,
        f"{WARM_UP_SECONDS:g} s of readings": kind.needs_rates,
    }
    return f"| `{name}` | {collectors} | {', '.join(filter(others.get, others))} |\n"
