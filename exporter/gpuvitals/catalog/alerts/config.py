"""The alerts as a user has tuned them. The rules, the dashboards and the findings all read this."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpuvitals.catalog.alerts import ALERTS, LIMITS
from gpuvitals.catalog.alerts.model import Alert, Limit, Rule, Severity

DEFAULT_JOB = "gpuvitals"
PLACEHOLDER = re.compile(r"<<([\w.]+)(%?)>>")

RESERVED_LABELS = frozenset(
    {"alertname", "alertstate", "severity", "simulated", "cause", "cluster", "job", "instance"}
    | {"gpu", "uuid", "gpu_instance", "compute_instance", "mig_uuid", "profile", "link", "clock"}
    | {"owner", "pipeline", "variant", "stage", "queue", "objective", "program", "framework"}
    | {"workload_namespace", "workload_pod", "slurm_job", "collector", "setting"}
    | {"kind", "reason", "action", "xid", "sxid", "sensor", "pci_address", "device", "port"}
    | {"rank_job", "rank"}
)
"""They say what an alert is about. An extra label of such a name would merge different alerts.

`user` is not among them, because it comes only beside `slurm_job`, which keeps such alerts apart.
"""


@dataclass(frozen=True, kw_only=True)
class Changes:
    """What a user has changed of one alert. It applies to all of that alert's rules."""

    enabled: bool = True
    wait: str | None = None
    severity: Severity | None = None
    limits: Mapping[str, float] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    excuse: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Names by their kind. In a name, `*` stands for any text."""


_UNCHANGED = Changes()


@dataclass(frozen=True, kw_only=True)
class AlertConfig:
    job: str = DEFAULT_JOB
    links: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    alerts: Mapping[str, Changes] = field(default_factory=dict)

    def __getitem__(self, limit: Limit) -> float:
        return self.alerts.get(limit.alert, _UNCHANGED).limits.get(limit.name, limit.default)

    def is_on(self, alert: Alert) -> bool:
        return self.alerts.get(alert.name, _UNCHANGED).enabled

    def tuned(self, alert: Alert, rule: Rule) -> Rule:
        changes = self.alerts.get(alert.name, _UNCHANGED)
        return replace(
            rule,
            severity=changes.severity or rule.severity,
            wait=changes.wait or rule.wait,
            labels={**rule.labels, **self.labels, **changes.labels},
        )

    def excused(self, alert: Alert, kind: str) -> str:
        """A regular expression that Python and Prometheus read alike; empty if none is excused."""
        names = self.alerts.get(alert.name, _UNCHANGED).excuse.get(kind, ())
        escaped = (re.sub(r"[\\.+?()|\[\]{}^$]", r"\\\g<0>", name) for name in names)
        return "|".join(escaped).replace("*", ".*")

    def wait_seconds(self, alert: Alert) -> float:
        return self.tuned(alert, alert.rules[0]).wait_seconds

    def fill(self, text: str) -> str:
        """The text with a value for each placeholder. The Helm chart's `gpuvitals.fill` agrees."""

        def value(found: re.Match[str]) -> str:
            if found[1] == "job":
                return _quoted(self.job)
            alert, _, kind = found[1].partition(".excuse.")
            if kind:
                return _quoted(self.excused(ALERTS[alert], kind))
            number = self[LIMITS[found[1]]]
            return f"{100 * number:.10g}%" if found[2] else f"{number:.10g}"

        return PLACEHOLDER.sub(value, text)


def _quoted(text: str) -> str:
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", text))


DEFAULTS = AlertConfig()
