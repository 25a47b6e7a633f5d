"""Where does the time go?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.boards import pipeline_rows, pipeline_tail
from dashboards.kit.alerts import alert_marks, xid_marks
from dashboards.kit.board import Line, any_of, board, one_of
from dashboards.kit.flow import (
    CLOCK_SHARE,
    FLOW,
    LOST_NODES,
    NO_END_TO_END,
    NO_QUEUES,
    PIPELINE,
    SATURATED,
    queue_total,
    saturation,
    used_gpus,
)
from dashboards.kit.latency import (
    END_TO_END,
    IN_STAGE,
    OVERFLOW,
    QUANTILES,
    objective_columns,
    quantile_columns,
)
from dashboards.kit.palette import Color, fault_from, warn_from
from dashboards.kit.panels import Panel, Series, band, graph
from dashboards.kit.promql import NODES, first_of, labelled, max_by, sum_by
from dashboards.kit.ranks import with_cause
from dashboards.kit.tables import Column, Key, bar, share, table
from dashboards.kit.targets import cannot_be_scraped
from dashboards.kit.throttling import BRAKE, HEAT, throttled
from dashboards.kit.tiles import Case, figure, words
from gpuvitals.catalog import diagnosis, exporter, gpu, health, pipelines, xid
from gpuvitals.catalog.alerts.job import GPU_JOB_HUNG, GPU_STARVED
from gpuvitals.catalog.alerts.pipeline import QUEUE_SATURATED, STAGE_ERRORS_HIGH

BOUNDS = {
    "cpu": "on the CPU: add workers, or make it cheaper",
    "io": "waiting for I/O: overlap its waits",
    "gpu": "on a busy GPU",
    "memory": "waiting for swap: free host memory",
    "contention": "waiting for a core, a lock or the GIL",
}
_WITHOUT_WORKERS = 'stage=~"step|checkpoint|[(]untimed[)]"'
_HAS_A_CALL = 'calls!=""'
STARVED = GPU_STARVED["busy_ratio"]
FULL = QUEUE_SATURATED["full_ratio"]
FAILING = STAGE_ERRORS_HIGH["error_ratio"]
LATE_P99 = END_TO_END.late_ratios["p99"]
MISSED = f"({END_TO_END.missed(FLOW)} or {IN_STAGE.missed(FLOW, 'stage')})"
ITEMS = IN_STAGE.throughput(FLOW)
BUSY = f"avg({used_gpus(f'clamp_max({NODES.rate(gpu.BUSY)}, 1) and {NODES(gpu.BUSY)}')})"
THROTTLED = band("GPU throttled", used_gpus(throttled(NODES)))


def _verdict() -> Panel:
    counted = f"count by (stage, bound) ({FLOW(diagnosis.BOTTLENECK)})"
    top = f"topk(1, {counted})"
    hot = labelled("bound", "on a throttled GPU", top, where="bound", matches="gpu")
    # These stages can have no more workers, so they get the bound without the advice.
    alone = f"{top} and on (stage) {FLOW(diagnosis.BOTTLENECK, _WITHOUT_WORKERS)}"
    for bound in ("cpu", "io"):
        text = BOUNDS[bound].partition(":")[0]
        alone = labelled("bound", text, alone, where="bound", matches=bound)
    found = f"({first_of(f'{hot} and on () {used_gpus(throttled(NODES))}', alone, top)})"
    for bound, text in BOUNDS.items():
        found = labelled("bound", text, found, where="bound", matches=bound)
    sentence = "{stage} is the bottleneck, {bound}"
    held = max_by("stage", FLOW(pipelines.STAGE_OLDEST_IN_FLIGHT))
    processes = FLOW(pipelines.PIPELINE_PROCESSES)
    diagnosed = NODES(exporter.COLLECTOR_SUCCESS, 'collector="diagnosis"')
    slow_rank = with_cause(f"topk(1, {FLOW(diagnosis.SLOW_RANK)})")
    held_up = "Rank {rank} on {instance} is slow, because of {cause}: see the Job dashboard"
    return words(
        "Verdict",
        "The exporter's diagnosis of the last minute; over several nodes or variants, the "
        "commonest. Red is bad: an objective is missed too. A batch job that runs flat out always "
        "has a bottleneck. Where an objective is missed without one, this gives the cause of the "
        "slow items. A distributed job's slow rank comes before its bottleneck. "
        "The node's status page gives the evidence.",
        cannot_be_scraped(f"{LOST_NODES} unless on () {processes} > 0"),
        Case(
            "It no longer reports",
            f"{FLOW.in_range(pipelines.PIPELINE_PROCESSES)} unless on () {processes}",
            Color.UNKNOWN,
        ),
        Case("The job has ended", f"sum({processes}) == 0", Color.UNKNOWN),
        Case(
            "Nothing moves: an item is held in {stage}",
            f"topk(1, {held} > 10) and on () {ITEMS} == 0",
            Color.WARNING,
        ),
        Case(
            "Stalled: items wait in {queue}, and none finishes",
            f"topk(1, {queue_total(pipelines.QUEUE_DEPTH)} > 0) and on () {ITEMS} == 0",
            Color.WARNING,
        ),
        Case(held_up, f"{slow_rank} and on () {MISSED}", Color.FAULT),
        Case(held_up, slow_rank, Color.WARNING),
        Case(sentence, f"{found} and on () {MISSED}", Color.FAULT),
        Case(sentence, found, Color.PLAIN),
        Case("Idle: no items arrive", f"{ITEMS} == 0", Color.UNKNOWN),
        Case(
            "No verdict: the diagnosis is not running",
            f"{ITEMS} unless on () {diagnosed} == 1",
            Color.UNKNOWN,
        ),
        Case(
            pipeline_tail.SENTENCE, f"{pipeline_tail.commonest()} and on () {MISSED}", Color.FAULT
        ),
        Case("Over its objective, but no bottleneck found", MISSED, Color.WARNING),
        Case(
            "No verdict: too little evidence",
            f"{ITEMS} and on () {FLOW(diagnosis.UNKNOWN)}",
            Color.UNKNOWN,
        ),
        Case(
            "No bottleneck seen, but {instance} cannot be scraped",
            f"topk(1, {LOST_NODES})",
            Color.UNKNOWN,
        ),
        Case("No bottleneck found", ITEMS, Color.GOOD),
        Case("No verdict: it has no stages", processes, Color.UNKNOWN),
        absent="No such pipeline is reported",
        size=20,
    )


def _gpu_state() -> Panel:
    def worst(expr: str) -> str:
        return f"topk(1, {used_gpus(expr)})"

    uncorrected = NODES(health.ECC_ERRORS, 'kind="uncorrected"')

    def hang_limit(sign: str, comparison: str, limit: str) -> str:
        return f"({sign} {comparison} {GPU_JOB_HUNG[limit]})"

    signs = (
        hang_limit(NODES.rate(gpu.BUSY), ">", "busy_ratio"),
        hang_limit(f"{NODES(gpu.POWER)} / {NODES(gpu.POWER_LIMIT)}", "<", "power_ratio"),
        hang_limit(NODES(gpu.MEMORY_UTILIZATION), "<", "memory_traffic_ratio"),
    )
    spinning = worst(" and ".join(signs))
    elsewhere = FLOW(diagnosis.BOTTLENECK, 'bound!="gpu"')
    return words(
        "Its GPUs",
        "The GPUs that this pipeline's stages declare. Down or throttled is bad. Starved is under "
        f"{STARVED.percent} busy behind another bottleneck. Spinning is busy at low power with no "
        "memory traffic, as in a deadlocked collective.",
        Case("{instance} GPU {gpu}: down", worst(f"{NODES(gpu.UP)} == 0"), Color.FAULT),
        Case("{instance} GPU {gpu}: throttled by heat", worst(throttled(NODES, HEAT)), Color.FAULT),
        Case("{instance} GPU {gpu}: power brake", worst(throttled(NODES, BRAKE)), Color.FAULT),
        Case("{instance} GPU {gpu}: ECC error", worst(f"{uncorrected} > 0"), Color.FAULT),
        Case("Spinning, with no progress", f"{spinning} and on () {ITEMS} == 0", Color.WARNING),
        Case(
            "Starved: they wait for input",
            f"{BUSY} < {STARVED} and on () {elsewhere}",
            Color.WARNING,
        ),
        cannot_be_scraped(LOST_NODES, Color.UNKNOWN),
        Case("Up, not throttled", used_gpus(NODES(gpu.THROTTLED)), Color.GOOD),
        Case("Not reported", FLOW.in_range(pipelines.STAGE_GPU_INFO), Color.UNKNOWN),
        absent="No stage declares a GPU",
    )


def _tiles() -> list[Panel]:
    return [
        _verdict(),
        _gpu_state(),
        figure(
            "End to end, now",
            "From begin() to end(), queues included. Far more than the stages' sum is bad: items "
            "wait in queues.",
            "s",
            *(Series(name, END_TO_END.quantile(FLOW, name)) for name in QUANTILES),
            states=OVERFLOW,
            absent="Not measured",
        ),
        figure(
            "Over p99 objective",
            "The share of items that are slower, end to end, than the p99 objective. It allows "
            f"1%, and over {LATE_P99.percent} is bad.",
            "percentunit",
            END_TO_END.share_over(FLOW, "p99"),
            levels=fault_from(LATE_P99),
            absent="Not measured",
        ).decimals(1),
    ]


def _explanation() -> list[Panel]:
    running = FLOW(pipelines.PIPELINE_PROCESSES)
    lines = f"count by (function, file, line, calls) ({FLOW(diagnosis.CODE_INFO)})"
    code = f"topk(1, {lines})"
    calling = f"{code} and on (calls) {FLOW(diagnosis.CODE_INFO, _HAS_A_CALL)}"
    workers = f'count_values without () ("workers", {FLOW(diagnosis.FORECAST_WORKERS)})'
    speedup = f"round(10 * {FLOW(diagnosis.FORECAST_SPEEDUP)}) / 10"
    speedup += f" * ignoring (workers) group_right () {workers}"
    forecast = f'topk(1, count_values by (stage, then, workers) ("speedup", {speedup}))'
    return [
        words(
            "Its code",
            "The line of the program's own code that takes most of the bottleneck's time, and the "
            "library function that it calls. The node's status page has the other lines.",
            Case("{function} ({file}:{line}), in {calls}", calling, Color.PLAIN),
            Case("{function} ({file}:{line})", code, Color.PLAIN),
            Case("No code is singled out", running, Color.UNKNOWN),
            size=14,
        ),
        words(
            "Forecast",
            "The workers that the exporter advises, the throughput that they should give as a "
            "multiple of today's, and the stage that would limit it then.",
            Case(
                "{workers} {stage} workers: about {speedup} times; then {then} limits",
                forecast,
                Color.PLAIN,
            ),
            Case("More workers are not advised", running, Color.UNKNOWN),
            size=14,
        ),
        pipeline_tail.cause_tile(),
        figure(
            "In no stage",
            "The share of the program's working time that no stage covers. Where it is high, the "
            "stages below show only a part of the program.",
            "percentunit",
            f"avg({FLOW(diagnosis.UNTIMED)})",
            absent="Not sampled",
        ).decimals(0),
    ]


def _stages() -> Panel:
    items = IN_STAGE.throughput(FLOW, "stage")
    errors = sum_by("stage", FLOW.rate(pipelines.STAGE_ERRORS))
    return table(
        "Stages, busiest first",
        "Saturation is the share of its workers' time that a stage is at work; near 100% it limits "
        f"the pipeline. {IN_STAGE.what_is_bad} "
        "A loader's time is the wait for its next batch.",
        [Key("stage", "Stage", link=pipeline_rows.TO_THE_STAGE)],
        [
            bar("Saturation", saturation(), high=SATURATED, width=260),
            Column("Workers", sum_by("stage", FLOW(pipelines.STAGE_WORKERS))),
            Column("Items/s", items, decimals=1),
            *quantile_columns(IN_STAGE, FLOW, "stage"),
            *objective_columns(IN_STAGE, FLOW, "stage"),
            share("Errors", f"{errors} / ({items} > 0)", warn_from(FAILING, Color.PLAIN)),
        ],
        highest="Saturation",
        absent="No stage is reported",
    )


def _queues() -> Panel:
    depth = queue_total(pipelines.QUEUE_DEPTH)
    # One variant's queue may be bounded while another's is not.
    bounded = queue_total(pipelines.QUEUE_DEPTH, bounded=True)
    full = f"{bounded} / {queue_total(pipelines.QUEUE_CAPACITY)}"
    ends = labelled("consumer", "-", FLOW(pipelines.QUEUE_INFO), where="consumer", matches="")
    return table(
        "Queues, fullest first",
        "Queues fill up before the bottleneck and run empty after it. A full one is bad if "
        "latency matters; a prefetch buffer is full by design. An unbounded one shows n/a.",
        [Key("queue", "Queue"), Key("consumer", "Feeds", from_rows=True)],
        [
            bar("Full", full, high=FULL, width=140),
            Column("Items", depth, "short", width=65),
        ],
        rows=ends,
        highest="Full",
        absent=NO_QUEUES,
    )


def _latency() -> list[Panel]:
    return [
        graph(
            "End-to-end latency",
            "A solid line above the dashed objective of its colour is bad. Red shading marks a "
            "throttled GPU, or a p99 beyond the top bucket (overflow).",
            "s",
            *END_TO_END.lines(FLOW),
            THROTTLED,
            absent=NO_END_TO_END,
        ),
        graph(
            "p99 by stage",
            "Time in each stage, without queues. The line that rose first is the cause.",
            "s",
            Series("{{stage}}", IN_STAGE.known(FLOW, "p99", "stage")),
            IN_STAGE.overflow_band(FLOW, "p99", "stage"),
            absent="No items",
        ),
        _queues(),
    ]


def _load() -> list[Panel]:
    clock = used_gpus(CLOCK_SHARE)
    return [
        pipeline_tail.excess_graph(),
        graph(
            "GPU utilisation and clock",
            "The pipeline's GPUs, on the time axis of the latency above. Utilisation that falls as "
            "latency rises means they are starved; a clock that falls under red shading means "
            "they are the cause.",
            "percentunit",
            Series("utilisation, mean", BUSY, Color.FIRST),
            Series("clock against maximum, lowest", f"min({clock})", Color.FOURTH),
            THROTTLED,
            absent="No stage declares a GPU that reports this",
        ),
        graph(
            "Throughput and errors",
            "Items that finish, or without end-to-end timing those that leave the slowest stage. "
            "A fall while queues fill is bad, as are errors.",
            "suffix:/s",
            Series(
                "items",
                f"{END_TO_END.throughput(FLOW)} > 0 or min({IN_STAGE.throughput(FLOW, 'stage')})",
                Color.FIRST,
            ),
            Series(
                "errors in {{stage}}",
                f"{sum_by('stage', FLOW.rate(pipelines.STAGE_ERRORS))} > 0",
                Color.FAULT,
            ),
        ),
    ]


def dashboard() -> Dashboard:
    known = pipelines.PIPELINE_PROCESSES
    return board(
        "Pipeline",
        "Where does the time go?",
        variables=[
            one_of("pipeline", NODES(known)),
            # One owner at a time: two tenants' pipelines of the same name are not one pipeline.
            one_of("owner", NODES(known, 'pipeline="$pipeline"')),
            any_of("variant", PIPELINE(known)),
            one_of("stage", FLOW(pipelines.STAGE_INFO)).label("Stage in detail"),
        ],
        annotations=[
            *alert_marks(NODES, choose=pipeline_rows.its_alerts),
            xid_marks(used_gpus(NODES(xid.XID_LAST_SEEN))),
        ],
        first_screen=[
            Line(3, _tiles(), (10, 5, 5, 4)),
            Line(2, _explanation(), (6, 6, 9, 3)),
            Line(6, [_stages()]),
            Line(6, _latency(), (9, 8, 7)),
            Line(6, _load(), (9, 8, 7)),
        ],
        rows=pipeline_rows.rows(),
    )
