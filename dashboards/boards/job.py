"""Which rank holds the job up, on which node, and why?

Nothing here grows with the job: tables show their oddest rows, and graphs the spread of the ranks.
"""

from functools import partial

from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.boards.job_verdict import NO_JOB, TOO_MUCH, verdict
from dashboards.kit.alerts import OF_A_NODE, Alerts, alert_marks, alert_table, xid_marks
from dashboards.kit.board import Line, Row, board, one_of
from dashboards.kit.flow import PIPELINE
from dashboards.kit.palette import Color, warn_from
from dashboards.kit.panels import Panel, Series, band, graph, limit
from dashboards.kit.promql import GPU_ID, NODES, count_or_zero, labelled, max_by
from dashboards.kit.ranks import (
    COMPARED,
    EVER_HOSTS,
    HOSTS,
    JOB,
    LOST,
    LOST_HOSTS,
    NOTABLE,
    RANK,
    REPORTING,
    RUNNING,
    SIZE,
    STALLED,
    STUCK,
    age,
    data_wait,
    median,
    oddness,
    of_its_gpu,
    over_median,
    sm_clock,
    step_time,
    sync_wait,
    with_doing,
)
from dashboards.kit.tables import Column, Key, Link, bar, gpu_keys, share, table
from dashboards.kit.tiles import figure
from gpuvitals.catalog import gpu, ranks, xid

ROWS, LINES, POINTS = 50, 3, 120
NO_LOADER = "Its loop has no loader"


def _tiles() -> list[Panel]:
    return [
        verdict(),
        figure(
            "Ranks",
            "The ranks that run and report, and the job's size. Fewer is bad: the others have "
            "ended, or their nodes are not scraped or not chosen.",
            "locale",
            Series("report", count_or_zero(RUNNING, REPORTING)),
            Series("size", SIZE),
        ),
        figure(
            "Step time",
            "The median rank's, with the wait for its batch. A rise is bad. Ranks that wait for "
            "each other all have the same, so it cannot show which one is slow.",
            "s",
            median(step_time()),
            absent="No steps",
        ),
        figure(
            "Since progress",
            "The time since any rank finished a step or another item. Many steps' time is bad.",
            "s",
            f"min({age(ranks.LAST_PROGRESS)})",
        ).decimals(0),
    ]


def _ranks() -> Panel:
    places = with_doing(f"({STALLED} or on ({RANK}) {REPORTING})")
    hosts = labelled("gpu", "n/a", HOSTS, where="gpu", matches="")
    hosts = labelled("uuid", "none", hosts, where="uuid", matches="")
    one_place = f"topk by ({RANK}) (1, {places})"
    oddest = f"topk({ROWS}, {oddness()}) * on ({RANK}) group_left (doing) {one_place}"
    # Nodes are scraped at different moments, so the counts of running ranks cannot be compared.
    begun = max_by(RANK, f"{JOB(ranks.COLLECTIVES)} and on ({RANK}) {JOB(ranks.STALLED)}")
    gone = max_by(RANK, f"time() - last_over_time({JOB(ranks.LAST_PROGRESS)}[30m])")
    since = f"{age(ranks.LAST_PROGRESS)} or {gone}"
    costs = f"{LOST} or 0 * {max_by(RANK, COMPARED)} and on () {LOST}"
    node, index, uuid = gpu_keys()
    return table(
        "Ranks, oddest first",
        f"The {ROWS} oddest ranks. Oddness only orders them: by the rules' suspicion or the rarity "
        "of its stack if the job has stalled, or else by what it costs the job and how far it is "
        "from the median rank. Less sync wait or more data wait than the others is bad. Behind is "
        "the collectives that a stalled rank has not begun. A row opens its GPU.",
        [
            Key("rank", "Rank", 65),
            node,
            Key(index.label, index.heading, index.width, index.link, from_rows=True),
            Key(uuid.label, from_rows=True),
            Key("doing", "State and place", 500, from_rows=True),
        ],
        [
            bar("Oddness", oddness(), width=130),
            share("Costs", costs, warn_from(TOO_MUCH, Color.PLAIN), width=70),
            share("Data wait", data_wait(), width=90),
            share("Sync wait", sync_wait(), width=90),
            Column("SM clock", sm_clock(), "hertz", width=95),
            Column("Behind", f"scalar(max({begun})) - {begun}", width=75),
            Column("Last progress", since, "s", width=115, decimals=0),
            Column("PID", JOB(ranks.PID), width=85, decimals=0),
        ],
        rows=f"{oddest} * on ({RANK}) group_left (gpu, uuid) {hosts}",
        highest="Oddness",
        absent=NO_JOB,
    )


def _stacks() -> Panel:
    places = labelled("stack", "missing", with_doing(STALLED), where="stack", matches="")
    return table(
        "Stalled ranks by stack, rarest first",
        "Ranks with the same stack, and one of them. Any row is bad unless the job is paused. The "
        "many usually wait for the few at the top.",
        [
            Key("doing", "State and place"),
            Key("rank", "Such as", 80, from_rows=True),
            Key("instance", "On", 150, from_rows=True),
            Key("stack"),
        ],
        [
            Column(
                "Ranks", f"bottomk({ROWS}, count by (doing, stack) ({places}))", "locale", width=85
            )
        ],
        rows=places,
        lowest="Ranks",
        absent="No rank is reported as stalled",
    )


