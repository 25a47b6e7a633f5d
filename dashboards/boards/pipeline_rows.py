"""The Pipeline dashboard below its first screen."""

from dashboards.kit.alerts import OF_A_NODE, Alerts, alert_table
from dashboards.kit.board import Line, Row
from dashboards.kit.flow import (
    CLOCK_SHARE,
    FLOW,
    ITS_NODES,
    LOST_NODES,
    NO_END_TO_END,
    NO_QUEUES,
    PIPELINE,
    SATURATED,
    at_work,
    bottlenecks,
    its_hosts,
    its_programs,
    queue_total,
    saturation,
    used_gpus,
)
from dashboards.kit.latency import (
    END_TO_END,
    IN_STAGE,
    objective_columns,
    quantile_columns,
)
from dashboards.kit.palette import Color, State, States, in_turn, warn_from
from dashboards.kit.panels import Panel, Series, distribution, graph, limit
from dashboards.kit.promql import (
    GPU_ID,
    NODES,
    Scope,
    first_of,
    max_by,
    sum_by,
    with_index,
)
from dashboards.kit.tables import Column, Key, Link, bar, gpu_keys, share, table
from dashboards.kit.throttling import throttled
from gpuvitals.catalog import Metric, allocators, gpu, host, pipelines
from gpuvitals.catalog.alerts.memory import GPU_MEMORY_FRAGMENTED

STAGE = FLOW.narrowed('stage="$stage"')
_KEPT = ("instance", "owner", "pipeline", "variant")
TO_THE_STAGE = Link("pipeline", ("stage",), _KEPT)


def its_alerts(alerts: Alerts) -> str:
    """The pipeline's own alerts, and those of its whole nodes."""
    its_own = alerts(*FLOW.matchers[len(NODES.matchers) :])
    return f"({its_own} or {alerts(*OF_A_NODE)} and on (instance) {ITS_NODES})"


def _time_split() -> Panel:
    parts = {
        "On a CPU": pipelines.STAGE_CPU,
        "Waiting for a core": pipelines.STAGE_CORE_WAIT,
        "Off the CPU": pipelines.STAGE_OFF_CPU,
    }
    rates = {heading: sum_by("stage", FLOW.rate(part)) for heading, part in parts.items()}
    whole = f"({' + '.join(rates.values())} > 0)"
    return table(
        "What each stage's time is made of",
        "On a CPU: more workers help. Waiting for a core is bad: more workers make it worse. Off "
        "the CPU is I/O, a GPU, a lock or the GIL. n/a where the split cannot be measured.",
        [Key("stage", "Stage", 120, TO_THE_STAGE)],
        [
            *(bar(heading, f"{rate} / {whole}") for heading, rate in rates.items()),
            Column("Oldest item", FLOW(pipelines.STAGE_OLDEST_IN_FLIGHT), "s", width=100),
        ],
        absent="No stage is reported",
    )


def _saturation() -> Panel:
    return graph(
        "Saturation by stage",
        "The share of its workers' time that each stage is at work. "
        f"Above {SATURATED.percent} it is saturated: queues and tail latency grow fast.",
        "percentunit",
        Series("{{stage}}", saturation()),
        absent="No stage has workers",
    )


def _one_stage() -> list[Panel]:
    def workers(metric: Metric) -> str:
        return sum_by("", at_work(STAGE, metric))

    return [
        graph(
            "Latency of $stage",
            "A solid line above the dashed objective of its colour is bad. A p99 that rises alone "
            "means a few slow inputs; all three rising means slower code or hardware.",
            "s",
            *IN_STAGE.lines(STAGE),
            absent="No items",
        ),
        distribution(
            "Distribution of $stage",
            "Items per second, by their time in the stage. A second band is bad: two kinds of "
            "input, or one slow node. A dot is a slow item with a trace id.",
            IN_STAGE.buckets(STAGE),
            "No items",
        ),
        graph(
            "Workers of $stage",
            "How many workers do what. A stack that reaches the dashed line is bad: the stage is "
            "saturated, and the thickest layer says by what.",
            "none",
            Series("on a CPU", workers(pipelines.STAGE_CPU), Color.FIRST),
            Series("waiting for a core", workers(pipelines.STAGE_CORE_WAIT), Color.SECOND),
            Series("off the CPU", workers(pipelines.STAGE_OFF_CPU), Color.THIRD),
            limit("workers", sum_by("", STAGE(pipelines.STAGE_WORKERS))),
            stacked=True,
        ),
    ]


