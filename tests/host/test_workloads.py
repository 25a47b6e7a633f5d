import subprocess
import sys
from contextlib import closing

import pytest

from gpuvitals.catalog import gpu, workloads
from gpuvitals.snapshot import GpuProcess
from gpuvitals.sources.workloads import WorkloadSource, pod_resources
from gpuvitals.sources.workloads import kubelet as kubelet_client
from gpuvitals.sources.workloads.cgroups import Membership, membership_of
from rig.standin import uuid
from rig.waiting import wait_for
from tests.host.kubelet import definition, pod
from tests.host.node import gpu_draft, pod_cgroup, pod_uid, read

MIG = {"2": "3g.40gb", "9": "1g.10gb", "10": "1g.10gb", "11": "1g.10gb+me"}
DRA = {"driver_name": "gpu.nvidia.com", "pool_name": "node-1"}


def mig_uuid(instance):
    return f"MIG-4e56d100-0000-4000-8000-{instance:0>12}"


@pytest.fixture
def until(node, stack):
    """`until(condition, *processes)` is the first snapshot that meets it. GPU 1 has MIG on."""
    settings = node.settings(interval=0.005, kubelet_socket=node.folder / "kubelet.sock")
    source = stack.enter_context(closing(WorkloadSource(settings)))

    def meeting(condition, processes):
        draft = gpu_draft(processes=processes)
        for instance, profile in MIG.items():
            draft.set(gpu.MIG_INFO, ("1", uuid(1), instance, "0", profile, mig_uuid(instance)), 1)
        snapshot = read(source, draft)
        return condition(snapshot) and snapshot

    return lambda condition, *processes: wait_for(
        lambda: meeting(condition, processes), interval=0.01
    )


def rows(snapshot, metric=workloads.WORKLOAD_INFO):
    """By GPU, instance, pod and container."""
    return {
        (row["gpu"], row["gpu_instance"], row["workload_pod"], row["workload_container"]): value
        for row, value in snapshot.rows(metric)
    }


def memory(snapshot):
    return rows(snapshot, workloads.WORKLOAD_MEMORY)


def kubelet_up(snapshot):
    return snapshot.value(workloads.KUBELET_UP)


def test_our_messages_are_the_kubelets():
    def shape(field):
        kind = field.message_type.full_name if field.message_type else field.type
        return field.number, kind, field.is_repeated

    ours = pod_resources.Response.DESCRIPTOR.file.message_types_by_name
    assert len(ours) == 7
    for name, message in ours.items():
        theirs = definition().message_types_by_name[name].fields_by_name
        for field in message.fields:
            assert shape(field) == shape(theirs[field.name]), field.full_name


def test_each_way_to_name_a_device(kubelet, until):
    cases = {
        "plain": (uuid(0), ("0", "")),
        "time-sliced": (f"{uuid(0)}::3", ("0", "")),
        "mig": (mig_uuid("9"), ("1", "9")),
        "mig-time-sliced": (f"{mig_uuid('10')}::0", ("1", "10")),
        "mig-old": (f"MIG-{uuid(1)}/2/0", ("1", "2")),
        "gke": ("nvidia0", ("0", "")),
        "gke-shared": ("nvidia0/vgpu3", ("0", "")),
        "gke-mig": ("nvidia1/gi9", ("1", "9")),
        "dra": (DRA | {"device_name": "gpu-0"}, ("0", "")),
        "dra-mig": (DRA | {"device_name": "gpu-1-mig-3g40gb-9-4"}, ("1", "2")),
        "dra-mig-media": (DRA | {"device_name": "gpu-1-mig-1g10gb-me-20-3"}, ("1", "11")),
        "dra-mig-twin": (DRA | {"device_name": "gpu-1-mig-1g10gb-19-0"}, ("1", "")),
        "dra-cdi": ({"cdi_devices": [{"name": "k8s.gpu.nvidia.com/device=gpu-0"}]}, ("0", "")),
        "other-driver": ({"driver_name": "gpu.amd.com", "device_name": "gpu-0"}, None),
        "other-gpu": (uuid(7), None),
        "network-card": ("0000:3b:00.2", None),
    }
    kubelet(
        *(
            pod(name, device) if isinstance(device, str) else pod(name, claims=[device])
            for name, (device, _) in cases.items()
        )
    )
    expected = {(*place, name, "main"): 1 for name, (_, place) in cases.items() if place}
    assert rows(until(rows)) == expected


