"""What the chart renders. Debian has no Helm, so the tests that need it are heavy."""

import base64
import json
import re

import jsonschema
import pytest
import yaml

import gpuvitals
from gpuvitals import alert_config
from gpuvitals.catalog.alerts import ALERTS, LIMITS
from gpuvitals.catalog.alerts.config import Changes
from gpuvitals.generate import dashboards
from rig.exporter import Exporter, private_paths
from rig.processes import Process
from rig.repository import ROOT
from tests.alerts.shipped import write_rules
from tests.deploy.kubernetes import CHART, helm, render, template
from tests.generate.test_config import SAMPLE
from tests.generate.test_rules import AWKWARD

heavy = pytest.mark.heavy


def pod_of(values=None):
    return render(values)["DaemonSet"][0]["spec"]["template"]["spec"]


def platform(name):
    return yaml.safe_load((CHART.parent / f"values/{name}.yaml").read_text())


def test_the_chart_has_our_version_valid_defaults_and_no_copies():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == gpuvitals.__version__
    schema = json.loads((CHART / "values.schema.json").read_text())
    jsonschema.validate(yaml.safe_load((CHART / "values.yaml").read_text()), schema)
    assert {path.resolve() for path in (CHART / "files").iterdir()} == {
        ROOT / "alerts",
        ROOT / "dashboards",
    }


@heavy
def test_by_default_it_takes_no_gpu_and_has_no_capability():
    pod = pod_of()
    assert (pod["runtimeClassName"], pod["hostPID"]) == ("nvidia", True)
    assert pod["securityContext"]["runAsUser"] == 0
    for container in pod["containers"] + pod["initContainers"]:
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        }
        assert "nvidia" not in str(container["resources"])
    assert "kmsg" not in str(pod)
    assert (pod["serviceAccountName"], pod["automountServiceAccountToken"]) == ("default", False)


@heavy
@pytest.mark.parametrize(
    ("values", "name", "made"),
    [
        ({"serviceAccount": {"create": True}}, "gpuvitals", True),
        ({"serviceAccount": {"name": "ours"}}, "ours", True),
        ({"serviceAccount": {"name": "theirs", "create": False}}, "theirs", False),
        ({"nodeCondition": {"enabled": True}}, "gpuvitals", True),
        ({"openshift": {"enabled": True}}, "gpuvitals", True),
    ],
)
def test_only_the_node_condition_gives_the_account_a_token(values, name, made):
    found = render(values)
    assert [one["metadata"]["name"] for one in found.get("ServiceAccount", [])] == [name] * made
    for daemons in found["DaemonSet"]:
        pod = daemons["spec"]["template"]["spec"]
        assert pod["serviceAccountName"] == name
        flagged = "--kubernetes.node-condition" in pod["containers"][0]["args"]
        assert pod["automountServiceAccountToken"] == flagged == ("nodeCondition" in values)


@heavy
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_counters_file_reaches_the_exporter_as_it_was_saved(encoding, tmp_path):
    def installed(text):
        (path := tmp_path / "counters.csv").write_bytes(text.encode(encoding))
        flags = ["--set=image.repository=a,compat.dcgm=true", f"--set-file=compat.counters={path}"]
        shown = [f"--show-only=templates/{name}.yaml" for name in ("dcgm-counters", "daemonset")]
        done = helm("template", CHART, *flags, *shown)
        files, daemons, _ = yaml.safe_load_all(done.stdout)
        assert base64.b64decode(files["binaryData"]["counters.csv"]) == path.read_bytes()
        return daemons["spec"]["template"]["metadata"]["annotations"]

    line = "DCGM_FI_DEV_GPU_TEMP, gauge, In °C: {{ .Values }}"
    assert installed(f"# Ours\r\n{line}") != installed(line)


@heavy
def test_the_two_daemonsets_differ_only_in_placement_and_keep_a_users_affinity():
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    apart = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "other"}}}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1}]}
    values = {"affinity": {"podAntiAffinity": {required: [apart]}, "nodeAffinity": preferred}}
    plain, client = (one["spec"]["template"]["spec"] for one in render(values)["DaemonSet"])
    for pod in (plain, client):
        affinity = pod.pop("affinity")
        assert affinity["podAntiAffinity"][required][0] == apart
        assert preferred.items() <= affinity["nodeAffinity"].items()
    assert client == plain | {"nodeSelector": {"nvidia.com/gpu.deploy.client": "true"}}


@heavy
def test_an_extra_variable_replaces_the_charts():
    ours = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "management.nvidia.com/gpu=all"}
    usual, changed = (pod_of({"extraEnv": env})["containers"][0]["env"] for env in ([], [ours]))
    assert changed == [one for one in usual if one["name"] != ours["name"]] + [ours]


