"""The exporter and the chart's rights, on a real API server, with the token of the chart's pod."""

import itertools
import signal
import subprocess

import pytest

from rig.exporter import GPUVITALS
from rig.standin import uuid
from rig.waiting import wait_for
from tests.deploy.kubernetes import CHART, api_server, helm
from tests.node_condition.pod import Pod

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("node-condition")]

NAMESPACE, ACCOUNT = "monitoring", "gpuvitals"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
EVENTS = "/api/v1/namespaces/default/events"
ECC = "gpu.1.ecc_uncorrected_volatile_dram"
LONG_AGO = "2020-01-02T03:04:05Z"
READY = {"type": "Ready", "status": "True", "reason": "KubeletReady"} | dict.fromkeys(
    ("lastHeartbeatTime", "lastTransitionTime"), LONG_AGO
)
OURS = {"type": "GpuHealthy", "status": "False", "reason": "GpuDown"}
_numbers = itertools.count()


def conditions(*entries):
    return {"status": {"conditions": list(entries)}}


class KubeNode:
    """A Node as the kubelet registers it, with the DaemonSet's pod on it."""

    def __init__(self, cluster):
        self.cluster, self.name = cluster, f"gpu-{next(_numbers)}.example"
        self.path = f"/api/v1/nodes/{self.name}/status"
        metadata = {"name": self.name, "labels": {"pool": "gpu"}, "annotations": {"a": "b"}}
        status = {"conditions": [READY], "capacity": {"nvidia.com/gpu": "8", "memory": "2048Gi"}}
        cluster.json("POST", "/api/v1/nodes", {"metadata": metadata, "status": status})
        self.token = self.new_pod(self.name)

    def new_pod(self, name):
        path = f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/gpuvitals"
        spec = self.cluster.json("GET", path)["spec"]["template"]["spec"] | {"nodeName": self.name}
        self.cluster.json("POST", PODS, {"metadata": {"name": name}, "spec": spec})
        return self.cluster.token(NAMESPACE, spec["serviceAccountName"], name)

    @property
    def conditions(self):
        found = self.cluster.json("GET", self.path)["status"]["conditions"]
        return {each["type"]: each for each in found}

    def becomes(self, status, reason):
        def reached():
            ours = self.conditions.get("GpuHealthy", {})
            assert (ours.get("status"), ours.get("reason")) == (status, reason), ours
            return ours

        return wait_for(reached, 90)

    def has_events(self, *expected):
        def posted():
            path = f"{EVENTS}?fieldSelector=involvedObject.name={self.name}"
            events = self.cluster.json("GET", path)["items"]
            events.sort(key=lambda event: int(event["metadata"]["resourceVersion"]))
            assert tuple(f"{each['type']} {each['reason']}" for each in events) == expected
            return events

        return wait_for(posted)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as cluster:
        values = "--set=image.repository=gpuvitals,nodeCondition.enabled=true,runtimeClassName="
        where = cluster.flag, f"--namespace={NAMESPACE}", "--create-namespace"
        helm("install", "gpuvitals", CHART, values, *where)
        # The server takes a moment to load a new policy.
        mine, other = KubeNode(cluster), KubeNode(cluster)
        patch = "PATCH", other.path, conditions(OURS), mine.token
        wait_for(lambda: "its own node" in cluster.request(*patch).text)
        yield cluster


@pytest.fixture
def node(cluster):
    return KubeNode(cluster)


@pytest.fixture
def pod(cluster, node, tmp_path):
    authority = (cluster.folder / "ca.pem").read_bytes()
    return Pod(tmp_path, node.name, cluster.address, authority, node.token)


@pytest.fixture
def start(serve, pod):
    return lambda driver, **env: serve(
        *pod.flags, "--collect.interval=250ms", standin=driver, env=pod.env | env
    )


def works(exporter, up):
    return exporter.scrape_until(lambda scrape: scrape.value("node_condition_up") == up)


def test_a_fault_a_restart_and_a_recovery(cluster, node, start, standin):
    driver = standin("h100x8", "gpus = 2")
    exporter = start(driver)
    node.becomes("Unknown", "Starting")
    node.becomes("True", "NoCriticalFault")
    driver.append(f"{ECC} = 1")
    message = node.becomes("False", "GpuEccUncorrected")["message"]
    assert message.startswith("GpuEccUncorrected (GPU 1). GPU 1 has had 1 uncorrected")
    assert "Next: Drain and reset it." in message
    assert message.endswith(f"GPU 1 is {uuid(1)}.")
    node.has_events("Normal NoCriticalFault", "Warning GpuEccUncorrected")

    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), LONG_AGO)
    cluster.json("PATCH", node.path, conditions({"type": "GpuHealthy"} | times))
    assert exporter.stop() == 0
    assert node.conditions["GpuHealthy"]["lastHeartbeatTime"] == LONG_AGO
    start(driver)
    wait_for(lambda: node.conditions["GpuHealthy"]["lastHeartbeatTime"] != LONG_AGO)
    assert node.becomes("False", "GpuEccUncorrected")["lastTransitionTime"] == LONG_AGO

    cluster.json("PATCH", node.path, conditions({"type": "GpuHealthy", "$patch": "delete"}))
    assert node.becomes("False", "GpuEccUncorrected")["lastTransitionTime"] == LONG_AGO

    driver.append(f"{ECC} = 0")
    assert node.becomes("True", "NoCriticalFault")["lastTransitionTime"] > LONG_AGO
    node.has_events("Normal NoCriticalFault", "Warning GpuEccUncorrected", "Normal NoCriticalFault")
    assert node.conditions["Ready"] == READY
    described = cluster.kubectl("describe", "node", node.name).stdout
    assert "GpuEccUncorrected" in described.partition("Events:")[2]


