"""Which nodes get a pod, as Kubernetes' own DaemonSet controller and scheduler decide it.

There is no kubelet, so a deleted pod stays on its node until the test removes it.
"""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest

from rig.processes import Process
from rig.waiting import wait_for
from tests.deploy.kubernetes import CHART, api_server, helm
from tests.deploy.programs import from_conda_forge

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("placement")]

FIRST_CHART = Path(__file__).parent / "first_chart"
CLIENT = "nvidia.com/gpu.deploy.client"
DCGM = "nvidia.com/gpu.deploy.dcgm-exporter"
STATE = "nvidia.com/gpu-driver-upgrade-state"
UPGRADE, MIG = "paused-for-driver-upgrade", "paused-for-mig-change"


def old_operator(value="true"):
    parts = ("dcgm-exporter", "device-plugin", "gpu-feature-discovery")
    labels = {f"nvidia.com/gpu.deploy.{part}": value for part in parts}
    return labels | {"nvidia.com/gpu.present": "true", "pool": "a"}


def new_operator(value="true"):
    return old_operator(value) | {CLIENT: value}


PLAIN = {
    "no-operator": {"feature.node.kubernetes.io/pci-10de.present": "true", "pool": "a"},
    "old": old_operator() | {STATE: "upgrade-done"},
    "old-without-dcgm": old_operator() | {DCGM: "false"},
    "old-with-empty-label": old_operator() | {CLIENT: ""},
    "old-failed": old_operator() | {STATE: "upgrade-failed"},
}
WAITED_FOR = {
    "new": new_operator(),
    "new-without-dcgm": new_operator() | {DCGM: "false"},
    "new-with-jobs": new_operator() | {STATE: "wait-for-jobs-required"},
}
PAUSED = {
    "old-upgrade": old_operator(UPGRADE),
    "old-mig": old_operator(MIG),
    "old-both": old_operator(f"{MIG}_{UPGRADE}"),
    "old-upgrade-without-dcgm": old_operator(UPGRADE) | {DCGM: "false"},
    "old-loading": old_operator() | {STATE: "pod-restart-required"},
    "new-upgrade": new_operator(UPGRADE),
    "new-mig": new_operator(MIG),
    "new-validating": new_operator() | {STATE: "validation-required"},
    "new-no-clients": new_operator() | {CLIENT: "false"},
}
UNLABELLED = {"cpu": {}, "own": {"pool": "a"}, "gke": {"cloud.google.com/gke-accelerator": "l4"}}
USUAL = dict.fromkeys(PLAIN, False) | dict.fromkeys(WAITED_FOR, True)


def requiring(*terms):
    required = {"nodeSelectorTerms": list(terms)}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def named(node):
    return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}


def create(cluster, kind, name, version="v1", labels=None, **fields):
    item = {"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": labels}}
    cluster.kubectl("create", "-f-", input=json.dumps(item | fields))


def add_node(cluster, name, labels):
    status = {"allocatable": {"cpu": "64", "memory": "64Gi", "pods": "100"}}
    create(cluster, "Node", name, labels=labels | {"kubernetes.io/hostname": name}, status=status)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placement")
    with api_server(folder) as cluster, ExitStack() as stack:
        create(cluster, "RuntimeClass", "nvidia", "node.k8s.io/v1", handler="nvidia")
        for name, labels in (PLAIN | WAITED_FOR | PAUSED | UNLABELLED).items():
            add_node(cluster, name, labels)
        for name, *flags in (
            ("kube-controller-manager", "--controllers=daemonset,serviceaccount,endpointslice"),
            ("kube-scheduler",),
        ):
            program = from_conda_forge(name, "kubernetes-server")
            command = [program, cluster.flag, "--secure-port=0", "--leader-elect=false", *flags]
            stack.enter_context(Process(command, folder / f"{name}.log"))
        yield cluster