@heavy
def test_with_gkes_values_the_exporter_finds_the_nodes_library(standin, serve):
    pod = pod_of(platform("gke") | {"extraEnv": [{"name": "TZ", "value": "UTC"}]})
    (container,) = pod["containers"]
    assert container["securityContext"]["privileged"]
    assert "runtimeClassName" not in pod
    (volume,) = (one for one in pod["volumes"] if "/home/kubernetes/bin/nvidia" in str(one))
    (mount,) = (one for one in container["volumeMounts"] if one["name"] == volume["name"])
    (variable,) = (one for one in container["env"] if one["name"] == "LD_LIBRARY_PATH")
    driver = standin()
    path = variable["value"].replace(mount["mountPath"], driver.env["LD_LIBRARY_PATH"])
    exporter = serve(standin=driver, env={"LD_LIBRARY_PATH": path})
    exporter.scrape_until(lambda scrape: scrape.value("nvml_up") == 1)


@heavy
def test_with_nri_the_exporter_asks_for_the_gpus_once_the_toolkit_is_ready(tmp_path):
    daemons = render(platform("nri"))["DaemonSet"][0]["spec"]["template"]
    pod = daemons["spec"]
    assert "runtimeClassName" not in pod
    key = f"nvidia.cdi.k8s.io/container.{pod['containers'][0]['name']}"
    assert daemons["metadata"]["annotations"] == {key: "management.nvidia.com/gpu=all"}
    waiter = pod["initContainers"][-1]
    (mount,) = waiter["volumeMounts"]
    (volume,) = (one for one in pod["volumes"] if one["name"] == mount["name"])
    assert volume["hostPath"]["path"] == "/run/nvidia/validations"
    command = [word.replace(mount["mountPath"], str(tmp_path)) for word in waiter["command"]]
    with Process([command[0], "-x", *command[1:]], tmp_path / "log") as waiting:
        waiting.wait_for_log("(?s)sleep.*sleep")
        (tmp_path / "toolkit-ready").touch()
        assert waiting.popen.wait(60) == 0


@heavy
@pytest.mark.parametrize(
    "more",
    [
        {},
        {"mig": {"enabled": True}},
        {"kernelLog": {"enabled": True}},
        {"privileged": True, "extraVolumes": [{"name": "a", "csi": {"driver": "a"}}]},
    ],
)
def test_openshifts_constraints_allow_the_pod_and_no_more_privilege(more):
    found = render(platform("openshift") | more)
    (allowed,) = found["SecurityContextConstraints"]
    daemons = found["DaemonSet"][0]
    metadata, pod = (daemons["spec"]["template"][key] for key in ("metadata", "spec"))
    assert metadata["annotations"]["openshift.io/required-scc"] == allowed["metadata"]["name"]
    account = f"{daemons['metadata']['namespace']}:{pod['serviceAccountName']}"
    assert allowed["users"] == [f"system:serviceaccount:{account}"]
    assert pod["securityContext"]["seLinuxOptions"] == {"type": "spc_t"}
    assert {key for one in pod["volumes"] for key in one} <= {"name", *allowed["volumes"]}
    asked = pod["containers"][0]["securityContext"]
    assert allowed["allowPrivilegedContainer"] == asked.get("privileged", False)
    assert allowed["allowPrivilegeEscalation"] == asked.get("allowPrivilegeEscalation", True)
    assert allowed["allowedCapabilities"] == asked.get("capabilities", {}).get("add", [])


def notes(values):
    text = yaml.safe_dump({"image": {"repository": "gpuvitals"}} | values)
    done = helm("install", "--dry-run=client", "gpuvitals", CHART, "--values=-", input=text)
    return done.stdout.rpartition("\nNOTES:\n")[2]


REACHABLE = {"grafana": "https://localhost.example", "runbooks": "https://gpus.example/localhost"}


@heavy
@pytest.mark.parametrize(
    ("values", "warned"),
    [
        ({}, ["grafana", "runbooks"]),
        ({"links": REACHABLE}, []),
        ({"prometheusRule": {"links": REACHABLE}}, []),
        ({"prometheusRule": {"links": {"grafana": REACHABLE["grafana"]}}}, ["runbooks"]),
        (
            {"prometheusRule": {"links": REACHABLE}, "links": {"grafana": "http://[::1]"}},
            ["grafana"],
        ),
        ({"links": REACHABLE | {"nodes": "http://127.0.0.1:8001/HOST"}}, ["nodes"]),
        ({"prometheusRule": {"enabled": False}}, []),
    ],
)
def test_the_notes_name_each_link_that_leads_to_localhost(values, warned):
    assert re.findall(r"Set links\.(\w+)", notes(values)) == warned


