"""Throttling, NVLink and PCIe."""

from tests.alerts.cases import case

THROTTLED = "gpu_throttled_seconds_total"
CLOCK = "Its SM clock is 990 MHz of 1980 MHz."
SHARE = "11% of the last two minutes"
COOL_IT = "Check the airflow and the fans, or lower its power limit."


def _throttled(site, *reasons, share=0.11, start=2, end=20):
    gpu = site.node().gpu()
    gpu.set("gpu_clock_hertz", 990e6, clock="sm")
    for reason in reasons:
        gpu.count(THROTTLED, {0: 0, start: share, end: 0}, reason=reason)
    return gpu


def _nvlinks(gpu, *states):
    for link, state in enumerate(states):
        gpu.set("gpu_nvlink_state", state, link=link)


def _pcie(gpu, width=16, generation=5):
    gpu.set("gpu_pcie_link_width", width)
    gpu.set("gpu_pcie_link_width_max", 16)
    gpu.set("gpu_pcie_link_generation", generation)
    gpu.set("gpu_pcie_link_generation_max", 5)


@case()
def hardware_thermal_slowdown(site):
    gpu = _throttled(site, "hw_thermal", "hw_slowdown")
    says = f"GPU 0 on node-1 was throttled (hw_thermal) {SHARE}. {CLOCK} {COOL_IT}"
    gpu.fires("GpuThermalThrottling", 7, 21, says, reason="hw_thermal", severity="critical")


@case()
def software_thermal_slowdown(site):
    gpu = _throttled(site, "sw_thermal")
    says = f"GPU 0 on node-1 was throttled (sw_thermal) {SHARE}. {CLOCK} {COOL_IT}"
    gpu.fires("GpuThermalThrottling", 14, 21, says, reason="sw_thermal", severity="warning")


@case()
def power_brake(site):
    gpu = _throttled(site, "hw_power_brake", "hw_slowdown")
    says = f"GPU 0 on node-1 was braked {SHARE}. {CLOCK} Check the power supplies and cables."
    gpu.fires("GpuPowerBrake", 7, 21, says, reason="hw_power_brake")


@case()
def hardware_slowdown_with_no_cause(site):
    gpu = _throttled(site, "hw_slowdown")
    says = (
        f"GPU 0 on node-1 was in hardware slowdown {SHARE}. {CLOCK}"
        " Check its temperature, then its power supply."
    )
    gpu.fires("GpuHardwareSlowdown", 14, 21, says, reason="hw_slowdown")


@case(short_of="GpuThermalThrottling GpuPowerBrake")
def throttled_just_under_a_tenth_of_the_time(site):
    _throttled(site, "hw_thermal", "sw_thermal", "hw_power_brake", share=0.099)


@case(short_of="GpuHardwareSlowdown")
def slowed_just_under_a_tenth_of_the_time(site):
    _throttled(site, "hw_slowdown", share=0.099)


@case()
def blip_of_hardware_slowdown(site):
    reasons = "hw_slowdown", "hw_thermal", "hw_power_brake"
    gpu = _throttled(site, *reasons, share=1, start=5, end=5.5)
    for reason in reasons:
        gpu.set("gpu_throttled", {0: 0, 5: 1, 5.5: 0}, reason=reason)


@case()
def power_capping_under_load(site):
    gpu = _throttled(site, "sw_power_cap", share=1)
    gpu.set("gpu_throttled", 1, reason="sw_power_cap")


@case()
def idle_gpu_with_low_clocks_at_pcie_gen1(site):
    gpu = _throttled(site, "idle", share=1)
    gpu.count("gpu_busy_seconds_total", 0)
    gpu.set("gpu_power_watts", 70)
    gpu.set("gpu_memory_utilization_ratio", 0)
    _pcie(gpu, generation=1)


@case()
def geforce_with_no_ecc_and_no_pipelines_at_its_target_temperature(site):
    gpu = site.node().gpu()
    gpu.set("gpu_temperature_celsius", 88)
    gpu.set("gpu_thermal_margin_celsius", 6)


@case()
def low_margin(site):
    gpu = site.node().gpu()
    gpu.set("gpu_thermal_margin_celsius", {0: 4.9, 15: 30})
    says = (
        "GPU 0 on node-1 had 4.9 °C left before this model throttles, on average over five minutes."
        " Check the airflow and the inlet temperature."
    )
    gpu.fires("GpuThermalMarginLow", 10, 15, says)


@case(short_of="GpuThermalMarginLow")
def margin_of_five_degrees(site):
    site.node().gpu().set("gpu_thermal_margin_celsius", 5)


@case()
def one_nvlink_down(site):
    gpu = site.node().gpu()
    _nvlinks(gpu, 1, 1, 2, {0: 1, 5: 0, 20: 1})
    says = (
        "Only 75% of the NVLinks of GPU 0 on node-1 are up."
        " Check Fabric Manager, then reset the GPUs."
    )
    gpu.fires("GpuNvlinkDegraded", 11, 20, says, cause="link_down")


