"""Is anything wrong, and where?

Nothing here grows with the fleet: tables show their worst rows, and graphs read the per-node
records of alerts/fleet.rules.yml.
"""

from collections.abc import Callable

from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.boards import fleet_filters, fleet_nodes
from dashboards.boards.fleet_filters import (
    FLEET,
    IN_NAMESPACE,
    PIPELINE,
    chosen_alerts,
    chosen_by,
    node_totals,
    of_pipelines,
    on_gpus,
    on_nodes,
    without_uuid,
)
from dashboards.kit.alerts import alert_marks, alert_table, xid_marks
from dashboards.kit.board import Line, Row, board
from dashboards.kit.flow import bottlenecks
from dashboards.kit.gpus import (
    LOW_MARGIN,
    NO_RULES,
    STATE_MEANINGS,
    STATES,
    TROUBLE,
    XID_AGE,
    earlier_xids,
    load_columns,
    state,
    unseen,
)
from dashboards.kit.latency import END_TO_END, IN_STAGE
from dashboards.kit.palette import Color, fault_from
from dashboards.kit.panels import Panel, Series, graph, limit
from dashboards.kit.promql import (
    GPU_ID,
    PLACE,
    Scope,
    count_or_zero,
    first_of,
    labelled,
    max_by,
    sum_by,
    worded,
)
from dashboards.kit.tables import (
    STAGE_KEYS,
    Column,
    Key,
    Link,
    bar,
    gpu_keys,
    share,
    table,
    with_stage,
)
from dashboards.kit.targets import UNSEEN_GPUS, no_driver, scraped, simulated, unscraped
from dashboards.kit.tiles import Doubt, fault_count, figure
from dashboards.kit.workloads import busy_on_each_gpu, by_workload, on_each_gpu
from gpuvitals.catalog import Metric, driver, gpu, pipelines, workloads, xid

ROWS = 50
IDLE = on_gpus(FLEET("gpu:gpuvitals_gpu_memory_used_bytes:idle15m"))
_STAGE = f"{PIPELINE}, stage"
_GPU_BUSY = "gpu:gpuvitals_gpu_busy_seconds:rate2m"


def _total(record: str, of_a_gpu: Metric | str | Callable[[Scope], str]) -> str:
    reading = of_a_gpu if callable(of_a_gpu) else lambda scope: scope(of_a_gpu)
    return f"sum({node_totals(record, reading)})"


def _is_down(scope: Scope) -> str:
    return f"{scope(TROUBLE)} == bool 11"


DOWN = f"sum({node_totals('down:count', _is_down)} or {without_uuid(_is_down)})"
ERRORED = _total(
    "errored:count", lambda scope: f"({scope(TROUBLE)} >= bool 8) * ({scope(TROUBLE)} <= bool 10)"
)
THROTTLED = _total("throttled:count", "gpu:gpuvitals_gpu_throttled:bool")
UNSCRAPED = on_nodes(unscraped(FLEET))


def _fault_tiles() -> list[Panel]:
    unwatched = on_nodes(f"{unscraped(FLEET)} or ({no_driver(FLEET)})")
    released = on_nodes(f"{FLEET(driver.NVML_RELEASED)} == 1")
    none_seen = Doubt("None seen", f"{unwatched} or {released}")
    with_missing, down = (
        FLEET(f"instance:gpuvitals_gpu_{name}:count") for name in ("down_or_missing", "down")
    )
    # A missing GPU has no model or namespace, so it goes by its node.
    missing = f"sum({on_nodes(f'{with_missing} - {down} or {with_missing}')})"
    late = f"{END_TO_END.missed(FLEET, PIPELINE)} or {IN_STAGE.missed(FLEET, _STAGE)}"
    objectives = f"{FLEET(pipelines.PIPELINE_OBJECTIVE)} or {FLEET(pipelines.STAGE_OBJECTIVE)}"
    in_doubt = "None seen means that some nodes cannot be read."
    return [
        fault_count(
            "GPUs down",
            f"Lost, hung, set aside or missing. Any is bad. {in_doubt}",
            f"{DOWN} + ({missing} or vector(0))",
            none_seen,
            levels=fault_from(1),
        ),
        fault_count(
            "Throttled",
            "GPUs slowed by heat or the power brake. Any is bad. The power cap does not count. "
            + in_doubt,
            THROTTLED,
            none_seen,
            levels=fault_from(1),
        ),
        fault_count(
            "With errors",
            "GPUs that answer but have an uncorrected ECC error, worn memory, a recovery action or "
            f"a critical Xid in the last {XID_AGE} s. Any is bad. Earlier Xid is such an Xid from "
            f"before its node went down or restarted. {in_doubt}",
            ERRORED,
            Doubt("Earlier Xid", on_gpus(earlier_xids(FLEET)), Color.WARNING),
            none_seen,
            levels=fault_from(1),
        ),
        figure(
            "Nodes unwatched",
            "Nodes whose exporter or driver does not answer. Any is bad: its faults cannot show "
            "here. The Exporter dashboard says why. A node that is removed on purpose counts for "
            "five minutes.",
            "none",
            count_or_zero(f"group by (cluster, instance) {unwatched}", on_nodes(scraped(FLEET))),
            levels=fault_from(1),
        ),
        fault_count(
            "Slow pipelines",
            "Pipelines that miss an objective now, end to end or in a stage. Any is bad. "
            + in_doubt,
            count_or_zero(
                f"group by (owner, pipeline) {of_pipelines(late)}", of_pipelines(objectives)
            ),
            Doubt("None seen", UNSCRAPED),
            levels=fault_from(1),
            absent="No objectives",
        ),
    ]