def _queues() -> list[Panel]:
    def blocked(counter: Metric) -> Series:
        return Series("{{queue}}", sum_by("queue", FLOW.rate(counter)))

    depth, capacity = queue_total(pipelines.QUEUE_DEPTH), queue_total(pipelines.QUEUE_CAPACITY)
    return [
        graph(
            "Queue depth",
            "Items that wait, with each capacity dashed. An unbounded queue that only grows is "
            "bad.",
            "short",
            Series("{{queue}}", depth),
            limit("{{queue}} capacity", capacity),
            absent=NO_QUEUES,
        ).decimals(0),
        graph(
            "Back-pressure: producers blocked",
            "How many producers wait for room, on average. Above 0, the stage that reads this "
            "queue, or one after it, is too slow.",
            "none",
            blocked(pipelines.QUEUE_PUT_BLOCKED),
            absent=NO_QUEUES,
        ).axis_soft_max(1),
        graph(
            "Starvation: consumers waiting",
            "How many consumers wait for an item, on average. It is spare capacity in a service, "
            "and bad in front of a GPU that should be busy.",
            "none",
            blocked(pipelines.QUEUE_GET_BLOCKED),
            absent=NO_QUEUES,
        ).axis_soft_max(1),
    ]


def _side_by_side(title: str, description: str, scope: Scope, label: str, heading: str) -> Panel:
    """The pipeline end to end, with a row for each of the 50 slowest values of a label."""
    running = sum_by(label, scope(pipelines.PIPELINE_PROCESSES))
    slowest = first_of(END_TO_END.quantile(scope, "p99", label), f"0 * {running}", on=label)
    kept = tuple(name for name in (*_KEPT, "stage") if name != label)
    return table(
        title,
        description,
        [
            Key(label, heading, link=Link("pipeline", (label,), kept)),
            Key("limit", "Bottleneck", 190, from_rows=True),
        ],
        [
            Column("Processes", running),
            Column("Items/s", END_TO_END.throughput(scope, label), decimals=1),
            *quantile_columns(END_TO_END, scope, label),
            *objective_columns(END_TO_END, scope, label),
        ],
        rows=f"{bottlenecks(scope, label, running)} and on ({label}) topk(50, {slowest})",
        highest="p99",
        absent="No such pipeline is reported",
    )


def _variants() -> list[Panel]:
    return [
        _side_by_side(
            "Variants side by side",
            "Every variant, end to end, whichever is chosen above. A new one with a higher p99 at "
            "the same traffic is bad. A row shows that variant alone.",
            PIPELINE,
            "variant",
            "Variant",
        ),
        graph(
            "End-to-end p99 by variant",
            "The higher line is the worse variant, if both get the same kind of traffic.",
            "s",
            Series("{{variant}}", END_TO_END.known(PIPELINE, "p99", "variant")),
            END_TO_END.overflow_band(PIPELINE, "p99", "variant"),
            absent=NO_END_TO_END,
        ),
        graph(
            "p99 of $stage by variant",
            "The chosen stage in each variant. A fix that does not lower this line has not worked.",
            "s",
            Series(
                "{{variant}}", IN_STAGE.known(PIPELINE.narrowed('stage="$stage"'), "p99", "variant")
            ),
            absent="No items",
        ),
    ]


def _gpus() -> Panel:
    state = first_of(
        f"2 + ({NODES(gpu.UP)} == 0)",
        f"group without (reason) ({throttled(NODES)})",
        f"0 * {NODES(gpu.UP)}",
        on=GPU_ID,
    )
    states: States = {
        0: State("Up", Color.GOOD),
        1: State("Throttled", Color.FAULT),
        2: State("Down", Color.FAULT),
    }
    return table(
        "GPUs",
        "Up to 50 of the pipeline's GPUs, worst first. Throttled or down is bad, and so is one "
        "whose clock or SM activity is unlike the rest. A row opens its GPU.",
        gpu_keys(),
        [
            Column("State", state, states=states, width=90),
            bar("Busy", NODES(gpu.UTILIZATION), width=150),
            share("SM", NODES(gpu.SM_ACTIVITY), width=70),
            share("Clock", CLOCK_SHARE, width=70),
            share(
                "Fragmented",
                with_index(NODES(allocators.FRAGMENTATION)),
                warn_from(GPU_MEMORY_FRAGMENTED["fragmented_ratio"], Color.PLAIN),
                width=105,
            ),
        ],
        rows=f"topk(50, {used_gpus(state)})",
        highest="State",
        absent="No stage declares a GPU that is reported",
    )