@heavy
def test_the_notes_say_when_mig_may_need_more_privilege():
    assert "privileged=true" in notes({"mig": {"enabled": True}})
    assert "privileged=true" not in notes({"mig": {"enabled": True}, "privileged": True})


@heavy
def test_each_opt_in_adds_only_what_it_needs():
    with_log = pod_of({"kernelLog": {"enabled": True}})
    assert with_log["containers"][0]["securityContext"]["privileged"]
    assert "/dev/kmsg" in [
        mount["mountPath"] for mount in with_log["containers"][0]["volumeMounts"]
    ]
    with_mig = pod_of({"mig": {"enabled": True}})["containers"][0]["securityContext"]
    assert with_mig["capabilities"] == {"drop": ["ALL"], "add": ["SYS_ADMIN"]}
    assert "privileged" not in with_mig
    assert "kubelet" not in str(pod_of({"workloads": {"enabled": False}}))


@heavy
def test_the_exporter_takes_the_charts_flags_and_answers_its_probes(workdir, standin):
    values = {
        "compat": {"dcgm": True},
        "web": {"existingSecret": "web"},
        "workloads": {"enabled": False},
        "extraArgs": ["--log.format=json"],
    }
    (container,) = pod_of(values)["containers"]
    (workdir / "web.yml").write_text(f"basic_auth_users: {{prometheus: {'$2y$10$' + 'e' * 53}}}")
    arguments = [
        word.replace("=:10445", "=127.0.0.1:0").replace("/etc/gpuvitals", str(workdir))
        for word in container["args"]
    ]
    with Exporter(arguments, workdir, private_paths(workdir) | standin().env) as exporter:
        assert exporter.get("/metrics").status == 401
        for probe in ("livenessProbe", "readinessProbe"):
            assert exporter.get(container[probe]["httpGet"]["path"]).status == 200


@heavy
def test_a_packaged_chart_carries_the_repositorys_rules_and_dashboards(tmp_path):
    helm("lint", "--strict", CHART, "--set=image.repository=gpuvitals")
    helm("package", CHART, f"--destination={tmp_path}")
    found = render(chart=next(tmp_path.glob("*.tgz")))
    assert groups_without_namespaces(found) == [
        group
        for path in sorted(ROOT.glob("alerts/*.rules.yml"))
        for group in yaml.safe_load(path.read_text())["groups"]
    ]
    boards = {
        name: json.loads(text) for one in found["ConfigMap"] for name, text in one["data"].items()
    }
    assert boards == {
        f"gpuvitals-{path.name}": json.loads(path.read_text())
        for path in ROOT.glob("dashboards/*.json")
    }


@heavy
def test_the_alerts_links_can_be_set():
    (rules,) = render({"prometheusRule": {"links": {"grafana": "https://grafana.example/"}}})[
        "PrometheusRule"
    ]
    (links,) = (group for group in rules["spec"]["groups"] if group["name"] == "gpuvitals-links")
    assert links["rules"][0]["labels"] == {
        "grafana": "https://grafana.example",
        "runbooks": "http://localhost:10445/runbooks",
        "nodes": "http://ADDRESS",
    }


def groups_without_namespaces(found):
    """The chart gives each alert that one label more."""
    groups = found["PrometheusRule"][0]["spec"]["groups"]
    for group in groups:
        for rule in group["rules"]:
            if "alert" in rule:
                del rule["labels"]["namespace"]
    return groups


def changed(config):
    return {name: each for name, each in config.alerts.items() if each != Changes()}


def every_key():
    """Values that change each limit, to a number that no other has."""
    alerts = {name: {"limits": {}} for name in ALERTS}
    for number, limit in enumerate(LIMITS.values(), 1):
        value = 100 + number if limit.whole else round(number / 100 + 0.0007, 4)
        alerts[limit.alert]["limits"][limit.name] = value
    alerts["HostSwapping"]["limits"] = {"bytes_per_second": 50_000_000}
    alerts["GpuThermalThrottling"] |= {"for": "1m30s", "severity": "critical", "labels": {"a": 7}}
    alerts["GpuDown"] |= {"for": 45, "labels": {"team": AWKWARD}}
    alerts["QueueSaturated"]["limits"] = {"full_ratio": "0.8"}  # as --set gives a fraction
    alerts["GpuJobHung"]["excuse"] = {"programs": [AWKWARD, "a.b*[c]"], "slurm_jobs": [41_000_000]}
    alerts["GpuStarved"] = None
    alerts["GpuStraggler"]["enabled"] = False
    links = {"grafana": "https://grafana.example/"}
    return {"job": AWKWARD, "links": links, "labels": {"team": "ml"}, "alerts": alerts}