def _tiles() -> list[Panel]:
    up = on_gpus(FLEET(gpu.UP))
    energy = _total("energy_joules:sum_rate2m", lambda scope: scope.rate(gpu.ENERGY))
    return [
        figure(
            "GPUs up",
            "GPUs that answer. A drop with no GPU down means that whole nodes have gone.",
            "locale",
            Series("up", f"sum({up})"),
            Series("simulated", f"sum({up} and on (job, instance) {simulated(FLEET)})"),
            absent="None seen",
        ),
        *_fault_tiles(),
        figure(
            "Power",
            "All GPUs' draw. A sudden fall means that a large job has stopped or hangs.",
            "watt",
            f"sum({on_gpus(FLEET(gpu.POWER))})",
        ),
        figure(
            "Energy in range",
            "What the GPUs used in the dashboard's time range. Much of it while they idle is "
            "waste.",
            "watth",
            # The mean over the range, times its length: a node that was away adds nothing then.
            f"sum_over_time({energy}[$__range:$__interval]) * $__interval_ms / 1000 / 3600",
        ),
    ]


def _worst_gpus() -> Panel:
    # Among equals, the hottest come first. Without the rules there are no states, and so no rows.
    judged = FLEET("instance:gpuvitals_gpu_down:count")
    heat = f"{FLEET(gpu.TEMPERATURE)} / 1000 and on (instance) {judged}"
    ranked = sum_by(PLACE, f"{state(FLEET)} or {heat}")
    return table(
        "GPUs, worst first",
        f"The {ROWS} GPUs in the worst state; the hottest fill the list. Any state but OK is bad. "
        "Margin is the degrees left before it throttles. A row opens its node or its GPU.\n\n"
        + STATE_MEANINGS,
        gpu_keys(),
        load_columns(FLEET),
        rows=f"topk({ROWS}, {chosen_by('instance', on_gpus(ranked))})",
        highest="State",
        absent=NO_RULES,
    )


def _pipelines() -> Panel:
    shares = {
        name: max_by(
            PIPELINE,
            f"{END_TO_END.share_over(FLEET, name, PIPELINE)} or "
            f"{IN_STAGE.share_over(FLEET, name, _STAGE)}",
        )
        for name in END_TO_END.alerts
    }
    running = f"{sum_by(PIPELINE, FLEET(pipelines.PIPELINE_PROCESSES))} > 0"
    lateness = first_of(shares["p99"], shares["p95"], f"0 * ({running})", on=PIPELINE)
    worst = f"topk({ROWS}, {of_pipelines(lateness)})"
    link = Link("pipeline", ("owner", "pipeline", "variant"), kept=("instance",), stage=True)
    return table(
        "Pipelines, furthest over their objective first",
        "The share of items slower than each objective, end to end or in the worst stage. "
        f"{END_TO_END.what_is_bad} n/a means that none is declared, or no traffic. "
        "A row opens its pipeline, with the bottleneck in detail.",
        [
            Key("pipeline", "Pipeline", link=link),
            Key("variant", "Variant"),
            Key("owner", "Owner"),
            Key("limit", "Bottleneck", 160, from_rows=True),
            *(Key(label, from_rows=True) for label in STAGE_KEYS),
        ],
        [
            *(
                share(f"Over {name}", shares[name], fault_from(allowed), width=105)
                for name, allowed in END_TO_END.late_ratios.items()
            ),
            Column(
                "Nodes",
                f"count by ({PIPELINE}) ({FLEET(pipelines.PIPELINE_PROCESSES)} > 0)",
                width=70,
            ),
        ],
        rows=f"{with_stage(bottlenecks(FLEET, PIPELINE, running))} and on ({PIPELINE}) {worst}",
        highest="Over p99",
        absent="No running pipeline is reported",
    )


def _idle_gpus() -> Panel:
    holders = first_of(
        on_each_gpu(IN_NAMESPACE, workloads.WORKLOAD_MEMORY),
        sum_by(
            f"{PLACE}, workload",
            worded("workload", "{program} ({user})", IN_NAMESPACE(workloads.PROCESS_MEMORY)),
        ),
        labelled("workload", "unknown", IDLE),
        on=PLACE,
    )
    return table(
        "Idle GPUs that hold memory",
        "GPUs under 1% busy for 15 minutes with more than 1 GiB in use, and who holds it. Each row "
        "is capacity that nobody else can have: often a forgotten notebook.",
        [*gpu_keys("memory"), Key("workload", "Held by")],
        [
            Column(
                "Memory", f"topk({ROWS}, ({holders}) and on ({PLACE}) {IDLE})", "bytes", width=100
            )
        ],
        highest="Memory",
        absent="None found",
    )


