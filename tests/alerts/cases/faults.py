"""Lost GPUs, ECC and Xids."""

from tests.alerts.cases import case
from tests.alerts.site import Thing

RESET = "Drain the node, then reset the GPU or reboot."


@case()
def lost_gpu(site):
    """The Xid fires too, for Alertmanager to inhibit, and does not outlast the cure."""
    node = site.node(namespace="monitoring")
    node.gpu()
    gpu = node.gpu()
    gpu.set("gpu_up", {0: 1, 5: 0, 15: 1})
    gpu.set("gpu_error", {5: 1, 15: None}, reason="lost")
    gpu.xid(79, 5)
    gpu.xid(154, 6)
    says = {
        "description": f"GPU 1 on node-1 is down (lost). {RESET}",
        "xids": "Last Xid: 154 (Recovery action changed), 1m 0s ago;"
        " before it 79 (Fallen off the bus), 2m 0s ago",
    }
    gpu.fires("GpuDown", 7, 15, says)
    gpu.fires("GpuXidCritical", 8, 15, xid=79)


@case(short_of="GpuDown")
def gpu_that_is_back_within_two_minutes(site):
    site.node().gpu().set("gpu_up", {0: 1, 5: 0, 7: 1})


@case()
def gpu_that_is_back_under_another_index(site):
    gpu = site.node().gpu()
    gpu.set("gpu_up", {0: 1, 5: 0, 7: None})
    gpu.set("gpu_up", {7: 1}, gpu=3)


@case()
def gpu_that_never_gave_its_uuid(site):
    node = site.node()
    node.gpu()
    (nameless := Thing(node, gpu=1)).set("gpu_up", {0: 0, 14.5: None})
    node.set("gpu_up", {14.5: 1}, gpu=1, uuid="GPU-1")
    nameless.fires("GpuDown", 2, 16)


@case()
def failed_scrape_does_not_page_a_lost_gpu_anew(site):
    gpu = site.node().gpu()
    gpu.set("gpu_up", {0: 1, 5: 0, 15: 1})
    gpu.node.outage(10, 10.5)
    gpu.fires("GpuDown", 7, 15)


@case()
def reboot_after_a_lost_gpu_does_not_page_for_its_xid(site):
    gpu = site.node().gpu()
    gpu.set("gpu_up", {0: 1, 5: 0, 16: 1})
    gpu.xid(79, 5)
    gpu.node.outage(9.5, 16)
    gpu.fires("GpuDown", 7, 18)
    gpu.fires("GpuXidCritical", 8, 18, xid=79)
    gpu.node.fires("GpuvitalsDown", 12, 18)


@case()
def uncorrected_error_until_the_reset(site):
    gpu = site.node().gpu()
    gpu.set("gpu_ecc_errors_total", {0: 0, 5: 1, 15: 0}, kind="uncorrected")
    gpu.set("gpu_ecc_lifetime_errors_total", {0: 0, 5: 1}, kind="uncorrected")
    gpu.xid(48, 5)
    says = {
        "description": "GPU 0 on node-1 has had 1 uncorrected ECC error(s) since its last reset."
        " Drain and reset it. This alone is no ground for an RMA.",
        "xids": "Last Xid: 48 (Double-bit ECC error), 2m 0s ago",
    }
    gpu.fires("GpuEccUncorrected", 7, 15, says, kind="uncorrected")
    gpu.fires("GpuXidCritical", 8, 15, xid=48)


@case()
def uncorrected_error_from_before_the_first_scrape_outlasts_a_restart(site):
    gpu = site.node().gpu()
    gpu.set("gpu_ecc_errors_total", {0: 2, 20: 0}, kind="uncorrected")
    gpu.node.outage(10, 11.5)
    gpu.fires("GpuEccUncorrected", 2, 20, kind="uncorrected")


@case(short_of="GpuEccUncorrected")
def a_few_corrected_errors_and_old_lifetime_counts(site):
    gpu = site.node().gpu()
    gpu.set("gpu_ecc_errors_total", {0: 0, 5: 3, 9: 7}, kind="corrected")
    gpu.set("gpu_ecc_errors_total", 0, kind="uncorrected")
    gpu.set("gpu_ecc_lifetime_errors_total", 5000, kind="corrected")
    gpu.set("gpu_ecc_lifetime_errors_total", 4, kind="uncorrected")
    gpu.set("gpu_remapped_rows_total", 2, kind="uncorrected")


@case(35)
def storm_of_corrected_errors(site):
    gpu = site.node().gpu()
    says = (
        "GPU 0 on node-1 corrected 120 ECC errors in ten minutes. No data is harmed."
        " Check its row remaps, and plan a reset."
    )
    gpu.count("gpu_ecc_errors_total", {0: 0.2, 20: 0}, kind="corrected")
    gpu.fires("GpuEccCorrectedStorm", 14, 22, says, kind="corrected")


@case(short_of="GpuEccCorrectedStorm")
def ninety_nine_corrected_errors_in_ten_minutes(site):
    site.node().gpu().count("gpu_ecc_errors_total", 99 / 600, kind="corrected")


