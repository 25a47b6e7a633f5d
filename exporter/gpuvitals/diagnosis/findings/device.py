"""GPUs that are gone, memory errors, and Xids."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from gpuvitals.catalog import driver, exporter, gpu, health, host, xid
from gpuvitals.catalog.reasons import INITIALIZING
from gpuvitals.diagnosis import thresholds
from gpuvitals.diagnosis.findings.readings import Readings, finding, gpu_finding, named
from gpuvitals.diagnosis.report import Finding, Severity
from gpuvitals.diagnosis.window import Window
from gpuvitals.diagnosis.words import amount, count, duration, listing
from gpuvitals.snapshot import Snapshot

LONG_OUTAGE_SECONDS = 100
"""About as long as GpuDown waits, in readings that are a minute apart."""
_XID_ALERTS: dict[str, tuple[Severity, str]] = {
    "critical": ("critical", "GpuXidCritical"),
    "warning": ("warning", "GpuXidApplication"),
}


def find_absent(readings: Readings) -> Iterator[Finding]:
    now = readings.now
    if not now.value(driver.NVML_UP):  # the driver's fault, or a release: not each GPU's
        return
    reasons = {labels[:2]: f" ({labels[2]})" for labels, _ in readings.raised(gpu.ERROR)}
    for device, up in now.family(gpu.UP).items():
        # A slow driver takes a while to give a first reading, and a GPU that stops is `hung`.
        if not up and not now.value(gpu.ERROR, *device, INITIALIZING):
            yield gpu_finding(
                "critical",
                "GpuDown",
                device,
                f"does not answer{reasons.get(device, '')}{_last_xid(now, device[1])}",
                "Drain the node, then reset the GPU or reboot.",
            )
    expected = now.value(host.EXPECTED_GPUS) or 0
    seen = max(len(now.family(gpu.UP)), now.value(driver.NVML_GPUS) or 0)
    if expected > seen:
        yield finding(
            "warning",
            "GpuMissing",
            f"The PCI bus has {count(expected, 'GPU')}, and the driver sees {amount(seen)}.",
            "Look for RmInitAdapter in the kernel log, then power-cycle the node.",
        )


def _last_xid(now: Snapshot, uuid: str) -> str:
    seen = now.family(xid.XID_LAST_SEEN)
    codes = [(when, int(code)) for (_, other, code), when in seen.items() if other == uuid]
    if not codes:
        return ""
    # A follow-up such as Xid 154 often comes last, and says less than the fault before it.
    _, code = max(codes, key=lambda each: (xid.describe(each[1]).severity != "info", each[0]))
    return f"; its last Xid was {code} ({xid.describe(code).name})"


def describe_gpus(readings: Readings) -> str:
    answering = set(readings.gpus())
    infos = readings.now.family(gpu.INFO)
    models = Counter(named(gpu.INFO, each)["name"] for each in infos if each[:2] in answering)
    names = listing([f"{number} × {model or 'unnamed'}" for model, number in models.items()])
    known = len(readings.now.family(gpu.UP))
    return f"{names}, of {known} GPUs." if len(answering) < known else f"{names}."


def find_ecc(readings: Readings) -> Iterator[Finding]:
    for labels, errors in readings.raised(health.ECC_ERRORS):
        if labels[-1] == "uncorrected":
            yield gpu_finding(
                "critical",
                "GpuEccUncorrected",
                labels,
                f"has had {count(errors, 'uncorrected ECC error')} since its last reset",
                "Drain and reset it. This alone is no ground for an RMA.",
            )
            continue
        windows = (readings.minute, readings.half_hour.latest(600))
        lately = max(window.increase(health.ECC_ERRORS, labels) or 0 for window in windows)
        if lately > thresholds.CORRECTED_ERRORS:
            yield gpu_finding(
                "warning",
                "GpuEccCorrectedStorm",
                labels,
                f"has corrected {amount(lately)} ECC errors in the last ten minutes",
                "No data is harmed. Check its row remaps, and plan a reset.",
            )
    for device, _ in readings.raised(health.ROW_REMAP_FAILED):
        yield gpu_finding(
            "critical",
            "GpuRowRemapFailed",
            device,
            "could not replace a bad row of its memory",
            "No reset cures that. Take it out of service and run the field diagnostic for an RMA.",
        )
    pending = (health.ROW_REMAP_PENDING, health.RETIRED_PAGES_PENDING)
    for device in dict(each for metric in pending for each in readings.raised(metric)):
        yield gpu_finding(
            "warning",
            "GpuRowRemapPending",
            device,
            "has a bad row or page that stays in use until a reset",
            "Reset it when the current job ends.",
        )
    for labels, _ in readings.raised(health.RECOVERY_ACTION):
        yield gpu_finding(
            "critical",
            "GpuRecoveryActionRequired",
            labels,
            f"needs a recovery action: the driver asks for {labels[-1]}",
            "Drain the node and do that.",
            action=labels[-1],
        )


def describe_ecc(readings: Readings) -> str | None:
    errors: Counter[str] = Counter()
    for (*_, kind), number in readings.now.family(health.ECC_ERRORS).items():
        errors[kind] += round(number)
    if not errors:
        return None
    return (
        f"{amount(errors['uncorrected'])} uncorrected and {amount(errors['corrected'])} "
        "corrected errors since the driver loaded."
    )


def find_xids(readings: Readings) -> Iterator[Finding]:
    now = readings.now
    events = [
        (f"GPU {index}", code, when, {"gpu": index, "uuid": uuid})
        for (index, uuid, code), when in now.family(xid.XID_LAST_SEEN).items()
        if not _cured(readings, uuid, when)
    ]
    events += [
        (f"The GPU at {address}", code, when, {"pci_address": address})
        for (address, code), when in now.family(xid.XID_UNPLACED).items()
        if not _has_its_whole_share(readings)
    ]
    for name, code, when, labels in events:
        meaning, age = xid.describe(int(code)), max(now.timestamp - when, 1)
        if age < thresholds.XID_AGE_SECONDS and meaning.severity in _XID_ALERTS:
            severity, alert = _XID_ALERTS[meaning.severity]
            yield finding(
                severity,
                alert,
                f"{name} had Xid {code} ({meaning.name}) {duration(round(age))} ago.",
                f"{meaning.action}.",
                xid=code,
                **labels,
            )


def _has_its_whole_share(readings: Readings) -> bool:
    """True if we were given only some of the host's GPUs, and all of those answer."""
    on_the_bus, ours = (readings.now.value(m) or 0 for m in (host.PCI_GPUS, host.EXPECTED_GPUS))
    return on_the_bus > ours and len(readings.gpus()) >= ours


