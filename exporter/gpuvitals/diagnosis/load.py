"""Measures how hard each part of a pipeline worked over a window. It judges nothing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuvitals.catalog import gpu, host, pipelines
from gpuvitals.diagnosis import thresholds
from gpuvitals.diagnosis.report import Split
from gpuvitals.diagnosis.window import Window
from gpuvitals.snapshot import Labels

FAULTY_SLOWDOWNS = ("hw_thermal", "sw_thermal", "hw_power_brake", "hw_slowdown")
SLOWDOWNS = (*FAULTY_SLOWDOWNS, "sw_power_cap")
"""The throttle reasons that cost a busy GPU speed, the gravest first."""

METRICS = (
    *(pipelines.PIPELINE_PROCESSES, pipelines.STAGE_INFO, pipelines.STAGE_GPU_INFO),
    pipelines.PIPELINE_UNABLE_TO_REPORT,
    *(pipelines.STAGE_ITEMS, pipelines.STAGE_WORKERS, pipelines.STAGE_IN_FLIGHT),
    *(pipelines.STAGE_OLDEST_IN_FLIGHT, pipelines.STAGE_BUSY, pipelines.STAGE_CPU),
    *(pipelines.STAGE_CORE_WAIT, pipelines.STAGE_OFF_CPU),
    *(pipelines.QUEUE_INFO, pipelines.QUEUE_DEPTH, pipelines.QUEUE_CAPACITY),
    *(pipelines.QUEUE_PUT_BLOCKED, pipelines.QUEUE_GET_BLOCKED),
    *(pipelines.PROGRAM_PROCESSES, pipelines.PROGRAM_CORES, pipelines.PROGRAM_CPU),
    *(pipelines.PROGRAM_CPU_THROTTLED, pipelines.PROGRAM_GIL_WAIT),
    *(gpu.UP, gpu.UTILIZATION, gpu.THROTTLED_SECONDS, gpu.CLOCK, gpu.CLOCK_MAX),
    *(gpu.MIG_INFO, gpu.MIG_GRAPHICS_ACTIVITY),
    *(host.CPUS, host.CPU_BUSY, host.SWAPPED_IN),
)
"""All that a verdict reads."""


@dataclass(frozen=True, kw_only=True, slots=True)
class QueueLoad:
    name: str
    producer: str
    consumer: str
    depth: float | None
    capacity: float | None
    full: bool
    growing: bool
    put_blocked: float
    """Threads blocked in put, on average."""
    get_blocked: float


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class StageLoad:
    name: str
    labels: Labels
    role: str
    programs: tuple[str, ...]
    workers: float | None
    busy: float
    """Workers at work, on average. Waiting on a queue is not work, even inside `time()`."""
    items: float
    split: Split | None
    inputs: Sequence[QueueLoad]
    outputs: Sequence[QueueLoad]
    devices: tuple[Labels, ...]
    """The UUID and the MIG UUID of each GPU that it uses."""

    @property
    def saturation(self) -> float:
        """0 if its workers are unknown, as for asyncio tasks that declare no limit."""
        return min(self.busy / self.workers, 1.0) if self.workers else 0.0

    @property
    def running(self) -> float:
        """Workers on a CPU or waiting for one, on average."""
        return self.busy * (1 - self.split.off_cpu) if self.split else 0.0

    @property
    def backlog(self) -> QueueLoad | None:
        return next((queue for queue in self.inputs if queue.full or queue.growing), None)

    @property
    def held_back(self) -> bool:
        return any(queue.full for queue in self.outputs)


class ProgramLoad(NamedTuple):
    processes: float
    cores: float | None
    cpu: float | None
    """Cores in use, on average."""
    throttled: float
    gil_taken: float


class GpuLoad(NamedTuple):
    name: str
    uuid: str
    utilization: float | None
    slowdowns: dict[str, float]
    """The reasons that held for long enough to matter, and their shares, the gravest first."""
    clock: str
    """The SM clock against its maximum, or nothing."""

    @property
    def faults(self) -> list[str]:
        return [reason for reason in self.slowdowns if reason in FAULTY_SLOWDOWNS]


def measure_stages(window: Window, pipeline: Labels) -> list[StageLoad]:
    inputs, outputs = defaultdict(list), defaultdict(list)
    for queue in measure_queues(window, pipeline):
        inputs[queue.consumer].append(queue)
        outputs[queue.producer].append(queue)
    names = dict.fromkeys(name for name, *_ in window.under(pipelines.STAGE_INFO, pipeline))
    return [_measure_stage(window, (*pipeline, n), inputs[n], outputs[n]) for n in names]


def measure_queues(window: Window, pipeline: Labels) -> list[QueueLoad]:
    queues = {}
    for name, producer, consumer, _ in window.under(pipelines.QUEUE_INFO, pipeline):
        labels = (*pipeline, name)
        depths = window.values(pipelines.QUEUE_DEPTH, labels)
        capacity = window.last(pipelines.QUEUE_CAPACITY, labels)
        put_blocked = window.rate(pipelines.QUEUE_PUT_BLOCKED, labels) or 0.0
        depth = sum(depths) / len(depths) if depths else None
        queues[name] = QueueLoad(
            name=name,
            producer=producer,
            consumer=consumer,
            depth=depth,
            capacity=capacity,
            full=put_blocked >= 0.25 or bool(depth and capacity and depth >= 0.8 * capacity),
            growing=len(depths) > 2 and depths[0] < depths[len(depths) // 2] < depths[-1] - 1,
            put_blocked=put_blocked,
            get_blocked=window.rate(pipelines.QUEUE_GET_BLOCKED, labels) or 0.0,
        )
    return list(queues.values())


def _measure_stage(
    window: Window, labels: Labels, inputs: Sequence[QueueLoad], outputs: Sequence[QueueLoad]
) -> StageLoad:
    infos = window.under(pipelines.STAGE_INFO, labels)
    role = next((role for _, role in infos if role != "work"), "work")
    # The median is blind to the moments in which workers start and end.
    counts = sorted(filter(None, window.values(pipelines.STAGE_WORKERS, labels)))
    workers = counts[len(counts) // 2] if counts else None

    wall = window.rate(pipelines.STAGE_BUSY, labels) or 0.0
    blocked = sum(queue.put_blocked for queue in outputs)
    if role != "loader":  # whose whole work is to wait
        blocked += sum(queue.get_blocked for queue in inputs)
    # If the two add up to more than there are workers, the wait was inside the timed block.
    busy = max(0.0, min(wall, workers - blocked)) if workers else wall

    return StageLoad(
        name=labels[-1],
        labels=labels,
        role=role,
        programs=tuple(sorted({program for program, _ in infos})),
        workers=workers,
        busy=busy,
        items=window.increase(pipelines.STAGE_ITEMS, labels) or 0.0,
        split=_split(window, labels),
        inputs=inputs,
        outputs=outputs,
        devices=tuple(window.under(pipelines.STAGE_GPU_INFO, labels)),
    )


def _split(window: Window, stage: Labels) -> Split | None:
    counters = (pipelines.STAGE_CPU, pipelines.STAGE_CORE_WAIT, pipelines.STAGE_OFF_CPU)
    parts = [window.increase(counter, stage) or 0.0 for counter in counters]
    total = sum(parts)
    # Blocks that await have no split, and the few that did not await cannot speak for them.
    if not total or total < 0.25 * (window.increase(pipelines.STAGE_BUSY, stage) or 0.0):
        return None
    return Split(*(part / total for part in parts))


def measure_program(window: Window, stage: StageLoad) -> ProgramLoad:
    """The program that runs the stage; of several, the one that uses the most CPU."""
    keys = [(stage.labels[0], program) for program in stage.programs]
    key = max(keys, key=lambda key: window.rate(pipelines.PROGRAM_CPU, key) or 0.0)
    return ProgramLoad(
        processes=max([1.0, *window.values(pipelines.PROGRAM_PROCESSES, key)]),
        cores=window.last(pipelines.PROGRAM_CORES, key),
        cpu=window.rate(pipelines.PROGRAM_CPU, key),
        throttled=window.rate(pipelines.PROGRAM_CPU_THROTTLED, key) or 0.0,
        gil_taken=window.last(pipelines.PROGRAM_GIL_WAIT, key) or 0.0,
    )


def measure_gpus(window: Window, stage: StageLoad) -> list[GpuLoad]:
    if not stage.devices:
        return []
    indexes = {uuid: index for index, uuid in window.now.family(gpu.UP) if uuid}
    return [
        _measure_gpu(window, (indexes[uuid], uuid), mig_uuid)
        if uuid in indexes
        else GpuLoad(uuid or mig_uuid, uuid, None, {}, "")
        for uuid, mig_uuid in stage.devices
    ]


def _measure_gpu(window: Window, labels: Labels, mig_uuid: str) -> GpuLoad:
    name = f"GPU {labels[0]}"
    utilization = window.mean(gpu.UTILIZATION, labels)
    for instance, _, _, uuid in window.under(gpu.MIG_INFO, labels):
        if uuid == mig_uuid:
            name += f" (MIG instance {instance})"
            utilization = window.mean(gpu.MIG_GRAPHICS_ACTIVITY, (*labels, instance))
    return GpuLoad(
        name, labels[1], utilization, throttled_shares(window, labels), sm_clock(window, labels)
    )


def throttled_shares(window: Window, labels: Labels) -> dict[str, float]:
    rates = {reason: window.rate(gpu.THROTTLED_SECONDS, (*labels, reason)) for reason in SLOWDOWNS}
    return {
        reason: min(rate, 1.0)
        for reason, rate in rates.items()
        if rate and rate > thresholds.THROTTLED_SHARE
    }


def sm_clock(window: Window, labels: Labels) -> str:
    clock = window.now.value(gpu.CLOCK, *labels, "sm")
    highest = window.now.value(gpu.CLOCK_MAX, *labels, "sm")
    return f"{clock / 1e6:.0f} of {highest / 1e6:.0f} MHz" if clock and highest else ""


def idle_host_cores(window: Window) -> float | None:
    cpus, busy = window.last(host.CPUS), window.rate(host.CPU_BUSY)
    return None if cpus is None or busy is None else max(0.0, cpus - busy)


def swapping(window: Window) -> float | None:
    """Bytes a second that come back from swap, if that is enough to stall a program."""
    rate = window.rate(host.SWAPPED_IN)
    return rate if rate and rate > thresholds.SWAP_BYTES_PER_SECOND else None
