"""The chart and the example pod, before a real API server."""

import json
import re

import pytest
import yaml

from rig.repository import ROOT
from tests.deploy.kubernetes import CHART, api_server, helm, template
from tests.deploy.openshift import constraints_definition
from tests.deploy.test_chart import platform

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("cluster")]

EVERYTHING = {
    "image": {"repository": "gpuvitals", "tag": "1", "pullSecrets": [{"name": "pull"}]},
    "compat": {"dcgm": True, "counters": "DCGM_FI_DEV_SM_CLOCK, gauge, Clock"},
    "serviceAccount": {"annotations": {"note": "a: b"}},
    "extraEnv": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "management.nvidia.com/gpu=all"}],
    "extraVolumes": [{"name": "more", "persistentVolumeClaim": {"claimName": "more"}}],
    "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
    "kernelLog": {"enabled": True},
    "web": {"port": 9400, "existingSecret": "web"},
    "extraArgs": ["--collect.interval", "2"],
    "nodeSelector": {"pool": "gpu"},
    "priorityClassName": "system-node-critical",
    "podLabels": {"team": "1", "app.kubernetes.io/name": "other"},
    "podAnnotations": {"note": "a: b"},
    "serviceMonitor": {
        "labels": {"release": "monitoring"},
        "endpoint": {
            "scheme": "https",
            "tlsConfig": {
                "serverName": "gpuvitals",
                "ca": {"secret": {"name": "web", "key": "ca"}},
            },
            "relabelings": [{"targetLabel": "cluster", "replacement": "a"}],
        },
    },
    "labels": {"team": "ml"},
    "alerts": {"GpuThermalMarginLow": {"limits": {"margin_celsius": 10}, "for": "5m"}},
    "dashboards": {"annotations": {"grafana_folder": "gpuvitals"}},
}
LEAST = {"runtimeClassName": "", "affinity": None, "tolerations": []} | {
    part: {"enabled": False}
    for part in ("workloads", "serviceMonitor", "prometheusRule", "dashboards")
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.kubectl("create", "-f-", input=json.dumps(constraints_definition()))
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=60s")
        yield cluster


# As the manual has it.
ROUTED = yaml.safe_load(re.search("(?s)```yaml(.*?)```", (ROOT / "docs/routing.md").read_text())[1])
BOARDS = len(list(ROOT.glob("dashboards/*.json")))


@pytest.mark.parametrize(
    ("values", "objects"),
    [
        ({}, 5 + BOARDS),
        ({"mig": {"enabled": True}}, 5 + BOARDS),
        (EVERYTHING, 8 + BOARDS),
        (LEAST, 3),
        (ROUTED, 6 + BOARDS),
        (platform("gke"), 5 + BOARDS),
        (platform("nri"), 5 + BOARDS),
        (platform("openshift"), 9),
        (EVERYTHING | platform("openshift") | {"mig": {"enabled": True}}, 11),
    ],
)
def test_the_server_takes_every_object(cluster, values, objects):
    done = cluster.dry_run(template(values).stdout)
    assert done.stdout.count("created (server dry run)") == objects
    assert not done.stderr


@pytest.mark.parametrize(
    "field", ["hostPID", "targetLabel", "record", "seccompProfiles", "groupBy", "sourceMatch"]
)
def test_the_server_would_refuse_a_misspelt_field(cluster, field):
    text = template(platform("openshift") | ROUTED).stdout
    done = cluster.dry_run(re.sub(f'{field}(?="?:)', f"{field}x", text), check=False)
    assert done.returncode
    assert f"{field}x" in done.stderr


def test_it_installs_upgrades_and_uninstalls(cluster):
    where = [cluster.flag, "--namespace=monitoring"]
    for change in ("compat.dcgm=false", "compat.dcgm=true"):
        values = f"--set=image.repository=gpuvitals,{change}"
        helm("upgrade", "--install", "--create-namespace", "gpus", CHART, values, *where)
    listing = ["get", "--namespace=monitoring", "daemonsets,servicemonitors,prometheusrules"]
    assert "--compat.dcgm" in cluster.kubectl(*listing, "--output=yaml").stdout
    helm("uninstall", "gpus", *where)
    assert not cluster.kubectl(*listing, "--output=name").stdout


def test_a_counters_file_that_helm_has_damaged_is_refused(cluster, tmp_path):
    (path := tmp_path / "counters.csv").write_text("DCGM_FI_DEV_SM_CLOCK, gauge, Clock", "utf-16")
    release = ["counters", CHART, cluster.flag, "--namespace=counters"]
    values = ["--set=image.repository=a,compat.dcgm=true", f"--set-file=compat.counters={path}"]
    helm("install", "--create-namespace", *release, *values)
    assert (
        "give --set-file again" in helm("upgrade", *release, "--reuse-values", check=False).stderr
    )
    helm("upgrade", *release, *values)


def test_the_example_pod_is_valid_and_mounts_the_charts_folder(cluster):
    cluster.kubectl("create", "serviceaccount", "default")
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "nvidia"}
    cluster.kubectl("create", "-f-", input=yaml.dump(runtime | {"metadata": {"name": "nvidia"}}))
    text = (ROOT / "deploy/helm/example-pod.yaml").read_text()
    cluster.dry_run(text)
    (volume,) = yaml.safe_load(text)["spec"]["volumes"]
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    assert volume["hostPath"]["path"] == defaults["hostPaths"]["segments"]
