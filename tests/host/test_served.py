"""The real exporter on the stand-in, with a host made of files."""

import os
import signal
from pathlib import Path

from rig.standin import uuid
from tests.host.kubelet import pod
from tests.host.node import MIB, pod_cgroup, pod_uid, xid_line


def xids(scrape):
    samples = scrape.samples("gpu_xid_errors_total")
    return {(int(s.labels["gpu"]), int(s.labels["xid"])): s.value for s in samples if s.value}


def all_up(scrape):
    return len(scrape.samples("gpu_temperature_celsius")) == 8


def has_grpc(exporter):
    return "cygrpc" in Path(f"/proc/{exporter.pid}/maps").read_text()


def test_xids_count_once_and_outlive_their_gpu_and_the_exporter(node, serve, standin):
    nvml = standin()
    node.log(xid_line(31, 5))
    exporter = serve(*node.flags, standin=nvml)
    scrape = exporter.scrape_until(all_up)
    assert scrape.value("kernel_log_readable") == 1
    assert scrape.by("uuid", "gpu_xid_errors_total", xid=79) == {uuid(i): 0 for i in range(8)}

    def registered(scrape):
        nvml.append("gpu.2.xid = 43")
        return (2, 43) in xids(scrape)

    exporter.scrape_until(registered)
    node.log(xid_line(48, 2), xid_line(13, 2), xid_line(13, 2))
    nvml.append(*(f"gpu.2.xid = {code}" for code in (48, 13, 13, 63, 4242)))
    node.log(xid_line(79, 2))
    scrape = exporter.scrape_until(lambda scrape: {(2, 4242), (2, 79)} <= xids(scrape).keys())
    counts = xids(scrape)
    assert counts.pop((2, 43))
    assert counts == {(2, 48): 1, (2, 13): 2, (2, 63): 1, (2, 4242): 1, (2, 79): 1}
    assert scrape.value("xid_info", xid=4242, xid_class="unknown") == 1
    assert scrape.value("xid_info", xid=79, xid_name="Fallen off the bus") == 1

    nvml.append("gpu.2.error = 15")
    before = xids(exporter.scrape_until(lambda scrape: scrape.value("gpu_up", gpu=2) == 0))
    assert counts.items() < before.items()
    exporter.popen.kill()
    exporter.popen.wait()
    node.log(xid_line(119, 3))
    exporter = serve(*node.flags, standin=nvml)
    scrape = exporter.scrape_until(lambda scrape: scrape.value("gpu_up", gpu=7))
    assert xids(scrape) == before | {(3, 119): 1}


def test_processes_jobs_and_the_host(node, serve, standin):
    job = "0::/system.slice/slurmstepd.scope/job_77/step_0/user/task_0"
    program = 'tr"ain\n訓練.py'
    node.process(4100001, "python", program, "--token=secret", cgroup=job)
    node.process(4100002, "mem\udcffhog", uid=54321)
    node.write("sys/module/nvidia/version", "590.48.01\n")
    for index in range(9):
        node.pci_device(f"0000:1{index}:00.0")
    nvml = standin("h100x8", "gpu.1.process.4294967295 = type=C memory_mib=1")
    exporter = serve(*node.flags, standin=nvml)
    scrape = exporter.scrape_until(
        lambda scrape: (
            len(scrape.by("gpu", "gpu_process_utilization_ratio")) == 8
            and scrape.samples("gpu_workload_info")
            and not scrape.samples("gpu_processes", gpu=0, program="unknown")
        )
    )
    memory = scrape.by("program", "gpu_process_memory_bytes", gpu=0)
    assert memory == {program: 15690 * MIB, "mem\ufffdhog": 2566 * MIB}
    assert scrape.value("gpu_process_utilization_ratio", gpu=0, user="root") == 0.99
    assert scrape.value("gpu_workload_memory_bytes", slurm_job=77, user="root") == 15690 * MIB
    assert scrape.value("gpu_workload_utilization_ratio", uuid=uuid(0)) == 0.99
    assert "secret" not in scrape.text
    assert '"4100001"' not in scrape.text
    listed = exporter.json("/api/v1/gpus")["gpus"][0]["processes"]
    assert {p["pid"]: p["user"] for p in listed} == {4100001: "root", 4100002: "54321"}

    assert scrape.value("gpu_processes", gpu=1) == 2, "the garbage PID is left out"
    assert sum(scrape.by("metric", "nvml_readings_dropped_total").values()) > 0

    versions = {"module_version": "590.48.01", "library_version": "590.48.01"}
    assert scrape.value("host_driver_info", **versions) == 1
    assert scrape.value("host_driver_mismatch") == 0
    assert (scrape.value("host_expected_gpus"), scrape.value("nvml_gpus")) == (9, 8)
    assert scrape.value("kubelet_up") is None
    assert not has_grpc(exporter)


