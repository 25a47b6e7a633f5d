"""A finding has its alert's name, severity, limits and runbook."""

import promql_parser
import pytest

from gpuvitals import folders
from gpuvitals.catalog.exporter import SLOW_CALL_SECONDS
from gpuvitals.diagnosis import thresholds as limit
from gpuvitals.diagnosis.findings.alerts import ALERTS
from tests.alerts import shipped
from tests.diagnosis.faults import FAULTS

LEFT_TO_THE_RULES = {
    *("GpuMemoryLeak", "GpuAllocatorCacheGrowing", "StageLatencyRegressed"),  # need hours
    "GpuStraggler",  # spans nodes
    "GpuvitalsDown",
}
_TRAFFIC = {limit.FEWEST_LATE_ITEMS, limit.FEWEST_TIMED_ITEMS}
LIMITS = {
    "GpuDriverSlow": {SLOW_CALL_SECONDS},
    "GpuThermalThrottling": {limit.THROTTLED_SHARE},
    "GpuPowerBrake": {limit.THROTTLED_SHARE},
    "GpuHardwareSlowdown": {limit.THROTTLED_SHARE},
    "GpuThermalMarginLow": {limit.THERMAL_MARGIN_CELSIUS},
    "GpuEccCorrectedStorm": {limit.CORRECTED_ERRORS},
    "GpuXidCritical": {limit.XID_AGE_SECONDS},
    "GpuXidApplication": {limit.XID_AGE_SECONDS},
    "GpuNvlinkDegraded": {limit.NVLINK_CRC_PER_SECOND},
    "GpuPcieDegraded": {limit.PCIE_BUSY, limit.PCIE_REPLAYS_PER_SECOND},
    "GpuMemoryFragmented": {limit.FRAGMENTATION, limit.TIGHT_MEMORY},
    "HostSwapping": {limit.SWAP_BYTES_PER_SECOND},
    "StageP95LatencyHigh": {limit.OVER_OBJECTIVE["p95"], *_TRAFFIC},
    "StageP99LatencyHigh": {limit.OVER_OBJECTIVE["p99"], *_TRAFFIC},
    "PipelineP95LatencyHigh": {limit.OVER_OBJECTIVE["p95"], *_TRAFFIC},
    "PipelineP99LatencyHigh": {limit.OVER_OBJECTIVE["p99"], *_TRAFFIC},
    "QueueSaturated": {limit.QUEUE_FULL},
    "StageErrorsHigh": {limit.ERROR_SHARE, limit.FEWEST_ERRORS},
    # The verdict, rather than a share of blocked time, says that the GPU waits for input.
    "GpuStarved": {limit.STARVED_UTILIZATION, 0.5},
    "GpuJobHung": {limit.HUNG_BUSY, limit.HUNG_POWER, limit.HUNG_MEMORY_TRAFFIC},
    "stage:gpuvitals_stage_halted:info": {limit.STALL_FACTOR, limit.HELD_BACK},
}


def rules(name):
    found = [rule for rule in shipped.RULES if name in (rule.get("alert"), rule.get("record"))]
    assert found, name
    return found


def limits_in(node):
    """Every number in an expression but those that only test a state: 0, == 1 and < 1."""
    if isinstance(node, promql_parser.BinaryExpr):
        sides = (node.lhs, node.rhs)
        numbers = {side.val for side in sides if isinstance(side, promql_parser.NumberLiteral)}
        states = {0} if str(node.op) in (">", ">=") else {0, 1}
        return numbers - states | limits_in(node.lhs) | limits_in(node.rhs)
    children = [*getattr(node, "args", ()), *([node.expr] if hasattr(node, "expr") else [])]
    return set().union(*map(limits_in, children))


def test_every_alert_has_a_finding_or_a_reason_to_have_none():
    assert set(shipped.NAMES) - LEFT_TO_THE_RULES == ALERTS
    assert {fault.alert for fault in FAULTS} | {"QueueSaturated"} == ALERTS


@pytest.mark.parametrize("name", sorted(ALERTS | LIMITS.keys()))
def test_the_limits_are_those_of_the_rule(name):
    found = [limits_in(promql_parser.parse(rule["expr"])) for rule in rules(name)]
    assert set().union(*found) == LIMITS.get(name, set())


@pytest.mark.parametrize("alert", sorted({fault.alert for fault in FAULTS} - {"GpuJobHung"}))
def test_the_severities_are_those_of_the_rule(alert):
    ours = {fault.severity for fault in FAULTS if fault.alert == alert}
    assert ours == {rule["labels"]["severity"] for rule in rules(alert)}


def test_every_finding_has_a_runbook():
    assert {path.stem for path in folders.runbooks().glob("*.md")} >= ALERTS
