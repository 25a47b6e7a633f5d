"""A bad night, through the chart's rules and the Alertmanager of kube-prometheus-stack."""

import json

import pytest
import yaml

from rig.alertmanager import Alertmanager, Webhook
from rig.waiting import wait_for
from tests.alerts import promtool
from tests.alerts.cases.hardware import THROTTLED
from tests.alerts.cases.one_page import dead_fabric, late_pipeline, overheated
from tests.alerts.site import Site
from tests.deploy import stack_alertmanager
from tests.deploy.kubernetes import render, template

pytestmark = pytest.mark.heavy

NIGHT = 20


def routed(url="http://127.0.0.1:1/", **changes):
    receivers = [{"name": name, "webhookConfigs": [{"url": url}]} for name in ("pager", "desk")]
    values = {"enabled": True, "receivers": receivers, "pages": "pager", "tickets": "desk"}
    return {"alertmanagerConfig": values | changes}


def bad_night():
    site = Site("night", NIGHT)
    hot = overheated(node := site.node("hot"), end=99)
    hot.count(THROTTLED, {0: 0, 2: 1}, reason="sw_thermal")
    late_pipeline(node, hot, {0: 0, 2: 5}).queue("decoded", {0: 0, 2: 100}, consumer="infer")
    site.node("warm").gpu().count(THROTTLED, 1, reason="sw_thermal")
    dead_fabric(site.node("fabric"), status=23, end=99)
    lost = site.node("lost").gpu()
    lost.set("gpu_up", {0: 1, 2: 0})
    slow = site.node("slow").pipeline("search", owner="web")
    slow.traffic(10)
    slow.objective("p99", 0.2, late_per_second=5)
    for number in range(40):
        site.node(f"rack-{number}").outage(3, 99)
    return site


def notifications(values, webhook, folder, others=()):
    """Each one's receiver, alerts and nodes, once every alert has had its turn."""
    found = render(values)
    (rules := folder / "chart.rules.yml").write_text(
        yaml.safe_dump(found["PrometheusRule"][0]["spec"])
    )
    firing = promtool.firing([bad_night()], [rules], folder)
    alerts = [labels for minute, labels in firing if minute == NIGHT] + list(others)
    (resource,) = found.get("AlertmanagerConfig", [None])
    config = stack_alertmanager.configuration(webhook, resource)
    with Alertmanager(folder / "alertmanager", config) as alertmanager:
        alertmanager.post([{"labels": labels} for labels in alerts])

        def all_are_sent():
            due = {
                each["fingerprint"]
                for each in alertmanager.alerts()
                if not each["status"]["inhibitedBy"]
                and each["receivers"] != [{"name": "gpuvitals-nobody"}]
            }
            sent = {it["fingerprint"] for each in webhook.notifications() for it in each["alerts"]}
            return due and due <= sent

        wait_for(all_are_sent)
    return sorted(
        (
            each["receiver"],
            " ".join(sorted({it["labels"]["alertname"] for it in each["alerts"]})),
            each["commonLabels"].get("instance", f"{len(each['alerts'])} nodes"),
        )
        for each in webhook.notifications()
    )


@pytest.fixture
def webhook(tmp_path):
    with Webhook(tmp_path / "webhook") as webhook:
        yield webhook


def test_the_stacks_defaults_send_one_notification_for_each_fault(webhook, tmp_path):
    assert notifications({}, webhook, tmp_path) == [
        ("default", "GpuDown", "lost"),
        ("default", "GpuFabricUnhealthy", "fabric"),
        ("default", "GpuThermalThrottling", "hot"),
        ("default", "GpuThermalThrottling", "warm"),
        ("default", "GpuvitalsDown", "40 nodes"),
        ("default", "PipelineP99LatencyHigh", "slow"),
    ]
    assert {each["groupLabels"]["namespace"] for each in webhook.notifications()} == {
        *("node/lost", "node/fabric", "node/hot", "node/warm", "web", "default")
    }


def test_our_routes_page_once_for_each_fault_and_leave_others_alerts_alone(webhook, tmp_path):
    other = {"alertname": "DiskFull", "namespace": "default", "instance": "rack-1"}
    others = [other | {"severity": "critical"}]
    assert notifications(routed(webhook.url), webhook, tmp_path, others) == [
        ("default", "DiskFull", "rack-1"),
        ("desk", "GpuThermalThrottlingWarning", "warm"),
        ("pager", "GpuDown", "lost"),
        ("pager", "GpuFabricUnhealthy", "fabric"),
        ("pager", "GpuThermalThrottling", "hot"),
        ("pager", "GpuvitalsDown", "40 nodes"),
        ("pager", "PipelineP99LatencyHigh", "slow"),
    ]


def test_an_alert_that_was_given_one_severity_gets_no_copy_and_is_still_routed():
    found = render(routed() | {"alerts": {"GpuThermalThrottling": {"severity": "warning"}}})
    assert "GpuThermalThrottlingWarning" not in str(found["PrometheusRule"])
    assert "GpuFabricUnhealthyWarning" in str(found["PrometheusRule"])
    dropped = found["AlertmanagerConfig"][0]["spec"]["route"]["routes"][0]
    assert dropped["matchers"][0]["value"] == "GpuFabricUnhealthy"


def test_a_namespace_among_the_users_labels_wins():
    groups = render({"labels": {"namespace": "gpus"}})["PrometheusRule"][0]["spec"]["groups"]
    alerts = [rule for group in groups for rule in group["rules"] if "alert" in rule]
    assert {rule["labels"]["namespace"] for rule in alerts} == {"gpus"}


@pytest.mark.parametrize("values", [{}, routed()], ids=["default", "routed"])
def test_the_rules_fit_in_the_annotation_that_kubectl_apply_and_argo_cd_write(values):
    text = json.dumps(render(values)["PrometheusRule"][0], separators=(",", ":"))
    # Go writes each of these three in six bytes.
    assert len(text) + 5 * sum(map(text.count, "<>&")) < 256 * 1024


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (routed(pages=""), "alertmanagerConfig.pages must be the name of one of"),
        (routed(tickets="dsk"), 'alertmanagerConfig.receivers, not "dsk"'),
        (routed() | {"prometheusRule": {"enabled": False}}, "needs prometheusRule.enabled"),
        (routed() | {"labels": {"namespace": "gpus"}}, "hides it from the AlertmanagerConfig"),
    ],
)
def test_routes_that_would_lose_alerts_are_refused(values, cause):
    done = template(values, check=False)
    assert done.returncode
    assert cause in done.stderr
