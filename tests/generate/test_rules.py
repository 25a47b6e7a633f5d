"""Tuned rules, under promtool, and the findings that the same configuration gives."""

import subprocess

import pytest
import yaml

from gpuvitals import alert_config
from gpuvitals.catalog.alerts import ALERTS
from gpuvitals.catalog.alerts.config import AlertConfig, Changes
from rig import tools
from tests.alerts import promtool, replay
from tests.alerts.cases.one_page import late_pipeline, overheated
from tests.alerts.shipped import write_rules
from tests.alerts.site import Site
from tests.generate.test_config import SAMPLE

AWKWARD = 'it\'s {{ "a" }} \\ <<job>> #1: ü'


def fired(site, config, folder):
    """Each alert's first minute, labels and number of minutes."""
    found = {}
    for minute, labels in sorted(
        promtool.firing([site], write_rules(folder, config), folder), key=lambda each: each[0]
    ):
        first, _, minutes = found.get(labels["alertname"], (minute, labels, 0))
        found[labels["alertname"]] = first, labels, minutes + 1
    return found


def test_one_file_moves_the_rule_and_the_finding(tmp_path):
    site, config = Site("a", 12), alert_config.load(SAMPLE)
    site.node(job=config.job).gpu().set("gpu_thermal_margin_celsius", 8)
    site.node("never-answered", job=config.job).outage(0, 13)
    alerts = fired(site, config, tmp_path)
    assert {name: (at, it["severity"], it["team"]) for name, (at, it, _) in alerts.items()} == {
        "GpuThermalMarginLow": (5, "critical", "dc"),
        "GpuvitalsDown": (2, "critical", "ml"),
    }
    (finding,) = replay.findings(site, {1}, config)[1]["node-1"]
    assert (finding.alert, finding.severity) == ("GpuThermalMarginLow", "critical")
    assert finding.labels["team"] == "dc"
    assert replay.findings(site, {1})[1]["node-1"] == ()
    (links,) = yaml.safe_load((tmp_path / "links.rules.yml").read_text())["groups"][0]["rules"]
    assert links["labels"] == {**config.links, "nodes": "http://ADDRESS"}


def test_alerts_go_on_working_when_those_that_they_refer_to_are_off(tmp_path):
    site = Site("a", 20)
    node = site.node()
    late = node.pipeline("late")
    late.traffic(10)
    late.objective("p99", 0.5, 10)
    late.queue("decoded", 95)
    lost, reset = node.gpu(), node.gpu()
    lost.set("gpu_up", 0)
    node.pipeline("train").stage("step", role="step", gpus=[lost]).stuck(0, 21)
    lost.set("gpu_memory_utilization_ratio", None)
    reset.set("gpu_ecc_errors_total", {0: 1, 6: 0}, kind="uncorrected")
    reset.xid(48, 0)

    off = ("PipelineP99LatencyHigh", "GpuDown", "GpuEccUncorrected")
    config = AlertConfig(alerts=dict.fromkeys(off, Changes(enabled=False)))
    expected = {"QueueSaturated", "PipelineStalled", "GpuXidCritical"}
    assert set(fired(site, config, tmp_path)) == expected
    assert {each.alert for each in replay.findings(site, {20}, config)[20]["node-1"]} == expected


def test_a_cause_that_is_only_a_ticket_or_is_off_lets_its_pipeline_page(tmp_path):
    site = Site("a", 12)
    late_pipeline(node := site.node(), overheated(node), {0: 0, 2: 5})
    for changes in Changes(severity="warning"), Changes(enabled=False):
        config = AlertConfig(alerts={"GpuThermalThrottling": changes})
        assert fired(site, config, tmp_path)["PipelineP99LatencyHigh"][0] == 5


def test_a_node_that_left_service_discovery_is_forgotten_unless_kubernetes_waits(tmp_path):
    site = Site("a", 25)
    for name, metric in ("gone", "gpu_row_remap_failed"), ("off", "gpu_memory_unrepairable"):
        node = site.node(name)
        node.gpu().set(metric, 1)
        node.leave_discovery(5, 99)
    node.in_kubernetes(ready={0: 1, 5: 0})
    changes = Changes(limits={"forget_seconds": 600})
    config = AlertConfig(labels={"team": "ml"}, alerts={"GpuvitalsDown": changes})
    assert {name: (at, n) for name, (at, _, n) in fired(site, config, tmp_path).items()} == {
        "GpuRowRemapFailed": (2, 12),
        "GpuMemoryUnrepairable": (2, 24),
    }


def test_the_fault_of_a_node_that_is_off_outlasts_a_restart_of_prometheus(tmp_path):
    site = Site("a", 15)
    gpu = site.node().gpu()
    gpu.node.outage(0, 99)
    # What the Prometheus before the restart has left, which is out of sight after two minutes.
    left = {"alertname": "GpuRowRemapPending", "alertstate": "firing", "severity": "warning"}
    site.series["ALERTS", tuple((gpu.labels | left | {"simulated": "false"}).items())] = [1] * 4
    firing = promtool.firing([site], write_rules(tmp_path, AlertConfig()), tmp_path)
    minutes = [at for at, labels in firing if labels["alertname"] == "GpuRowRemapPending"]
    assert minutes[-8:] == list(range(8, 16))


def test_user_may_be_an_extra_label_as_in_released_configurations(tmp_path):
    (tmp_path / "alerts.yml").write_text("labels: {user: ops, namespace: gpus}")
    assert alert_config.load(tmp_path / "alerts.yml").labels == {"user": "ops", "namespace": "gpus"}


def test_a_users_text_stays_text_and_a_stall_outlasts_a_failed_scrape(tmp_path):
    site = Site("a", 25)
    node = site.node(job=AWKWARD)
    node.pipeline().stage("resize").stuck(2, 26)
    node.outage(20, 21)
    site.node("never-answered", job=AWKWARD).outage(0, 26)
    alerts = fired(site, AlertConfig(job=AWKWARD, labels={"note": AWKWARD}), tmp_path)
    assert {name: (at, it["note"], minutes) for name, (at, it, minutes) in alerts.items()} == {
        "PipelineStalled": (17, AWKWARD, 9),
        "GpuvitalsDown": (2, AWKWARD, 24),
    }


@pytest.mark.parametrize("version", [2, 3])
def test_with_every_alert_off_the_files_still_load(version, tmp_path):
    paths = write_rules(tmp_path, AlertConfig(alerts=dict.fromkeys(ALERTS, Changes(enabled=False))))
    assert not any("- alert:" in path.read_text() for path in paths)
    command = [tools.promtool(version), "check", "rules", "--lint-fatal", *paths]
    done = subprocess.run(command, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