def test_pods_on_mig_instances_and_a_kubelet_that_hangs(node, serve, standin, kubelet):
    nvml = standin("h100-mig")
    for number, name in enumerate("ab"):
        node.pod("ml", name, pod_uid(number))
    for pid, number in ((4100001, 0), (4100002, 1), (4100003, 1)):
        node.process(pid, "python", cgroup=pod_cgroup(number))
    mig = "MIG-4e56d100-0000-4000-8000-00000000010"
    server = kubelet(pod("a", f"{mig}0::0"), pod("b", f"{mig}0::1"), pod("idle", f"{mig}2"))
    exporter = serve(*node.flags, "--compat.dcgm", standin=nvml)
    scrape = exporter.scrape_until(
        lambda scrape: (
            len(scrape.samples("gpu_workload_memory_bytes")) == 2
            and scrape.samples("gpu_workload_info", workload_pod="idle")
        )
    )
    assert scrape.by(
        "workload_pod", "gpu_workload_memory_bytes", gpu_instance=2, workload_namespace="ml"
    ) == {"a": 7484 * MIB, "b": (2296 + 1272) * MIB}
    assert scrape.by("workload_pod", "gpu_workload_info", gpu_instance=9) == {"idle": 1}
    pods = {
        s.labels["GPU_I_ID"]: s.labels.get("pod") for s in scrape.samples("DCGM_FI_DEV_FB_USED")
    }
    assert pods == {"2": "a", "3": None, "9": "idle", "10": None}
    assert len(scrape.samples("DCGM_FI_DEV_FB_USED")) == 4, "a shared instance counts once"
    assert has_grpc(exporter)

    nvml.append("gpu.0.error = 15")
    scrape = exporter.scrape_until(lambda scrape: scrape.value("gpu_up") == 0)
    assert scrape.by("workload_pod", "gpu_workload_info").keys() == {"a", "b", "idle"}
    assert not scrape.samples("gpu_workload_memory_bytes")
    nvml.append("gpu.0.error = 0")

    server.answering.clear()
    calls = server.calls
    exporter.scrape_until(lambda _: server.calls > calls)
    for worker in exporter.children():  # Its successor has to start beside gRPC's threads.
        os.kill(worker, signal.SIGKILL)
    nvml.append("gpu.0.temperature = 71")
    exporter.scrape_until(lambda scrape: scrape.value("gpu_temperature_celsius") == 71)
    assert exporter.stop() == 0
    assert all(line.startswith("time=") for line in exporter.log.splitlines())


def test_workloads_do_not_need_the_other_collectors(node, serve, standin, kubelet):
    kubelet(pod("a", "MIG-4e56d100-0000-4000-8000-000000000100"))
    flags = "--collector.disable-defaults", "--collector.workloads"
    exporter = serve(*node.flags, *flags, standin=standin("h100-mig"))
    scrape = exporter.scrape_until(lambda scrape: scrape.samples("gpu_workload_memory_bytes"))
    assert scrape.value("gpu_workload_memory_bytes", gpu_instance=2) == (7484 + 2296 + 1272) * MIB
    assert not {"gpuvitals_gpu_processes", "gpuvitals_gpu_mig_info"} & scrape.names
