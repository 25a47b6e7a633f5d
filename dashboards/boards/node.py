"""Is one of this node's GPUs unlike the others?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.kit.alerts import XID_MEANINGS, alert_marks, alert_table, xid_marks
from dashboards.kit.board import Line, Row, board, exporters, one_of
from dashboards.kit.gpus import NO_RULES, load_columns, state, xid_table
from dashboards.kit.palette import Color, fault_from, in_turn
from dashboards.kit.panels import Panel, Series, graph
from dashboards.kit.promql import NODE, NODES, PLACE, first_of, labelled, max_by, sum_by
from dashboards.kit.tables import Column, Key, bar, gpu_keys, share, table
from dashboards.kit.targets import KNOWN_GPUS, NODE_IS_SILENT
from dashboards.kit.workloads import busy_on_each_gpu, by_workload, on_each_gpu
from gpuvitals.catalog import gpu, health, workloads, xid

_SM_CLOCK = NODE(gpu.CLOCK, 'clock="sm"')
_NODE, _INDEX, _UUID = gpu_keys()
# The link needs the node, which is the same in every row.
_GPU_KEYS = (_INDEX, Key(_NODE.label), _UUID)


def _gpus() -> Panel:
    identity = first_of(
        NODE(gpu.INFO), NODE.in_range(gpu.INFO), NODE(KNOWN_GPUS), state(NODE), on=PLACE
    )
    identity = f"group by ({PLACE}, name, serial) ({identity})"
    for label in ("name", "serial"):
        identity = labelled(label, "n/a", identity, where=label, matches="")
    uncorrected = NODE(health.ECC_ERRORS, 'kind="uncorrected"')
    return table(
        "GPUs side by side",
        "Any state but OK is bad, and so is a GPU that is hotter or slower than the others under "
        "the same load. Margin is the degrees left before it throttles. A row opens its GPU.",
        [
            *_GPU_KEYS,
            Key("name", "Model", from_rows=True),
            Key("serial", "Serial number", 140, from_rows=True),
        ],
        [
            *load_columns(NODE),
            share("SM", NODE(gpu.SM_ACTIVITY), width=60),
            Column("SM clock", _SM_CLOCK, "hertz", width=95),
            Column("PCIe lanes", NODE(health.PCIE_WIDTH), width=100),
            Column("Uncorrected", uncorrected, levels=fault_from(1, Color.PLAIN), width=110),
        ],
        rows=identity,
        absent=NO_RULES,
    )


def _by_gpu(title: str, description: str, unit: str, expr: str) -> Panel:
    lines = Series("GPU {{gpu}}", max_by("gpu, uuid", expr))
    # By name, so that a GPU keeps its colour in a graph that lacks another.
    colors = in_turn(*(f"GPU {index}" for index in range(8)))
    return graph(title, description, unit, lines, names=colors)


def _load() -> list[Panel]:
    return [
        _by_gpu(
            "Utilisation",
            "In a job that spans the GPUs, one that is unlike the rest is bad.",
            "percentunit",
            NODE(gpu.UTILIZATION),
        ),
        _by_gpu(
            "SM clock",
            "A busy GPU below the others is bad: it is throttled, and they wait for it.",
            "rothz",
            _SM_CLOCK,
        ),
        _by_gpu(
            "Temperature",
            "One GPU far above the others at the same power is bad: check its heat sink. If all "
            "rise, check the fans and the room.",
            "celsius",
            NODE(gpu.TEMPERATURE),
        ),
    ]


def _resources() -> list[Panel]:
    sent = max_by("gpu, uuid, link", NODE.rate(health.NVLINK_TRANSMIT))
    return [
        _by_gpu(
            "Power",
            "Low power at full utilisation is bad: the GPU is throttled, or spins in a hang.",
            "watt",
            NODE(gpu.POWER),
        ),
        _by_gpu(
            "Memory used",
            "One GPU that climbs while the others stay level is bad: a rank leaks.",
            "bytes",
            NODE(gpu.MEMORY_USED),
        ),
        _by_gpu(
            "NVLink traffic, sent",
            "All of a GPU's links together. In multi-GPU training, one that sends none is bad.",
            "Bps",
            sum_by("gpu, uuid", sent),
        ),
    ]


def _workloads() -> Panel:
    held = by_workload(NODE, workloads.WORKLOAD_INFO)
    sharing = f"count by ({PLACE}) (group by ({PLACE}, workload) {held})"
    return table(
        "Workloads",
        "The pods and Slurm jobs on each GPU, with their own share. n/a means that one has no "
        "process there: bad if it lasts. The last column counts the workloads that have the GPU.",
        [*_GPU_KEYS, Key("workload", "Workload")],
        [
            Column("Memory", on_each_gpu(NODE, workloads.WORKLOAD_MEMORY), "bytes", width=100),
            bar("Busy", busy_on_each_gpu(NODE), width=160),
            Column("On this GPU", f"{held} * on ({PLACE}) group_left () {sharing}", width=110),
        ],
        absent="No pod or Slurm job is reported",
    )


def dashboard() -> Dashboard:
    alerts = alert_table(NODE, silent=NODE_IS_SILENT, show_node=False)
    return board(
        "Node",
        "Is one of this node's GPUs unlike the others?",
        variables=[one_of("instance", exporters(NODES)).name("node").label("Node")],
        annotations=[*alert_marks(NODE), xid_marks(NODE(xid.XID_LAST_SEEN), XID_MEANINGS)],
        first_screen=[Line(10, [_gpus()]), Line(6, [alerts, _workloads()]), Line(7, _load())],
        rows=[
            Row("Power, memory and NVLink", [Line(7, _resources())]),
            Row("Xids", [Line(6, [xid_table(NODE, *_GPU_KEYS)])]),
        ],
    )
