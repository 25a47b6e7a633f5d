"""What NVML would say of a simulated GPU, in its own units and numbering."""

from collections import defaultdict
from collections.abc import Sequence

from gpuvitals.demo import node
from gpuvitals.demo.node import GIB, MIB, DemoGpu
from gpuvitals.nvml.library import FieldId

Call = tuple[str | int, ...]
"""A getter's name, and then its arguments."""

_REASON_BITS = {
    "idle": 0x1,
    "applications_clocks": 0x2,
    "sw_power_cap": 0x4,
    "hw_slowdown": 0x8,
    "sw_thermal": 0x20,
    "hw_thermal": 0x40,
    "hw_power_brake": 0x80,
}
_THROTTLE_FIELDS = {
    74: "sw_power_cap",
    76: "sync_boost",
    269: "sw_thermal",
    270: "hw_thermal",
    271: "hw_power_brake",
}
# Shutdown, hardware slowdown, the memory's maximum, the die's maximum.
_THRESHOLDS = 95, 89, 95, node.MAX_OPERATING_CELSIUS
_HOPPER = 9
_NVIDIA_BRAND = 14
_SRAM = 7
_FABRIC_HEALTHY, _ROUTE_UNHEALTHY = 0xAA, 0x9A
_BAR1_TOTAL = 128 * GIB
_OLD_CORRECTED_ERRORS = 11
_GARBLED_CELSIUS = 644245923


class RunningCounters:
    """A GPU's running counters, integrated between readings."""

    def __init__(self) -> None:
        self.joules = 0.0
        self.nvlink_bytes = [0.0] * node.NVLINKS
        self.throttled_seconds: defaultdict[str, float] = defaultdict(float)
        self._now: float | None = None

    def advance(self, gpu: DemoGpu) -> None:
        seconds, self._now = gpu.now - (self._now or gpu.now), gpu.now
        self.joules += gpu.watts * seconds
        carried = gpu.nvlink_bytes_per_second * seconds
        for link in range(gpu.nvlinks_up):
            self.nvlink_bytes[link] += carried
        for reason in gpu.throttles:
            self.throttled_seconds[reason] += seconds


def numbers(gpu: DemoGpu) -> dict[Call, Sequence[int]]:
    celsius, clock, used = round(gpu.celsius), gpu.clock_mhz, gpu.memory_used
    reasons = gpu.throttles if gpu.busy else {"idle"}
    fabric_mask = _ROUTE_UNHEALTHY if gpu.fabric_unhealthy else _FABRIC_HEALTHY
    answers: dict[Call, Sequence[int]] = {
        ("MinorNumber",): [gpu.index],
        ("Architecture",): [_HOPPER],
        ("Brand",): [_NVIDIA_BRAND],
        ("GridLicensableFeatures",): [0],
        ("PersistenceMode",): [1],
        ("MigMode",): [int(gpu.mig), int(gpu.mig)],
        ("MaxMigDeviceCount",): [7],
        ("MemoryInfo_v2",): memory(node.MEMORY_TOTAL, node.MEMORY_RESERVED, used),
        ("BAR1MemoryInfo",): [_BAR1_TOTAL, _BAR1_TOTAL - used - MIB, used + MIB],
        ("MarginTemperature",): [node.MAX_OPERATING_CELSIUS - celsius],
        ("NumFans",): [0],
        ("PerformanceState",): [0],
        ("CurrentClocksEventReasons",): [sum(_REASON_BITS[reason] for reason in reasons)],
        ("SupportedClocksEventReasons",): [0x1FF],
        ("CurrPcieLinkGeneration",): [5],
        ("MaxPcieLinkGeneration",): [5],
        ("CurrPcieLinkWidth",): [gpu.pcie_width],
        ("MaxPcieLinkWidth",): [16],
        ("SramEccErrorStatus",): [int(gpu.sram_worn)],
        ("RepairStatus",): [int(gpu.repair_pending), 0],
        ("UnrepairableMemoryFlag_v1",): [0],
        ("GpuFabricInfoV",): [0, 3, fabric_mask],
        ("GpuFabricInfoV_v3",): [0, 3, fabric_mask, 2 if gpu.fabric_unhealthy else 1],
    }
    for call in ("TemperatureV", "Temperature"):
        answers[call, 0] = [_GARBLED_CELSIUS if gpu.garbled_temperature else celsius]
    for kind, threshold in enumerate(_THRESHOLDS):
        answers["TemperatureThreshold", kind] = [threshold]
    clocks = [(clock, node.MAX_CLOCK_MHZ)] * 2 + [(2619, 2619), (min(clock, 1545), 1545)]
    for kind, (current, highest) in enumerate(clocks):
        answers["ClockInfo", kind], answers["MaxClockInfo", kind] = [current], [highest]
    for kind in (0, 1):
        for counter in (0, 1):
            answers["MemoryErrorCounter", kind, counter, _SRAM] = [0]
    if not gpu.mig:
        answers["UtilizationRates",] = [round(100 * gpu.busy), round(100 * gpu.dram_activity)]
        engines = {"Encoder": 0, "Decoder": gpu.video, "Jpg": gpu.video / 3, "Ofa": 0}
        for engine, use in engines.items():
            answers[f"{engine}Utilization",] = [round(100 * use), 200_000]
    return answers


