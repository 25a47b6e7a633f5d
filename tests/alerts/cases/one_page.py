"""One fault is one alert, which names its card and who is hurt, and lasts until it is cured."""

from tests.alerts.cases import case
from tests.alerts.cases.hardware import COOL_IT, THROTTLED
from tests.alerts.site import Thing

HOT = {"reason": "hw_thermal", "severity": "critical"}
SIDE_BY_SIDE = "node", "instance", "uuid"


def late_pipeline(node, gpu, late, blamed=None, **verdict):
    """Its infer stage uses that GPU, and half of its items are late."""
    pipeline = node.pipeline()
    pipeline.traffic(10)
    pipeline.objective("p99", 0.2, late_per_second=late)
    pipeline.stage("infer", gpus=[gpu])
    pipeline.set(
        "pipeline_bottleneck", blamed or 1, **({"stage": "infer", "bound": "gpu"} | verdict)
    )
    return pipeline


def overheated(node, start=2, end=20):
    """All that a loss of cooling brings: both flags, no margin, hot memory and a slow clock."""
    gpu = node.gpu()
    for reason in "hw_thermal", "hw_slowdown":
        gpu.count(THROTTLED, {0: 0, start: 1, end: 0}, reason=reason)
    gpu.set("gpu_clock_hertz", {0: 1980e6, start: 990e6, end: 1980e6}, clock="sm")
    gpu.set("gpu_thermal_margin_celsius", {0: 10, start: -30, end: 10})
    gpu.set("gpu_memory_temperature_celsius", {0: 88, start: 110, end: 88})
    return gpu


def dead_fabric(node, status=None, end=20):
    """Every GPU has lost its links. With no status, Fabric Manager has not answered at all."""
    for _ in range(8):
        gpu = node.gpu()
        gpu.set("gpu_fabric_state", {0: 3 if status else 2, end: 3})
        gpu.set("gpu_fabric_status", {0: status, end: 0})
        gpu.set("gpu_nvlinks_expected", 2)
        for link in 0, 1:
            gpu.set("gpu_nvlink_missing", {0: 1, end: None}, link=link)
    node.dashboard = SIDE_BY_SIDE


@case(35)
def heat_that_makes_a_pipeline_late_pages_once_and_says_who_is_hurt(site):
    node = site.node()
    gpu = overheated(node)
    pipeline = late_pipeline(node, gpu, {0: 0, 2: 5, 20: 0}, blamed={2.5: 1, 20: None})
    pipeline.queue("decoded", {0: 0, 2: 100, 20: 0}, consumer="infer")
    for container in "main", "sidecar":
        pod = {"workload_namespace": "ml", "workload_pod": "web-0", "workload_container": container}
        gpu.set("gpu_workload_info", 1, **pod)
    says = {
        "description": "GPU 0 on node-1 was throttled (hw_thermal) 100% of the last two minutes."
        f" Its SM clock is 990 MHz of 1980 MHz: 50% of its clock is lost. {COOL_IT}",
        "workloads": "Used in the last ten minutes by pod ml/web-0."
        " It holds back pipeline thumbnails of ada",
    }
    gpu.fires("GpuThermalThrottling", 6, 22, says, **HOT)


@case()
def late_pipeline_whose_bottleneck_is_not_its_hot_gpu(site):
    node = site.node()
    gpu = overheated(node, end=99)
    pipeline = late_pipeline(node, gpu, {0: 0, 2: 5}, stage="resize", bound="cpu")
    gpu.fires("GpuThermalThrottling", 6, 26, **HOT)
    pipeline.fires("PipelineP99LatencyHigh", 5, 26, objective="p99")


@case()
def late_pipeline_that_waits_for_its_other_gpu(site):
    node = site.node()
    gpu = overheated(node, end=99)
    pipeline = late_pipeline(node, node.gpu(), {0: 0, 2: 5})
    pipeline.stage("embed", gpus=[gpu])
    gpu.fires("GpuThermalThrottling", 6, 26, **HOT)
    pipeline.fires("PipelineP99LatencyHigh", 5, 26, objective="p99")


