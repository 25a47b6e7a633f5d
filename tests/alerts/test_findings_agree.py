"""Whenever a rule that one node can judge fires, the diagnosis has its finding."""

import itertools
import random

import pytest

from gpuvitals.catalog.alerts import ALERTS, LIMITS
from gpuvitals.catalog.alerts.config import DEFAULTS, AlertConfig, Changes
from tests.alerts import promtool, replay
from tests.alerts.cases import SITES
from tests.alerts.shipped import write_rules
from tests.alerts.site import GIB, Site

JUDGED = {name for name in ALERTS if replay.is_judged(name)}
FIRING = {
    name: site for name, site in SITES.items() if any(it.alert in JUDGED for it in site.expected)
}
# The rule looks back 90 s to bridge a failed scrape. It cannot tell that the GPU which answers now
# is the one that had no UUID, so it goes on for that long after the cure.
OUTLASTS_ITS_FAULT = {"gpu_that_never_gave_its_uuid": [("GpuDown", 15)]}
# A hardware alert also lasts for two minutes after its node is back, while the GPUs are read.
OUTLASTS_ITS_FAULT |= {
    "reboot_after_a_lost_gpu_does_not_page_for_its_xid": [
        (alert, minute) for alert in ("GpuDown", "GpuXidCritical") for minute in (16, 17)
    ],
    "reboot_under_a_dead_driver_does_not_page_for_its_gpus": [
        (alert, minute) for alert in ("GpuDriverUnavailable", "GpuDown") for minute in (11, 12)
    ],
    "node_that_comes_back_with_its_faults_does_not_page_again": [
        *(("GpuThermalThrottling", 16), ("GpuThermalThrottling", 17), ("GpuRowRemapFailed", 16))
    ],
    "node_whose_driver_comes_up_long_after_it_keeps_its_fault": [
        *(("GpuRowRemapFailed", minute) for minute in range(10, 20)),
        *(("GpuDriverUnavailable", 20), ("GpuDriverUnavailable", 21)),
    ],
} | dict.fromkeys(
    (
        "node_that_is_switched_off_keeps_its_fault_until_it_is_seen_cured",
        "node_that_is_off_and_leaves_service_discovery",
    ),
    (("GpuRowRemapPending", 30), ("GpuRowRemapPending", 31)),
)
QUIET = [name for name, site in SITES.items() if site.short_of & JUDGED]


def missed(found, minute, alert, labels):
    ours = replay.matching(found[minute], alert, labels)
    # Alertmanager keeps these back while the driver is down, and the diagnosis does the same.
    if alert == "GpuDown" and replay.matching(found[minute], "GpuDriverUnavailable", labels):
        return False
    return ours == []


@pytest.mark.parametrize("name", FIRING)
def test_each_minute_in_which_a_case_fires_has_the_finding(name):
    """test_rules.py shows that promtool fires in exactly the minutes that the case expects."""
    site = SITES[name]
    firings = [firing for firing in site.expected if firing.alert in JUDGED]
    found = replay.findings(site, {at for it in firings for at in range(it.start, it.end)})
    assert [
        (it.alert, minute)
        for it in firings
        for minute in range(it.start, it.end)
        if missed(found, minute, it.alert, it.labels)
    ] == list(OUTLASTS_ITS_FAULT.get(name, []))
    for it in firings:
        severities = {
            finding.severity
            for minute in range(it.start, it.end)
            for finding in replay.matching(found[minute], it.alert, it.labels) or ()
        }
        assert max(severities, key="critical".__eq__, default=None) in (
            promtool.rule_of(it)["labels"]["severity"],
            *site.finding_may_be.get(it.alert, ()),
        ), it


def test_the_cases_fire_every_alert_that_is_judged():
    assert {it.alert for site in FIRING.values() for it in site.expected} >= JUDGED


@pytest.mark.parametrize("name", QUIET)
def test_a_case_that_ends_just_short_of_a_limit_ends_with_no_such_finding(name):
    site = SITES[name]
    (nodes,) = replay.findings(site, {site.minutes}).values()
    assert {finding.alert for each in nodes.values() for finding in each} & site.short_of == set()