def test_an_unreadable_node_and_a_released_one_are_unknown(node, start, standin):
    driver = standin("h100x8", "gpus = 2", "init_error = 4")
    exporter = start(driver)
    assert "no_permission" in node.becomes("Unknown", "CouldNotCheck")["message"]
    driver.append("init_error = 0")
    node.becomes("True", "NoCriticalFault")
    subprocess.run([*GPUVITALS, "release", f"--state.dir={exporter.state_dir}"], check=True)
    node.becomes("Unknown", "Released")
    assert "healthy=False" not in exporter.log


def test_a_server_that_hangs_and_then_is_away_is_caught_up_with(cluster, node, start, standin):
    driver = standin("h100x8", "gpus = 2")
    exporter = start(driver)
    node.has_events("Normal NoCriticalFault")
    try:
        cluster.server.popen.send_signal(signal.SIGSTOP)
        driver.append(f"{ECC} = 1")
        assert works(exporter, 0).value("gpu_ecc_errors_total", gpu=1, kind="uncorrected") == 1
        cluster.kill()
        driver.append("gpu.0.remapped_failure = 1")
        exporter.wait_for_log("GpuRowRemapFailed")
        exporter.scrape_until(lambda scrape: scrape.value("node_condition_errors_total") >= 3)
        assert exporter.log.count("cannot keep the node condition") == 1
    finally:
        cluster.kill()
        cluster.start()
    works(exporter, 1)
    ours = node.conditions["GpuHealthy"]
    assert (ours["status"], "GpuRowRemapFailed (GPU 0)" in ours["message"]) == ("False", True)
    events = node.has_events(
        "Normal NoCriticalFault", "Warning GpuEccUncorrected", f"Warning {ours['reason']}"
    )
    assert ours["lastTransitionTime"] <= events[1]["lastTimestamp"] < ours["lastHeartbeatTime"]


def test_an_exporter_with_another_nodes_name_is_refused(cluster, start, standin):
    other = KubeNode(cluster)
    exporter = start(standin("h100x8", "gpus = 2"), NODE_NAME=other.name)
    works(exporter, 0)
    assert "may report only on its own node" in exporter.log
    assert list(other.conditions) == ["Ready"]


def event(kind, name):
    return {"metadata": {"generateName": "a-"}, "involvedObject": {"kind": kind, "name": name}}


def refusal(cluster, *request):
    reply = cluster.request(*request)
    assert reply.status == 403, reply.text
    return reply.text


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"metadata": {"labels": {"pool": "other"}}}, "metadata"),
        ({"metadata": {"labels": None}}, "metadata"),
        ({"metadata": {"annotations": {"c": "d"}}}, "metadata"),
        ({"metadata": {"finalizers": ["example.com/a"]}}, "metadata"),
        ({"status": {"capacity": {"nvidia.com/gpu": "7"}}}, "status"),
        ({"status": {"addresses": [{"type": "Hostname", "address": "a"}]}}, "status"),
        (conditions(OURS, {"type": "Ready", "status": "False"}), "no other condition"),
        (conditions({"type": "Ready", "$patch": "delete"}), "no other condition"),
        (conditions({"type": "Other", "status": "True"}), "no other condition"),
    ],
)
def test_a_pod_can_change_nothing_else_of_its_node(cluster, node, change, complaint):
    assert complaint in refusal(cluster, "PATCH", node.path, change, node.token)
    cluster.json("PATCH", node.path, conditions(OURS), node.token)
    cluster.json("PATCH", node.path, change)


def test_a_pods_events_are_about_its_own_node(cluster, node):
    cluster.json("POST", EVENTS, event("Node", node.name), node.token)
    for other in (event("Node", "another"), event("PersistentVolume", node.name)):
        assert "its own node" in refusal(cluster, "POST", EVENTS, other, node.token)


def test_a_token_that_names_no_node_is_refused(cluster, node):
    token = cluster.token(NAMESPACE, ACCOUNT)
    assert "names no node" in refusal(cluster, "PATCH", node.path, conditions(OURS), token)
    assert "names no node" in refusal(cluster, "POST", EVENTS, event("Node", node.name), token)


def test_the_account_has_no_further_rights(cluster, node):
    cordon = {"spec": {"unschedulable": True}}
    refusal(cluster, "PATCH", f"/api/v1/nodes/{node.name}", cordon, node.token)
    for path in ("/api/v1/nodes", PODS, EVENTS):
        refusal(cluster, "GET", path, None, node.token)