def test_pods_that_share_a_gpu_each_get_their_own_part(node, kubelet, until):
    for number, name in enumerate(["a", "b", "idle", "squatter"]):
        node.pod("ml", name, pod_uid(number))
    for pid, number in ((10, 0), (11, 0), (12, 1), (13, 3)):
        node.process(pid, "python", cgroup=pod_cgroup(number))
    node.process(14, "Xorg")
    kubelet(
        pod("a", f"{uuid(0)}::0", f"{uuid(0)}::1"),
        pod("b", f"{uuid(0)}::2"),
        pod("idle", f"{uuid(0)}::3"),
    )
    processes = [GpuProcess(uuid(0), pid, pid, 0.125) for pid in range(10, 16)]
    snapshot = until(lambda snapshot: len(memory(snapshot)) == 3, *processes)
    a, b, squatter = ("0", "", "a", "main"), ("0", "", "b", "main"), ("0", "", "squatter", "")
    assert memory(snapshot) == {a: 21, b: 12, squatter: 13}
    assert rows(snapshot, workloads.WORKLOAD_UTILIZATION) == {a: 0.25, b: 0.125, squatter: 0.125}
    assert rows(snapshot).keys() == {a, b, squatter, ("0", "", "idle", "main")}


def test_containers_of_one_pod_are_told_apart(node, kubelet, until):
    node.pod("ml", "a", pod_uid(0))
    for pid, name in ((10, "left"), (11, "right")):
        mount = (
            f"9 8 8:1 /var/lib/kubelet/pods/{pod_uid(0)}/containers/{name}/5e1f /dev/termination"
        )
        node.process(pid, "python", cgroup=pod_cgroup(0), mountinfo=mount)
    kubelet(*(pod("a", f"{uuid(0)}::{name}", container=name) for name in ("left", "right")))
    processes = [GpuProcess(uuid(0), pid, pid, None) for pid in (10, 11)]
    snapshot = until(lambda snapshot: len(memory(snapshot)) == 2, *processes)
    assert memory(snapshot) == {("0", "", "a", "left"): 10, ("0", "", "a", "right"): 11}


def test_an_unseen_process_goes_to_a_sole_holder_and_never_to_one_of_several(kubelet, until):
    kubelet(pod("a", f"{uuid(0)}::0"), pod("b", f"{uuid(0)}::1"), pod("sole", mig_uuid("9")))
    processes = GpuProcess(uuid(0), 10, 10, None), GpuProcess(uuid(1), 11, 11, None, "9")
    assert memory(until(memory, *processes)) == {("1", "9", "sole", "main"): 11}


def test_a_twin_mig_instance_from_dra_is_found_by_its_process(node, kubelet, until):
    node.pod("ml", "a", pod_uid(0))
    node.process(10, "python", cgroup=pod_cgroup(0))
    kubelet(pod("a", claims=[DRA | {"device_name": "gpu-1-mig-1g10gb-19-0"}]))
    snapshot = until(memory, GpuProcess(uuid(1), 10, 5, None, "10"))
    assert rows(snapshot) == {("1", "10", "a", "main"): 1}


def test_the_kubelet_may_come_late_restart_and_go(kubelet, until):
    assert kubelet_up(until(lambda _: True)) is None
    server = kubelet(pod("a", uuid(0)))
    until(rows)
    server.stop()
    assert kubelet_up(until(lambda snapshot: not rows(snapshot))) == 0
    kubelet(pod("b", uuid(0)))
    assert rows(until(kubelet_up)) == {("0", "", "b", "main"): 1}


def test_a_hung_kubelet_is_given_up_on_and_its_last_answer_is_kept(kubelet, until, monkeypatch):
    server = kubelet(pod("a", uuid(0)))
    until(rows)
    monkeypatch.setattr(kubelet_client, "FAILURES_TO_FORGET", 10**6)
    monkeypatch.setattr(kubelet_client, "TIMEOUT_SECONDS", 0.1)
    server.answering.clear()
    assert rows(until(lambda snapshot: kubelet_up(snapshot) == 0)) == {("0", "", "a", "main"): 1}