def _workloads() -> Panel:
    present, lost = (by_workload(IN_NAMESPACE, it) for it in (workloads.WORKLOAD_INFO, UNSEEN_GPUS))
    holders = on_gpus(f"{present} or {lost}")
    held = f"group by (workload, {GPU_ID}) ({holders})"
    states = f"{held} * on ({GPU_ID}) group_left () {max_by(GPU_ID, state(FLEET))}"
    memory = on_gpus(on_each_gpu(IN_NAMESPACE, workloads.WORKLOAD_MEMORY))
    return table(
        "Workloads",
        f"The {ROWS} pods and Slurm jobs on the worst GPUs. Memory and busy time are a workload's "
        "own, also on a shared GPU. Many GPUs that are hardly busy are bad. A row opens the "
        "workload's worst GPU. Those of a node that is down stay listed.",
        [
            Key("workload", "Workload", link=Link("gpu", ("instance", "uuid"))),
            Key("instance", from_rows=True),
            Key("uuid", from_rows=True),
        ],
        [
            Column("Worst GPU", states, states=STATES),
            Column("GPUs", f"count by (workload) ({held})"),
            bar("Busy, per GPU", f"avg by (workload) ({on_gpus(busy_on_each_gpu(IN_NAMESPACE))})"),
            Column("Memory", sum_by("workload", memory), "bytes"),
        ],
        rows=f"topk({ROWS}, topk by (workload) (1, {states}))",
        highest="Worst GPU",
        absent="No pod or Slurm job is reported on a GPU",
    )


def _trends() -> list[Panel]:
    busy = _total("busy_seconds:sum_rate2m", _GPU_BUSY)
    measured = node_totals("busy_seconds:count", lambda scope: scope(_GPU_BUSY), "count")
    used = _total("memory_used_bytes:sum", gpu.MEMORY_USED)
    installed = _total("memory_total_bytes:sum", gpu.MEMORY_TOTAL)
    margin = node_totals(
        "thermal_margin_celsius:min", lambda scope: scope(gpu.THERMAL_MARGIN), "min"
    )
    graphs = [
        graph(
            "GPUs in trouble",
            "The tiles' counts, stacked, and the GPUs of nodes that do not answer. Many GPUs at "
            "once point to cooling, power or a rollout.",
            "none",
            Series("down", DOWN, Color.FAULT),
            Series("with errors", ERRORED, Color.SECOND),
            Series("throttled", THROTTLED, Color.WARNING),
            Series("not seen", f"count({on_gpus(unseen(FLEET))})", Color.UNKNOWN),
            absent=NO_RULES,
            stacked=True,
        )
        .decimals(0)
        .axis_soft_max(4),
        graph(
            "Use",
            "Shares of the time and memory of the GPUs that report. Full memory with little busy "
            "time is waste.",
            "percentunit",
            Series("busy", f"{busy} / sum({measured})", Color.FIRST),
            Series("memory", f"{used} / {installed}", Color.SECOND),
            absent=NO_RULES,
        ),
        graph(
            "Power draw",
            "All GPUs against the sum of their limits. A limit that falls means GPUs have gone.",
            "watt",
            Series("draw", _total("power_watts:sum", gpu.POWER), Color.FIRST),
            limit("limit", _total("power_limit_watts:sum", gpu.POWER_LIMIT)),
            absent=NO_RULES,
        ),
        graph(
            "Thermal margin",
            "Degrees left before throttling, on each node's hottest GPU. "
            f"Under {LOW_MARGIN} is bad. If the mean falls too, look at the room's cooling.",
            "celsius",
            Series("mean of nodes", f"avg({margin})", Color.FIRST),
            Series("worst node", f"min({margin})", Color.SECOND),
        ),
    ]
    return [panel.max_data_points(200) for panel in graphs]


def dashboard() -> Dashboard:
    alerts = alert_table(FLEET, silent=UNSCRAPED, choose=chosen_alerts)
    return board(
        "Fleet",
        "Is anything wrong, and where?",
        by_cluster=True,
        variables=fleet_filters.variables(),
        annotations=[
            *alert_marks(FLEET, choose=chosen_alerts, warnings=False),
            xid_marks(on_gpus(FLEET(xid.XID_LAST_SEEN)), f"{FLEET(xid.XID_INFO)} @ end()"),
        ],
        first_screen=[
            Line(3, _tiles()),
            Line(11, [_worst_gpus(), alerts], (13, 11)),
            Line(7, [_pipelines(), _idle_gpus()], (13, 11)),
        ],
        rows=[
            fleet_nodes.row(ROWS),
            Row("Over time", [Line(7, _trends())]),
            Row("Who uses the GPUs", [Line(10, [_workloads()])]),
        ],
    )