@case(75)
def all_nvlinks_down_for_longer_than_the_rule_looks_back(site):
    gpu = site.node().gpu()
    _nvlinks(gpu, *[{0: 1, 2: 0, 70: 1}] * 2)
    gpu.fires("GpuNvlinkDegraded", 8, 70, cause="link_down")


@case()
def nvlinks_asleep_or_without_a_bridge_or_off_for_mig(site):
    node = site.node()
    _nvlinks(node.gpu(), {0: 1, 5: 2}, {0: 1, 5: 3})
    _nvlinks(node.gpu(), 0, 0)
    _nvlinks(split := node.gpu(), *[{0: 1, 5: 0}] * 2)
    split.set("gpu_mig_mode", {0: 0, 5: 1})


@case()
def nvlink_errors(site):
    gpu = site.node().gpu()
    gpu.count("gpu_nvlink_errors_total", {0: 0, 2: 101, 20: 0}, link=0, kind="crc")
    gpu.count("gpu_nvlink_errors_total", {0: 0, 5: 0.1, 17: 0}, link=1, kind="recovery")
    says = (
        "2 NVLink(s) of GPU 0 on node-1 keep having errors."
        " Reset the GPUs; if the errors return, have the board or bridge reseated."
    )
    gpu.fires("GpuNvlinkDegraded", 12, 21, says, cause="errors")


@case(short_of="GpuNvlinkDegraded")
def tolerable_nvlink_errors(site):
    gpu = site.node().gpu()
    gpu.count("gpu_nvlink_errors_total", 99, link=0, kind="crc")
    gpu.set("gpu_nvlink_errors_total", {0: 0, 5: 1}, link=0, kind="recovery")
    _nvlinks(gpu, 1, {0: 1, 5: 0, 11: 1})


@case()
def narrow_pcie_link(site):
    _pcie(gpu := site.node().gpu(), width={0: 16, 5: 8, 20: 16})
    says = (
        "GPU 0 on node-1 runs at x8, on fewer lanes than its slot has."
        " Reseat the card and its riser."
    )
    gpu.fires("GpuPcieDegraded", 15, 20, says, cause="width")


@case()
def slow_pcie_link_under_load(site):
    _pcie(gpu := site.node().gpu(), generation={0: 5, 5: 4, 20: 5})
    gpu.count("gpu_busy_seconds_total", 0.51)
    says = (
        "GPU 0 on node-1 stays at Gen4 under load, below what its slot allows."
        " Check the slot's BIOS settings, then reseat the card."
    )
    gpu.fires("GpuPcieDegraded", 15, 20, says, cause="generation")


@case()
def pcie_replays(site):
    gpu = site.node().gpu()
    gpu.count("gpu_pcie_replays_total", {0: 0, 2: 1.1, 20: 0})
    says = (
        "The link of GPU 0 on node-1 keeps replaying packets, or had a fatal error."
        " Reseat the card and its riser."
    )
    gpu.fires("GpuPcieDegraded", 16, 21, says, cause="errors")


@case(40)
def fatal_pcie_error(site):
    gpu = site.node().gpu()
    gpu.set("gpu_pcie_errors_total", {0: 0, 5: 1}, kind="fatal")
    gpu.fires("GpuPcieDegraded", 15, 35, cause="errors")


@case(short_of="GpuPcieDegraded")
def tolerable_pcie_link(site):
    _pcie(gpu := site.node().gpu(), width={0: 16, 5: 8, 15: 16}, generation=1)
    gpu.count("gpu_busy_seconds_total", 0.49)
    gpu.count("gpu_pcie_replays_total", 0.99)
    gpu.count("gpu_pcie_errors_total", 1, kind="correctable")


@case()
def fabric_manager_that_is_not_running(site):
    gpu = site.node().gpu()
    gpu.set("gpu_fabric_state", {0: 2, 20: 3})
    gpu.set("gpu_fabric_status", {20: 0})
    says = (
        "GPU 0 on node-1 has not joined the NVLink fabric, so CUDA programs may fail to start."
        " Check that Fabric Manager runs, at the driver's version."
    )
    gpu.fires("GpuNvlinkDegraded", 6, 20, says, cause="fabric")


@case()
def fabric_that_refuses_one_gpu_and_takes_five_minutes_for_another(site):
    node = site.node()
    refused, slow = node.gpu(), node.gpu()
    refused.set("gpu_fabric_state", 3)
    refused.set("gpu_fabric_status", {0: 999, 20: 0})
    slow.set("gpu_fabric_state", {0: 1, 2: 2, 5: 3})
    slow.set("gpu_fabric_status", {5: 0})
    refused.fires("GpuNvlinkDegraded", 6, 20, cause="fabric")
