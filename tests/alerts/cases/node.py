"""The exporter, the driver and the host."""

from tests.alerts.cases import case

MIB = 2**20


def _driver_fails(node, reason, start, end):
    node.set("nvml_up", {0: 1, start: 0, end: 1})
    node.set("nvml_error", {start: 1, end: None}, reason=reason)


def _busy_node(site):
    """A GPU, a pipeline with objectives and an allocator, all well."""
    gpu = site.node().gpu()
    gpu.count("gpu_throttled_seconds_total", 0, start=900, reason="hw_thermal")
    gpu.count("gpu_ecc_errors_total", 0, start=5000, kind="corrected")
    gpu.count("gpu_pcie_replays_total", 0, start=5000)
    stage = gpu.node.pipeline().stage("infer", in_flight=1, gpus=[gpu])
    stage.objective("p99", 0.05, 0.05)
    stage.count("stage_errors_total", 0.01, start=5000)
    gpu.pool().count("allocator_retries_total", 0, start=50)
    gpu.node.count("host_swapped_in_bytes_total", 0, start=2**40)
    return gpu


@case()
def exporter_down(site):
    node = _busy_node(site).node
    node.outage(5, 15)
    says = (
        "Prometheus cannot scrape gpuvitals on node-1."
        " Check that the node is up, then read the exporter's log."
    )
    node.fires("GpuvitalsDown", 7, 15, says)


@case(140)
def exporter_under_another_job_name_stays_down_for_hours(site):
    """The other target of that job is not ours, and neither is its outage."""
    node, other = site.node(job="gpu-nodes"), site.node("printer", job="gpu-nodes")
    other.outage(0, 141)
    node.outage(5, 135)
    node.fires("GpuvitalsDown", 7, 135)


@case()
def exporter_that_has_never_answered(site):
    (node := site.node()).outage(0, 15)
    node.fires("GpuvitalsDown", 2, 15)


@case(35)
def collector_that_keeps_failing(site):
    node = site.node().gpu().node
    node.set("collector_success", {0: 0, 24.5: 1}, collector="ecc")
    says = (
        "The ecc collector on node-1 failed 100% of the last five minutes, so the alerts that need"
        " its readings may be silent. Look for the cause in the exporter's log, and in its failed"
        " NVML calls."
    )
    node.fires("GpuvitalsCollectorFailing", 10, 27, says, collector="ecc")


@case()
def collectors_on_a_node_with_no_gpu(site):
    _driver_fails(node := site.node(), "library_not_found", 0, 99)
    for collector in "ecc", "thermal", "pipelines":
        node.set("collector_success", 0, collector=collector)
    node.fires("GpuvitalsCollectorFailing", 10, 26, collector="pipelines")


@case(short_of="GpuvitalsCollectorFailing")
def collector_that_fails_two_times_in_five_or_for_a_few_minutes(site):
    node = site.node().gpu().node
    node.set("collector_success", lambda minute: int(minute % 2.5 in (0, 1, 2)), collector="ecc")
    node.set("collector_success", {0: 1, 5: 0, 12: 1}, collector="host")


@case()
def exporter_that_may_not_use_the_driver(site):
    """Its finding comes as late as the alert, and drains no node."""
    node = site.node()
    node.set("host_expected_gpus", 8)
    _driver_fails(node, "no_permission", 0, 15)
    site.finding_may_be["GpuDriverUnavailable"] = ["warning"]
    node.fires("GpuDriverUnavailable", 1, 15)


@case(short_of="GpuvitalsDown")
def exporter_restart_that_resets_every_counter(site):
    _busy_node(site).node.outage(8, 10, restart=True)


@case()
def driver_reload_that_resets_the_gpu_counters(site):
    _busy_node(site).node.rewrite("gpu_", 8, 8.5, restart=True)


@case(30)
def gpuvitals_release(site):
    """The driver is upgraded meanwhile."""
    gpu = _busy_node(site)
    gpu.node.rewrite("gpu_", 5, 25, restart=True)
    gpu.set("gpu_up", {0: 1, 5: 0, 25.5: 1})
    _driver_fails(gpu.node, "released", 5, 25.5)
    gpu.node.set("nvml_released", {0: 0, 5: 1, 25: 0})
    gpu.node.set("host_driver_mismatch", {0: 0, 8: 1, 20: 0})


@case()
def driver_that_stops_answering(site):
    """GpuDown starts after the alert that inhibits it, and ends with it."""
    gpu = site.node().gpu()
    _driver_fails(gpu.node, "driver_not_loaded", 5, 15)
    gpu.node.set("host_nouveau_loaded", 1)
    site.finding_may_be["GpuDown"] = [None]
    gpu.set("gpu_up", {0: 1, 5: 0, 15: 1})
    gpu.xid(43, 4)
    says = {
        "description": "No GPU on node-1 can be read (driver_not_loaded). nouveau is loaded."
        " Run gpuvitals doctor there.",
        "xids": "Last Xid: 43, on GPU 0.",
    }
    gpu.node.fires("GpuDriverUnavailable", 6, 15, says)
    gpu.fires("GpuDown", 7, 15)


@case()
def driver_that_one_gpu_has_blocked(site):
    gpu = site.node().gpu()
    _driver_fails(gpu.node, "hung", 5, 15)
    gpu.set("nvml_stalled_first", {5: 1, 15: None})
    says = "No GPU on node-1 can be read (hung). GPU 0 stalled first. Run gpuvitals doctor there."
    gpu.node.fires("GpuDriverUnavailable", 6, 15, says)


