"""The simulated node at one moment: eight H100s, and the jobs that use them.

The NVML worker and the demo's jobs are separate processes. Each computes this state from the same
script and the same clock, so they agree without exchanging messages.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

MIB, GIB = 1 << 20, 1 << 30
MEMORY_TOTAL, MEMORY_RESERVED = 81559 * MIB, 479 * MIB
MEMORY_USABLE = MEMORY_TOTAL - MEMORY_RESERVED
CUDA_CONTEXT = 620 * MIB
MAX_CLOCK_MHZ, MIN_CLOCK_MHZ = 1980, 345
POWER_LIMIT_WATTS = 700
MAX_OPERATING_CELSIUS = 87
NVLINKS = 18
NVSWITCH_ADDRESS = "0000:a5:00.0"
NETWORK_PORTS = 4

SERVICE_GPU, TRAINING_GPUS, LLM_GPU, MIG_GPU, IDLE_GPU = 0, range(1, 5), 5, 6, 7
GPU_COUNT = 8


def uuid_of(index: int) -> str:
    return f"GPU-51d0de00-0000-4000-8000-{index:012x}"


def pci_address_of(index: int) -> str:
    return f"0000:{0x18 + 0x10 * index:02x}:00.0"


def wobble(now: float, seed: int) -> float:
    """Smooth, irregular movement between -1 and 1, the same in every process."""
    waves = ((0.5, 97.0), (0.3, 23.0), (0.2, 5.3))
    return sum(
        height * math.sin(math.tau * now / (period + seed % 7) + 2.4 * seed)
        for height, period in waves
    )


class Program(NamedTuple):
    """Something that runs on the node's GPUs, as a Slurm job."""

    name: str
    slurm_job: int


SERVICE = Program("thumbnail_service.py", 4101)
TRAINING = Program("train.py", 4102)
LLM = Program("llm_server.py", 4103)
EMBEDDER = Program("embed.py", 4104)
TRANSCRIBER = Program("transcribe.py", 4105)
NOTEBOOK = Program("ipykernel_launcher", 4106)
TRANSCODER = Program("ffmpeg", 4107)


def pid_of(program: Program, gpu: int) -> int:
    return program.slurm_job * 10 + gpu


@dataclass
class Tenant:
    """One process on one GPU."""

    program: Program
    memory: int
    busy: float = 0.0
    """Share of the time in which its kernels run."""
    gpu_instance: int | None = None


class RaisedXid(NamedTuple):
    gpu: int
    code: int


@dataclass
class DemoGpu:
    index: int
    now: float
    tenants: list[Tenant] = field(default_factory=list)
    intensity: float = 0.8
    """How much of the chip a running kernel keeps at work."""
    video: float = 0.0
    clock_limit_mhz: float = MAX_CLOCK_MHZ
    throttles: set[str] = field(default_factory=set)
    overheating: float = 0.0
    """From 0, cooled as designed, to 1, at the temperature of hardware slowdown."""
    garbled_temperature: bool = False
    failed_to_start: bool = False
    sram_worn: bool = False
    repair_pending: bool = False
    fabric_unhealthy: bool = False
    lost: bool = False
    corrected_errors: int = 0
    uncorrected_errors: int = 0
    pcie_width: int = 16
    pcie_replays: int = 0
    nvlinks_up: int = NVLINKS
    nvlink_errors: int = 0
    """The errors are all on the last link."""

    @property
    def mig(self) -> bool:
        return self.index == MIG_GPU

    @property
    def busy(self) -> float:
        return min(1.0, sum(tenant.busy for tenant in self.tenants))

    @property
    def sm_activity(self) -> float:
        return min(1.0, self.busy * self.intensity * self._about(1, 0.03))

    @property
    def dram_activity(self) -> float:
        # A kernel that only spins, as a collective does while it waits, touches no memory.
        return max(0.0, self.busy * (self.intensity - 0.1) * self._pace * self._about(2, 0.1) * 0.6)

    @property
    def tensor_activity(self) -> float:
        return max(0.0, self.busy * (self.intensity - 0.1) * self._about(3, 0.06) * 0.7)

    @property
    def nvlink_bytes_per_second(self) -> float:
        """On each link. Only the training job exchanges gradients."""
        return 9e9 * self.dram_activity if self.index in TRAINING_GPUS else 0.0

    @property
    def memory_used(self) -> int:
        return sum(tenant.memory for tenant in self.tenants)

    @property
    def clock_mhz(self) -> int:
        return round(self.clock_limit_mhz / 15) * 15 if self.busy else MIN_CLOCK_MHZ

    @property
    def watts(self) -> float:
        if "sw_power_cap" in self.throttles:
            return POWER_LIMIT_WATTS * 0.993 * self._about(4, 0.005)
        working = 600 * self.sm_activity * self._pace + 30 * self.busy + 40 * self.video
        return min(POWER_LIMIT_WATTS, (72 + working) * self._about(4, 0.02))

    @property
    def celsius(self) -> float:
        cooled = 29 + self.index % 3 + 0.052 * self.watts + wobble(self.now / 3, self.index)
        return cooled + (MAX_OPERATING_CELSIUS + 2 - cooled) * self.overheating

    @property
    def _pace(self) -> float:
        return self.clock_mhz / MAX_CLOCK_MHZ

    def _about(self, signal: int, spread: float) -> float:
        return 1 + spread * wobble(self.now, 10 * self.index + signal)


