"""The driver, its library, and the CUDA settings that programs run with."""

from collections.abc import Iterator

from gpuvitals.catalog import allocators, driver, exporter, gpu, host, pipelines, reasons
from gpuvitals.catalog.alerts.faults import GPU_DRIVER_UNAVAILABLE
from gpuvitals.catalog.alerts.job import CUDA_DEBUG_SETTING_ENABLED
from gpuvitals.catalog.alerts.node import GPU_DRIVER_MISMATCH, GPU_DRIVER_SLOW
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.diagnosis.findings.context import Context
from gpuvitals.diagnosis.report import Finding
from gpuvitals.diagnosis.words import count, duration, last
from gpuvitals.snapshot import Snapshot


def nvml_error(now: Snapshot) -> str | None:
    return next((labels["reason"] for labels, on in now.rows(driver.NVML_ERROR) if on), None)


def may_be_starting(now: Snapshot) -> bool:
    reason = nvml_error(now)
    return reason == reasons.INITIALIZING or (reason == reasons.HUNG and not now.family(gpu.UP))


def find_broken(context: Context) -> Iterator[Finding]:
    now = context.now
    if now.value(driver.NVML_RELEASED):
        return
    reason = nvml_error(now)
    if reason:
        yield from _unavailable(context, reason)
    if now.value(host.DRIVER_MISMATCH) or reason == "version_mismatch":
        versions = ""
        for labels, _ in now.rows(host.DRIVER_INFO):
            if all(labels.values()):
                versions = f" ({labels['module_version']} and {labels['library_version']})"
        yield context.finding(
            GPU_DRIVER_MISMATCH,
            f"The kernel module and the library differ in version{versions}, so new CUDA "
            "programs will fail.",
        )
    if now.value(driver.NVML_UP):
        yield from _slow(context)


def _unavailable(context: Context, reason: str) -> Iterator[Finding]:
    """A driver that may be starting is a finding only once the alert would fire.

    So is one of the exporter's own failures, such as `no_permission`. Those say nothing about the
    driver, so they are only a warning, and they make the checks `unknown`.
    """
    now = context.now
    on_the_bus = now.value(host.EXPECTED_GPUS)
    has_gpus = bool(on_the_bus or now.family(gpu.UP))
    # Where the bus cannot be read, an installed driver is the only sign that there is a GPU.
    if not has_gpus and (on_the_bus is not None or reason == reasons.LIBRARY_NOT_FOUND):
        return
    sure = has_gpus and reason not in (reasons.INITIALIZING, *reasons.OUR_OWN)
    # Without persistence mode, a healthy driver takes seconds to start each GPU.
    if (not sure or may_be_starting(now)) and not context.has_outlasted_wait(
        GPU_DRIVER_UNAVAILABLE, ""
    ):
        return
    cure = _cure(reason)
    if now.value(host.NOUVEAU_LOADED):
        cure = "nouveau is loaded: blacklist it, rebuild the initramfs and reboot."
    summary = f"No GPU can be read ({reason})."
    first = GpuLabels._make(next(iter(now.family(driver.NVML_STALLED_FIRST)), ("", "")))
    if first.gpu:
        summary += f" GPU {first.gpu} stalled first, and then the whole driver."
    yield context.finding(
        GPU_DRIVER_UNAVAILABLE, summary, cure, sure=sure, reason=reason, **first._asdict()
    )


def _slow(context: Context) -> Iterator[Finding]:
    now, limit = context.now, GPU_DRIVER_SLOW["call_seconds"]
    window = context.long[limit]
    seconds = now.value(exporter.NVML_CALL_DURATION) or 0
    mean = window.mean(exporter.NVML_CALL_DURATION) or 0
    if seconds > context.config[limit]:
        times = now.family(gpu.LAST_REFRESH).items()
        ages = [now.timestamp - when for card, when in times if now.value(gpu.UP, *card)]
        late = ages and not now.value(driver.NVML_GPUS_AWAITED)
        effect = f"up to {duration(max(1, *ages))} old" if late else "awaited"
        summary = f"The driver is slow: a call takes {duration(seconds)}. Readings are {effect}."
        yield context.finding(GPU_DRIVER_SLOW, summary)
    # A driver that is quick again is a finding only if the rule can have begun to fire.
    elif mean > context.config[limit] and context.watched_seconds >= context.config.wait_seconds(
        GPU_DRIVER_SLOW
    ):
        lately = f"on average over {last(window.seconds)}"
        yield context.finding(GPU_DRIVER_SLOW, f"A driver call took {duration(mean)} {lately}.")


def hint(context: Context) -> str | None:
    """For a node with no sign of a GPU, where NVML's absence is no finding."""
    reason = nvml_error(context.now)
    if not reason or reason == reasons.RELEASED or may_be_starting(context.now):
        return None
    return _cure(reason)


def _cure(reason: str) -> str:
    advice = reasons.advice(reason)
    return f"{advice[0].upper()}{advice[1:]}."


def describe_driver(context: Context) -> str:
    versions = next(iter(context.now.family(driver.NVML_INFO)), ())
    parts = zip(("Driver", "NVML", "CUDA"), versions, strict=False)
    return (
        ", ".join(f"{name} {version}" for name, version in parts if version) or "It answers"
    ) + "."


def find_debug_settings(context: Context) -> Iterator[Finding]:
    for labels, on in context.now.rows(allocators.DEBUG_SETTING):
        owner, program = labels["owner"], labels["program"]
        if on and context.now.value(pipelines.PROGRAM_PROCESSES, owner, program) != 0:
            summary = f"{program} of {owner} runs with {labels['setting']}, which slows it."
            yield context.finding(CUDA_DEBUG_SETTING_ENABLED, summary, sure=True, **labels)


def describe_debug_settings(context: Context) -> str | None:
    programs = context.now.family(allocators.CORE_DUMPS)
    if not programs:
        return None
    dumping = sum(map(bool, programs.values()))
    return f"{count(len(programs), 'program')} seen, {dumping or 'none'} with GPU core dumps on."
