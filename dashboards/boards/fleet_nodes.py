"""The Fleet dashboard's row for the hardware that belongs to a node, and to no GPU that answers."""

from dashboards.boards.fleet_filters import FLEET, on_nodes
from dashboards.kit.board import Line, Row
from dashboards.kit.palette import Color, State, warn_from
from dashboards.kit.panels import Panel
from dashboards.kit.tables import NODE_KEY, Column, Key, share, table
from gpuvitals.catalog import host, infiniband, xid
from gpuvitals.catalog.alerts import Limit
from gpuvitals.catalog.alerts.fabric import INFINIBAND_PORT_DEGRADED


def _missing_gpus(rows: int) -> Panel:
    return table(
        "Missing GPUs",
        "GPUs that the inventory or the kernel log knows of, and that the driver does not list. "
        "Any is bad, until it is back or gpuvitals ack has been run for its removal.",
        [NODE_KEY, Key("pci_address", "PCI address", 115), Key("reason", "Reason", 140)],
        [
            Column(
                "State",
                f"topk({rows}, {on_nodes(FLEET(host.MISSING_GPU))})",
                states={1: State("Missing", Color.FAULT)},
                width=85,
            )
        ],
        absent="None, on the nodes that answer",
    )


def _sxids(rows: int) -> Panel:
    seen = FLEET.in_range(xid.SXID_LAST_SEEN)
    return table(
        "NVSwitch errors",
        "The SXids that the exporters knew of in the time range, newest first, also from before a "
        "reboot. A fatal one is bad.",
        [
            NODE_KEY,
            Key("pci_address", "Switch", 110),
            Key("sxid", "SXid", 70),
            Key("kind", "Kind", 90),
        ],
        [
            Column("Count", FLEET.in_range(xid.SXID_ERRORS), width=65),
            Column("Last", f"1000 * {seen}", "dateTimeFromNow", width=150),
        ],
        rows=f"topk({rows}, {on_nodes(seen)})",
        highest="Last",
        absent="No SXid was reported",
    )


def _ports(rows: int) -> Panel:
    def gain(limit: Limit) -> str:
        return f"round(increase({FLEET(limit.of[0])}[{limit.window}]))"

    downs, errors = (INFINIBAND_PORT_DEGRADED[name] for name in ("link_downs", "errors"))
    best = FLEET(infiniband.RATE_EXPECTED)
    down = f"1 - {FLEET(infiniband.ACTIVE)} and {best}"
    rate = f"{FLEET(infiniband.RATE)} / ({best} > 0)"
    troubled = f"({down}) > 0 or {rate} < 1 or {gain(downs)} > {downs} or {gain(errors)} > {errors}"
    return table(
        "InfiniBand and RoCE ports in trouble",
        "Ports that were active and are down, flap, have lost rate or gain errors. Any row is bad: "
        "to a job that spans nodes, it looks like a hung GPU.",
        [NODE_KEY, Key("device", "Adapter"), Key("port", "Port", 60)],
        [
            Column(
                "State",
                down,
                states={0: State("Active", Color.PLAIN), 1: State("Down", Color.WARNING)},
            ),
            share("Of its best rate", rate),
            Column(f"Went down, {downs.window}", gain(downs)),
            Column(f"Errors, {errors.window}", gain(errors), levels=warn_from(errors, Color.PLAIN)),
        ],
        rows=f"topk({rows}, {on_nodes(troubled)})",
        highest="State",
        absent="None, on the nodes that answer",
    )


def row(rows: int) -> Row:
    return Row(
        "Missing GPUs, switches and network",
        [Line(6, [_missing_gpus(rows), _sxids(rows)], (10, 14)), Line(6, [_ports(rows)])],
    )
