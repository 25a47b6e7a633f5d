"""The faults that the demo can play.

Each changes the healthy node, given the seconds since it began. The first line of its docstring is
its help text, and the whole docstring is its entry in docs/reference/demo-scenarios.md.
"""

from collections.abc import Callable

from gpuvitals.demo.node import (
    CUDA_CONTEXT,
    GIB,
    IDLE_GPU,
    LLM_GPU,
    MAX_CLOCK_MHZ,
    MEMORY_USABLE,
    MIB,
    MIG_GPU,
    MIN_CLOCK_MHZ,
    NVSWITCH_ADDRESS,
    SERVICE_GPU,
    TRAINING_GPUS,
    Node,
    RaisedXid,
    pci_address_of,
    wobble,
)

Scenario = Callable[[Node, float], None]
_POOL_LIMIT = MEMORY_USABLE - CUDA_CONTEXT - 64 * MIB
_GROWTH_PER_SECOND = 16 * MIB
_SICK_RANK = TRAINING_GPUS[2]


def _ramp(since: float, seconds: float) -> float:
    return min(1.0, max(0.0, since / seconds))


def healthy(node: Node, since: float) -> None:
    """Nothing is wrong."""


def thermal(node: Node, since: float) -> None:
    """GPU 0 loses its cooling and throttles, which slows the infer stage."""
    gpu = node.gpus[SERVICE_GPU]
    gpu.overheating = _ramp(since, 4) * (1 + 0.01 * wobble(since, 1))
    if since > 3.5:
        gpu.throttles.add("sw_thermal")
        gpu.clock_limit_mhz -= (MAX_CLOCK_MHZ - MIN_CLOCK_MHZ) * _ramp(since - 3.5, 1.5)
    if since > 4.5:
        gpu.throttles |= {"hw_thermal", "hw_slowdown"}


def power_brake(node: Node, since: float) -> None:
    """A power supply fails, and the board holds GPU 5 at a quarter of its clock."""
    gpu = node.gpus[LLM_GPU]
    gpu.throttles = {"hw_power_brake", "hw_slowdown"}
    gpu.clock_limit_mhz = MAX_CLOCK_MHZ / 4


def ecc(node: Node, since: float) -> None:
    """GPU 5 has a storm of corrected errors, then an uncorrected one that ends its jobs.

    It raises Xids 48 and 63.
    """
    gpu = node.gpus[LLM_GPU]
    gpu.corrected_errors += int(40 * since)
    if since > 4:
        gpu.uncorrected_errors += 1
        gpu.tenants, gpu.throttles, gpu.video = [], set(), 0.0
        node.xids += [RaisedXid(LLM_GPU, 48), RaisedXid(LLM_GPU, 63)]


def worn_memory(node: Node, since: float) -> None:
    """GPU 6 passes the threshold for SRAM errors, and GPU 1 waits for a channel's repair."""
    node.gpus[MIG_GPU].sram_worn = True
    node.gpus[TRAINING_GPUS[0]].repair_pending = True


def gpu_missing(node: Node, since: float) -> None:
    """GPU 7 is on the bus, but failed to start."""
    node.gpus[IDLE_GPU].failed_to_start = True
    address = pci_address_of(IDLE_GPU)
    node.kernel_log.append(f"NVRM: GPU {address}: RmInitAdapter failed! (0x62:0x40:2028)")


def stuck_clock(node: Node, since: float) -> None:
    """GPU 5 is fully busy, and stays at its idle clock."""
    gpu = node.gpus[LLM_GPU]
    gpu.throttles, gpu.clock_limit_mhz = set(), MIN_CLOCK_MHZ


def nvswitch(node: Node, since: float) -> None:
    """An NVSwitch has a fatal error, and the fabric turns unhealthy for GPU 2."""
    start = f"nvidia-nvswitch1: SXid (PCI:{NVSWITCH_ADDRESS}): 20034,"
    node.kernel_log += [
        f"{start} Fatal, Link 30 LTSSM Fault Up",
        f"{start} Severity 1 Engine instance 30 Sub-engine instance 00",
    ]
    node.gpus[TRAINING_GPUS[1]].fabric_unhealthy = True


def infiniband(node: Node, since: float) -> None:
    """A bad cable makes mlx5_1 collect errors and flap, and then stay down."""
    port = node.ports[1]
    port.symbol_errors, port.link_downs = int(50 * min(since, 9)), int(min(since, 9) / 3)
    port.active = since < 9