@dataclass
class DemoPool:
    """A caching allocator, as PyTorch has."""

    allocated: int
    reserved: int
    inactive_split: int
    retries: int = 0
    ooms: int = 0

    @property
    def driver_free(self) -> int:
        return MEMORY_USABLE - CUDA_CONTEXT - self.reserved


@dataclass
class Service:
    """The thumbnail service. Its decoding, resizing and compressing are real."""

    pool: DemoPool
    arrivals_per_second: float
    infer_seconds: float = 0.065
    """The time of one inference at the full clock speed."""
    resize_seconds: float | None = None
    """How long the default variant's resize stays on the CPU, if it has gone slow."""
    paging_seconds: float | None = None
    """How long each decode waits for its memory to come back from swap."""
    canary_share: float = 0.0
    corrupt_share: float = 0.0
    rare: set[str] = field(default_factory=set)
    """What happens to one photograph in twelve: `large`, `compute`, `wait` or `gc`."""
    bursts: int = 0
    """How many albums have been uploaded so far, each all at once."""


@dataclass
class Training:
    pool: DemoPool
    load_seconds: float = 0.008
    step_seconds: float = 0.24
    hung_gpu: int | None = None
    """That of the rank which has deadlocked. The others wait for it, and their GPUs spin."""
    variables: dict[str, str] = field(default_factory=dict)
    """The job's environment variables."""


@dataclass
class DemoPort:
    """An InfiniBand port."""

    active: bool = True
    link_downs: int = 0
    symbol_errors: int = 0


@dataclass
class Node:
    gpus: list[DemoGpu]
    service: Service
    training: Training
    xids: list[RaisedXid] = field(default_factory=list)
    """All that have been raised so far."""
    kernel_log: list[str] = field(default_factory=list)
    """The messages so far that NVML has no event for."""
    ports: list[DemoPort] = field(
        default_factory=lambda: [DemoPort() for _ in range(NETWORK_PORTS)]
    )
    swapped_bytes: int = 0
    old_driver: bool = False
    driver_mismatch: bool = False

    @property
    def driver_version(self) -> str:
        return "550.90.07" if self.old_driver else "590.48.01"

    @property
    def infer_seconds(self) -> float:
        return self.service.infer_seconds * MAX_CLOCK_MHZ / self.gpus[SERVICE_GPU].clock_limit_mhz

    def place_jobs(self) -> None:
        """Put the two pipelines on their GPUs, as busy as their pace makes them."""
        service, training = self.service, self.training
        arrivals = service.arrivals_per_second * (1 - service.corrupt_share)
        default = arrivals * (1 - service.canary_share)
        for seconds in filter(None, (service.resize_seconds, service.paging_seconds)):
            default = min(default, 1 / seconds)
        busy = min(1.0, (default + arrivals * service.canary_share) * self.infer_seconds)
        memory = CUDA_CONTEXT + service.pool.reserved
        self.gpus[SERVICE_GPU].tenants.append(Tenant(SERVICE, memory, busy))

        stepping = training.step_seconds / (training.step_seconds + training.load_seconds)
        memory = CUDA_CONTEXT + training.pool.reserved
        for index in TRAINING_GPUS:
            busy = stepping if training.hung_gpu is None else float(index != training.hung_gpu)
            self.gpus[index].tenants.append(Tenant(TRAINING, memory, busy))


def healthy_node(now: float) -> Node:
    """A busy, healthy node. Its full memory and its power cap look alarming, but are normal."""
    gpus = [DemoGpu(index, now) for index in range(GPU_COUNT)]
    llm = gpus[LLM_GPU]
    llm.tenants = [
        Tenant(LLM, 75 * GIB, 0.93 + 0.03 * wobble(now, 2)),
        Tenant(TRANSCODER, 1100 * MIB, 0.04),
    ]
    llm.video = 0.22 + 0.08 * wobble(now, 1)
    llm.intensity, llm.clock_limit_mhz = 0.95, 1785 + 60 * wobble(now, 3)
    llm.throttles.add("sw_power_cap")
    llm.corrected_errors = 2

    gpus[MIG_GPU].tenants = [
        Tenant(EMBEDDER, 11 * GIB, 0.3 + 0.1 * wobble(now, 4), gpu_instance=1),
        Tenant(TRANSCRIBER, 23 * GIB, 0.2 + 0.15 * wobble(now, 5), gpu_instance=2),
    ]
    gpus[IDLE_GPU].tenants = [Tenant(NOTEBOOK, 14 * GIB)]

    batch = round(24 * MIB * wobble(4 * now, 6))
    return Node(
        gpus,
        Service(
            DemoPool(
                allocated=17 * GIB + batch, reserved=20 * GIB, inactive_split=700 * MIB - batch
            ),
            arrivals_per_second=8 + wobble(now, 7),
        ),
        Training(DemoPool(allocated=52 * GIB + batch, reserved=58 * GIB, inactive_split=900 * MIB)),
    )
