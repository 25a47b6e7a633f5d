"""Counts how often a GPU has failed.

An incident that reopens after five quiet minutes counts again. A failure that begins while another
lasts counts with that one, but a warning covers only its first day.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from gpuvitals.catalog.alerts import ALERTS, faults, interconnect, node
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.diagnosis.report import Finding, Incident

_AT_ONCE = (
    faults.GPU_ECC_UNCORRECTED,
    faults.GPU_RECOVERY_ACTION_REQUIRED,
    faults.GPU_XID_CRITICAL,
    faults.GPU_XID_SUSPECT,
)
_IF_LASTING = (
    faults.GPU_DOWN,
    node.GPU_MISSING,
    interconnect.GPU_NVLINK_DEGRADED,
    interconnect.GPU_PCIE_DEGRADED,
)
"""These also come and go for harmless reasons, as when our worker restarts."""
_NOT_THE_GPUS_CAUSES = ("fabric", "generation")
"""One is Fabric Manager's. The other shows only under load, so it would count once for each job."""
_SPELLS_APART_SECONDS = 300
_MOST_SPELLS = 20
_LONGEST_WARNING_SECONDS = 86400
"""Otherwise a link that nobody repairs would hide every later failure of its GPU."""

Spans = tuple[tuple[float, ...], ...]


def is_gpu_fault(finding: Finding, held_seconds: float, config: AlertConfig) -> bool:
    """Heat and power are left out, since their cause is usually outside the GPU."""
    alert = ALERTS[finding.alert]
    if finding.uuid is None or finding.labels.get("cause") in _NOT_THE_GPUS_CAUSES:
        return False
    # A finding that is less severe than its rule is not sure that the GPU is to blame.
    sure = finding.severity == config.tuned(alert, alert.rule_for(finding.labels)).severity
    lasting = alert in _IF_LASTING and held_seconds >= config.wait_seconds(alert)
    return sure and (alert in _AT_ONCE or lasting)


def with_spell(failures: Spans, start: float) -> Spans:
    """A spell that follows closely on the last one is that failure flapping."""
    if failures and start - failures[-1][1] < _SPELLS_APART_SECONDS:
        return failures
    return (*failures, (start, start))[-_MOST_SPELLS:]


def lasting_until(failures: Spans, now: float) -> Spans:
    return (*failures[:-1], (failures[-1][0], now))


def count(
    incidents: Iterable[Incident], since: float, repaired: Mapping[str, float]
) -> Counter[str]:
    """By UUID. One failure makes several findings, so those that overlap count once."""
    spans = []
    for each in incidents:
        failures = each.failures if each.ended else lasting_until(each.failures, math.inf)
        longest = math.inf if each.severity == "critical" else _LONGEST_WARNING_SECONDS
        spans += [(start, min(end, start + longest), each.uuid or "") for start, end in failures]
    counts: Counter[str] = Counter()
    lasts_until: dict[str, float] = {}
    for start, end, uuid in sorted(spans):
        if start > max(since, repaired.get(uuid, 0), lasts_until.get(uuid, 0)):
            counts[uuid] += 1
        lasts_until[uuid] = max(end, lasts_until.get(uuid, 0))
    return counts