def memory(total: int, reserved: int, used: int) -> Sequence[int]:
    return [total, reserved, total - reserved - used, used]


def fields(gpu: DemoGpu, counters: RunningCounters) -> dict[FieldId, float]:
    corrected, uncorrected = gpu.corrected_errors, gpu.uncorrected_errors
    lifetime = corrected + _OLD_CORRECTED_ERRORS
    limit = 1000 * node.POWER_LIMIT_WATTS
    # fmt: off
    by_number = {
        1: 1, 2: 1,  # ECC is on, and stays on
        3: corrected, 4: uncorrected, 5: lifetime, 6: uncorrected,
        11: corrected, 12: uncorrected, 22: lifetime, 23: uncorrected,  # the same, for DRAM
        82: round(0.9 * gpu.celsius + 8 * gpu.dram_activity + 2),
        83: round(1000 * counters.joules),
        185: round(1000 * gpu.watts), 187: 200_000, 188: limit, 189: limit, 190: limit,
        192: limit,
        193: -8, 194: -2, 195: 0, 196: 0,  # the thresholds, on the margin's scale
        94: 9 + gpu.pcie_replays, 173: gpu.pcie_replays // 4, 179: 0, 180: 0,
        91: node.NVLINKS, 45: 0,
        230: int(uncorrected > 0),  # the recovery action: a GPU reset
    }
    # fmt: on
    if not gpu.mig:
        by_number |= {142: 0, 143: uncorrected, 144: int(uncorrected > 0), 145: 0}  # row remaps
    for number, reason in _THROTTLE_FIELDS.items():
        by_number[number] = round(1e9 * counters.throttled_seconds[reason])
    answers: dict[FieldId, float] = {(number, 0): value for number, value in by_number.items()}
    for link in range(node.NVLINKS):
        errors = gpu.nvlink_errors if link == node.NVLINKS - 1 else 0
        answers[165, link] = int(link < gpu.nvlinks_up)
        answers[161, link], answers[162, link], answers[163, link] = (
            errors // 8,
            errors // 900,
            errors,
        )
        answers[138, link] = answers[139, link] = counters.nvlink_bytes[link] // 1024
    return answers


def gpm(gpu: DemoGpu, share: float = 1.0) -> dict[int, float]:
    """GPM metrics by number. `share` scales them from the whole GPU to a MIG instance."""
    activities = {
        1: gpu.busy,
        2: gpu.sm_activity,
        3: 0.45 * gpu.sm_activity,
        5: gpu.tensor_activity,
        10: gpu.dram_activity,
        11: 0.0,
        12: 0.3 * gpu.sm_activity,
        13: 0.02 * gpu.sm_activity,
    }
    received = 1 + 5000 * gpu.dram_activity * gpu.pcie_width / 16
    percentages = {number: 100 * min(1.0, share * value) for number, value in activities.items()}
    carried = gpu.nvlinks_up * gpu.nvlink_bytes_per_second / MIB
    # PCIe and NVLink, in MiB a second.
    return percentages | {20: received / 8, 21: received, 60: carried, 61: carried}
