"""GPUs that are gone, and memory errors."""

from collections import Counter
from collections.abc import Iterator

from gpuvitals.catalog import driver, gpu, health, host, reasons
from gpuvitals.catalog.alerts import faults
from gpuvitals.catalog.alerts.node import GPU_MISSING
from gpuvitals.catalog.labels import GpuLabels
from gpuvitals.diagnosis.findings.context import Context, Doubt
from gpuvitals.diagnosis.findings.xids import last_xid
from gpuvitals.diagnosis.report import Finding
from gpuvitals.diagnosis.words import amount, count, last, listing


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
    now, limit = context.now, GPU_MISSING["missing_gpus"]
    seen = max(len(now.family(gpu.UP)), now.value(driver.NVML_GPUS) or 0)
    most = max(len(frame.family(gpu.UP)) for frame in context.long[limit].frames)
    for place, expected in ("PCI bus has", now.value(host.EXPECTED_GPUS) or 0), ("node had", most):
        if expected - seen > context.config[limit]:
            summary = f"The {place} {count(expected, 'GPU')}, and the driver sees {amount(seen)}."
            yield context.finding(GPU_MISSING, summary)
            return


def doubt(context: Context) -> Doubt | None:
    down = [card.gpu for card in context.gpus() if not context.now.value(gpu.UP, *card)]
    return (
        Doubt(f"{'GPUs' if down[1:] else 'GPU'} {listing(down)} cannot be read.") if down else None
    )


def describe_gpus(context: Context) -> str:
    answering, info = context.answering_gpus(), gpu.INFO
    keys = (key for key in context.now.family(info) if info.pick(GpuLabels, key) in answering)
    models = Counter(info.label("name", key) for key in keys)
    names = listing([f"{number} × {model or 'unnamed'}" for model, number in models.items()])
    known = len(context.gpus())
    return f"{names}, of {known} GPUs." if len(answering) < known else f"{names}."


def find_ecc(context: Context) -> Iterator[Finding]:
    ecc = health.ECC_ERRORS
    for key, errors in context.raised(ecc):
        if ecc.label("kind", key) == "uncorrected":
            trouble = f"has had {count(errors, 'uncorrected ECC error')} since its last reset"
            yield context.gpu_finding(faults.GPU_ECC_UNCORRECTED, ecc.pick(GpuLabels, key), trouble)
    limit = faults.GPU_ECC_CORRECTED_STORM["corrected_errors"]
    window = context.long[limit]
    for card in context.gpus():
        lately = window.increase(ecc, (*card, "corrected")) or 0
        if lately > context.config[limit]:
            trouble = f"has corrected {amount(lately)} ECC errors in {last(window.seconds)}"
            yield context.gpu_finding(faults.GPU_ECC_CORRECTED_STORM, card, trouble)
    for key, _ in context.raised(health.ROW_REMAP_FAILED):
        trouble = "could not replace a bad row of its memory"
        yield context.gpu_finding(faults.GPU_ROW_REMAP_FAILED, GpuLabels._make(key), trouble)
    pending = (health.ROW_REMAP_PENDING, health.RETIRED_PAGES_PENDING)
    for key in dict(each for metric in pending for each in context.raised(metric)):
        trouble = "has a bad row or page that stays in use until a reset"
        yield context.gpu_finding(faults.GPU_ROW_REMAP_PENDING, GpuLabels._make(key), trouble)
    recovery = health.RECOVERY_ACTION
    for key, _ in context.raised(recovery):
        action = recovery.label("action", key)
        yield context.gpu_finding(
            faults.GPU_RECOVERY_ACTION_REQUIRED,
            recovery.pick(GpuLabels, key),
            f"needs a recovery action: the driver asks for {action}",
            action=action,
        )


def describe_ecc(context: Context) -> str | None:
    errors: Counter[str] = Counter()
    for labels, number in context.now.rows(health.ECC_ERRORS):
        errors[labels["kind"]] += round(number)
    if not errors:
        return None
    return (
        f"{amount(errors['uncorrected'])} uncorrected and {amount(errors['corrected'])} "
        "corrected errors since the driver loaded."
    )