def _concerning_the_job(alerts: Alerts) -> str:
    """Its own alerts, its pipeline's, its GPUs' and its nodes'."""
    pipeline = partial(alerts, 'owner="$owner"', 'pipeline="$pipeline"')
    its_own, its_pipelines = pipeline('rank_job="$rank_job"'), pipeline('rank_job=""')
    on_a_gpu, on_a_node = alerts('uuid!=""', 'pipeline=""'), alerts(*OF_A_NODE)
    return (
        f"({its_own} or {its_pipelines} or {on_a_gpu} and on ({GPU_ID}) {EVER_HOSTS}"
        f" or {on_a_node} and on (instance) {EVER_HOSTS})"
    )


def _spread(title: str, description: str, unit: str, expr: str, apart: str, absent: str) -> Panel:
    """`apart` is how far each rank lies on the bad side of the median, at the end of the range."""
    oddest = f"topk({LINES}, {apart} > {NOTABLE})"
    return graph(
        title,
        f"{description} Up to {LINES} ranks have a line of their own, if they stand out in the "
        "last five minutes of the range.",
        unit,
        Series("highest", f"max({expr})", Color.EIGHTH),
        Series("lowest", f"min({expr})", Color.SEVENTH),
        Series("median", median(expr), Color.FIRST),
        Series("rank {{rank}} on {{instance}}", f"{expr} and on ({RANK}) {oddest}", Color.WARNING),
        absent=absent,
    ).max_data_points(POINTS)


def _waits() -> list[Panel]:
    return [
        _spread(
            "Sync wait",
            "The share of a rank's time in calls that wait for the others or for its GPU. A rank "
            "with less than the rest is bad: they wait for it.",
            "percentunit",
            sync_wait(),
            f"-{over_median(sync_wait(lately=True))}",
            "Its stacks are not sampled",
        ),
        _spread(
            "Data wait",
            "The share of a rank's time that it waits for its loader. Any rank's wait is bad, "
            "since it holds up all the others.",
            "percentunit",
            data_wait(),
            over_median(data_wait(lately=True)),
            NO_LOADER,
        ),
        _spread(
            "SM clock",
            "Of each rank's GPU. One below the rest is bad, unless the rank has stalled and its "
            "GPU idles. Utilisation is not shown: a GPU that waits for the others reads as busy.",
            "hertz",
            sm_clock(),
            f"1 - {sm_clock(lately=True)} / scalar({median(sm_clock(lately=True))})",
            "No rank's GPU is known",
        ),
    ]


def _trends() -> list[Panel]:
    lost = f"max({LOST}) or 0 * group({COMPARED}) unless on () {STUCK}"
    graphs = [
        graph(
            "Time per step",
            "The median rank's, with the wait for its batch. A rise is bad. Red shading marks a "
            "stall.",
            "s",
            Series("median", median(step_time()), Color.FIRST),
            band("stalled", STUCK),
            absent=NO_LOADER,
        ),
        graph(
            "Lost to the slowest rank",
            f"The share of each step in which the others wait for it. Over {TOO_MUCH.percent} is "
            "bad.",
            "percentunit",
            Series("lost", lost, Color.FIRST),
            absent="Not compared",
        ),
        graph(
            "Ranks over time",
            "A fall in the ranks that report is bad. Ranks that stall at regular times are usually "
            "waiting for a checkpoint or an evaluation.",
            "locale",
            Series("report", count_or_zero(RUNNING, REPORTING), Color.FIRST),
            Series("stalled", f"count({JOB(ranks.STALLED)})", Color.WARNING),
            limit("size", SIZE),
            absent=NO_JOB,
        ).decimals(0),
    ]
    return [panel.max_data_points(POINTS) for panel in graphs]


def _nodes() -> Panel:
    odd = max_by("instance", oddness())
    stalled = f"count by (instance) ({STALLED}) or 0 * group by (instance) ({REPORTING})"
    return table(
        "Nodes, oddest first",
        f"The {ROWS} nodes with the oddest ranks, and the worst of each node's figures. If all of "
        "a node's ranks are odd, suspect its storage, CPUs, cooling or network. A row opens the "
        "pipeline on that node.",
        [Key("instance", "Node", link=Link("pipeline", ("instance",), ("owner", "pipeline")))],
        [
            bar("Oddness", odd),
            Column("Ranks", f"count by (instance) ({RUNNING})"),
            Column("Stalled", stalled, levels=warn_from(1, Color.PLAIN)),
            share("Most data wait", data_wait()),
            share("Least sync wait", f"min by (instance) ({sync_wait()})"),
            Column("Lowest SM clock", f"min by (instance) ({sm_clock()})", "hertz"),
            Column("Hottest GPU", of_its_gpu(NODES(gpu.TEMPERATURE)), "celsius"),
        ],
        rows=f"topk({ROWS}, {odd})",
        highest="Oddness",
        absent=NO_JOB,
    )


def dashboard() -> Dashboard:
    known = ranks.JOB_SIZE
    its_xids = f"{NODES(xid.XID_LAST_SEEN)} and on ({GPU_ID}) {EVER_HOSTS}"
    alerts = alert_table(NODES, silent=LOST_HOSTS, choose=_concerning_the_job)
    return board(
        "Job",
        "Which rank holds the job up, and why?",
        variables=[
            one_of("pipeline", NODES(known)),
            one_of("owner", NODES(known, 'pipeline="$pipeline"')),
            one_of("rank_job", PIPELINE(known)).label("Distributed job"),
        ],
        annotations=[*alert_marks(JOB), xid_marks(its_xids)],
        first_screen=[
            Line(3, _tiles(), (15, 3, 3, 3)),
            Line(8, [_ranks()]),
            Line(6, [_stacks(), alerts], (13, 11)),
            Line(6, _waits()),
        ],
        rows=[Row("Over time", [Line(7, _trends())]), Row("By node", [Line(10, [_nodes()])])],
    )
