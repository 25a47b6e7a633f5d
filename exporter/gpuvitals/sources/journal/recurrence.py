"""Counts how often a GPU has failed."""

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
_LONGEST_FAULT_SECONDS = 86400
"""Otherwise a link that nobody repairs would hide every later fault of its GPU."""


def is_gpu_fault(finding: Finding, held_seconds: float, config: AlertConfig) -> bool:
    """Heat and power are left out, since their cause is usually outside the GPU."""
    alert = ALERTS[finding.alert]
    # A finding that is less severe than its rule is not sure that the GPU is to blame.
    sure = finding.severity == config.tuned(alert, alert.rule_for(finding.labels)).severity
    lasting = alert in _IF_LASTING and held_seconds >= config.wait_seconds(alert)
    return finding.uuid is not None and sure and (alert in _AT_ONCE or lasting)


def count(
    gpu_faults: Iterable[Incident], since: float, repaired: Mapping[str, float]
) -> Counter[str]:
    """By UUID. One failure makes several findings, so incidents that overlap count once."""
    counts: Counter[str] = Counter()
    lasts_until: dict[str, float] = {}
    for each in sorted(gpu_faults, key=lambda each: each.started):
        uuid = each.uuid or ""
        if each.started > max(since, repaired.get(uuid, 0), lasts_until.get(uuid, 0)):
            counts[uuid] += 1
        end = each.last_seen if each.ended else float("inf")
        end = min(end, each.started + _LONGEST_FAULT_SECONDS)
        lasts_until[uuid] = max(end, lasts_until.get(uuid, 0))
    return counts
