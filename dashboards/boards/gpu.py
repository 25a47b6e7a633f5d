"""What is this card doing, and is it healthy?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.boards import gpu_rows
from dashboards.kit.alerts import (
    XID_MEANINGS,
    alert_marks,
    alert_table,
    firing,
    of_the_card,
    with_xid_names,
    xid_marks,
)
from dashboards.kit.board import Line, board, gpu_variables, node_link
from dashboards.kit.gpus import LOW_MARGIN
from dashboards.kit.palette import Color
from dashboards.kit.panels import Panel, Series, graph, limit
from dashboards.kit.promql import CARD, GPU_ID, NODE, NODES, reading
from dashboards.kit.targets import (
    NODE_HAS_RESTARTED,
    NODE_IS_SILENT,
    UNSEEN_GPUS,
    cannot_be_scraped,
    unscraped,
)
from dashboards.kit.throttling import (
    BRAKE,
    HEAT,
    SAME_GPU,
    SLOWDOWN,
    desktop_cards,
    holds_its_target,
    reasons_timeline,
    throttled,
    throttled_for_long,
)
from dashboards.kit.tiles import Case, words
from gpuvitals.catalog import driver, gpu, health, xid
from gpuvitals.catalog.alerts import Alert
from gpuvitals.catalog.alerts.interconnect import GPU_NVLINK_DEGRADED, GPU_PCIE_DEGRADED
from gpuvitals.catalog.alerts.repairs import GPU_ECC_CORRECTED_STORM
from gpuvitals.catalog.alerts.throttling import (
    GPU_MEMORY_HOT,
    GPU_STUCK_AT_IDLE_CLOCK,
    GPU_THROTTLED_WHILE_COLD,
)

ANSWERS = f"{CARD(gpu.UP)} == 1"


def _alerting(alert: Alert) -> str:
    return firing(CARD, f'alertname="{alert.name}"')


def _card() -> Panel:
    released = f"{CARD(gpu.UP)} and on (job, instance) {NODES(driver.NVML_RELEASED)} == 1"
    return words(
        "Card",
        "The model and driver. Down is bad: the card is lost, hung or set aside, and its other "
        "readings are absent until it answers again.",
        Case("Released for maintenance", released, Color.UNKNOWN),
        Case("Down: {reason}", CARD(gpu.ERROR), Color.FAULT),
        Case("Down", f"{CARD(gpu.UP)} == 0", Color.FAULT),
        Case("Driver asks for: {action}", f"{CARD(health.RECOVERY_ACTION)} > 0", Color.FAULT),
        Case("Its {sensor} sensor fails", CARD(gpu.SENSOR_FAILING), Color.WARNING),
        Case("{name}, driver {driver_version}", CARD(gpu.INFO), Color.PLAIN),
        cannot_be_scraped(unscraped(NODE)),
        absent="Its exporter does not report it",
    )


def _serial() -> Panel:
    return words(
        "Serial number",
        "What a supplier asks for when a card is returned. It stays here while the card or its "
        "node is down. Most desktop cards have none.",
        Case("{serial}", CARD.in_range(gpu.INFO, 'serial!=""'), Color.PLAIN),
        Case("{serial}", CARD(UNSEEN_GPUS, 'serial!=""'), Color.PLAIN),
    )


def _throttling() -> Panel:
    near_limit = (
        f"{CARD(gpu.THERMAL_MARGIN)} < {LOW_MARGIN} unless {SAME_GPU} {desktop_cards(CARD)}"
    )
    at_target = f"{CARD(gpu.THROTTLED)} == 1 and {holds_its_target(CARD)}"
    return words(
        "Throttling",
        "Heat and the power brake are bad. The power cap is how a busy card normally runs, and so "
        "is a desktop card's temperature target.",
        Case("Power brake: check the supply", throttled(CARD, BRAKE), Color.FAULT),
        Case("Thermal flag on a cold card", _alerting(GPU_THROTTLED_WHILE_COLD), Color.WARNING),
        Case("Throttled by heat", throttled(CARD, HEAT), Color.FAULT),
        Case("Slowed by its hardware", throttled_for_long(CARD, SLOWDOWN), Color.FAULT),
        Case("Busy at its idle clock", _alerting(GPU_STUCK_AT_IDLE_CLOCK), Color.WARNING),
        Case("Memory near its heat limit", _alerting(GPU_MEMORY_HOT), Color.WARNING),
        Case("Near its heat limit", near_limit, Color.WARNING),
        Case("Holds its target (normal)", at_target, Color.GOOD),
        Case("Held by a clock setting", throttled(CARD, "applications_clocks"), Color.PLAIN),
        Case("At its power cap (normal)", throttled(CARD, "sw_power_cap"), Color.GOOD),
        Case("Not throttled", CARD(gpu.THROTTLED), Color.GOOD),
    )


def _memory_health() -> Panel:
    uncorrected = CARD(health.ECC_ERRORS, 'kind="uncorrected"')
    corrected = CARD(health.ECC_ERRORS, 'kind="corrected"')
    storm = GPU_ECC_CORRECTED_STORM["corrected_errors"]
    repairs = health.ROW_REMAP_PENDING, health.RETIRED_PAGES_PENDING, health.REPAIR_PENDING
    pending = " or ".join(f"{CARD(metric)} == 1" for metric in repairs)
    turned_off = f"{CARD(health.ECC_MODE)} < {CARD(health.ECC_MODE_EXPECTED)}"
    lifetime = CARD(health.ECC_LIFETIME_ERRORS, 'kind="uncorrected"')
    # The lifetime count also has an error that took the node down before the next scrape.
    earlier = (
        f"max_over_time({uncorrected}[$__range]) > 0"
        f" or max(max_over_time({lifetime}[$__range])) > min(min_over_time({lifetime}[$__range]))"
    )
    return words(
        "Memory errors",
        "An uncorrected error or a pending repair needs a reset. A failed remap, unrepairable "
        "memory or SRAM past its threshold is ground for an RMA. A few corrected errors are "
        "normal. An uncorrected error stays here, in orange, while it is in the time range.",
        Case("Row remap failed", f"{CARD(health.ROW_REMAP_FAILED)} == 1", Color.FAULT),
        Case(
            "SRAM past its threshold", f"{CARD(health.SRAM_THRESHOLD_EXCEEDED)} == 1", Color.FAULT
        ),
        Case("Unrepairable memory", f"{CARD(health.MEMORY_UNREPAIRABLE)} == 1", Color.FAULT),
        Case("Uncorrected ECC error", f"{uncorrected} > 0", Color.FAULT),
        Case("A repair waits for a reset", pending, Color.WARNING),
        Case(
            "Storm of corrected errors",
            f"increase({corrected}[{storm.window}]) > {storm}",
            Color.WARNING,
        ),
        Case("ECC has been turned off", turned_off, Color.WARNING),
        Case("Had an uncorrected error", earlier, Color.WARNING),
        Case("No uncorrected error", uncorrected, Color.GOOD),
        Case("ECC is off or not fitted", ANSWERS, Color.UNKNOWN),
    )


def _xids() -> Panel:
    recent = f"1000 * {CARD.in_range(xid.XID_LAST_SEEN)} > $__from"
    fatal = f"1000 * {CARD.in_range(xid.XID_LAST_FATAL)} > $__from"
    watched = CARD(xid.XID_ERRORS)

    def latest(severity: str) -> str:
        meanings = NODE.in_range(xid.XID_INFO, f'xid_severity=~"{severity}"')
        return with_xid_names(f"topk(1, {recent} and on (xid) {meanings})")

    return words(
        "Worst Xid in range",
        "The latest of the most severe Xids in the time range, also from before a reboot. Red is a "
        "fault of the GPU, orange one of a program, or in doubt. The table of Xids below says what "
        "to do. An Xid that stops a node at once may never be scraped. Without the kernel log, "
        "Xids 79, 119 and 120 may be missed.",
        Case("{xid}: {xid_name}", latest("critical"), Color.FAULT),
        Case("{xid}: fatal {xid_name}", with_xid_names(f"topk(1, {fatal})"), Color.FAULT),
        Case("{xid}: {xid_name}", latest("warning"), Color.WARNING),
        Case("{xid}: {xid_name}", with_xid_names(f"topk(1, {recent})"), Color.PLAIN),
        Case(
            "None seen, but it restarted",
            f"{watched} and on () {NODE_HAS_RESTARTED}",
            Color.UNKNOWN,
        ),
        Case(
            "None seen, but no kernel log",
            f"{watched} and on (instance) {NODE(xid.KERNEL_LOG_READABLE)} == 0",
            Color.UNKNOWN,
        ),
        Case("None", f"{watched} and on ({GPU_ID}) {ANSWERS}", Color.GOOD),
        Case("None seen, but it is down", CARD.in_range(xid.XID_ERRORS), Color.UNKNOWN),
    )


def _links() -> Panel:
    width, fabric = CARD(health.PCIE_WIDTH), CARD(health.FABRIC_HEALTH)
    slow = f"{CARD(health.PCIE_GENERATION)} < {CARD(health.PCIE_GENERATION_MAX)}"
    busy, replays = GPU_PCIE_DEGRADED["busy_ratio"], GPU_PCIE_DEGRADED["replays_per_second"]
    narrow = f"{width} < max without (evidence) ({CARD(health.PCIE_WIDTH_EXPECTED)})"
    refused = f"{CARD(health.FABRIC_STATUS)} != 0 != {health.FABRIC_NOT_SUPPORTED}"
    return words(
        "Links",
        "An unhealthy fabric, a missing NVLink, lost PCIe lanes or a low generation under load are "
        "bad. An idle card lowers its PCIe generation, and many have unused links, by design.",
        Case("The fabric refuses it", refused, Color.FAULT),
        Case("The fabric is unhealthy", f"{fabric} == {health.FABRIC_UNHEALTHY}", Color.FAULT),
        Case("An NVLink is missing", CARD(health.NVLINK_MISSING), Color.WARNING),
        Case("The fabric is limited", f"{fabric} == {health.FABRIC_LIMITED}", Color.WARNING),
        Case("PCIe lanes lost", narrow, Color.WARNING),
        Case("PCIe slow under load", f"{slow} and {CARD.rate(gpu.BUSY)} > {busy}", Color.WARNING),
        Case(
            "PCIe replays packets", f"{CARD.rate(health.PCIE_REPLAYS)} > {replays}", Color.WARNING
        ),
        Case("NVLink is degraded", _alerting(GPU_NVLINK_DEGRADED), Color.WARNING),
        Case("PCIe is degraded", _alerting(GPU_PCIE_DEGRADED), Color.WARNING),
        Case("No link degraded", width, Color.GOOD),
    )


def _activity() -> Panel:
    return graph(
        "Activity",
        "Utilisation says that some kernel ran; SM, tensor and DRAM activity say how much of the "
        "chip worked (Hopper and later; older cards have no such lines). Full utilisation with "
        "little else is bad: tiny kernels, or a hang.",
        "percentunit",
        Series("utilisation", reading(gpu.UTILIZATION), Color.FIRST),
        Series("SM", reading(gpu.SM_ACTIVITY), Color.SECOND),
        Series("tensor", reading(gpu.TENSOR_ACTIVITY), Color.THIRD),
        Series("DRAM", reading(gpu.DRAM_ACTIVITY), Color.FOURTH),
        absent="Not reported; a MIG card has it per instance, below",
    )


def _physics() -> list[Panel]:
    return [
        graph(
            "Clocks",
            "An SM clock far under its maximum while the card is busy is bad; the timeline above "
            "gives the reason. An idle card lowers its clocks by design.",
            "rothz",
            Series("SM", reading(gpu.CLOCK, 'clock="sm"'), Color.FIRST),
            limit("SM maximum", reading(gpu.CLOCK_MAX, 'clock="sm"')),
            Series("memory", reading(gpu.CLOCK, 'clock="memory"'), Color.SECOND),
        ),
        graph(
            "Temperature",
            f"Margin is the degrees left before this model throttles. Under {LOW_MARGIN} is bad.",
            "celsius",
            Series("die", reading(gpu.TEMPERATURE), Color.FIRST),
            limit("limit", reading(gpu.TEMPERATURE_THRESHOLD, 'threshold="gpu_max"')),
            Series("memory", reading(gpu.MEMORY_TEMPERATURE), Color.SECOND),
            Series("margin left", reading(gpu.THERMAL_MARGIN), Color.THIRD),
        ),
        graph(
            "Power",
            "Running at the limit is normal under load. Low power at full utilisation is bad: the "
            "card is throttled, or spins in a hang.",
            "watt",
            Series("draw", reading(gpu.POWER), Color.FIRST),
            limit("limit", reading(gpu.POWER_LIMIT)),
        ),
    ]


def dashboard() -> Dashboard:
    tiles = [_card(), _serial(), _throttling(), _memory_health(), _xids(), _links()]
    alerts = alert_table(NODES, silent=NODE_IS_SILENT, choose=of_the_card, show_node=False)
    return board(
        "GPU",
        "What is this card doing, and is it healthy?",
        variables=gpu_variables(),
        links=[node_link()],
        annotations=[
            *alert_marks(NODES, choose=of_the_card),
            xid_marks(CARD(xid.XID_LAST_SEEN), XID_MEANINGS),
        ],
        first_screen=[
            Line(3, tiles, (6, 3, 4, 4, 4, 3)),
            Line(7, [_activity(), alerts], (16, 8)),
            Line(5, [reasons_timeline(CARD)]),
            Line(7, _physics()),
        ],
        rows=gpu_rows.rows(),
    )