@case(30)
def slow_driver(site):
    node = site.node().gpu().node
    node.set("nvml_call_duration_seconds", {0: 0.25, 20: None})
    says = (
        "A driver call on node-1 took 250ms on average over two minutes, so its GPU readings are"
        " late. Look for other programs that poll the driver, and check that persistence mode"
        " is on."
    )
    node.fires("GpuDriverSlow", 10, 22, says)


@case(30, short_of="GpuDriverSlow")
def driver_that_is_slow_for_a_while_or_nearly_slow(site):
    site.node().gpu().node.set("nvml_call_duration_seconds", {0: 0.001, 5: 0.25, 12: 0.001})
    site.node("node-2").gpu().node.set("nvml_call_duration_seconds", 0.099)


@case()
def reboot_under_a_dead_driver_does_not_page_for_its_gpus(site):
    gpu = site.node().gpu()
    _driver_fails(gpu.node, "timeout", 5, 11)
    gpu.set("gpu_up", {0: 1, 5: 0, 11: 1})
    gpu.node.outage(10, 11)
    site.finding_may_be["GpuDown"] = [None]
    gpu.node.fires("GpuDriverUnavailable", 6, 13)
    gpu.fires("GpuDown", 7, 13)


@case()
def gpus_on_the_bus_and_no_library(site):
    node = site.node()
    node.set("host_expected_gpus", 8)
    _driver_fails(node, "library_not_found", 0, 15)
    node.fires("GpuDriverUnavailable", 1, 15)


@case()
def dead_driver_where_the_bus_cannot_be_read(site):
    node, without_gpu = site.node(), site.node("node-2")
    for each, reason in (node, "driver_not_loaded"), (without_gpu, "library_not_found"):
        each.set("host_expected_gpus", None)
        _driver_fails(each, reason, 0, 15)
    site.finding_may_be["GpuDriverUnavailable"] = ["warning"]
    node.fires("GpuDriverUnavailable", 1, 15)


@case(short_of="GpuDriverUnavailable")
def driver_that_is_back_within_a_minute(site):
    _driver_fails(site.node().gpu().node, "driver_not_loaded", 5, 6)


@case()
def node_with_no_nvidia_gpu(site):
    _driver_fails(site.node(), "library_not_found", 0, 99)
    _driver_fails(site.node("image-with-driver"), "driver_not_loaded", 0, 99)


@case()
def upgraded_library(site):
    node = site.node().gpu().node
    node.set("host_driver_mismatch", {0: 0, 5: 1, 15: 0})
    node.set("host_driver_info", 1, module_version="570.86", library_version="580.65")
    says = (
        "New CUDA programs will fail on node-1, which has module 570.86 and library 580.65."
        " Drain it and reboot."
    )
    node.fires("GpuDriverMismatch", 10, 15, says)


@case()
def mismatch_that_only_nvml_reports(site):
    node = site.node()
    node.set("nvml_gpus", {15: 1})
    node.set("host_expected_gpus", 1)
    _driver_fails(node, "version_mismatch", 0, 15)
    node.fires("GpuDriverUnavailable", 1, 15)
    node.fires("GpuDriverMismatch", 5, 15)


@case(short_of="GpuDriverMismatch GpuMissing")
def upgrade_and_slow_gpu_within_five_minutes(site):
    node = site.node()
    node.gpu()
    node.gpu().set("gpu_up", {5: 1})
    node.set("host_driver_mismatch", {0: 0, 5: 1, 10: 0})


@case()
def gpu_that_did_not_come_up(site):
    node = site.node()
    node.gpu()
    missing = node.gpu()
    missing.set("gpu_up", {15: 1})
    missing.model("NVIDIA H100 80GB HBM3", seen={0: 1, 1: None, 15: 1})
    node.set("xid_unplaced_last_timestamp_seconds", 0, pci_address="0000:3b:00", xid=143)
    node.set(
        "host_missing_gpu_info", {0: 1, 15: None}, pci_address="0000:3b:00", reason="critical_xid"
    )
    says = {
        "description": "1 GPU(s) on node-1 did not come up."
        " At 0000:3b:00: critical_xid. Drain the node and power-cycle it."
        " If a card was removed on purpose, run gpuvitals ack.",
        "xids": "Last Xid: 143, at PCI address 0000:3b:00.",
        "gpus": missing.identity,
    }
    node.dashboard = "fleet", "instance"
    node.fires("GpuMissing", 5, 15, says)


@case(short_of="GpuMissing")
def gpu_that_nvml_counts_and_we_may_not_open(site):
    node = site.node().gpu().node
    node.set("host_expected_gpus", 2)
    node.set("nvml_gpus", 2)


@case(45)
def gpu_that_is_off_the_bus_after_a_reboot_until_the_ack(site):
    """A restart of the exporter does not page anew."""
    node = site.node()
    node.gpu()
    node.gpu().set("gpu_up", {0: 1, 5: None})
    node.set("host_expected_gpus", {0: 2, 40: 1})
    node.outage(5, 6)
    node.rewrite("", 20, 21)
    node.fires("GpuMissing", 11, 40)


@case()
def container_with_one_of_eight_gpus(site):
    node = site.node().gpu().node
    node.set("host_pci_gpus", 8)
    node.set("nvml_gpus", 1)


@case(30)
def swapping(site):
    node = site.node()
    node.count("host_swapped_in_bytes_total", {0: 0, 5: 1.1 * MIB, 22: 0})
    says = (
        "node-1 read 1.1MiB/s back from swap, on average over five minutes."
        " Use fewer loader workers or shorter queues, or add memory."
    )
    node.fires("HostSwapping", 20, 23, says)


@case(short_of="HostSwapping")
def little_swapping_in_and_much_out(site):
    node = site.node()
    node.count("host_swapped_in_bytes_total", 0.99 * MIB)
    node.count("host_swapped_out_bytes_total", 50 * MIB)
