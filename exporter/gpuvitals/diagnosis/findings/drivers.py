"""The driver, its library, and the CUDA settings that programs run with."""

from collections.abc import Iterator

from gpuvitals.catalog import allocators, driver, exporter, gpu, host, pipelines, reasons
from gpuvitals.diagnosis.findings.readings import Readings, finding
from gpuvitals.diagnosis.report import Finding
from gpuvitals.diagnosis.words import count, duration
from gpuvitals.snapshot import Snapshot

SLOW_START_SECONDS = 60
"""Without persistence mode, a healthy driver takes seconds to start each GPU."""
_OUR_OWN_TROUBLES = (reasons.NO_PERMISSION, reasons.WORKER_FAILED)
"""They blind us, and say nothing of the driver: no node should be drained for them."""


def nvml_error(now: Snapshot) -> str | None:
    return next((reason for (reason,), on in now.family(driver.NVML_ERROR).items() if on), None)


def may_be_starting(now: Snapshot) -> bool:
    reason = nvml_error(now)
    return reason == reasons.INITIALIZING or (reason == reasons.HUNG and not now.family(gpu.UP))


def find_broken(readings: Readings) -> Iterator[Finding]:
    now = readings.now
    if now.value(driver.NVML_RELEASED):
        return
    reason = nvml_error(now)
    young = readings.half_hour.seconds < SLOW_START_SECONDS
    if reason in (reasons.INITIALIZING, *_OUR_OWN_TROUBLES) or (young and may_be_starting(now)):
        reason = None
    # Only where a GPU should be: one is on the bus, or one has been seen.
    if reason and (now.value(host.EXPECTED_GPUS) or now.family(gpu.UP)):
        cure = _cure(reason)
        if now.value(host.NOUVEAU_LOADED):
            cure = "nouveau is loaded: blacklist it, rebuild the initramfs and reboot."
        summary = f"No GPU can be read ({reason})."
        index, uuid = next(iter(now.family(driver.NVML_STALLED_FIRST)), ("", ""))
        if index:
            summary += f" GPU {index} stalled first, and then the whole driver."
        labels = {"reason": reason, "gpu": index, "uuid": uuid}
        yield finding("critical", "GpuDriverUnavailable", summary, cure, **labels)
    if now.value(host.DRIVER_MISMATCH) or reason == "version_mismatch":
        module, library = next(iter(now.family(host.DRIVER_INFO)), ("", ""))
        versions = f" ({module} and {library})" if module and library else ""
        yield finding(
            "warning",
            "GpuDriverMismatch",
            f"The kernel module and the library differ in version{versions}, so new CUDA "
            "programs will fail.",
            "Drain the node and reboot it.",
        )
    yield from _slow(now)


def _slow(now: Snapshot) -> Iterator[Finding]:
    seconds = now.value(exporter.NVML_CALL_DURATION) or 0
    if seconds <= exporter.SLOW_CALL_SECONDS:
        return
    times = now.family(gpu.LAST_REFRESH).items()
    ages = [now.timestamp - when for device, when in times if now.value(gpu.UP, *device)]
    late = ages and not now.value(driver.NVML_GPUS_AWAITED)
    effect = f"Readings are up to {duration(max(1, *ages))} old" if late else "Readings are awaited"
    yield finding(
        "warning",
        "GpuDriverSlow",
        f"The driver is slow: a call takes {duration(seconds)}. {effect}.",
        "Look for other programs that poll the driver, and check that persistence mode is on.",
    )


def hint(readings: Readings) -> str | None:
    """For a node with no sign of a GPU, where NVML's absence is no finding."""
    reason = nvml_error(readings.now)
    if not reason or reason == reasons.RELEASED or may_be_starting(readings.now):
        return None
    return _cure(reason)


def _cure(reason: str) -> str:
    advice = reasons.advice(reason)
    return f"{advice[0].upper()}{advice[1:]}."


def describe_driver(readings: Readings) -> str:
    versions = next(iter(readings.now.family(driver.NVML_INFO)), ())
    parts = zip(("Driver", "NVML", "CUDA"), versions, strict=False)
    return (
        ", ".join(f"{name} {version}" for name, version in parts if version) or "It answers"
    ) + "."


def find_debug_settings(readings: Readings) -> Iterator[Finding]:
    for (owner, program, setting), _ in readings.raised(allocators.DEBUG_SETTING):
        if readings.now.value(pipelines.PROGRAM_PROCESSES, owner, program) != 0:
            yield finding(
                "warning",
                "CudaDebugSettingEnabled",
                f"{program} of {owner} runs with {setting}, which slows it.",
                "Unless someone is debugging it, remove that and restart it.",
                owner=owner,
                program=program,
                setting=setting,
            )


def describe_debug_settings(readings: Readings) -> str | None:
    programs = readings.now.family(allocators.CORE_DUMPS)
    if not programs:
        return None
    dumping = sum(map(bool, programs.values()))
    return f"{count(len(programs), 'program')} seen, {dumping or 'none'} with GPU core dumps on."
