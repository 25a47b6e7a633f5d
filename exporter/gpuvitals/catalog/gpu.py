"""GPU identity and load"""

import re

from gpuvitals.catalog.labels import GpuLabels, MigLabels
from gpuvitals.catalog.metric import FLAG, FRACTION, Group, Range

GPU = GpuLabels._fields

CELSIUS: Range = (-50, 200)
MARGIN: Range = (-200, 200)
WATTS: Range = (0, 20_000)
HERTZ: Range = (0, 100e9)
BYTES: Range = (0, 2**50)

DESKTOP_MODELS = ".*(GeForce|TITAN|Quadro|RTX).*"
SERVER_MODELS = ".*Server.*"


def has_temperature_target(name: str) -> bool:
    """Desktop and laptop cards give up some of their clock to hold a temperature, by design."""
    return bool(re.fullmatch(DESKTOP_MODELS, name)) and not re.fullmatch(SERVER_MODELS, name)


_identity = Group(None, GPU)
UP = _identity.gauge(
    "gpu_up", "1 while the GPU answers; 0 while it is lost, hung or set aside.", valid=FLAG
)
ERROR = _identity.gauge("gpu_error", "1, with the reason, while the GPU is down.", "reason")
INFO = _identity.gauge(
    "gpu_info",
    "1, with the GPU's identity. Only invented GPUs have the label simulated.",
    "name",
    "serial",
    "minor",
    "pci_bus_id",
    "driver_version",
    "vbios_version",
    "architecture",
    "simulated",
)
LAST_REFRESH = _identity.gauge(
    "gpu_last_refresh_timestamp_seconds",
    "When the refresh that gave the GPU's latest readings began.",
)
PERSISTENCE_MODE = _identity.gauge(
    "gpu_persistence_mode", "1 if persistence mode is on (PersistenceMode).", valid=FLAG
)
SENSOR_FAILING = _identity.gauge(
    "gpu_sensor_failing",
    "1 for each sensor that has worked and now gives no reading: temperature, memory_temperature, fan, power, clock.",
    "sensor",
    valid=FLAG,
)

_utilization = Group("utilization", GPU)
UTILIZATION = _utilization.gauge(
    "gpu_utilization_ratio",
    "Share of the time in which any kernel ran (UtilizationRates).",
    valid=FRACTION,
)
MEMORY_UTILIZATION = _utilization.gauge(
    "gpu_memory_utilization_ratio",
    "Share of the time in which memory was read or written (UtilizationRates).",
    valid=FRACTION,
)
BUSY = _utilization.counter("gpu_busy_seconds_total", "Utilisation, integrated at every refresh.")

_memory = Group("memory", GPU)
MEMORY_USED = _memory.gauge(
    "gpu_memory_used_bytes", "Memory that processes hold (MemoryInfo).", valid=BYTES
)
MEMORY_FREE = _memory.gauge(
    "gpu_memory_free_bytes", "Memory that the driver can hand out (MemoryInfo).", valid=BYTES
)
MEMORY_RESERVED = _memory.gauge(
    "gpu_memory_reserved_bytes",
    "Memory that the driver keeps for itself (MemoryInfo).",
    valid=BYTES,
)
MEMORY_TOTAL = _memory.gauge(
    "gpu_memory_total_bytes", "Installed memory (MemoryInfo).", valid=BYTES
)
MEMORY_USED_PEAK = _memory.gauge(
    "gpu_memory_used_peak_bytes", "The most memory in use in the last minute.", valid=BYTES
)
BAR1_USED = _memory.gauge(
    "gpu_bar1_used_bytes", "BAR1 address space in use (BAR1MemoryInfo).", valid=BYTES
)
BAR1_TOTAL = _memory.gauge(
    "gpu_bar1_total_bytes", "BAR1 address space (BAR1MemoryInfo).", valid=BYTES
)

_thermal = Group("thermal", GPU)
TEMPERATURE = _thermal.gauge(
    "gpu_temperature_celsius", "Temperature of the die (TemperatureV).", valid=CELSIUS
)
TEMPERATURE_PEAK = _thermal.gauge(
    "gpu_temperature_peak_celsius",
    "The highest temperature of the die in the last minute.",
    valid=CELSIUS,
)
MEMORY_TEMPERATURE = _thermal.gauge(
    "gpu_memory_temperature_celsius", "Temperature of the memory (field 82).", valid=CELSIUS
)
THERMAL_MARGIN = _thermal.gauge(
    "gpu_thermal_margin_celsius",
    "Degrees left before this model throttles (MarginTemperature).",
    valid=MARGIN,
)
TEMPERATURE_THRESHOLD = _thermal.gauge(
    "gpu_temperature_threshold_celsius",
    "This model's limits as temperatures: shutdown, slowdown, memory_max, gpu_max (TemperatureThreshold).",
    "threshold",
    valid=CELSIUS,
)
MARGIN_THRESHOLD = _thermal.gauge(
    "gpu_thermal_margin_threshold_celsius",
    "The same limits as points on the margin's scale (fields 193 to 196).",
    "threshold",
    valid=MARGIN,
)
FAN_SPEED = _thermal.gauge(
    "gpu_fan_speed_ratio",
    "Intended fan speed, which may pass 1 (FanSpeed_v2).",
    "fan",
    valid=(0, 3),
)

