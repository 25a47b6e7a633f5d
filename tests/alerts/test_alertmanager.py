"""The shipped configuration in a real Alertmanager: routes, groups and inhibition."""

import re

import pytest

from rig.alertmanager import Alertmanager, Webhook, amtool
from rig.waiting import wait_for
from tests.alerts.shipped import FOLDER, alertmanager_config

pytestmark = pytest.mark.xdist_group("alertmanager")

GPU_0, GPU_1 = {"uuid": "GPU-0"}, {"uuid": "GPU-1"}
WARNING = {"severity": "warning"}
RESIZE = {"owner": "ada", "pipeline": "thumbnails", "stage": "resize"}


def alert(name, *extras, **labels):
    for extra in extras:
        labels = extra | labels
    usual = {"job": "gpuvitals", "instance": "node-1", "severity": "critical", "simulated": "false"}
    return usual | labels | {"alertname": name}


@pytest.fixture(scope="module")
def webhook(tmp_path_factory):
    with Webhook(tmp_path_factory.mktemp("webhook")) as webhook:
        yield webhook


@pytest.fixture(scope="module")
def alertmanager(tmp_path_factory, webhook):
    config = alertmanager_config(webhook, factor=60)
    with Alertmanager(tmp_path_factory.mktemp("alertmanager"), config) as alertmanager:
        yield alertmanager


@pytest.fixture
def cluster(request):
    """Keeps each test's alerts apart from the others'."""
    return request.node.name


def post(alertmanager, cluster, alerts):
    alertmanager.post([{"labels": {"cluster": cluster} | labels} for labels in alerts])


def test_amtool_accepts_the_file_as_it_is():
    assert "1 templates" in amtool("check-config", FOLDER / "alertmanager.yml")


@pytest.mark.parametrize(
    ("opt_in", "labels", "receiver"),
    [
        (False, alert("GpuDown"), "pagerduty"),
        (False, alert("GpuJobHung"), "pagerduty"),
        (False, alert("StageP99LatencyHigh", RESIZE), "pagerduty"),
        (False, alert("GpuMemoryLeak", WARNING), "slack"),
        (False, alert("StageErrorsHigh", RESIZE, WARNING), "slack"),
        (False, alert("GpuDown", simulated="true"), "webhook"),
        (False, alert("StageP99LatencyHigh", RESIZE, simulated="true"), "webhook"),
        (False, alert("GpuMemoryLeak", WARNING, simulated="true"), "webhook"),
        (True, alert("GpuDown", simulated="true"), "pagerduty"),
        (True, alert("GpuMemoryLeak", WARNING, simulated="true"), "slack"),
    ],
)
def test_routes_once_the_comments_are_followed(opt_in, labels, receiver, tmp_path):
    text = re.sub(r"webhook # or (\w+).*", r"\1", (FOLDER / "alertmanager.yml").read_text())
    if opt_in:
        text = re.sub(r".*# Remove this line.*\n", "", text)
    (path := tmp_path / "alertmanager.yml").write_text(text)
    words = [f"{name}={value}" for name, value in labels.items()]
    assert amtool("config", "routes", "test", f"--config.file={path}", *words).split() == [receiver]