def _host() -> list[Panel]:
    def per_program(expr: str) -> str:
        # The kernel adds up the time held back on each core, and a rate is an estimate.
        return f"clamp_max({max_by('program', its_programs(expr))}, 1)"

    pressure = max_by("resource", its_hosts(NODES.rate(host.PRESSURE)))
    cores = f"{NODES.rate(pipelines.PROGRAM_CPU)} / {NODES(pipelines.PROGRAM_CORES)}"
    return [
        graph(
            "CPU of its programs",
            "On the worst node. Near 100% of the allowed cores, time held back by a cgroup's "
            "limit, or a GIL that is mostly taken are bad: more threads will not help.",
            "percentunit",
            Series("{{program}}: cores used", per_program(cores), Color.FIRST),
            Series(
                "{{program}}: cgroup limit",
                per_program(NODES.rate(pipelines.PROGRAM_CPU_THROTTLED)),
                Color.SECOND,
            ),
            Series(
                "{{program}}: GIL taken",
                per_program(NODES(pipelines.PROGRAM_GIL_WAIT)),
                Color.THIRD,
            ),
        ),
        graph(
            "Host pressure",
            "The share of time in which some task waited, on the worst node. Above 10% for long "
            "is bad.",
            "percentunit",
            Series("{{resource}}", f"clamp_max({pressure}, 1)"),
            names=in_turn("cpu", "memory", "io"),
        ),
        graph(
            "Swapping",
            "Memory read back from swap, on the worst node. Any that lasts is bad.",
            "binBps",
            Series("swapped in", max_by("", its_hosts(NODES.rate(host.SWAPPED_IN))), Color.FIRST),
        ).axis_soft_max(2**20),
    ]


def _loaders() -> Panel:
    def per_node(metric: Metric) -> str:
        return f"avg by (loader) ({FLOW.rate(metric)})"

    kinds: States = {0: State("validation", Color.PLAIN), 1: State("training", Color.PLAIN)}
    return table(
        "Loaders, most waited for first",
        "Each DataLoader, numbered in the order of first use. The waits and steps are in seconds "
        "a second, over the ranks of a node. A long wait is bad.",
        [Key("loader", "Loader", 70)],
        [
            Column("Used for", max_by("loader", FLOW(pipelines.LOADER_TRAINS)), states=kinds),
            Column("Waited for", per_node(pipelines.LOADER_WAIT), decimals=2),
            Column("In its steps", per_node(pipelines.LOADER_STEP), decimals=2),
            Column("Workers", sum_by("loader", FLOW(pipelines.LOADER_WORKERS))),
            Column("Batches/s", sum_by("loader", FLOW.rate(pipelines.LOADER_BATCHES)), decimals=1),
        ],
        highest="Waited for",
        absent="No DataLoader is watched",
    )


def _routes() -> Panel:
    requests, failures, seconds = (
        sum_by("method, route", FLOW.rate(metric))
        for metric in (pipelines.ROUTE_REQUESTS, pipelines.ROUTE_FAILURES, pipelines.ROUTE_SECONDS)
    )
    return table(
        "Routes, busiest first",
        "A service's requests under gpuvitals run. In flight is how many of a route's requests "
        "are in progress on average. Failures are bad.",
        [Key("method", "Method", 80), Key("route", "Route")],
        [
            Column("In flight", seconds, decimals=2, width=80),
            Column("Requests/s", requests, decimals=1, width=95),
            Column("Mean", f"{seconds} / ({requests} > 0)", "s", width=80),
            share("Failed", f"{failures} / ({requests} > 0)", width=70),
        ],
        highest="In flight",
        absent="No service is watched",
    )


def rows() -> list[Row]:
    end_to_end = distribution(
        "End-to-end distribution",
        "Items per second, by their latency. A band that climbs or splits is bad. A dot is a slow "
        "item with a trace id.",
        END_TO_END.buckets(FLOW),
        NO_END_TO_END,
    )
    nodes = _side_by_side(
        "Nodes, slowest first",
        "Up to 50 nodes, end to end. One unlike the rest is bad, and the totals above can hide "
        "it. A row shows that node alone.",
        FLOW,
        "instance",
        "Node",
    )
    every_stage = Line(8, [_time_split(), _saturation(), end_to_end], (11, 6, 7))
    alerts = alert_table(NODES, silent=LOST_NODES, choose=its_alerts)
    variants, *by_variant = _variants()
    return [
        Row("Alerts, GPUs and nodes", [Line(7, [alerts, _gpus()]), Line(6, [nodes])]),
        Row("Why it is slow", [every_stage, Line(8, _one_stage())]),
        Row("Queues", [Line(7, _queues())]),
        Row("Loaders and routes", [Line(6, [_loaders(), _routes()])]),
        Row("Variants", [Line(5, [variants]), Line(7, by_variant)]),
        Row("Programs and hosts", [Line(7, _host())]),
    ]
