"""Measures how hard each part of a pipeline worked over a window. It judges nothing."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuvitals.catalog import gpu, host, pipelines
from gpuvitals.catalog.alerts import throttling
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.catalog.alerts.node import HOST_SWAPPING
from gpuvitals.catalog.alerts.pipeline import QUEUE_SATURATED
from gpuvitals.catalog.labels import (
    DeviceLabels,
    GpuLabels,
    MigLabels,
    PipelineLabels,
    ProgramLabels,
    QueueLabels,
    StageLabels,
)
from gpuvitals.diagnosis import clocks
from gpuvitals.diagnosis.report import LoaderView, Split
from gpuvitals.diagnosis.window import Window
from gpuvitals.snapshot import Labels, Snapshot

FAULTY_SLOWDOWNS = {
    "hw_thermal": throttling.GPU_THERMAL_THROTTLING,
    "sw_thermal": throttling.GPU_THERMAL_THROTTLING,
    "hw_power_brake": throttling.GPU_POWER_BRAKE,
    "hw_slowdown": throttling.GPU_HARDWARE_SLOWDOWN,
}
SLOWDOWNS = (*FAULTY_SLOWDOWNS, "sw_power_cap")
"""The throttle reasons that cost a busy GPU speed, the gravest first."""
OUTER_ROLES = ("task", "handler")
"""Such a stage is all that its workers do, and other stages run inside it."""
_POWER_CAPPED_RATIO = 0.1
"""Power capping has no alert, since it is normal. From this share of the time it is mentioned."""


@dataclass(frozen=True, kw_only=True, slots=True)
class QueueLoad:
    name: str
    labels: QueueLabels
    producer: str
    consumer: str
    watched: bool
    """Other nodes may take from it too."""
    depth: float | None
    capacity: float | None
    full: bool
    growing: bool
    growth: float
    """Items a second."""
    never_empty: bool
    deepest: float
    put_blocked: float
    """Threads blocked in put, on average."""
    get_blocked: float


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class StageLoad:
    name: str
    labels: StageLabels
    role: str
    programs: tuple[str, ...]
    workers: float | None
    busy: float
    """Workers at work, on average. Waiting on a queue is not work, even inside `time()`."""
    items: float
    split: Split | None
    inputs: Sequence[QueueLoad]
    outputs: Sequence[QueueLoad]
    devices: tuple[DeviceLabels, ...]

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
        # A pool is often given all its tasks at once, and then its backlog only shrinks.
        pool = self.role in OUTER_ROLES
        waiting = (q for q in self.inputs if q.full or q.growing or (pool and q.never_empty))
        return next(waiting, None)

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
    cold: bool = False

    @property
    def faults(self) -> list[str]:
        return [reason for reason in self.slowdowns if reason in FAULTY_SLOWDOWNS]


def measure_stages(
    window: Window, pipeline: PipelineLabels, config: AlertConfig
) -> list[StageLoad]:
    inputs, outputs = defaultdict(list), defaultdict(list)
    for queue in measure_queues(window, pipeline, config):
        inputs[queue.consumer].append(queue)
        outputs[queue.producer].append(queue)
    info = pipelines.STAGE_INFO
    stages = dict.fromkeys(info.pick(StageLabels, key) for key in window.under(info, pipeline))
    return [
        _measure_stage(window, each, inputs[each.stage], outputs[each.stage]) for each in stages
    ]


def measure_queues(
    window: Window, pipeline: PipelineLabels, config: AlertConfig
) -> list[QueueLoad]:
    queues = {}
    info, full_ratio = pipelines.QUEUE_INFO, config[QUEUE_SATURATED["full_ratio"]]
    for key in window.under(info, pipeline):
        labels = info.pick(QueueLabels, key)
        depths = window.values(pipelines.QUEUE_DEPTH, labels)
        capacity = window.last(pipelines.QUEUE_CAPACITY, labels)
        put_blocked = window.rate(pipelines.QUEUE_PUT_BLOCKED, labels) or 0.0
        depth = sum(depths) / len(depths) if depths else None
        queues[labels] = QueueLoad(
            name=labels.queue,
            labels=labels,
            producer=info.label("producer", key),
            consumer=info.label("consumer", key),
            watched=info.label("scope", key) == "watched",
            depth=depth,
            capacity=capacity,
            full=put_blocked >= 0.25 or bool(depth and capacity and depth > full_ratio * capacity),
            growing=len(depths) > 2 and depths[0] < depths[len(depths) // 2] < depths[-1] - 1,
            growth=(depths[-1] - depths[0]) / window.seconds if len(depths) > 1 else 0.0,
            deepest=max(depths, default=0),
            never_empty=min(depths, default=0) > 0,
            put_blocked=put_blocked,
            get_blocked=window.rate(pipelines.QUEUE_GET_BLOCKED, labels) or 0.0,
        )
    return list(queues.values())


def _measure_stage(
    window: Window, labels: StageLabels, inputs: Sequence[QueueLoad], outputs: Sequence[QueueLoad]
) -> StageLoad:
    info, gpu_info = pipelines.STAGE_INFO, pipelines.STAGE_GPU_INFO
    keys = window.under(info, labels)
    role = next((role for key in keys if (role := info.label("role", key)) != "work"), "work")
    # The median ignores the moments in which workers start and end.
    counts = sorted(filter(None, window.values(pipelines.STAGE_WORKERS, labels)))
    workers = counts[len(counts) // 2] if counts else None

    wall = window.rate(pipelines.STAGE_BUSY, labels) or 0.0
    blocked = sum(queue.put_blocked for queue in outputs)
    if role != "loader":  # A loader's time is all spent waiting for its input.
        blocked += sum(queue.get_blocked for queue in inputs)
    # If the two add up to more than there are workers, the wait was inside the timed block.
    busy = max(0.0, min(wall, workers - blocked)) if workers else wall

    return StageLoad(
        name=labels.stage,
        labels=labels,
        role=role,
        programs=tuple(sorted({info.label("program", key) for key in keys})),
        workers=workers,
        busy=busy,
        items=window.increase(pipelines.STAGE_ITEMS, labels) or 0.0,
        split=_split(window, labels),
        inputs=inputs,
        outputs=outputs,
        devices=tuple(gpu_info.pick(DeviceLabels, key) for key in window.under(gpu_info, labels)),
    )


def _split(window: Window, stage: Labels) -> Split | None:
    counters = (pipelines.STAGE_CPU, pipelines.STAGE_CORE_WAIT, pipelines.STAGE_OFF_CPU)
    parts = [window.increase(counter, stage) or 0.0 for counter in counters]
    total = sum(parts)
    # Blocks that await have no split, and a few that did not await are no fair sample.
    if not total or total < 0.25 * (window.increase(pipelines.STAGE_BUSY, stage) or 0.0):
        return None
    return Split(*(part / total for part in parts))


def measure_program(window: Window, stage: StageLoad) -> ProgramLoad:
    """The program that runs the stage; of several, the one that uses the most CPU."""
    keys = [ProgramLabels(stage.labels.owner, program) for program in stage.programs]
    key = max(keys, key=lambda key: window.rate(pipelines.PROGRAM_CPU, key) or 0.0)
    return ProgramLoad(
        processes=max([1.0, *window.values(pipelines.PROGRAM_PROCESSES, key)]),
        cores=window.last(pipelines.PROGRAM_CORES, key),
        cpu=window.rate(pipelines.PROGRAM_CPU, key),
        throttled=window.rate(pipelines.PROGRAM_CPU_THROTTLED, key) or 0.0,
        gil_taken=window.last(pipelines.PROGRAM_GIL_WAIT, key) or 0.0,
    )


def loops(stages: Sequence[StageLoad]) -> float:
    """How many threads or ranks run a loop over a loader."""
    return max((stage.workers or 1 for stage in stages if stage.role == "loader"), default=1)


def measure_loaders(window: Window, pipeline: Labels, loops: float) -> list[LoaderView]:
    """`loops` is how many threads or ranks read them. The figures are those of one."""
    keys = window.under(pipelines.LOADER_BATCHES, pipeline)
    trains = {key: window.last(pipelines.LOADER_TRAINS, key) for key in keys}
    views = []
    for key in keys:
        number, length = (
            pipelines.LOADER_BATCHES.label("loader", key),
            window.last(pipelines.LOADER_LENGTH, key),
        )
        purpose = None
        if any(trains.values()):
            purpose = "training" if trains[key] else "validation"
        waited, first, stepped = (
            window.gained(metric, key) / loops / window.seconds if window.seconds else 0.0
            for metric in (
                pipelines.LOADER_WAIT,
                pipelines.LOADER_FIRST_WAIT,
                pipelines.LOADER_STEP,
            )
        )
        views.append(
            LoaderView(
                number=int(number) if number.isascii() and number.isdecimal() else 0,
                purpose=purpose,
                batches=None if length is None else round(length),
                workers=round((window.last(pipelines.LOADER_WORKERS, key) or 0) / loops),
                batches_per_second=(window.rate(pipelines.LOADER_BATCHES, key) or 0.0) / loops,
                waited=min(waited, 1.0),
                waited_for_first=min(first, 1.0),
                stepped=min(stepped, 1.0),
            )
        )
    return views


def measure_gpus(window: Window, stage: StageLoad, config: AlertConfig) -> list[GpuLoad]:
    return [measure_gpu(window, device, config) for device in stage.devices]


def measure_gpu(window: Window, device: DeviceLabels, config: AlertConfig) -> GpuLoad:
    card = find_gpu(window.now, device.uuid)
    if card is None:
        return GpuLoad(device.uuid or device.mig_uuid, device.uuid, None, {}, "")
    name, utilization = f"GPU {card.gpu}", window.mean(gpu.UTILIZATION, card)
    if instance := find_mig_instance(window.now, device):
        name += f" (MIG instance {instance.gpu_instance})"
        utilization = window.mean(gpu.MIG_GRAPHICS_ACTIVITY, instance)
    slowdowns = _throttled_shares(window, card, config)
    clock, cold = clocks.sm_clock(window.now, card), clocks.is_cold(window, card, config)
    return GpuLoad(name, card.uuid, utilization, slowdowns, clock, cold)


def find_gpu(now: Snapshot, uuid: str) -> GpuLabels | None:
    cards = map(GpuLabels._make, now.family(gpu.UP))
    return next((card for card in cards if uuid and card.uuid == uuid), None)


def find_mig_instance(now: Snapshot, device: DeviceLabels) -> MigLabels | None:
    info = gpu.MIG_INFO
    keys = (key for key in now.family(info) if info.pick(DeviceLabels, key) == device)
    return next((info.pick(MigLabels, key) for key in keys), None) if device.mig_uuid else None


def _throttled_shares(window: Window, card: GpuLabels, config: AlertConfig) -> dict[str, float]:
    shares = {}
    for reason in SLOWDOWNS:
        alert = FAULTY_SLOWDOWNS.get(reason)
        limit = config[alert["throttled_ratio"]] if alert else _POWER_CAPPED_RATIO
        share = min(window.rate(gpu.THROTTLED_SECONDS, (*card, reason)) or 0.0, 1.0)
        if share > limit and not (
            reason == "sw_thermal" and clocks.holds_its_target(window, card, config)
        ):
            shares[reason] = share
    return shares


def idle_host_cores(window: Window) -> float | None:
    cpus, busy = window.last(host.CPUS), window.rate(host.CPU_BUSY)
    return None if cpus is None or busy is None else max(0.0, cpus - busy)


def idle_cores(window: Window, program: ProgramLoad, used: float) -> float:
    """Those that the program could have besides. Infinite if nothing is known of them."""
    host_idle = idle_host_cores(window)
    allowed = math.inf if program.cores is None else program.cores - used
    return max(min(allowed, math.inf if host_idle is None else host_idle), 0.0)


def swapping(window: Window, config: AlertConfig) -> float | None:
    """Bytes a second that come back from swap, if that is enough to stall a program."""
    rate = window.rate(host.SWAPPED_IN)
    return rate if rate and rate > config[HOST_SWAPPING["bytes_per_second"]] else None