HOT = alert("GpuThermalThrottling", GPU_0)
INHIBITIONS = {
    "exporter": (
        alert("GpuvitalsDown"),
        [alert("GpuEccUncorrected", GPU_0), alert("PipelineStalled", RESIZE)],
        [alert("DiskFull", job="node"), alert("QueueSaturated", RESIZE, instance="")],
    ),
    "driver": (
        alert("GpuDriverUnavailable"),
        [alert("GpuDown", GPU_0), alert("GpuDown", gpu="3"), alert("GpuXidCritical", GPU_1)],
        [alert("GpuDriverMismatch", WARNING), alert("StageP99LatencyHigh", RESIZE)],
    ),
    "gpu": (
        alert("GpuDown", GPU_0),
        [alert("GpuXidCritical", GPU_0), alert("GpuOutOfMemory", GPU_0, WARNING), HOT],
        [alert("GpuXidCritical", GPU_1), alert("HostSwapping", WARNING)],
    ),
    "gpu without a uuid": (alert("GpuDown", gpu="3"), [], [alert("PipelineStalled", RESIZE), HOT]),
    "simulated gpu": (alert("GpuDown", GPU_0, simulated="true"), [], [HOT]),
    "ecc": (
        alert("GpuEccUncorrected", GPU_0),
        [alert("GpuXidCritical", GPU_0), alert("GpuRowRemapPending", GPU_0, WARNING)],
        [alert("GpuRowRemapFailed", GPU_0), alert("GpuXidCritical", GPU_1)],
    ),
    "slow rank": (
        alert("JobRankSlow", GPU_0, WARNING),
        [alert("GpuStraggler", GPU_0, WARNING), alert("GpuStarved", GPU_0, WARNING)],
        [alert("GpuStraggler", GPU_1, WARNING), HOT],
    ),
    "hung rank": (
        alert("JobHung", GPU_0),
        [alert("GpuStraggler", GPU_0, WARNING)],
        [alert("GpuStraggler", GPU_1, WARNING), alert("GpuXidCritical", GPU_0)],
    ),
    "fabric": (
        alert("GpuFabricUnhealthy"),
        [alert("GpuNvlinkDegraded", WARNING), alert("GpuNvlinkDegraded", GPU_1, WARNING)],
        [alert("GpuPcieDegraded", GPU_1, WARNING)],
    ),
    "one gpu's fabric": (
        alert("GpuFabricUnhealthy", GPU_0),
        [alert("GpuNvlinkDegraded", GPU_0, WARNING)],
        [alert("GpuNvlinkDegraded", GPU_1, WARNING)],
    ),
    "heat": (
        HOT,
        [
            alert(name, GPU_0, WARNING)
            for name in ("GpuThermalThrottling", "GpuThermalMarginLow", "GpuStraggler")
        ],
        [alert("GpuThermalMarginLow", GPU_1, WARNING), alert("GpuPowerBrake", GPU_0)],
    ),
}


@pytest.mark.parametrize("fault", INHIBITIONS)
def test_a_cause_silences_its_symptoms_and_nothing_else(fault, alertmanager, cluster):
    cause, symptoms, others = INHIBITIONS[fault]
    # Under a name of their own, so that the copies do not inhibit each other's node.
    elsewhere = [each | {"instance": f"other-{n}"} for n, each in enumerate(symptoms)]
    elsewhere += [each | {"cluster": f"{cluster}-{n}"} for n, each in enumerate(symptoms)]
    post(alertmanager, cluster, [cause, *symptoms, *others, *elsewhere])

    def only_the_symptoms_are_inhibited():
        ours = [it for it in alertmanager.alerts() if it["labels"]["cluster"].startswith(cluster)]
        assert len(ours) == 1 + len(symptoms + others + elsewhere)
        inhibited = [it["labels"] for it in ours if it["status"]["inhibitedBy"]]
        assert len(inhibited) == len(symptoms)
        return all({"cluster": cluster} | each in inhibited for each in symptoms)

    wait_for(only_the_symptoms_are_inhibited, 20)


@pytest.mark.parametrize("simulated", ["false", "true"])
def test_one_notification_for_a_node_a_pipeline_a_team_a_hang_or_an_outage(
    simulated, alertmanager, webhook, cluster
):
    nodes = [{"instance": "node-1"}, {"instance": "node-2"}]
    alerts = [
        *(alert("GpuPowerBrake", node, gpu) for node in nodes for gpu in (GPU_0, GPU_1)),
        *(alert("GpuJobHung", node, gpu) for node in nodes for gpu in (GPU_0, GPU_1)),
        *(alert(f"StageP{p}LatencyHigh", RESIZE, node) for node in nodes for p in (95, 99)),
        alert("StageP99LatencyHigh", RESIZE, owner="bob"),
        alert("HostSwapping", WARNING),
        *(alert("GpuvitalsDown", instance=f"rack-{number}") for number in range(40)),
        *(
            alert(
                "WorkloadGpusIdle", WARNING, instance="", workload_namespace=team, workload_pod=pod
            )
            for team, pod in [("ml", "a"), ("ml", "b"), ("web", "a")]
        ),
    ]
    post(alertmanager, cluster, [each | {"simulated": simulated} for each in alerts])

    def sizes():
        names = "severity", "instance", "owner", "alertname", "workload_namespace"
        return {
            " ".join(filter(None, map(each["groupLabels"].get, names))): len(each["alerts"])
            for each in webhook.notifications()
            if each["groupLabels"]["cluster"] == cluster
        }

    wait_for(lambda: sum(sizes().values()) == len(alerts))
    assert sizes() == {
        "critical node-1": 2,
        "critical node-2": 2,
        "critical GpuJobHung": 4,
        "critical ada": 4,
        "critical bob": 1,
        "warning node-1": 1,
        "critical GpuvitalsDown": 40,
        "warning WorkloadGpusIdle ml": 2,
        "warning WorkloadGpusIdle web": 1,
    }
