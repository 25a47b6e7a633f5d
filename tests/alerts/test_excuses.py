"""Programs and workloads are excused from an alert by name, in the rules and the findings."""

import pytest

from gpuvitals import alert_config
from gpuvitals.settings import SetupError
from tests.alerts import promtool, replay
from tests.alerts.cases import usage
from tests.alerts.shipped import write_rules
from tests.alerts.site import Site

CONFIG = """
alerts:
  GpuJobHung:
    excuse:
      programs: [serve.py, 'c++ "server" (v2)']
      namespaces: [inference]
      pods: [llm-*]
      slurm_jobs: [41]
"""
# What uses each GPU, and whether it is still called hung.
USERS = [
    ("gpu_processes", {"program": "serve.py"}, False),
    ("gpu_processes", {"program": 'c++ "server" (v2)'}, False),
    ("gpu_processes", {"program": "serve_py"}, True),
    ("gpu_processes", {"program": "observe.py"}, True),
    ("gpu_workload_info", {"workload_namespace": "inference", "workload_pod": "a"}, False),
    ("gpu_workload_info", {"workload_namespace": "ml", "workload_pod": "llm-7f9c"}, False),
    ("gpu_workload_info", {"workload_namespace": "ml", "workload_pod": "train-llm-0"}, True),
    ("gpu_workload_info", {"slurm_job": 41}, False),
    ("gpu_workload_info", {"slurm_job": 410}, True),
]


def load(tmp_path, text):
    (tmp_path / "alerts.yml").write_text(text)
    return alert_config.load(tmp_path / "alerts.yml")


def test_only_the_named_programs_and_workloads_are_excused(tmp_path):
    site = Site("site", 20)
    node = site.node()
    for metric, labels, _ in USERS:
        gpu = node.gpu()
        gpu.set("gpu_power_watts", 100)
        gpu.set("gpu_memory_utilization_ratio", 0)
        gpu.set(metric, 1, **labels)
    config = load(tmp_path, CONFIG)
    hung = {("GpuJobHung", str(index)) for index, (*_, is_hung) in enumerate(USERS) if is_hung}

    firing = promtool.firing([site], write_rules(tmp_path, config), tmp_path)
    assert {(labels["alertname"], labels["gpu"]) for _, labels in firing} == hung
    as_doctor_sends_it = alert_config.from_query(alert_config.to_query(config))
    found = replay.findings(site, {20}, as_doctor_sends_it)[20]["node-1"]
    assert {(finding.alert, finding.labels["gpu"]) for finding in found} == hung


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("GpuJobHung: {excuse: {program: [a]}}", "the nearest is programs"),
        ("GpuJobHung: {excuse: {programs: a}}", "excuse.programs must be a list"),
        ("GpuJobHung: {excuse: {programs: ['']}}", "excuse.programs must hold names"),
        ("GpuJobHung: {excuse: [a]}", "such as programs: "),
        ("GpuDown: {excuse: {programs: [a]}}", "GpuDown.excuse is not a known key"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, complaint):
    with pytest.raises(SetupError, match=complaint):
        load(tmp_path, f"alerts: {{{text}}}")


def test_idle_workloads_are_excused_by_name_and_judged_by_the_users_limits(tmp_path):
    site = Site("site", 3)
    node = site.node()
    pods = ("inference", "a", 2), ("ml", "standby-1", 2), ("ml", "small", 1), ("ml", "train", 2)
    for namespace, name, gpus in pods:
        for _ in range(gpus):
            usage.Workload(node, workload_namespace=namespace, workload_pod=name).holds(node, 0.04)
    for number in (41, 41, 410, 410):
        usage.Workload(node, slurm_job=number, user="ada").holds(node)
    config = load(
        tmp_path,
        """
        alerts:
          WorkloadGpusIdle:
            for: 2m
            limits: {gpus: 2, busy_ratio: 0.05}
            excuse: {namespaces: [inference], pods: [standby-*], slurm_jobs: [41]}
        """,
    )
    firing = promtool.firing([site], write_rules(tmp_path, config), tmp_path)
    assert {each.get("workload_pod") or each["slurm_job"] for _, each in firing} == {"train", "410"}