@case()
def failed_remap(site):
    gpu = site.node().gpu()
    gpu.set("gpu_row_remap_failed", {0: 0, 5: 1, 15: 0})
    says = (
        "A row remap failed on GPU 0 on node-1, and no reset cures that."
        " Take it out of service and run the field diagnostic for an RMA."
    )
    gpu.fires("GpuRowRemapFailed", 7, 15, says)


@case()
def pending_remap(site):
    gpu = site.node().gpu()
    gpu.set("gpu_row_remap_pending", {0: 0, 5: 1, 15: 0})
    says = (
        "GPU 0 on node-1 has a bad row or page that stays in use until a reset."
        " Reset it when the current job ends."
    )
    gpu.fires("GpuRowRemapPending", 10, 15, says)


@case()
def pending_page_before_ampere(site):
    gpu = site.node().gpu()
    gpu.set("gpu_retired_pages_pending", {0: 0, 5: 1, 15: 0})
    gpu.fires("GpuRowRemapPending", 10, 15)


@case(short_of="GpuRowRemapFailed GpuRowRemapPending GpuRecoveryActionRequired")
def flags_that_clear_just_in_time(site):
    gpu = site.node().gpu()
    gpu.set("gpu_row_remap_failed", {0: 0, 5: 1, 7: 0})
    gpu.set("gpu_row_remap_pending", {0: 0, 5: 1, 10: 0})
    gpu.set("gpu_recovery_action", {0: 0, 5: None, 7: 0}, action="none")
    gpu.set("gpu_recovery_action", {5: 1, 7: None}, action="gpu_reset")


@case()
def recovery_action(site):
    gpu = site.node().gpu()
    gpu.set("gpu_recovery_action", {0: 0, 5: None, 15: 0}, action="none")
    gpu.set("gpu_recovery_action", {5: 1, 15: None}, action="gpu_reset")
    says = {
        "description": "The driver asks for gpu_reset for GPU 0 on node-1."
        " Drain the node and do that.",
        "xids": "No Xid was seen.",
    }
    gpu.fires("GpuRecoveryActionRequired", 7, 15, says, action="gpu_reset")


@case(40)
def critical_xid_alone(site):
    gpu = site.node().gpu()
    gpu.xid(119, 5)
    says = "GPU 0 on node-1 had Xid 119 3m 0s ago. GSP timeout: Reset the GPU"
    gpu.fires("GpuXidCritical", 8, 35, says, xid=119)


@case(45)
def new_xid_after_a_cured_fault(site):
    gpu = site.node().gpu()
    gpu.set("gpu_up", {0: 1, 2: 0, 6: 1})
    gpu.xid(62, 10)
    gpu.fires("GpuDown", 4, 6)
    gpu.fires("GpuXidCritical", 13, 40, xid=62)


@case(40)
def application_xid(site):
    gpu = site.node().gpu()
    gpu.xid(31, 5)
    says = (
        "GPU 0 on node-1 had Xid 31 3m 0s ago."
        " Memory page fault: Restart the application and debug it"
    )
    gpu.fires("GpuXidApplication", 8, 35, says, xid=31)


@case(short_of="GpuXidCritical GpuXidApplication")
def xids_from_half_an_hour_ago(site):
    gpu = site.node().gpu()
    gpu.xid(119, -27)
    gpu.xid(31, -27)


@case(short_of="GpuXidCritical GpuXidApplication GpuXidSuspect")
def xids_that_nvidia_says_to_ignore(site):
    gpu = site.node().gpu()
    for code in 37, 43, 45, 63, 66, 67, 106, 107, 137, 141, 152, 153, 160, 161:
        gpu.xid(code, 5)


@case()
def simulated_gpu(site):
    """Its alerts say so, also once the demo has stopped. Its real neighbour's do not."""
    demo, real = site.node("demo").gpu(), site.node().gpu()
    demo.node.set("build_info", None, version="1")
    demo.node.set("build_info", 1, version="1", simulated="true")
    for gpu in demo, real:
        gpu.set("gpu_up", {0: 1, 3: 0, 8: 1})
    demo.node.outage(10, 24)
    demo.fires("GpuDown", 5, 8, simulated="true")
    demo.node.fires("GpuvitalsDown", 12, 24, simulated="true")
    real.fires("GpuDown", 5, 8)


@case(30)
def real_exporter_in_place_of_the_demo(site):
    """Nothing invented turns real, and the demo's GPUs are not missed."""
    node = site.node()
    real, invented = node.gpu(), [Thing(node, gpu=index, uuid=f"GPU-{index}") for index in (0, 1)]
    node.set("build_info", {6: 1}, version="1")
    node.set("build_info", {0: 1, 6: None}, version="1", simulated="true")
    for gpu in invented:
        gpu.set("gpu_up", {0: 1, 6: None})
    pool = Thing(node, owner="demo", program="demo.py", uuid="GPU-0")
    pool.set("allocator_ooms_total", {0: 0, 4: 1, 6: None})
    pool.fires("GpuOutOfMemory", 5, 11, simulated="true")
    real.set("gpu_up", {6: 1, 20: 0, 25: 1})
    real.fires("GpuDown", 22, 25)