def gpu_lost(node: Node, since: float) -> None:
    """GPU 5 falls off the bus, with Xid 79."""
    if since > 3:
        node.xids.append(RaisedXid(LLM_GPU, 79))
        node.gpus[LLM_GPU].lost = since > 4


def xid(node: Node, since: float) -> None:
    """A kernel on GPU 5 reads a bad address once a minute, which raises Xid 31."""
    node.xids += [RaisedXid(LLM_GPU, 31)] * (1 + int(since / 60))


def nvlink(node: Node, since: float) -> None:
    """An NVLink of GPU 3 collects errors, and then goes down."""
    gpu = node.gpus[_SICK_RANK]
    gpu.nvlink_errors = int(400 * min(since, 6))
    gpu.nvlinks_up -= since > 6


def pcie(node: Node, since: float) -> None:
    """GPU 3's PCIe link retrains to 4 lanes, and replays packets."""
    gpu = node.gpus[_SICK_RANK]
    gpu.pcie_width, gpu.pcie_replays = 4, int(5 * since)


def slow_resize(node: Node, since: float) -> None:
    """A release makes the resize stage slow, and its one worker cannot keep up.

    The worker needs 0.4 s for each image, and takes a whole core.
    """
    node.service.resize_seconds = 0.4


def rollout(node: Node, since: float) -> None:
    """As slow-resize, while half of the traffic tries the fix as the variant "reduced".

    Only the variant "default" raises the alert.
    """
    slow_resize(node, since)
    node.service.canary_share = 0.5


def large_photos(node: Node, since: float) -> None:
    """One upload in twelve has 12 megapixels.

    The cause of the slow items is `input`.
    """
    node.service.rare.add("large")


def rare_compute(node: Node, since: float) -> None:
    """One photograph in twelve rebuilds an index in the compress stage.

    The cause of the slow items is `compute`.
    """
    node.service.rare.add("compute")


def rare_wait(node: Node, since: float) -> None:
    """One photograph in twelve waits for a cache to be refilled in the decode stage.

    The cause of the slow items is `wait`.
    """
    node.service.rare.add("wait")


def gc_pauses(node: Node, since: float) -> None:
    """Garbage collections stop the service for 0.4 s, once in twelve photographs.

    The cause of the slow items is `gc`.
    """
    node.service.rare.add("gc")


def bursts(node: Node, since: float) -> None:
    """An album of 48 photographs arrives every 20 s.

    The cause of the slow items is `queue`.
    """
    node.service.bursts = int((since + 15) / 20)


def bad_images(node: Node, since: float) -> None:
    """A quarter of the uploads are not images."""
    node.service.corrupt_share = 0.25


def swapping(node: Node, since: float) -> None:
    """The host runs out of memory, and decoding waits for swap."""
    node.swapped_bytes = int(40 * MIB * since)
    node.service.paging_seconds = 0.4


def fragmentation(node: Node, since: float) -> None:
    """Batches of mixed sizes leave GPU 0's free memory in pieces, and the allocator retries."""
    pool, progress = node.service.pool, _ramp(since, 5)
    pool.reserved += int((_POOL_LIMIT - 900 * MIB - pool.reserved) * progress)
    pool.allocated += int((pool.reserved - 7 * GIB - pool.allocated) * progress)
    holes = (pool.reserved - pool.allocated) * (0.96 + 0.03 * wobble(since, 2))
    pool.inactive_split += int((holes - pool.inactive_split) * progress)
    pool.retries += int(max(0, since - 4) / 2)


def oom(node: Node, since: float) -> None:
    """As fragmentation, until large batches fail with gigabytes free."""
    fragmentation(node, since)
    if since > 5:
        _run_out_of_memory(node, since - 5)


def leak(node: Node, since: float) -> None:
    """The service keeps a tensor from each request, and fills GPU 0 in about an hour.

    Its tensors grow by 16 MiB a second.
    """
    pool = node.service.pool
    room, leaked = _POOL_LIMIT - pool.reserved, int(_GROWTH_PER_SECOND * since)
    pool.allocated += min(room, leaked)
    pool.reserved += min(room, leaked)
    if leaked > room:
        _run_out_of_memory(node, (leaked - room) / _GROWTH_PER_SECOND)


def cache_growth(node: Node, since: float) -> None:
    """The allocator's cache on GPU 0 grows while the tensors do not.

    It grows by 16 MiB a second.
    """
    pool = node.service.pool
    pool.reserved = min(_POOL_LIMIT, pool.reserved + int(_GROWTH_PER_SECOND * since))


