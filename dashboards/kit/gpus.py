"""Each GPU's state in a word, and tables of GPUs and of their Xids."""

from dashboards.kit.alerts import with_xid_names
from dashboards.kit.palette import Color, State, States, warn_below
from dashboards.kit.panels import Panel
from dashboards.kit.promql import GPU_ID, PLACE, Scope, max_by
from dashboards.kit.tables import Column, Key, bar, share, table
from dashboards.kit.targets import UNSEEN_GPUS
from gpuvitals.catalog import gpu, xid
from gpuvitals.catalog.alerts.faults import GPU_XID_CRITICAL
from gpuvitals.catalog.alerts.throttling import GPU_THERMAL_MARGIN_LOW

LOW_MARGIN = GPU_THERMAL_MARGIN_LOW["margin_celsius"]
XID_AGE = GPU_XID_CRITICAL["age_seconds"]
NO_RULES = "No GPU is reported, or fleet.rules.yml is not loaded"
TROUBLE = "gpu:gpuvitals_gpu_trouble:rank"
TROUBLES: States = {
    0: State("OK", Color.GOOD),
    1: State("Released", Color.UNKNOWN),
    2: State("Warning alert", Color.WARNING),
    3: State("Near its heat limit", Color.WARNING),
    4: State("PCIe lanes lost", Color.WARNING),
    5: State("Critical alert", Color.FAULT),
    6: State("Throttled by heat", Color.FAULT),
    7: State("Power brake", Color.FAULT),
    8: State("Critical Xid", Color.FAULT),
    9: State("Needs recovery", Color.FAULT),
    10: State("Uncorrected ECC", Color.FAULT),
    11: State("Down", Color.FAULT),
}
"""The ranks of `TROUBLE`. Two more states fit between them."""
_UNSEEN, _EARLIER_XID = 1.5, 4.5
STATES: States = {
    **TROUBLES,
    _UNSEEN: State("Not seen", Color.UNKNOWN),
    _EARLIER_XID: State("Had a critical Xid", Color.WARNING),
}
STATE_MEANINGS = f"""\
A GPU has the first of these states that is true:

- **Released**: `gpuvitals release` has closed NVML.
- **Down**: it does not answer.
- **Uncorrected ECC**: it has had such an error since its last reset.
- **Needs recovery**: the driver asks for a recovery action, or its memory is beyond repair.
- **Critical Xid**: it had one in the last {XID_AGE} s, and nobody has acknowledged it.
- **Power brake**, **Throttled by heat**: for as much of the last 2 minutes as makes an alert. A \
desktop card that holds its temperature target does not count.
- **Critical alert**: any other critical alert is about it.
- **Had a critical Xid**: it had one as recently, before its node went down or restarted.
- **PCIe lanes lost**: its link is narrower than it should be.
- **Near its heat limit**: its margin is under {LOW_MARGIN} °C.
- **Warning alert**: any other warning is about it.
- **Not seen**: its node or driver no longer answers."""
_CRITICAL = "|".join(str(code) for code, it in xid.MEANINGS.items() if it.severity == "critical")


def unseen(scope: Scope) -> str:
    """One series for each GPU whose node no longer reports it."""
    return f"topk by ({GPU_ID}) (1, group by ({PLACE}) ({scope(UNSEEN_GPUS)}))"


def earlier_xids(scope: Scope) -> str:
    """Recent critical Xids that their node no longer reports, as after a reboot."""
    kinds = (scope(xid.XID_LAST_SEEN, f'xid=~"{_CRITICAL}"'), scope(xid.XID_LAST_FATAL))
    times = " or ".join(f"max_over_time({kind}[{XID_AGE}s])" for kind in kinds)
    return f"(time() - ({times}) < {XID_AGE} unless on (uuid, xid) {scope(xid.XID_LAST_SEEN)})"


def state(scope: Scope) -> str:
    """Each GPU's key in `STATES`. A GPU whose index has changed has one row, under the new one."""
    now, xids = scope(TROUBLE), earlier_xids(scope)
    places = f"{now} and on ({GPU_ID}) {xids} or on ({GPU_ID}) topk by ({GPU_ID}) (1, {xids})"
    earlier = f"{_EARLIER_XID} * group by ({PLACE}) ({places})"
    return max_by(PLACE, f"{now} or ({earlier} or on ({GPU_ID}) {_UNSEEN} * {unseen(scope)})")


def load_columns(scope: Scope) -> list[Column]:
    margins = warn_below(LOW_MARGIN, Color.PLAIN)
    return [
        Column("State", state(scope), states=STATES, width=150),
        bar("Busy", scope(gpu.UTILIZATION), width=130),
        share("Memory", f"{scope(gpu.MEMORY_USED)} / {scope(gpu.MEMORY_TOTAL)}", width=80),
        Column("Temp", scope(gpu.TEMPERATURE), "celsius", width=70),
        Column("Margin", scope(gpu.THERMAL_MARGIN), "celsius", margins, width=75),
        Column("Power", scope(gpu.POWER), "watt", width=75, decimals=0),
    ]


def xid_table(scope: Scope, *keys: Key) -> Panel:
    """Of one node or one of its GPUs. A row has the index that the GPU had at the time."""
    seen = scope.in_range(xid.XID_LAST_SEEN)
    return table(
        "Xids",
        "Every Xid that the exporter knew of in the time range, newest first, also from before a "
        "reboot. The count is the most between two restarts. A critical one is a fault of the "
        "GPU; the first of a burst is usually the cause.",
        [
            *keys,
            Key("xid", "Xid", 70),
            Key("xid_name", "Name", 260, from_rows=True),
            Key("xid_severity", "Severity", 80, from_rows=True),
            Key("xid_action", "What to do", from_rows=True),
        ],
        [
            Column("Count", scope.in_range(xid.XID_ERRORS), width=65),
            Column("Last", f"1000 * {seen}", "dateTimeFromNow", width=150),
        ],
        rows=with_xid_names(seen),
        highest="Last",
        absent="No Xid was reported",
    )