def test_without_grpc_the_log_says_what_to_install(node):
    script = f"""
import sys, time
from pathlib import Path
sys.modules["grpc"] = None
from gpuvitals.sources.workloads.kubelet import Kubelet
kubelet = Kubelet(Path({str(node.kmsg)!r}), Path({str(node.folder)!r}), 0.01)
while kubelet.up is None:
    time.sleep(0.01)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.count("pip install grpcio") == 1, done


@pytest.mark.parametrize(
    ("cgroup", "expected"),
    [
        ("7:devices:/slurm/uid_54321/job_77/step_0\n0::/", {"slurm_job": "77", "user": "54321"}),
        ("4:freezer:/slurm_n1/uid_0/job_77/step_batch", {"slurm_job": "77", "user": "root"}),
        (
            "0::/system.slice/slurmstepd.scope/job_78/step_0/user/task_0",
            {"slurm_job": "78", "user": "54320"},
        ),
        ("0::/../n1_slurmstepd.scope/job_78/step_0/user", {"slurm_job": "78", "user": "54320"}),
        (
            "0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user/task_0",
            {"slurm_job": "79", "user": "54320"},
        ),
        ("0::/system.slice/slurmstepd.scope/system", {}),
        ("0::/user.slice/user-1000.slice/job_5.scope", {}),
        (pod_cgroup(1), {"pod_uid": pod_uid(1)}),
        (f"5:devices:/kubepods/besteffort/pod{pod_uid(1)}/{'c' * 64}", {"pod_uid": pod_uid(1)}),
        (f"0::/../../pod{'a' * 32}/{'c' * 64}", {"pod_uid": "a" * 32}),
    ],
)
def test_the_layouts_of_cgroups(node, cgroup, expected):
    node.process(9, "slurmstepd: [79.0]")
    node.process(10, "python", uid=54320, parent=9, cgroup=cgroup)
    assert membership_of(10, node.procfs) == Membership(**expected)


def test_a_pod_holds_all_its_gpus_with_no_process_on_any(node, kubelet, stack):
    kubelet(pod("sleeper", *map(uuid, range(8))))
    settings = node.settings(interval=0.005, kubelet_socket=node.folder / "kubelet.sock")
    source = stack.enter_context(closing(WorkloadSource(settings)))
    held = wait_for(lambda: rows(read(source, gpu_draft(8))), interval=0.01)
    assert set(held) == {(str(index), "", "sleeper", "main") for index in range(8)}


@pytest.mark.parametrize(
    ("files", "runs_on", "mig", "expected"),
    [
        ({"7": "0 0,1"}, None, False, {("7", "0", ""), ("7", "1", "")}),
        ({"7": "0 0,1"}, 1, False, {("7", "0", ""), ("7", "1", "")}),
        # Job 7 runs on /dev/nvidia0, so the numbers are those of the device files.
        ({"7": "0 0", "8": "0 1"}, 3, False, {("7", "3", ""), ("8", "2", "")}),
        ({"7": f"0 {mig_uuid('9')}", "8": "0 2"}, None, True, {("7", "1", "9")}),
        ({"7": f"0 {uuid(2)},99"}, None, True, {("7", "2", "")}),
        ({"7": "", "8": "0", "9": "ada 1", "notes": "0 1"}, None, False, set()),
    ],
)
def test_the_gpus_that_slurms_prolog_notes(node, files, runs_on, mig, expected):
    for name, text in files.items():
        node.write(f"jobs/{name}", f"{text}\n")
    node.process(10, "python", cgroup="0::/system.slice/slurmstepd.scope/job_7/step_0")
    processes = () if runs_on is None else (GpuProcess(uuid(runs_on), 10, 1, 0.5, ""),)
    source = WorkloadSource(node.settings(slurm_jobs_dir=node.folder / "jobs"))

    def held():
        draft = gpu_draft(0, processes=processes)
        for index in range(4):
            labels = {"gpu": str(index), "uuid": uuid(index), "minor": str(3 - index)}
            draft.set(gpu.INFO, tuple(labels.get(name, "") for name in gpu.INFO.labels), 1)
        if mig:
            draft.set(gpu.MIG_INFO, ("1", uuid(1), "9", "0", "1g.10gb", mig_uuid("9")), 1)
        found = read(source, draft).rows(workloads.WORKLOAD_INFO)
        return sorted(
            (row["slurm_job"], row["gpu"], row["gpu_instance"], row["user"]) for row, _ in found
        )

    wait_for(lambda: held() == sorted((*each, "root") for each in expected), interval=0.01)