@heavy
@pytest.mark.parametrize("values", [every_key(), yaml.safe_load(SAMPLE.read_text())])
def test_the_values_do_what_the_same_keys_do_in_a_file(values, tmp_path):
    (tmp_path / "values.yml").write_text(yaml.safe_dump(values))
    config = alert_config.load(tmp_path / "values.yml")
    found = render(values)
    assert groups_without_namespaces(found) == [
        group
        for path in write_rules(tmp_path, config)
        for group in yaml.safe_load(path.read_text())["groups"]
    ]
    files = {name: text for one in found["ConfigMap"] for name, text in one["data"].items()}
    (tmp_path / "mounted.yml").write_text(files.pop("alerts.yml"))
    mounted = alert_config.load(tmp_path / "mounted.yml")
    assert (changed(mounted), mounted.labels) == (changed(config), config.labels)
    assert {name: json.loads(text) for name, text in files.items()} == {
        f"gpuvitals-{name}": json.loads(text) for name, text in dashboards.render(config).items()
    }
    (endpoint,) = found["ServiceMonitor"][0]["spec"]["endpoints"]
    assert endpoint["relabelings"][0]["replacement"] == config.job

    pod = found["DaemonSet"][0]["spec"]["template"]
    assert (
        "--alerts.config=/etc/gpuvitals-alerts/alerts.yml" in pod["spec"]["containers"][0]["args"]
    )
    other = render(values | {"labels": {"team": "other"}})["DaemonSet"][0]["spec"]["template"]
    assert pod["metadata"]["annotations"] != other["metadata"]["annotations"]


@heavy
def test_prometheus_labels_a_node_as_the_rules_expect(prometheus):
    (endpoint,) = render()["ServiceMonitor"][0]["spec"]["endpoints"]
    spelling = {"targetLabel": "target_label", "sourceLabels": "source_labels"}
    steps = [
        {spelling.get(key, key): value for key, value in step.items()}
        for step in endpoint["relabelings"]
    ]
    from_the_operator = dict.fromkeys(
        ("job", "container", "endpoint", "namespace", "pod", "service"), "x"
    )
    labels = from_the_operator | {"__meta_kubernetes_pod_node_name": "gpu-7"}
    job = {
        "static_configs": [{"targets": ["127.0.0.1:0"], "labels": labels}],
        "relabel_configs": steps,
    }
    ((found, _),) = prometheus({}, job=job).query_until("up")
    assert found == {"__name__": "up", "job": "gpuvitals", "instance": "gpu-7"}


@heavy
@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {"repository": ""}}, "image.repository"),
        ({"kernellog": {"enabled": True}}, "kernellog"),
        ({"kernelLog": {"enabled": "false"}}, "enabled"),
        ({"serviceMonitor": {"interval": "1m"}}, "interval"),
        ({"compat": {"exportedLabels": True}}, "compat.exportedLabels needs compat.dcgm"),
        ({"compat": {"counters": "a"}}, "compat.counters needs compat.dcgm"),
        ({"nodeCondition": {"enabled": True}, "serviceAccount": {"create": False}}, "every pod"),
        ({"openshift": {"enabled": True}, "serviceAccount": {"name": "default"}}, "every pod"),
        ({"extraEnv": [{"name": "A", "value": 1}]}, "extraEnv"),
        ({"extraVolumeMounts": [{"name": "a"}]}, "mountPath"),
        ({"waitFor": "/ready"}, "waitFor"),
        ({"hostPaths": {"state": "state"}}, "state"),
        ({"alerts": {"GpuTermalMarginLow": {}}}, "the nearest is GpuThermalMarginLow"),
        ({"alerts": {"GpuJobHung": {"limits": {"power": 0.5}}}}, "the nearest is power_ratio"),
        ({"alerts": {"GpuJobHung": {"limit": {}}}}, "the nearest is limits"),
        ({"alerts": {"GpuJobHung": {"limits": {"power_ratio": "low"}}}}, "power_ratio"),
        ({"alerts": {"GpuJobHung": {"limits": {"power_ratio": 40}}}}, "from 0 to 1"),
        ({"alerts": {"GpuJobHung": {"for": "99d"}}}, "GpuJobHung.for must be at most"),
        ({"alerts": {"GpuJobHung": {"excuse": {"pod": ["a"]}}}}, "the nearest is pods"),
        ({"alerts": {"GpuDown": {"excuse": {"pods": ["a"]}}}}, "excuse is not a known key"),
        ({"labels": {"owner": "ml"}}, "labels.owner is a label"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, cause):
    done = template(values, check=False)
    assert done.returncode
    assert cause in done.stderr
