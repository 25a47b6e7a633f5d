"""A GPU's history, and the count of its failures."""

import pytest

from gpuvitals.catalog import health
from rig.standin import uuid
from tests.journal.rig import DAY, HOUR, MINUTE


def fall_off_the_bus(node):
    """One failure that makes three findings, and the reboot that ends it."""
    node.log_xid(1, 79)
    node.run()
    node.log_xid(1, 119)
    node.down = {1}
    node.run(4 * MINUTE, step=20)
    node.down = set()
    node.reboot()


def recurring(node):
    node.run()
    return [each.summary for each in node.report.findings if each.alert == "GpuFaultsRecurring"]


def test_the_third_failure_raises_an_alert_until_the_first_is_30_days_old(node):
    for number in 1, 2, 3:
        assert recurring(node) == []
        fall_off_the_bus(node)
        node.run(15)
        assert (node.faults(0), node.faults(1)) == (0, number)
        node.run(9 * DAY, step=DAY)
    assert recurring(node) == ["GPU 1 has failed 3 times in 30 days."]
    node.run(4 * DAY, step=DAY)
    assert (node.faults(1), recurring(node)) == (2, [])


def test_a_gpu_that_fails_again_right_after_its_reboot_has_failed_again(node):
    for _ in range(3):
        node.run()
        fall_off_the_bus(node)
    node.run(15)
    assert node.faults(1) == 3


def test_an_xid_that_comes_back_after_an_ack_is_a_new_fault_and_a_repair_starts_afresh(node):
    for _ in range(3):
        node.log_xid(1, 48)
        node.run()
        node.log_xid(1, 48)
        node.run()
        node.ack()
    assert len(node.incidents("GpuXidCritical")) == 3
    assert recurring(node)
    node.ack(repaired=(uuid(1),))
    node.start()
    assert recurring(node) == []
    assert len(node.history(1)["repairs"]) == 1
    node.log_xid(1, 48)
    node.run()
    assert node.faults(1) == 1


@pytest.mark.parametrize("harmless", ["short outages", "application", "remap", "restarts"])
def test_what_is_no_new_failure_of_the_gpu_does_not_count(node, harmless):
    node.uncorrected(1, int(harmless == "restarts"))
    for _ in range(4):
        if harmless == "short outages":
            for node.down in ({1}, set()) * 3:
                node.run(MINUTE, step=20)
        elif harmless == "application":
            node.log_xid(1, 31)
        elif harmless == "remap":
            node.set(health.ROW_REMAP_PENDING, 1, 1)
            node.run(HOUR, step=10 * MINUTE)
            node.set(health.ROW_REMAP_PENDING, 1, 0)
        else:
            node.start()
        node.run(2 * DAY, step=DAY / 2)
    assert len(node.incidents()) == (1 if harmless == "restarts" else 4)
    assert node.faults(1) == (harmless == "restarts")


@pytest.mark.parametrize(("minutes_between", "failures"), [(1, 1), (10, 4)])
def test_a_fault_that_each_reset_ends_counts_each_time_unless_it_flaps(
    node, minutes_between, failures
):
    for _ in range(4):
        node.uncorrected(1, 1)
        node.run(MINUTE, step=30)
        node.uncorrected(1, 0)
        node.run(minutes_between * MINUTE, step=30)
    assert (len(node.incidents("GpuEccUncorrected")), node.faults(1)) == (1, failures)


def test_a_fabric_that_is_down_is_no_failure_of_its_gpus(node):
    node.set(health.FABRIC_STATE, 1, 1)
    node.run(HOUR, step=5 * MINUTE)
    assert (len(node.incidents("GpuNvlinkDegraded")), node.faults(1)) == (1, 0)


def test_a_gpu_that_stays_away_after_a_reboot_has_failed_once_and_nothing_has_ended(node):
    node.set(health.ROW_REMAP_FAILED, 1, 1)
    fall_off_the_bus(node)
    node.missing = {1}
    node.time += 3 * DAY
    node.run(HOUR, step=5 * MINUTE)
    assert [each["alert"] for each in node.incidents() if each["ended"]] == []
    assert node.incidents("GpuMissing")[0]["uuid"] == uuid(1)
    node.missing = set()
    node.reboot()
    node.run(30)
    assert [each["alert"] for each in node.incidents() if not each["ended"]] == [
        "GpuRowRemapFailed"
    ]
    assert (len(node.incidents("GpuRowRemapFailed")), node.faults(1)) == (1, 1)


def test_a_link_that_nobody_repairs_does_not_hide_later_failures(node):
    node.set(health.PCIE_WIDTH, 1, 8)
    node.set(health.PCIE_WIDTH_EXPECTED, 1, "slot", 16)
    for _ in range(2):
        node.run(2 * DAY, step=DAY)
        node.log_xid(1, 119)
        node.run()
    assert node.faults(1) == 3


def test_errors_and_xids_are_kept_across_reboots_also_when_they_make_no_finding(node):
    def errors():
        return [
            {each["kind"]: each["value"] for each in entry["readings"]["ecc_errors_total"]}
            for entry in node.history(1)["counters"]
            if entry["readings"]
        ]

    node.uncorrected(1, 0)
    for corrected in range(58):
        node.set(health.ECC_ERRORS, 1, "corrected", corrected)
        node.run()
    line = node.log_xid(1, 63)
    node.run()
    assert node.incidents() == []
    node.start()
    node.run()
    node.uncorrected(1, 1)
    node.run()
    node.uncorrected(1, 0)
    node.reboot()
    node.run()
    assert [(each["corrected"], each["uncorrected"]) for each in errors()] == [
        (0, 0),
        (57, 0),
        (57, 1),
        (57, 0),
    ]
    history = node.history(1)
    assert [(x["xid"], x["name"], x["lines"]) for x in history["xids"]] == [
        (63, "Row remap recorded", [line])
    ]
    assert [each["driver_version"] for each in history["identities"]] == ["590.48.01"]
    assert node.history(0)["xids"] == []