_power = Group("power", GPU)
POWER = _power.gauge("gpu_power_watts", "Power draw (field 185).", valid=WATTS)
POWER_PEAK = _power.gauge(
    "gpu_power_peak_watts", "The highest power draw in the last minute.", valid=WATTS
)
POWER_LIMIT = _power.gauge(
    "gpu_power_limit_watts", "The enforced power limit (field 190).", valid=WATTS
)
POWER_LIMIT_MIN = _power.gauge(
    "gpu_power_limit_min_watts", "The lowest limit that can be set (field 187).", valid=WATTS
)
POWER_LIMIT_MAX = _power.gauge(
    "gpu_power_limit_max_watts", "The highest limit that can be set (field 188).", valid=WATTS
)
POWER_LIMIT_DEFAULT = _power.gauge(
    "gpu_power_limit_default_watts", "The factory power limit (field 189).", valid=WATTS
)
ENERGY = _power.counter(
    "gpu_energy_joules_total", "Energy used since the driver loaded (field 83)."
)

_clocks = Group("clocks", GPU)
CLOCK = _clocks.gauge(
    "gpu_clock_hertz",
    "Current clock: sm, memory, graphics, video (ClockInfo).",
    "clock",
    valid=HERTZ,
)
CLOCK_MAX = _clocks.gauge(
    "gpu_clock_max_hertz", "Maximum clock (MaxClockInfo).", "clock", valid=HERTZ
)
CLOCK_BOOST = _clocks.gauge(
    "gpu_clock_boost_hertz",
    "The highest SM clock seen at work and unthrottled. Only for desktop cards, which never reach their maximum.",
    valid=HERTZ,
)
PERFORMANCE_STATE = _clocks.gauge(
    "gpu_performance_state", "P-state, from 0 (fastest) to 15 (PerformanceState).", valid=(0, 15)
)

_throttle = Group("throttle", GPU)
FAULTY_THROTTLE_REASONS = ("sw_thermal", "hw_thermal", "hw_power_brake", "hw_slowdown")
THROTTLED = _throttle.gauge(
    "gpu_throttled",
    "1 while this reason holds the clocks down (CurrentClocksEventReasons). Reasons overlap: never sum them.",
    "reason",
    valid=FLAG,
)
THROTTLED_SECONDS = _throttle.counter(
    "gpu_throttled_seconds_total",
    "Time that this reason held the clocks down: the driver's counter, or else integrated.",
    "reason",
)

_engines = Group("engines", GPU)
ENGINE_UTILIZATION = _engines.gauge(
    "gpu_engine_utilization_ratio",
    "Use of an engine: encoder, decoder, jpeg, ofa (EncoderUtilization and similar calls).",
    "engine",
    valid=FRACTION,
)
GRAPHICS_ACTIVITY = _engines.gauge(
    "gpu_graphics_activity_ratio",
    "Share of the time in which the graphics or compute engine was active (GPM).",
    valid=FRACTION,
)
SM_ACTIVITY = _engines.gauge(
    "gpu_sm_activity_ratio", "Share of the SMs that were busy (GPM).", valid=FRACTION
)
SM_OCCUPANCY = _engines.gauge(
    "gpu_sm_occupancy_ratio", "Active warps against the most that fit (GPM).", valid=FRACTION
)
TENSOR_ACTIVITY = _engines.gauge(
    "gpu_tensor_activity_ratio",
    "Share of the time in which tensor cores were active (GPM).",
    valid=FRACTION,
)
DRAM_ACTIVITY = _engines.gauge(
    "gpu_dram_activity_ratio", "Memory bandwidth in use against its peak (GPM).", valid=FRACTION
)

MIG_MODE = Group("mig", GPU).gauge("gpu_mig_mode", "1 if MIG is on (MigMode).", valid=FLAG)
_mig = Group("mig", MigLabels._fields)
MIG_INFO = _mig.gauge(
    "gpu_mig_info",
    "1 for each MIG device, with its profile and its own UUID.",
    "compute_instance",
    "profile",
    "mig_uuid",
)
MIG_MEMORY_USED = _mig.gauge(
    "gpu_mig_memory_used_bytes",
    "Memory in use in a GPU instance; part of the GPU's own figure.",
    valid=BYTES,
)
MIG_MEMORY_FREE = _mig.gauge(
    "gpu_mig_memory_free_bytes", "Free memory of a GPU instance.", valid=BYTES
)
MIG_MEMORY_TOTAL = _mig.gauge(
    "gpu_mig_memory_total_bytes", "Memory of a GPU instance.", valid=BYTES
)
MIG_GRAPHICS_ACTIVITY = _mig.gauge(
    "gpu_mig_graphics_activity_ratio",
    "Share of the time in which the instance's compute engine was active (GPM).",
    valid=FRACTION,
)
MIG_SM_ACTIVITY = _mig.gauge(
    "gpu_mig_sm_activity_ratio", "Share of the instance's SMs that were busy (GPM).", valid=FRACTION
)
MIG_SM_OCCUPANCY = _mig.gauge(
    "gpu_mig_sm_occupancy_ratio",
    "The instance's active warps against the most that fit (GPM).",
    valid=FRACTION,
)
MIG_TENSOR_ACTIVITY = _mig.gauge(
    "gpu_mig_tensor_activity_ratio",
    "Share of the time in which the instance's tensor cores were active (GPM).",
    valid=FRACTION,
)
MIG_DRAM_ACTIVITY = _mig.gauge(
    "gpu_mig_dram_activity_ratio",
    "The instance's memory bandwidth in use against its peak (GPM).",
    valid=FRACTION,
)