def traffic(name, per_second, late, seed):
    """Good minutes, then bad ones, then good ones. Items are whole, so a trickle has gaps."""
    site, dice = Site(name, 45), random.Random(seed)
    pipeline = site.node().pipeline()
    stage = pipeline.stage("render")
    items, slow = [200], [0]
    for minute in site.scrapes[1:]:
        new = int(30 * per_second * dice.uniform(0.5, 1.5) + dice.random())
        bad = int(new * late * dice.uniform(0.5, 1.5) + dice.random()) if 8 < minute < 35 else 0
        items.append(items[-1] + new)
        slow.append(slow[-1] + min(new, bad))

    def timeline(counts):
        return dict(zip(site.scrapes, counts, strict=True))

    for timed in pipeline, stage:
        timed.set(f"{timed.level}_items_total", timeline(items))
        for objective in "p95", "p99":
            timed.set(f"{timed.level}_objective_seconds", 0.5, objective=objective)
            timed.set(f"{timed.level}_over_objective_total", timeline(slow), objective=objective)
    stage.set("stage_errors_total", timeline(slow))
    pipeline.queue("requests", lambda _: dice.uniform(86, 100), consumer="render")
    return site


def bursts(name, period):
    """Faults that last for one scrape in every `period` minutes, which a minute's view misses."""
    site = Site(name, 45)
    gpu = site.node().gpu()

    def burst(mean):
        return lambda minute: 2 * period * mean if minute % period == 0 and minute < 35 else 0

    gpu.count("gpu_throttled_seconds_total", burst(0.24), reason="sw_thermal")
    gpu.count("gpu_ecc_errors_total", burst(0.3), kind="corrected")
    gpu.count("gpu_pcie_replays_total", burst(2.5))
    gpu.count("gpu_nvlink_errors_total", burst(250), link=0, kind="crc")
    gpu.set("gpu_thermal_margin_celsius", lambda minute: 8 - burst(5)(minute))
    gpu.node.count("host_swapped_in_bytes_total", burst(2**21))
    gpu.node.set("nvml_call_duration_seconds", burst(0.2))
    pool = gpu.pool()
    pool.set("allocator_fragmentation_ratio", lambda minute: 0.15 + burst(0.1)(minute))
    pool.set("allocator_free_bytes", 8 * GIB)
    pool.count("allocator_retries_total", burst(0.1))
    return site


HALVED = AlertConfig(
    alerts={
        name: Changes(
            wait="1m",
            limits={
                limit.name: limit.default / 2
                for limit in alert.limits.values()
                if limit is not LIMITS["GpuThermalMarginLow.margin_celsius"]
            },
        )
        for name, alert in ALERTS.items()
    }
)


@pytest.mark.parametrize("config", [DEFAULTS, HALVED], ids=["shipped", "tuned"])
def test_at_any_traffic_what_promtool_fires_is_found(config, tmp_path):
    loads = itertools.product((1 / 60, 1 / 8, 2, 500), (0.015, 0.05, 0.2, 1))
    sites = [traffic(f"load{seed}", *load, seed) for seed, load in enumerate(loads)]
    sites += [bursts(f"burst{period}", period) for period in (1, 2)]
    firing = promtool.firing(sites, write_rules(tmp_path, config), tmp_path)
    found = {site.name: replay.findings(site, range(46), config) for site in sites}

    assert [
        (labels["cluster"], labels["alertname"], minute)
        for minute, labels in firing
        if missed(found[labels["cluster"]], minute, labels["alertname"], labels)
    ] == []
    fired = {(labels["cluster"], labels["alertname"]) for _, labels in firing}
    # load7 has one item every 8 s, all late; load14 has 500 a second, a fifth of them late.
    for alert in (
        "StageP99LatencyHigh",
        "PipelineP95LatencyHigh",
        "QueueSaturated",
        "StageErrorsHigh",
    ):
        assert {("load7", alert), ("load14", alert)} <= fired
    assert len({alert for site, alert in fired if site.startswith("burst")}) == 8
    # 1.5% of late items is within the shipped limit, and past the tuned one.
    assert (("load12", "StageP99LatencyHigh") in fired) == (config is HALVED)
