"""From a fault to a notification, through the demo, Prometheus, Alertmanager and the webhook.

Each demo is a node. Time runs thirty times as fast; nothing else in the rules is changed.
"""

import re
from contextlib import ExitStack

import pytest

from rig.alertmanager import Alertmanager, Webhook
from rig.demo import start_demo
from rig.processes import fetch
from rig.prometheus import Prometheus
from rig.waiting import wait_for
from tests.alerts.shipped import alertmanager_config, faster_rules

# On a crowded machine the demos really miss their objectives, and a scrape its one second.
pytestmark = pytest.mark.alone

FACTOR = 30
SCENARIOS = {
    "healthy": ["healthy"],
    "slow": ["slow-resize"],
    "hot": ["thermal"],
    "memory": ["ecc", "fragmentation"],
    "lost": ["gpu-lost"],
}


class Site:
    def __init__(self, folder, stack, scenarios):
        self.demos = {
            node: stack.enter_context(
                start_demo(
                    folder / node, "--collect.interval=1s", *(f"--scenario={it}" for it in names)
                )
            )
            for node, names in scenarios.items()
        }
        self.webhook = stack.enter_context(Webhook(folder / "webhook"))
        config = alertmanager_config(self.webhook, FACTOR)
        self.alertmanager = stack.enter_context(Alertmanager(folder / "alertmanager", config))
        # The demos have the same pipelines, which a cluster each keeps apart.
        targets = [
            {"targets": [demo.address], "labels": {"instance": node, "cluster": node}}
            for node, demo in self.demos.items()
        ]
        receiver = {"static_configs": [{"targets": [self.alertmanager.address]}]}
        self.prometheus = stack.enter_context(
            Prometheus(
                folder / "prometheus",
                [],
                interval=f"{30_000 // FACTOR}ms",
                job={"static_configs": targets},
                config={
                    "rule_files": faster_rules(folder, FACTOR),
                    "alerting": {"alertmanagers": [receiver]},
                },
            )
        )

    def notifications(self, node):
        return [it for it in self.webhook.notifications() if it["groupLabels"]["cluster"] == node]

    def delivered(self, node, name, **labels):
        wanted = (labels | {"alertname": name, "simulated": "true"}).items()

        def firing():
            alerts = (alert for each in self.notifications(node) for alert in each["alerts"])
            return next((alert for alert in alerts if wanted <= alert["labels"].items()), None)

        alert = wait_for(firing, 90, 0.5, f"{name} from {node}")
        assert alert["status"] == "firing"
        assert "error expanding template" not in str(alert)
        return alert

    def wait_minutes(self, minutes, series):
        """Until the series has had a sample for each half minute of the rules' time."""
        enough = f"count_over_time({series}[1h]) >= {2 * minutes}"
        wait_for(lambda: self.prometheus.query(enough), 90, 0.5, enough)

    def pages_once_its_xid_has_had_its_turn(self, node):
        """Alertmanager looks at a group again after five minutes."""
        xid = f'ALERTS{{instance="{node}", alertname="GpuXidCritical", alertstate="firing"}}'
        self.wait_minutes(7, xid)
        return [
            [alert["labels"]["alertname"] for alert in each["alerts"]]
            for each in self.notifications(node)
            if each["groupLabels"]["severity"] == "critical"
        ]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:
        yield Site(tmp_path_factory.mktemp("paging"), stack, SCENARIOS)


def test_heat_pages_once_with_the_clock_the_card_and_who_is_hurt(site):
    alert = site.delivered("hot", "GpuThermalThrottling", gpu="0", severity="critical")
    assert re.search(r"SM clock is \d{3} MHz of 1980 MHz", alert["annotations"]["description"])
    assert re.fullmatch(r"GPU 0 is GPU-[-\w]+, serial SIMULATED0000", alert["annotations"]["gpus"])
    assert "It holds back pipeline thumbnails" in alert["annotations"]["workloads"]
    site.wait_minutes(15, 'pipeline:gpuvitals_pipeline_late:info{instance="hot"}')
    [page] = site.notifications("hot")
    assert [each["labels"]["alertname"] for each in page["alerts"]] == ["GpuThermalThrottling"]


def test_fragmentation_makes_a_ticket(site):
    alert = site.delivered("memory", "GpuMemoryFragmented", severity="warning")
    assert alert["labels"]["program"] == "thumbnail_service.py"


def test_an_ecc_error_pages_once_and_its_runbook_is_served(site):
    alert = site.delivered("memory", "GpuEccUncorrected", gpu="5", severity="critical")
    assert "48 (Double-bit ECC error)" in alert["annotations"]["xids"]
    link = alert["annotations"]["runbook_url"]
    runbook = fetch(link.replace("http://localhost:10445", site.demos["memory"].url))
    assert runbook.text.startswith("# GpuEccUncorrected\n")
    [page] = site.pages_once_its_xid_has_had_its_turn("memory")
    assert "GpuEccUncorrected" in page
    assert "GpuXidCritical" not in page


def test_a_lost_gpu_pages_once_and_names_its_xid(site):
    alert = site.delivered("lost", "GpuDown", gpu="5")
    assert "79 (Fallen off the bus)" in alert["annotations"]["xids"]
    assert site.pages_once_its_xid_has_had_its_turn("lost") == [["GpuDown"]]
    assert len(site.notifications("lost")) == 1


def test_a_slow_resize_pages_with_the_verdict(site):
    alert = site.delivered("slow", "StageP99LatencyHigh", stage="resize", severity="critical")
    assert alert["annotations"]["verdict"].startswith("The bottleneck is resize, bound by")
    assert {each["groupLabels"].get("pipeline") for each in site.notifications("slow")} == {
        "thumbnails"
    }
    site.demos["slow"].stop()  # It takes a whole core.


def test_a_healthy_node_delivers_nothing(site):
    site.wait_minutes(20, 'gpuvitals_stage_items_total{instance="healthy", stage="step"}')
    assert site.notifications("healthy") == []
    fired = 'count_over_time(ALERTS{cluster="healthy", alertstate="firing"}[1h])'
    assert site.prometheus.query(fired) == []


def test_no_rule_has_failed_on_real_scrapes(site):
    site.wait_minutes(10, 'gpuvitals_gpu_up{instance="healthy"}')
    assert "Evaluating rule failed" not in site.prometheus.log
    assert "Expanding alert template failed" not in site.prometheus.log