def _cured(readings: Readings, uuid: str, when: float) -> bool:
    """True if the GPU has needed a reset since then, and needs none now.

    Only a long outage counts: Xid 119 comes with a hang that ends by itself, and cures nothing.
    """
    if _is_down(readings.now, uuid) or _asks_for_reset(readings.now, uuid):
        return False
    since = [frame for frame in readings.half_hour.frames if frame.timestamp > when]
    outages = (list(run) for down, run in groupby(since, lambda f: _is_down(f, uuid)) if down)
    return any(_asks_for_reset(frame, uuid) for frame in since) or any(
        Window(outage).seconds >= LONG_OUTAGE_SECONDS for outage in outages
    )


def _is_down(frame: Snapshot, uuid: str) -> bool:
    return any(not up for (_, each), up in frame.family(gpu.UP).items() if each == uuid)


def _asks_for_reset(frame: Snapshot, uuid: str) -> bool:
    actions, ecc = frame.family(health.RECOVERY_ACTION), frame.family(health.ECC_ERRORS)
    return any(on for (_, each, _), on in actions.items() if each == uuid) or any(
        errors for (_, each, kind), errors in ecc.items() if (each, kind) == (uuid, "uncorrected")
    )


def describe_xids(readings: Readings) -> str | None:
    now = readings.now
    if now.value(exporter.COLLECTOR_SUCCESS, "xid") == 0:
        return None
    span: float = thresholds.XID_AGE_SECONDS
    seen = now.family(xid.XID_LAST_SEEN)
    codes = {code for (*_, code), when in seen.items() if when > now.timestamp - span}
    caveat = ""
    if now.value(xid.KERNEL_LOG_READABLE) == 0:
        caveat = " The kernel log is unreadable, so some would be missed."
        if not codes:  # NVML tells nothing of the time before we started
            span = min(span, round(readings.half_hour.seconds))
    line = f"Xid {listing(sorted(codes, key=int))}" if codes else "No Xid"
    return f"{line} in the last {duration(max(span, 1))}.{caveat}"