class Release:
    def __init__(self, cluster, namespace):
        self.cluster, self.where = cluster, f"--namespace={namespace}"

    def install(self, values, *flags, chart=CHART):
        words = ["upgrade", "--install", "--create-namespace", "gpuvitals", chart, "--values=-"]
        text = json.dumps({"image": {"repository": "gpuvitals"}} | values)
        helm(*words, *flags, self.cluster.flag, self.where, input=text)

    def get(self, kind):
        done = self.cluster.kubectl("get", kind, self.where, "--output=json")
        return json.loads(done.stdout)["items"]

    def bound(self):
        """Each pod that has a node: the node, and whether the operator would wait for the pod."""
        specs = [pod["spec"] for pod in self.get("pods") if "nodeName" in pod["spec"]]
        return sorted((spec["nodeName"], CLIENT in spec.get("nodeSelector", {})) for spec in specs)

    def stop_deleted_pods(self):
        """Does the kubelet's part."""
        names = [
            pod["metadata"]["name"]
            for pod in self.get("pods")
            if "deletionTimestamp" in pod["metadata"]
        ]
        if names:
            self.cluster.kubectl(
                "delete", "pods", *names, self.where, "--force", "--ignore-not-found"
            )

    def settles_on(self, expected):
        def settled():
            self.stop_deleted_pods()
            sets = self.get("daemonsets")
            for one in sets:
                assert one["status"].get("observedGeneration") == one["metadata"]["generation"]
            assert self.bound() == sorted(expected.items())
            return sum(one["status"]["desiredNumberScheduled"] for one in sets) == len(expected)

        wait_for(settled, 90, 0.5)


@pytest.fixture
def release(cluster, tmp_path):
    return Release(cluster, tmp_path.name.replace("_", "-").lower())


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, USUAL),
        ({"affinity": None, "nodeSelector": {"pool": "a"}}, USUAL | {"own": False}),
        (
            {"affinity": requiring(*map(named, ["own", "new", "old-mig", "new-mig"]))},
            {"own": False, "new": True},
        ),
        ({"nodeSelector": {CLIENT: "true"}}, dict.fromkeys(WAITED_FOR, True)),
        ({"gpuOperator": {"evict": False}}, dict.fromkeys(PLAIN | WAITED_FOR | PAUSED, False)),
    ],
    ids=["default", "selector", "affinity", "client", "off"],
)
def test_each_chosen_node_has_one_pod_unless_it_is_paused(release, values, expected):
    release.install(values)
    release.settles_on(expected)


def test_gkes_values_choose_its_gpu_nodes(release):
    release.install({}, f"--values={CHART.parent / 'values/gke.yaml'}")
    release.settles_on({"gke": False})


@pytest.mark.parametrize(
    ("values", "more"),
    [({}, {}), ({"affinity": None, "nodeSelector": {"pool": "a"}}, {"own": False})],
)
def test_the_first_release_upgrades_with_its_own_values(release, values, more):
    release.install(values, chart=FIRST_CHART)
    release.settles_on(dict.fromkeys(PLAIN | WAITED_FOR | PAUSED | more, False))
    release.install({}, "--reuse-values")
    release.settles_on(USUAL | more)
    assert {pod["spec"]["serviceAccountName"] for pod in release.get("pods")} == {"default"}


def test_a_rollback_to_the_first_release_leaves_no_account_that_has_gone(cluster, release):
    release.install({}, chart=FIRST_CHART)
    release.install({"serviceAccount": {"create": True}}, "--reuse-values")
    helm("rollback", "gpuvitals", "1", cluster.flag, release.where)
    (daemons,) = release.get("daemonsets")
    assert "serviceAccountName" not in daemons["spec"]["template"]["spec"]


def test_a_node_never_has_two_pods_while_its_labels_change(cluster, release):
    def label(change):
        cluster.kubectl("label", "node", "changing", "--overwrite", change)

    def refused():
        statuses = [pod["status"] for pod in release.get("pods")]
        return "anti-affinity" in json.dumps(statuses)

    def targets():
        return [one for part in release.get("endpointslices") for one in part["endpoints"] or ()]

    add_node(cluster, "changing", {})
    release.install({"affinity": requiring(named("changing"))})
    release.settles_on({"changing": False})
    for change, waited_for in ((f"{CLIENT}=true", True), (f"{CLIENT}-", False)):
        label(change)
        wait_for(refused)
        assert release.bound() == [("changing", not waited_for)]
        release.settles_on({"changing": waited_for})

    label(f"{CLIENT}=true")
    release.settles_on({"changing": True})
    (pod,) = release.get("pods")
    address = json.dumps({"status": {"podIP": "192.0.2.1", "podIPs": [{"ip": "192.0.2.1"}]}})
    name = pod["metadata"]["name"]
    cluster.kubectl("patch", "pod", name, release.where, "--subresource=status", "-p", address)
    wait_for(targets)
    label(f"{CLIENT}={UPGRADE}")
    release.settles_on({})
    wait_for(lambda: not targets())
    label(f"{CLIENT}=true")
    release.settles_on({"changing": True})
    cluster.kubectl("delete", "node", "changing")