@case()
def hot_gpu_hides_its_own_late_stage_and_no_other(site):
    node = site.node()
    gpu = overheated(node, end=99)
    pipeline = late_pipeline(node, gpu, 0)
    pipeline.stage("infer", gpus=[gpu]).objective("p99", 0.1, {0: 0, 2: 5, 10: 0})
    (upload := pipeline.stage("upload")).objective("p99", 0.1, {0: 0, 15: 9})
    gpu.fires("GpuThermalThrottling", 6, 26, **HOT)
    upload.fires("StageP99LatencyHigh", 18, 26, objective="p99")


@case()
def hot_gpu_does_not_hide_a_stage_that_waits_for_a_healthy_one(site):
    node = site.node()
    hot, healthy = overheated(node, end=99), node.gpu()
    pipeline = late_pipeline(node, healthy, 0)
    (infer := pipeline.stage("infer", gpus=[healthy])).objective("p99", 0.1, {0: 0, 15: 5})
    pipeline.stage("embed", gpus=[hot])
    pipeline.set("pipeline_tail_info", {2: 1}, cause="gpu", stage="embed")
    hot.fires("GpuThermalThrottling", 6, 26, **HOT)
    infer.fires("StageP99LatencyHigh", 18, 26, objective="p99")


@case()
def pipeline_that_paged_before_its_gpu_got_hot_is_not_resolved(site):
    node = site.node()
    gpu = overheated(node, start=10, end=99)
    late_pipeline(node, gpu, {0: 0, 2: 5}).fires("PipelineP99LatencyHigh", 5, 26, objective="p99")
    gpu.fires("GpuThermalThrottling", 14, 26, **HOT)


@case()
def heat_that_comes_and_goes_and_never_pages_does_not_hide_a_late_pipeline(site):
    node = site.node()
    gpu = node.gpu()
    gpu.count(THROTTLED, lambda minute: minute % 3 == 2, reason="hw_thermal")
    late_pipeline(node, gpu, {0: 0, 2: 5}).fires("PipelineP99LatencyHigh", 10, 26, objective="p99")


@case()
def fault_that_is_only_a_ticket_is_named_in_the_pipelines_page(site):
    node = site.node()
    gpu = node.gpu()
    gpu.count(THROTTLED, {0: 0, 2: 1, 15: 0}, reason="sw_thermal")
    pipeline = late_pipeline(node, gpu, {0: 0, 2: 5, 15: 0})
    says = {
        "description": "thumbnails on node-1: 30% of items miss the p99 objective of 200ms.",
        "verdict": f"It waits for GPU 0 ({gpu.uuid}), which has the fault GpuThermalThrottling."
        " The bottleneck is infer, bound by gpu: repair that GPU first.",
    }
    pipeline.fires("PipelineP99LatencyHigh", 5, 20, says, objective="p99")
    gpu.fires("GpuThermalThrottling", 13, 17, reason="sw_thermal", severity="warning")


@case()
def lost_gpu_names_the_jobs_that_it_ended_and_the_pipeline_that_is_late(site):
    node = site.node()
    gpu, other = node.gpu(), node.gpu()
    gpu.set("gpu_up", {0: 1, 5: 0, 15: 1})
    gpu.set("gpu_workload_info", {0: 1, 5: None}, slurm_job=4103, user="ada")
    other.set("gpu_workload_info", 1, slurm_job=4104, user="bob")
    late_pipeline(node, gpu, {0: 0, 5: 5, 15: 0}, blamed={0: None})
    says = {
        "description": "GPU 0 on node-1 is down. Drain the node, then reset the GPU or reboot.",
        "xids": "No Xid was seen.",
        "workloads": "Used in the last ten minutes by Slurm job 4103 of ada."
        " It holds back pipeline thumbnails of ada",
    }
    gpu.fires("GpuDown", 7, 15, says)


@case()
def fabric_that_refuses_all_eight_gpus(site):
    dead_fabric(node := site.node(), status=23)
    says = (
        "The NVLink fabric has refused each of GPUs 0, 1, 2, 3, 4, 5, 6, 7 on node-1 (NVML code"
        " 23), so CUDA programs fail with error 802. Drain the node, read Fabric Manager's log,"
        " and restart it."
    )
    node.fires("GpuFabricUnhealthy", 2, 20, says, cause="refused")


