"""GPUs that are gone or keep failing, or whose sensors fail."""

from collections import Counter
from collections.abc import Iterator

from gpuvitals.catalog import driver, gpu, host, journal, reasons
from gpuvitals.catalog.alerts import faults
from gpuvitals.catalog.alerts.node import GPU_MISSING
from gpuvitals.catalog.alerts.repairs import GPU_FAULTS_RECURRING
from gpuvitals.catalog.alerts.throttling import GPU_SENSOR_FAILING
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.diagnosis.findings.context import Context, Doubt
from gpuvitals.diagnosis.findings.xids import last_xid
from gpuvitals.diagnosis.report import Finding
from gpuvitals.diagnosis.words import amount, count, listing

_WHY_MISSING = {
    reasons.FAILED_TO_START: "failed to start",
    reasons.CRITICAL_XID: "had a critical Xid",
    reasons.NOT_ON_THE_BUS: "is no longer on the PCI bus",
    reasons.NOT_LISTED: "is no longer listed",
}


def find_absent(context: Context) -> Iterator[Finding]:
    now = context.now
    if now.value(driver.NVML_RELEASED):
        return
    # A driver that is down is one finding, and not one for each GPU.
    if now.value(driver.NVML_UP) or not context.config.is_on(faults.GPU_DRIVER_UNAVAILABLE):
        yield from _down(context)
    if now.value(driver.NVML_UP):
        yield from _missing(context)


def _down(context: Context) -> Iterator[Finding]:
    now, error = context.now, gpu.ERROR
    errors = {
        error.pick(GpuLabels, key): error.label("reason", key) for key, _ in context.raised(error)
    }
    for card in context.gpus():
        if now.value(gpu.UP, *card):
            continue
        reason = errors.get(card, "")
        # A slow driver takes a while to give a first reading. A GPU that stops answering is `hung`.
        sure = reason not in (reasons.INITIALIZING, *reasons.OUR_OWN)
        if sure or context.has_outlasted_wait(faults.GPU_DOWN, card.uuid or card.gpu):
            why = f" ({reason})" if reason else ""
            summary = f"GPU {card.gpu} does not answer{why}{last_xid(now, card.uuid)}."
            yield context.finding(faults.GPU_DOWN, summary, sure=sure, **card._asdict())


def _missing(context: Context) -> Iterator[Finding]:
    now = context.now
    seen = max(len(now.family(gpu.UP)), now.value(driver.NVML_GPUS) or 0)
    expected = now.value(host.EXPECTED_GPUS) or 0
    if expected - seen > context.config[GPU_MISSING["missing_gpus"]]:
        summary = (
            f"The node should have {count(expected, 'GPU')}, and the driver sees {amount(seen)}."
        )
        for labels, _ in now.rows(host.MISSING_GPU):
            name = labels["uuid"] or "The GPU"
            place = f" at {labels['pci_address']}" if labels["pci_address"] else ""
            summary += f" {name}{place} {_WHY_MISSING[labels['reason']]}."
        yield context.finding(GPU_MISSING, summary)


def find_failing_sensors(context: Context) -> Iterator[Finding]:
    failing = gpu.SENSOR_FAILING
    # One failed read is no trend, so the frame before this one must have it too.
    for key in context.minute.latest(0.5).frames[0].family(failing):
        if key in context.now.family(failing):
            sensor = failing.label("sensor", key)
            trouble = (
                f"has stopped giving its {sensor.replace('_', ' ')} reading, which used to work"
            )
            card = failing.pick(GpuLabels, key)
            yield context.gpu_finding(GPU_SENSOR_FAILING, card, trouble, sensor=sensor)


def find_recurring(context: Context) -> Iterator[Finding]:
    for key, times in context.now.family(journal.RECENT_FAULTS).items():
        if times >= context.config[GPU_FAULTS_RECURRING["faults"]]:
            card = GpuLabels._make(key)
            summary = (
                f"GPU {card.gpu} has failed {count(times, 'time')} in "
                f"{journal.RECENT_FAULTS_DAYS} days."
            )
            yield context.finding(GPU_FAULTS_RECURRING, summary, sure=True, **card._asdict())


def doubt(context: Context) -> Doubt | None:
    now = context.now
    if down := [card.gpu for card in context.gpus() if not now.value(gpu.UP, *card)]:
        return Doubt(f"{'GPUs' if down[1:] else 'GPU'} {listing(down)} cannot be read.")
    # NVML also counts the GPUs that we may not open. They matter only if we should have them.
    ours = min(now.value(driver.NVML_GPUS) or 0, now.value(host.EXPECTED_GPUS) or 0)
    refused = ours - len(context.gpus()) - (now.value(driver.NVML_GPUS_AWAITED) or 0)
    if refused > 0:
        return Doubt(f"{count(refused, 'GPU')} cannot be read ({reasons.NO_PERMISSION}).")
    return None


def describe_gpus(context: Context) -> str:
    answering, info = context.answering_gpus(), gpu.INFO
    keys = (key for key in context.now.family(info) if info.pick(GpuLabels, key) in answering)
    models = Counter(info.label("name", key) for key in keys)
    names = listing([f"{number} × {model or 'unnamed'}" for model, number in models.items()])
    known = len(context.gpus())
    return f"{names}, of {known} GPUs." if len(answering) < known else f"{names}."
