"""Heat, power and sensors."""

from tests.alerts.cases import case

THROTTLED = "gpu_throttled_seconds_total"
CLOCK = "Its SM clock is 990 MHz of 1980 MHz: 50% of its clock is lost."
SHARE = "11% of the last two minutes"
COOL_IT = "Check the airflow and the fans, or lower its power limit."


def _throttled(site, *reasons, share=0.11, start=2, end=20):
    gpu = site.node().gpu()
    gpu.set("gpu_clock_hertz", 990e6, clock="sm")
    for reason in reasons:
        gpu.count(THROTTLED, {0: 0, start: share, end: 0}, reason=reason)
    return gpu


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
    gpu.set("gpu_pcie_link_generation", 1)
    gpu.set("gpu_pcie_link_generation_max", 5)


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
        " Its SM clock is 1980 MHz of 1980 MHz: 0% of its clock is lost."
        " Check the airflow and the inlet temperature."
    )
    gpu.fires("GpuThermalMarginLow", 10, 15, says)


@case(short_of="GpuThermalMarginLow")
def margin_of_five_degrees(site):
    site.node().gpu().set("gpu_thermal_margin_celsius", 5)


def _at_its_target(site, name, megahertz, instance="node-1"):
    gpu = site.node(instance).gpu()
    gpu.model(name)
    gpu.set("gpu_clock_hertz", megahertz, clock="sm")
    gpu.set("gpu_clock_max_hertz", 3000e6, clock="sm")
    gpu.count(THROTTLED, {0: 1, 20: 0}, reason="sw_thermal")
    return gpu


@case(short_of="GpuThermalThrottling GpuThermalMarginLow GpuMemoryHot")
def desktop_cards_that_hold_their_target(site):
    """The loss is against the boost clock where that is known, and idle moments are no loss."""
    laptop = _at_its_target(site, "NVIDIA GeForce RTX 3070 Laptop GPU", 2430e6, "laptop")
    laptop.set("gpu_thermal_margin_celsius", -1)
    laptop.set("gpu_memory_temperature_celsius", 98)
    boosted = _at_its_target(site, "NVIDIA GeForce RTX 4090", 2330e6, "boosted")
    boosted.set("gpu_clock_boost_hertz", 2700e6)
    resting = _at_its_target(
        site, "NVIDIA TITAN RTX", lambda minute: 210e6 if minute % 1 else 2700e6
    )
    resting.set("gpu_utilization_ratio", lambda minute: 0 if minute % 1 else 1)


@case()
def desktop_card_that_loses_over_a_fifth_and_server_cards_that_lose_little(site):
    for instance, name, megahertz in (
        ("desktop", "NVIDIA GeForce RTX 3090", 2370e6),
        ("l40s", "NVIDIA L40S", 2820e6),
        ("rtx", "NVIDIA RTX PRO 6000 Blackwell Server Edition", 2820e6),
    ):
        gpu = _at_its_target(site, name, megahertz, instance)
        gpu.fires("GpuThermalThrottling", 11, 22, reason="sw_thermal", severity="warning")


@case()
def desktop_card_far_past_its_limit(site):
    gpu = site.node().gpu()
    gpu.model("NVIDIA GeForce RTX 3090")
    gpu.set("gpu_thermal_margin_celsius", {0: -3, 15: 30})
    gpu.fires("GpuThermalMarginLow", 10, 15)


@case()
def thermal_flag_on_a_cold_card(site):
    gpu = _throttled(site, "sw_thermal", "hw_thermal")
    gpu.set("gpu_thermal_margin_celsius", 31)
    says = (
        f"GPU 0 on node-1 was cold, yet slowed by a thermal flag, {SHARE}. {CLOCK} Power-cycle the"
        " node and update its firmware. If the flag returns, have the card's sensors and thermal"
        " pads checked."
    )
    gpu.fires("GpuThrottledWhileCold", 14, 21, says)


@case()
def thermal_flag_on_a_cold_card_that_reports_no_margin(site):
    gpu = _throttled(site, "sw_thermal")
    gpu.set("gpu_temperature_celsius", 54)
    gpu.fires("GpuThrottledWhileCold", 14, 21)


@case(short_of="GpuThrottledWhileCold")
def cool_die_with_hot_memory_is_not_cold(site):
    gpu = _throttled(site, "sw_thermal")
    gpu.set("gpu_thermal_margin_celsius", 40)
    gpu.set("gpu_memory_temperature_celsius", 75)
    gpu.fires("GpuThermalThrottling", 14, 21, reason="sw_thermal", severity="warning")


@case()
def hot_memory(site):
    gpu = site.node().gpu()
    gpu.set("gpu_temperature_threshold_celsius", 85, threshold="memory_max")
    gpu.set("gpu_memory_temperature_celsius", {0: 81, 15: 60})
    gpu.set("gpu_utilization_ratio", 0)
    says = (
        "The memory of GPU 0 on node-1 was at 81 °C on average over five minutes, close to its"
        " limit. Its SM clock is 1980 MHz of 1980 MHz, and it is idle."
        " Check the airflow, and the heat sink if its neighbours are cooler."
    )
    gpu.fires("GpuMemoryHot", 10, 15, says)


@case()
def hot_memory_with_no_reported_limit(site):
    node = site.node()
    node.gpu().set("gpu_memory_temperature_celsius", 90)
    (hot := node.gpu()).set("gpu_memory_temperature_celsius", {0: 91, 15: 60})
    hot.fires("GpuMemoryHot", 10, 15)


def _slow(gpu, megahertz, busy=1):
    gpu.set("gpu_clock_hertz", {0: megahertz * 1e6, 15: 1980e6}, clock="sm")
    gpu.set("gpu_utilization_ratio", busy)
    return gpu


@case()
def busy_at_the_idle_clock(site):
    says = (
        "GPU 0 on node-1 is fully busy at only 20% of its top clock. Undo any clock lock"
        " (nvidia-smi -rgc), and check its power limit and power reading. If it stays, power-cycle"
        " the node."
    )
    _slow(site.node().gpu(), 396).fires("GpuStuckAtIdleClock", 5, 15, says)


@case(14, short_of="GpuStuckAtIdleClock")
def low_clocks_that_are_capped_unknown_or_lightly_used(site):
    node = site.node()
    _slow(node.gpu(), 500)
    _slow(node.gpu(), 0)
    _slow(node.gpu(), 210, busy=0.84)


@case()
def failing_sensor(site):
    gpu = site.node().gpu()
    gpu.set("gpu_sensor_failing", {5: 1, 15: None}, sensor="fan")
    says = (
        "The fan reading of GPU 0 on node-1 used to work and now fails. That can come before the"
        " GPU hangs. Look for Xids, and reset the GPU when its job ends."
    )
    gpu.fires("GpuSensorFailing", 10, 15, says, sensor="fan")


@case(short_of="GpuSensorFailing")
def sensor_that_is_back_within_five_minutes(site):
    site.node().gpu().set("gpu_sensor_failing", {5: 1, 10: None}, sensor="power")