@case()
def fabric_that_none_of_eight_gpus_has_joined(site):
    dead_fabric(node := site.node())
    says = (
        "Each of GPUs 0, 1, 2, 3, 4, 5, 6, 7 on node-1 has not joined the NVLink fabric, so CUDA"
        " programs may fail to start. Check that Fabric Manager runs, at the driver's version."
    )
    node.fires("GpuNvlinkDegraded", 6, 20, says, cause="fabric")


@case()
def switch_that_takes_links_from_two_of_three_gpus(site):
    node = site.node()
    for missing in 1, 0, 2:
        gpu = node.gpu()
        gpu.set("gpu_nvlinks_expected", 4)
        gpu.set("gpu_workload_info", 1, workload_namespace="ml", workload_pod=f"lacks-{missing}")
        for link in range(missing):
            gpu.set("gpu_nvlink_missing", {0: 1, 20: None}, link=link)
    says = {
        "description": "Only 50% of the NVLinks that the worst of GPUs 0, 2 on node-1 should have"
        " are usable. Check Fabric Manager, then reset the GPUs.",
        "gpus": f"{node.gpus[0].identity}; {node.gpus[2].identity}",
        "workloads": "Used in the last ten minutes by pod ml/lacks-1, pod ml/lacks-2",
    }
    node.dashboard = SIDE_BY_SIDE
    node.fires("GpuNvlinkDegraded", 6, 20, says, cause="link_down")


@case()
def gpus_that_the_fabric_refuses_in_turn_are_never_resolved_early(site):
    node = site.node()
    first, second = node.gpu(), node.gpu()
    first.set("gpu_fabric_status", {0: 23, 12: 0})
    second.set("gpu_fabric_status", {0: 0, 6: 23, 20: 0})
    first.fires("GpuFabricUnhealthy", 2, 12, cause="refused")
    says = {
        "description": "The NVLink fabric has refused GPU 1 on node-1 (NVML code 23), so CUDA"
        " programs fail with error 802. Drain the node, read Fabric Manager's log, and restart it.",
        "gpus": second.identity,
    }
    node.dashboard = SIDE_BY_SIDE
    node.fires("GpuFabricUnhealthy", 8, 20, says, read_at=15, cause="refused")


def _fault_then_off(site, name="node-1"):
    gpu = site.node(name).gpu()
    gpu.set("gpu_row_remap_pending", {0: 1, 30: 0})
    return gpu


@case(35)
def node_that_is_switched_off_keeps_its_fault_until_it_is_seen_cured(site):
    gpu = _fault_then_off(site)
    gpu.node.outage(7, 30)
    says = (
        "node-1 stopped answering, and this fault is not known to be repaired."
        " Reset it when the current job ends."
    )
    gpu.fires("GpuRowRemapPending", 5, 32, says, read_at=25)
    # It ends no sooner than the fault that it inhibits, whose page would otherwise be repeated.
    says = (
        "node-1 answers again, and its faults are being checked."
        " Check that the node is up, then read the exporter's log."
    )
    gpu.node.fires("GpuvitalsDown", 9, 33, says, read_at=31)


@case()
def lost_gpu_whose_node_is_switched_off_keeps_its_xid(site):
    gpu = site.node().gpu()
    gpu.set("gpu_up", {0: 1, 3: 0})
    gpu.xid(79, 3)
    gpu.node.leave_discovery(10, 99)
    says = {
        "description": "node-1 stopped answering, and this fault is not known to be repaired."
        " Drain the node, then reset the GPU or reboot.",
        "xids": "Last Xid: 79, 18m 0s ago",
    }
    gpu.fires("GpuDown", 5, 26, says, read_at=21)
    gpu.fires("GpuXidCritical", 6, 26, xid=79)


@case()
def node_whose_driver_comes_up_long_after_it_keeps_its_fault(site):
    node = site.node()
    (gpu := node.gpu()).set("gpu_row_remap_failed", 1)
    node.set("nvml_up", {0: 1, 10: 0, 20: 1})
    node.set("nvml_error", {10: 1, 20: None}, reason="driver_not_loaded")
    node.rewrite("gpu_", 4, 20)
    node.leave_discovery(4, 10)
    gpu.fires("GpuRowRemapFailed", 2, 26)
    node.fires("GpuDriverUnavailable", 11, 22)