@case()
def sram_past_its_threshold(site):
    gpu = site.node().gpu()
    gpu.set("gpu_ecc_sram_threshold_exceeded", {0: 0, 5: 1, 15: 0})
    says = (
        "The uncorrected SRAM errors of GPU 0 on node-1 have passed NVIDIA's threshold, and no"
        " reset cures that. Take it out of service and ask for an RMA."
    )
    gpu.fires("GpuSramThresholdExceeded", 7, 15, says)


@case()
def unrepairable_memory(site):
    gpu = site.node().gpu()
    gpu.set("gpu_memory_unrepairable", {0: 0, 5: 1, 15: 0})
    says = (
        "GPU 0 on node-1 has bad memory that it cannot repair."
        " Take it out of service and run the field diagnostic for an RMA."
    )
    gpu.fires("GpuMemoryUnrepairable", 7, 15, says)


@case()
def pending_channel_repair(site):
    gpu = site.node().gpu()
    gpu.set("gpu_repair_pending", {0: 0, 5: 1, 15: 0}, kind="channel")
    says = "GPU 0 on node-1 has a channel repair pending. Reboot the node when its jobs end."
    gpu.fires("GpuRepairPending", 10, 15, says, kind="channel")


@case()
def ecc_that_is_turned_off(site):
    gpu = site.node().gpu()
    gpu.set("gpu_ecc_mode", {0: 1, 5: 0, 15: 1})
    gpu.set("gpu_ecc_mode_expected", 1)
    says = (
        "ECC has been turned off on GPU 0 on node-1, so memory errors go unnoticed."
        " Turn it on with nvidia-smi -e 1 and reboot, or run gpuvitals ack --intended."
    )
    gpu.fires("GpuEccDisabled", 10, 15, says)


@case(short_of="GpuSramThresholdExceeded GpuMemoryUnrepairable GpuRepairPending GpuEccDisabled")
def sound_memory_with_ecc_that_was_never_on(site):
    gpu = site.node().gpu()
    for flag in "gpu_ecc_sram_threshold_exceeded", "gpu_memory_unrepairable", "gpu_ecc_mode":
        gpu.set(flag, 0)
    gpu.set("gpu_repair_pending", {0: 0, 5: 1, 10: 0}, kind="tpc")


@case(40)
def unknown_xid(site):
    gpu = site.node().gpu()
    gpu.xid(250, 5)
    says = (
        "GPU 0 on node-1 had Xid 250 3m 0s ago."
        " Xid 250: Look the code up in NVIDIA's Xid catalog; it may be a fault of the GPU"
    )
    gpu.fires("GpuXidSuspect", 8, 35, says, xid=250)


@case(40)
def contained_memory_error_and_an_nvlink_error_that_is_not_fatal(site):
    gpu = site.node().gpu()
    gpu.xid(94, 5)
    gpu.xid(145, 5)
    gpu.fires("GpuXidApplication", 8, 35, xid=94)
    gpu.fires("GpuXidSuspect", 8, 35, xid=145)


@case(40, short_of="GpuXidSuspect")
def nvlink_error_whose_text_says_fatal(site):
    gpu = site.node().gpu()
    gpu.xid(149, 5)
    gpu.set("gpu_xid_last_fatal_timestamp_seconds", {5: 300}, xid=149)
    says = (
        "GPU 0 on node-1 had Xid 149 3m 0s ago. NVLink 5 error: Read the kernel log's text;"
        " reset the GPU if it says fatal. It says fatal."
    )
    gpu.fires("GpuXidCritical", 8, 35, says, xid=149)


@case()
def ack_ends_earlier_xids_and_no_later_one(site):
    node = site.node()
    gpu, other = node.gpu(), node.gpu()
    gpu.xid(119, 2)
    gpu.xid(31, 2)
    other.xid(119, 2)
    gpu.set("gpu_xid_acknowledged_timestamp_seconds", {10: 600})
    gpu.xid(62, 12)
    gpu.fires("GpuXidCritical", 5, 10, xid=119)
    gpu.fires("GpuXidApplication", 5, 10, xid=31)
    gpu.fires("GpuXidCritical", 15, 26, xid=62)
    other.fires("GpuXidCritical", 5, 26, xid=119)


@case()
def gpu_that_keeps_failing(site):
    gpu = site.node().gpu()
    gpu.set("gpu_recent_faults", {0: 2, 3: 3, 12: 0})
    says = (
        "GPU 0 on node-1 has failed 3 times in 30 days. Resets have not cured it. Write its history"
        " with gpuvitals report --gpu, and have it checked."
    )
    gpu.fires("GpuFaultsRecurring", 8, 12, says)


@case(short_of="GpuFaultsRecurring")
def gpu_that_has_failed_twice(site):
    site.node().gpu().set("gpu_recent_faults", 2)
