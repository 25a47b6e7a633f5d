"""GPUs that spin without progress, and GPUs that wait for their input."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gpuvitals.catalog import gpu, pipelines, workloads
from gpuvitals.catalog.alerts.job import GPU_JOB_HUNG, GPU_STARVED
from gpuvitals.catalog.labels import DeviceLabels, GpuLabels, MigLabels, PipelineLabels
from gpuvitals.diagnosis import load
from gpuvitals.diagnosis.findings.context import Context, Doubt
from gpuvitals.diagnosis.findings.flow import next_step_from, running
from gpuvitals.diagnosis.history import hang_seconds
from gpuvitals.diagnosis.report import Finding, Verdict
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import last, percent

SUSPECT_SECONDS = 20
"""A GPU that has spun for this long is a warning, and is critical once the alert would fire."""


class _SpinningDevice(NamedTuple):
    labels: GpuLabels | MigLabels
    name: str


def find_hung(context: Context) -> Iterator[Finding]:
    windows = context.minute.latest(SUSPECT_SECONDS), context.long[GPU_JOB_HUNG["busy_ratio"]]
    hung = {
        spinner: window
        for window in windows
        if window.seconds >= SUSPECT_SECONDS
        for spinner in _spinning(context, window)
    }
    if not hung:
        return
    longest = context.long.for_a_hang.latest(hang_seconds(context.config))
    lasting = longest.seconds >= hang_seconds(context.config)
    certain = set(_spinning(context, longest)) if lasting else set()
    for spinner, window in hung.items():
        sure = spinner in certain
        caveat = "" if sure else " But a wait for a checkpoint looks the same: see if it lasts."
        yield context.finding(
            GPU_JOB_HUNG,
            f"{spinner.name} looked fully busy over {last((longest if sure else window).seconds)}, "
            "with little work, no memory traffic and no progress, as in a collective deadlock.",
            GPU_JOB_HUNG.rules[0].next_step + caveat,
            sure=sure,
            **spinner.labels._asdict(),
        )


def doubt(context: Context) -> Doubt | None:
    if context.minute.seconds >= SUSPECT_SECONDS or not context.config.is_on(GPU_JOB_HUNG):
        return None
    spinner = next(_spinning(context, context.minute), None)
    return spinner and Doubt(
        f"{spinner.name} is busy with no memory traffic, but it is too early to call that a hang.",
        too_early=True,
    )


def _spinning(context: Context, window: Window) -> Iterator[_SpinningDevice]:
    """GPUs and MIG instances that look busy and do nothing, with no other explanation."""
    now = context.now

    def under(value: float | None, limit: str) -> bool:
        return value is not None and value < context.config[GPU_JOB_HUNG[limit]]

    busy = context.config[GPU_JOB_HUNG["busy_ratio"]]
    for card in context.answering_gpus():
        power, most = window.mean(gpu.POWER, card), now.value(gpu.POWER_LIMIT, *card)
        if (
            (window.rate(gpu.BUSY, card) or 0) > busy
            and under(power / most if power is not None and most else None, "power_ratio")
            and under(window.mean(gpu.MEMORY_UTILIZATION, card), "memory_traffic_ratio")
            and all(device.uuid != card.uuid for device in _not_hung(context, window))
            and not _is_excused(context, card.uuid)
        ):
            yield _SpinningDevice(card, f"GPU {card.gpu}")
    for instance in map(MigLabels._make, now.family(gpu.MIG_GRAPHICS_ACTIVITY)):
        if (
            (window.mean(gpu.MIG_GRAPHICS_ACTIVITY, instance) or 0) > busy
            and under(window.mean(gpu.MIG_SM_OCCUPANCY, instance), "mig_occupancy_ratio")
            and under(window.mean(gpu.MIG_DRAM_ACTIVITY, instance), "mig_memory_traffic_ratio")
            and all(load.find_mig_instance(now, d) != instance for d in _not_hung(context, window))
            and not _is_excused(context, instance.uuid, instance.gpu_instance)
        ):
            yield _SpinningDevice(
                instance, f"MIG instance {instance.gpu_instance} of GPU {instance.gpu}"
            )


def _is_excused(context: Context, uuid: str, gpu_instance: str = "") -> bool:
    """A process does not say which MIG instance it uses, so a program excuses its whole GPU."""
    if any(rank.host.uuid == uuid for rank in context.stalled_ranks()):
        return True
    users = context.now.rows(workloads.PROCESSES) + context.now.rows(workloads.WORKLOAD_INFO)
    return any(
        labels.get(label)
        and re.fullmatch(context.config.excused(GPU_JOB_HUNG, kind), labels[label])
        for labels, _ in users
        if labels["uuid"] == uuid and labels.get("gpu_instance", gpu_instance) == gpu_instance
        for kind, label in GPU_JOB_HUNG.excuses.items()
    )


def _not_hung(context: Context, window: Window) -> Iterator[DeviceLabels]:
    """The devices of pipelines that move, or that wait for a GPU that is down."""
    info = pipelines.STAGE_GPU_INFO
    devices: dict[PipelineLabels, set[DeviceLabels]] = {}
    for key in context.now.family(info):
        devices.setdefault(info.pick(PipelineLabels, key), set()).add(info.pick(DeviceLabels, key))
    down = {card.uuid for card in {*context.gpus()} - {*context.answering_gpus()}}
    for pipeline, its_devices in devices.items():
        stages = window.under(pipelines.STAGE_ITEMS, pipeline)
        moves = any(window.gained(pipelines.STAGE_ITEMS, stage) for stage in stages)
        if moves or any(device.uuid in down for device in its_devices):
            yield from its_devices


def find_starved(context: Context) -> Iterator[Finding]:
    for verdict in running(context):
        found = dict.fromkeys(
            verdict.starved_gpus,
            (f"idles while {verdict.title} waits for {verdict.bottleneck}", verdict.bottleneck),
        )
        for uuid, (trouble, stage) in (dict(_starved_for_long(context, verdict)) | found).items():
            finding = context.finding(
                GPU_STARVED,
                f"{context.gpu_name(uuid)} {trouble}.",
                next_step_from(verdict) if stage == verdict.bottleneck else "",
                **verdict.key._asdict(),
                uuid=uuid,
            )
            yield replace(finding, job=verdict.job)


def _starved_for_long(
    context: Context, verdict: Verdict
) -> Iterator[tuple[str, tuple[str, str | None]]]:
    """The rule's test, which also finds what the verdict on a few seconds misses."""
    now, config, limit = context.now, context.config, GPU_STARVED["busy_ratio"]
    if not any(stage.gpus for stage in verdict.stages):
        return
    window = context.long[limit]
    first_stage = (*verdict.key, verdict.stages[0].stage)
    age = window.since_first(pipelines.STAGE_ITEMS, first_stage).seconds
    if age < min(limit.seconds, config.wait_seconds(GPU_STARVED)):  # Start-up is mostly loading.
        return

    waits = config[GPU_STARVED["input_wait_ratio"]]
    stages = load.measure_stages(context.minute, verdict.key, config)
    on_gpu = {stage.name for stage in stages if stage.devices}
    feeders = []
    for stage in stages:
        after_gpu = any(queue.producer in on_gpu for queue in stage.inputs)
        if stage.devices or after_gpu or not stage.workers:
            continue
        share = (window.rate(pipelines.STAGE_BUSY, stage.labels) or 0) / stage.workers
        feeds = any(queue.consumer for queue in stage.outputs)
        if window.increase(pipelines.STAGE_ITEMS, stage.labels) and (
            (stage.role == "loader" and share > waits)
            or (feeds and share > config[GPU_STARVED["saturation_ratio"]])
        ):
            feeders.append(stage)
    if not feeders:
        return

    loader = next((stage for stage in feeders if stage.role == "loader"), None)
    feeder = loader or feeders[0]
    for stage in stages:
        blocked = (window.rate(pipelines.QUEUE_GET_BLOCKED, each.labels) for each in stage.inputs)
        if not loader and not any((share or 0) > waits for share in blocked):
            continue
        for device in stage.devices:
            if instance := load.find_mig_instance(now, device):
                busy = window.mean(gpu.MIG_GRAPHICS_ACTIVITY, instance)
            else:
                busy = window.rate(gpu.BUSY, load.find_gpu(now, device.uuid) or ())
            if busy is not None and busy < config[limit]:
                trouble = (
                    f"was busy only {percent(busy)} of {last(window.seconds)}, while "
                    f"{verdict.title} waited for {feeder.name}"
                )
                yield device.uuid, (trouble, feeder.name)