@case()
def moment_of_heat_after_a_cured_fault_is_not_kept_by_a_failed_scrape(site):
    gpu = site.node().gpu()
    gpu.count(THROTTLED, {0: 0, 2: 1, 8: 0, 18: 1, 19: 0}, reason="hw_thermal")
    gpu.node.outage(20, 20.5)
    gpu.fires("GpuThermalThrottling", 6, 10, **HOT)


@case()
def missing_card_is_named_and_one_that_was_replaced_is_not(site):
    node = site.node()
    replaced, missing = node.gpu(), node.gpu()
    for gpu in replaced, missing:
        gpu.rewrite("gpu_", 2, 99)
    new = Thing(node, gpu=0, uuid="GPU-new")
    new.set("gpu_up", {2: 1})
    new.set("gpu_info", {2: 1}, name="NVIDIA H100 80GB HBM3", pci_bus_id="00000000:00:00.0")
    node.set("nvml_gpus", {0: 2, 2: 1})
    says = {
        "description": "1 GPU(s) on node-1 did not come up. Drain the node and power-cycle it."
        " If a card was removed on purpose, run gpuvitals ack.",
        "gpus": missing.identity,
    }
    node.dashboard = "fleet", "instance"
    node.fires("GpuMissing", 7, 26, says)


@case(35)
def node_that_is_off_and_leaves_service_discovery(site):
    down = site.node("node-2")
    down.outage(2, 30)
    down.leave_discovery(8, 30)
    down.fires("GpuvitalsDown", 4, 30)
    # Kubernetes ends a node's pods before it shuts down, so no scrape need fail.
    gpu = _fault_then_off(site)
    gpu.node.leave_discovery(7, 30)
    gpu.fires("GpuRowRemapPending", 5, 32)


@case()
def node_that_comes_back_with_its_faults_does_not_page_again(site):
    node = site.node()
    hot, worn = overheated(node, end=99), node.gpu()
    worn.set("gpu_row_remap_failed", 1)
    node.rewrite("gpu_", 8, 17, restart=True)  # The exporter answers before it has read the GPUs.
    node.outage(8, 16)
    hot.fires("GpuThermalThrottling", 6, 26, **HOT)
    worn.fires("GpuRowRemapFailed", 2, 26)
    node.fires("GpuvitalsDown", 10, 19)


@case()
def scrape_job_that_is_renamed_leaves_no_alert_behind(site):
    old, new = site.node(job="old").gpu(), site.node().gpu()
    for gpu in old, new:
        gpu.set("gpu_row_remap_pending", {0: 1, 20: 0})
    old.node.leave_discovery(8, 99)
    new.node.leave_discovery(0, 8)
    old.fires("GpuRowRemapPending", 5, 8)
    new.fires("GpuRowRemapPending", 13, 20)


@case(35)
def node_that_kubernetes_deletes_is_forgotten(site):
    deleted, kept = _fault_then_off(site), _fault_then_off(site, "node-2")
    for gpu in deleted, kept:
        gpu.node.leave_discovery(7, 99)
    # At minute 10, kube-state-metrics is itself away for a while.
    deleted.node.in_kubernetes(ready={0: 1, 7: 0, 10: None, 15: 0, 20: None})
    kept.node.in_kubernetes(ready={0: 1, 7: 0, 10: None, 15: 0})
    deleted.fires("GpuRowRemapPending", 5, 22)
    kept.fires("GpuRowRemapPending", 5, 36)


@case(45)
def deleted_node_is_forgotten_although_an_alerts_window_outlasts_it(site):
    port = Thing(node := site.node(), device="mlx5_0", port=1)
    port.set("infiniband_port_active", 1)
    port.set("infiniband_port_link_downs_total", {0: 0, 3: 1, 5: 2, 7: 4})
    node.leave_discovery(10, 99)
    node.in_kubernetes(ready={0: 1, 10: None})
    site.node("node-2").in_kubernetes(ready=1)
    port.fires("InfinibandPortDegraded", 7, 37, cause="flapping")


@case()
def healthy_node_that_is_scaled_down(site):
    node = site.node().gpu().node
    node.outage(5, 99)
    node.leave_discovery(6, 99)


@case()
def fault_that_was_only_pending_when_its_node_went_off(site):
    gpu = _fault_then_off(site)
    gpu.node.leave_discovery(3, 99)
