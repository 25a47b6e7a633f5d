"""Every alert, declared once. Each module in `FILES` is one rule file in alerts/."""

from gpuvitals.catalog.alerts import (
    causes,
    fabric,
    faults,
    fleet,
    interconnect,
    job,
    latency,
    links,
    memory,
    node,
    outages,
    pipeline,
    ranks,
    recording,
    repairs,
    throttling,
    usage,
)
from gpuvitals.catalog.alerts.model import Alert, Limit, RuleFile, RuleGroup

__all__ = ["ALERTS", "FILES", "LIMITS", "ROLES", "Alert", "Limit"]

_MODULES = (
    *(latency, pipeline, job, ranks, throttling, memory),
    *(faults, repairs, interconnect, fabric, node, usage),
)
_RECORDS_ONLY = (recording, causes, outages, fleet, links)

FILES = [
    RuleFile(
        f"{module.__name__.rpartition('.')[2]}.rules.yml",
        module.__doc__ or "",
        [value for value in vars(module).values() if isinstance(value, RuleGroup)],
    )
    for module in (*_MODULES, *_RECORDS_ONLY)
]
ALERTS: dict[str, Alert] = {alert.name: alert for file in FILES for alert in file.alerts}
ROLES = {name: alert.role for name, alert in ALERTS.items() if alert.role != "fault"}
LIMITS: dict[str, Limit] = {
    limit.key: limit for alert in ALERTS.values() for limit in alert.limits.values()
}
