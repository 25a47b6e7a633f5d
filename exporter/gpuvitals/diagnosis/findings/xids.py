"""Xids and SXids."""

from collections.abc import Iterator
from dataclasses import replace

from gpuvitals.catalog import host, xid
from gpuvitals.catalog.alerts import Alert, faults
from gpuvitals.catalog.alerts.fabric import NVSWITCH_SXID_FATAL
from gpuvitals.diagnosis.findings.context import Context
from gpuvitals.diagnosis.report import Finding
from gpuvitals.diagnosis.words import duration, last, listing
from gpuvitals.snapshot import Snapshot

_END_WITH_A_RESET = (
    faults.GPU_DOWN,
    faults.GPU_ECC_UNCORRECTED,
    faults.GPU_RECOVERY_ACTION_REQUIRED,
)


def find_xids(context: Context) -> Iterator[Finding]:
    """An Xid at an address where NVML has shown no GPU counts too, unless it must be that of a GPU
    that the exporter was not given.
    """
    now = context.now
    events = now.rows(xid.XID_LAST_SEEN)
    if not _has_its_whole_share(context):
        events += now.rows(xid.XID_UNPLACED)
    for labels, when in events:
        code, card = int(labels["xid"]), (labels.get("gpu", ""), labels.get("uuid", ""))
        meaning, alert = xid.describe(code), _alert_for(code)
        acknowledged = now.value(xid.XID_ACKNOWLEDGED, *card)
        fatal = now.value(xid.XID_LAST_FATAL, *card, labels["xid"])
        if fatal is not None and _counts(context, faults.GPU_XID_CRITICAL, fatal, acknowledged):
            meaning = meaning._replace(
                name=f"fatal {meaning.name}", action="Drain and reset the GPU"
            )
            alert, when = faults.GPU_XID_CRITICAL, fatal
        if not alert or not _counts(context, alert, when, acknowledged):
            continue
        if alert is faults.GPU_XID_CRITICAL and _was_reset(context, labels.get("uuid", ""), when):
            continue
        name = f"GPU {labels['gpu']}" if "gpu" in labels else f"The GPU at {labels['pci_address']}"
        summary = f"{name} had Xid {code} ({meaning.name}) {_ago(now, when)}."
        finding = context.finding(alert, summary, f"{meaning.action}.", sure=True, **labels)
        yield replace(finding, happened=when)


def find_sxids(context: Context) -> Iterator[Finding]:
    now = context.now
    for labels, when in now.rows(xid.SXID_LAST_SEEN):
        address = labels["pci_address"]
        acknowledged = now.value(xid.SXID_ACKNOWLEDGED, address)
        if labels["kind"] == "fatal" and _counts(context, NVSWITCH_SXID_FATAL, when, acknowledged):
            summary = (
                f"The NVSwitch at {address} had the fatal SXid {labels['sxid']} {_ago(now, when)}."
            )
            finding = context.finding(NVSWITCH_SXID_FATAL, summary, sure=True, **labels)
            yield replace(finding, happened=when)


def _alert_for(code: int) -> Alert | None:
    meaning = xid.describe(code)
    if meaning.severity != "warning":
        return faults.GPU_XID_CRITICAL if meaning.severity == "critical" else None
    suspect = meaning.kind in ("hardware", "unknown") and code != xid.CONTAINED_MEMORY_ERROR
    return faults.GPU_XID_SUSPECT if suspect else faults.GPU_XID_APPLICATION


def _counts(context: Context, alert: Alert, when: float, acknowledged: float | None) -> bool:
    recent = context.now.timestamp - when < context.config[alert["age_seconds"]]
    return recent and (acknowledged is None or when > acknowledged)


def _ago(now: Snapshot, when: float) -> str:
    return f"{duration(max(round(now.timestamp - when), 1))} ago"


def _has_its_whole_share(context: Context) -> bool:
    """True if we were given only some of the host's GPUs, and all of those answer."""
    on_the_bus, ours = (context.now.value(m) or 0 for m in (host.PCI_GPUS, host.EXPECTED_GPUS))
    return on_the_bus > ours and len(context.answering_gpus()) >= ours


def _was_reset(context: Context, uuid: str, when: float) -> bool:
    """True if an alert that takes a reset to end has fired since then, and has ended.

    A short outage does not count: Xid 119 comes with a hang that ends by itself, without a reset.
    """
    events = context.gpu_events
    its_faults = [(alert, uuid) for alert in _END_WITH_A_RESET if context.config.is_on(alert)]
    return not any(fault in events.fault_since for fault in its_faults) and any(
        events.last_fired.get(fault, when) > when for fault in its_faults
    )


def last_xid(now: Snapshot, uuid: str) -> str:
    """A clause about the GPU's last Xid, or nothing."""
    rows = now.rows(xid.XID_LAST_SEEN)
    seen = {int(labels["xid"]): when for labels, when in rows if labels["uuid"] == uuid}
    if not seen:
        return ""
    # A follow-up such as Xid 154 often comes last, and says less than the fault before it.
    code = max(seen, key=lambda code: (xid.describe(code).severity != "info", seen[code]))
    return f"; its last Xid was {code} ({xid.describe(code).name})"


def describe_xids(context: Context) -> str:
    now = context.now
    span = context.config[faults.GPU_XID_CRITICAL["age_seconds"]]
    rows = now.rows(xid.XID_LAST_SEEN)
    codes = {labels["xid"] for labels, when in rows if when > now.timestamp - span}
    caveat = ""
    if now.value(xid.KERNEL_LOG_READABLE) == 0:
        caveat = " The kernel log is unreadable, so some would be missed."
        if not codes:  # NVML reports only the Xids that come while we watch.
            span = min(span, context.watched_seconds)
    line = f"Xid {listing(sorted(codes, key=int))}" if codes else "No Xid"
    rows = now.rows(xid.SXID_LAST_SEEN)
    if sxids := {labels["sxid"] for labels, when in rows if when > now.timestamp - span}:
        line += f"; SXid {listing(sorted(sxids, key=int))}"
    return f"{line} in {last(span)}.{caveat}"