def _run_out_of_memory(node: Node, since: float) -> None:
    """One request fails every 2 s."""
    failures = 1 + int(since / 2)
    node.service.pool.ooms += failures
    node.service.pool.retries += failures


def hang(node: Node, since: float) -> None:
    """Rank 2 of the training job deadlocks, and the other ranks' GPUs spin at low power.

    The deadlock is in `log_metrics`.
    """
    node.training.hung_gpu = _SICK_RANK
    for index in TRAINING_GPUS:
        node.gpus[index].intensity = 0.04


def starved(node: Node, since: float) -> None:
    """The training job's loader reads from slow storage, and GPUs 1 to 4 wait for it."""
    node.training.step_seconds, node.training.load_seconds = 0.06, 1.4


def straggler(node: Node, since: float) -> None:
    """GPU 3 was left at a low application clock, and the other ranks wait for its rank 2."""
    slowdown = 2.4
    node.training.step_seconds *= slowdown
    for index in TRAINING_GPUS:
        if index == _SICK_RANK:
            node.gpus[index].clock_limit_mhz /= slowdown
            node.gpus[index].throttles.add("applications_clocks")
        else:
            node.gpus[index].intensity /= slowdown


def debug_setting(node: Node, since: float) -> None:
    """The training job was started with CUDA_LAUNCH_BLOCKING=1."""
    node.training.variables["CUDA_LAUNCH_BLOCKING"] = "1"


def bad_sensor(node: Node, since: float) -> None:
    """GPU 5 begins to report an impossible temperature, which is dropped and counted."""
    node.gpus[LLM_GPU].garbled_temperature = since > 3


def old_driver(node: Node, since: float) -> None:
    """An R550 driver lacks the newer calls, so readings come from fallbacks."""
    node.old_driver = True


def driver_mismatch(node: Node, since: float) -> None:
    """The driver's library was upgraded under its kernel module, so NVML cannot start."""
    node.driver_mismatch = True


EXPECTED_ALERTS: dict[Scenario, list[str]] = {
    healthy: [],
    slow_resize: ["StageP99LatencyHigh", "QueueSaturated"],
    rollout: ["StageP99LatencyHigh"],
    large_photos: ["StageP99LatencyHigh"],
    rare_compute: ["StageP99LatencyHigh"],
    rare_wait: ["StageP99LatencyHigh"],
    gc_pauses: ["StageP99LatencyHigh"],
    bursts: ["PipelineP95LatencyHigh"],
    bad_images: ["StageErrorsHigh"],
    swapping: ["HostSwapping"],
    thermal: ["GpuThermalThrottling"],
    power_brake: ["GpuPowerBrake"],
    stuck_clock: ["GpuStuckAtIdleClock"],
    ecc: ["GpuEccUncorrected"],
    worn_memory: ["GpuSramThresholdExceeded", "GpuRepairPending"],
    gpu_lost: ["GpuDown"],
    gpu_missing: ["GpuMissing"],
    xid: ["GpuXidApplication"],
    nvlink: ["GpuNvlinkDegraded"],
    nvswitch: ["NvswitchSxidFatal", "GpuFabricUnhealthy"],
    pcie: ["GpuPcieDegraded"],
    infiniband: ["InfinibandPortDegraded", "InfinibandPortDown"],
    fragmentation: ["GpuMemoryFragmented"],
    oom: ["GpuOutOfMemory"],
    leak: ["GpuMemoryLeak"],
    cache_growth: ["GpuAllocatorCacheGrowing"],
    hang: ["JobHung"],
    starved: ["GpuStarved"],
    straggler: ["JobRankSlow"],
    debug_setting: ["CudaDebugSettingEnabled"],
    bad_sensor: ["GpuSensorFailing"],
    old_driver: [],
    driver_mismatch: ["GpuDriverMismatch"],
}
"""Every scenario, in the order in which they are applied, with the alerts that it should raise."""
SCENARIOS = {scenario.__name__.replace("_", "-"): scenario for scenario in EXPECTED_ALERTS}
FROM_THE_START = {gpu_missing, debug_setting, old_driver, driver_mismatch}
"""These are settled when a process starts, so they do not wait for --fault-after."""


def describe(name: str) -> str:
    return (SCENARIOS[name].__doc__ or "").partition("\n")[0]
