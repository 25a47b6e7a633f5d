"""Can I trust these numbers, and what do they cost?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.kit.alerts import alert_marks, xid_marks
from dashboards.kit.board import Line, Row, board
from dashboards.kit.palette import Color, State, States, in_turn, warn_from
from dashboards.kit.panels import Panel, Series, graph
from dashboards.kit.promql import NODES, constant, first_of, labelled, max_by, sum_by, worded
from dashboards.kit.tables import Column, Key, Link, table
from dashboards.kit.targets import no_driver, simulated, unscraped
from dashboards.kit.tiles import Case, figure, words
from gpuvitals.catalog import Metric, driver, exporter, gpu, host, pipelines, workloads, xid
from gpuvitals.catalog.alerts.node import GPU_DRIVER_SLOW


def _age(stamp: Metric) -> str:
    """At the scrape. Prometheus's clock is compared with the node's, so skew shows as age."""
    return f"clamp_min(timestamp({NODES(stamp)}) - {NODES(stamp)}, 0)"


GPU_AGE = f"({_age(gpu.LAST_REFRESH)} and {NODES(gpu.UP)} == 1)"
CPU = sum_by("instance", NODES.rate(exporter.CPU))
MEMORY = sum_by("instance", NODES(exporter.RESIDENT_MEMORY))
_PROCESSES = in_turn("exporter", "worker")
_STALE = f"{_age(exporter.LAST_REFRESH)} > 10 + 3 * {NODES(exporter.REFRESH_INTERVAL)}"
_WHY_NO_DRIVER = f"{NODES(driver.NVML_ERROR)} and on (job, instance) ({no_driver(NODES)})"

# Worst first: a short name for the table, and a sentence for the tile.
STATES = {
    "Not scraped": Case("{instance} cannot be scraped", unscraped(NODES), Color.FAULT),
    "Stale": Case("{instance} serves stale readings", _STALE, Color.FAULT),
    "No driver": Case("{instance} has no GPU readings: {reason}", _WHY_NO_DRIVER, Color.FAULT),
    "Released": Case(
        "{instance} has released its GPUs", f"{NODES(driver.NVML_RELEASED)} == 1", Color.WARNING
    ),
    "GPU down": Case("{instance}: GPU {gpu} does not answer", f"{NODES(gpu.UP)} == 0", Color.FAULT),
    "Slow driver": Case(
        "{instance}: the driver is slow, so readings are late",
        f"{NODES(exporter.NVML_CALL_DURATION)} > {GPU_DRIVER_SLOW['call_seconds']}",
        Color.WARNING,
    ),
    "Collector fails": Case(
        "{instance}: the {collector} collector fails",
        f"{NODES(exporter.COLLECTOR_SUCCESS)} == 0",
        Color.WARNING,
    ),
    "Drops readings": Case(
        "{instance}: the driver gives impossible values",
        f"{NODES.rate(driver.READINGS_DROPPED)} > 0",
        Color.WARNING,
    ),
    "Simulated": Case(
        "Readings are current, but some GPUs are simulated",
        simulated(NODES),
        Color.PLAIN,
    ),
    "OK": Case("Readings are current", NODES(exporter.BUILD_INFO), Color.GOOD),
}


def _tiles() -> list[Panel]:
    refreshes = f"{NODES(driver.NVML_GPUS)} / {NODES(exporter.REFRESH_INTERVAL)}"
    return [
        words(
            "Verdict",
            "The worst thing that is true of a chosen node. Red or orange is bad: some readings "
            "are missing or old, and the alerts that need them are blind.",
            *(case._replace(expr=f"topk(1, {case.expr})") for case in STATES.values()),
            absent="No exporter is reported",
            size=20,
        ),
        figure(
            "Oldest reading",
            "The age, when scraped, of the oldest reading of a GPU that is up. More than a few "
            "refresh intervals is bad, or the node's clock is off.",
            "s",
            f"max({GPU_AGE})",
        ),
        figure(
            "CPU, of one core",
            "The exporter and its NVML worker, on the costliest node. Over 5% is unusual.",
            "percentunit",
            f"max({CPU})",
        ).decimals(1),
        figure(
            "Memory",
            "Resident memory of the exporter and its worker, on the costliest node. Shared pages "
            "count twice. Growth that never ends is bad.",
            "bytes",
            f"max({MEMORY})",
        ),
        figure(
            "Calls per refresh",
            "NVML calls for each GPU at each refresh, on the costliest node. Far over 10 is bad: "
            "they share the driver's locks with running work.",
            "none",
            f"max({NODES.rate(driver.NVML_CALLS)} / ({refreshes} > 0))",
        ).decimals(1),
    ]


def _nodes() -> Panel:
    ranked = list(zip(range(len(STATES), 0, -1), STATES.items(), strict=True))
    state = first_of(
        *(constant(rank, max_by("instance", case.expr)) for rank, (_, case) in ranked),
        on="instance",
    )
    states: States = {rank: State(name, case.color) for rank, (name, case) in ranked}
    flag: States = {0: State("no", Color.WARNING), 1: State("yes", Color.PLAIN)}
    return table(
        "Nodes, worst first",
        "Up to 50 exporters. Any red or orange state is bad. Without the kernel log some Xids are "
        "missed; without the kubelet, pods are not named. A row shows that node alone.",
        [Key("instance", "Node", link=Link("exporter", ("instance",)))],
        [
            Column("State", state, states=states),
            Column("GPUs up", sum_by("instance", NODES(gpu.UP))),
            Column("On the bus", NODES(host.PCI_GPUS)),
            Column("Kernel log", NODES(xid.KERNEL_LOG_READABLE), states=flag),
            Column("Kubelet", NODES(workloads.KUBELET_UP), states=flag),
            Column("Started", f"1000 * {NODES(exporter.START_TIME)}", "dateTimeFromNow"),
        ],
        rows=f"topk(50, {state})",
        highest="State",
        absent="No exporter is reported",
    )


def _collectors() -> Panel:
    return table(
        "Collectors",
        "A failing collector is bad: its readings are absent. A reading that the card lacks is no "
        "failure.",
        [Key("collector", "Collector")],
        [
            Column(
                "Nodes failing",
                sum_by("collector", f"1 - {NODES(exporter.COLLECTOR_SUCCESS)}"),
                levels=warn_from(1, Color.PLAIN),
                width=125,
            ),
            Column("Slowest run", NODES(exporter.COLLECTOR_DURATION), "s", width=105),
        ],
        highest="Nodes failing",
        absent="No exporter is reported",
    )


def _costs() -> list[Panel]:
    return [
        graph(
            "Freshness",
            "Age when scraped, on the worst node. A line that climbs is bad: refreshes have "
            "stopped.",
            "s",
            Series("snapshot", f"max({_age(exporter.LAST_REFRESH)})", Color.FIRST),
            Series("oldest GPU that is up", f"max({GPU_AGE})", Color.SECOND),
        ),
        graph(
            "Our CPU",
            "Share of one core, on the costliest node. A rise that no new GPU or pipeline explains "
            "is bad.",
            "percentunit",
            Series("{{process}}", max_by("process", NODES.rate(exporter.CPU))),
            names=_PROCESSES,
        ).axis_soft_max(0.05),
        graph(
            "Our memory",
            "Resident, on the costliest node. Growth that never ends is bad.",
            "bytes",
            Series("{{process}}", max_by("process", NODES(exporter.RESIDENT_MEMORY))),
            names=_PROCESSES,
        ),
    ]


def _lost(title: str, description: str, counter: Metric, legend: str) -> Panel:
    """A running count of mishaps. A rate would miss the first, with which a series may begin."""
    counts = sum_by("what", worded("what", legend, f"{NODES(counter)} > 0"))
    none = labelled("what", "none", f"0 * group({NODES(exporter.BUILD_INFO)})")
    return (
        graph(
            f"{title}, since start",
            description,
            "short",
            Series("{{what}}", first_of(counts, none), Color.WARNING),
            names={"none": Color.GOOD},
        )
        .decimals(0)
        .axis_soft_max(4)
    )


def _driver() -> list[Line]:
    return [
        Line(
            7,
            [
                graph(
                    "NVML calls",
                    "On the busiest node. Scrapes cause none. A fall to 0 is bad: the driver hangs "
                    "or is gone.",
                    "suffix:/s",
                    Series("calls", f"max({NODES.rate(driver.NVML_CALLS)})", Color.FIRST),
                ),
                _lost(
                    "NVML errors",
                    "Calls that failed. A count that keeps rising is bad; the legend names the "
                    "call.",
                    driver.NVML_CALL_ERRORS,
                    "{call}: {error}",
                ),
                _lost(
                    "Worker restarts",
                    "Any is bad: the driver hung or crashed the process that calls it.",
                    driver.WORKER_RESTARTS,
                    "{reason}",
                ),
            ],
        ),
        Line(
            6,
            [
                table(
                    "Fallbacks in use",
                    "Readings that come from an older call. Not bad in itself: a newer driver may "
                    "make them cheaper or more exact.",
                    [Key("reading", "Reading"), Key("call", "Call")],
                    [
                        Column(
                            "GPUs", sum_by("reading, call", NODES(driver.NVML_FALLBACK)), width=70
                        )
                    ],
                    absent="None is reported",
                ),
                table(
                    "Versions",
                    "Nodes by what they run. Several drivers in a fleet that should have one are "
                    "bad.",
                    [Key("part", "Part"), Key("version", "Version")],
                    [Column("Nodes", f"count by (part, version) ({_VERSIONS})", width=70)],
                    absent="No exporter is reported",
                ),
            ],
        ),
    ]


_VERSIONS = " or ".join(
    labelled("part", part, worded("version", version, NODES(metric)))
    for part, version, metric in (
        ("gpuvitals", "{version}", exporter.BUILD_INFO),
        ("driver", "{driver_version} (CUDA {cuda_version})", driver.NVML_INFO),
    )
)


def _dropped() -> list[Panel]:
    return [
        _lost(
            "Impossible readings",
            "Values from the driver that cannot be true, and were not served. A count that keeps "
            "rising means "
            "a bad sensor or driver.",
            driver.READINGS_DROPPED,
            "{metric}",
        ),
        _lost(
            "Dropped by applications",
            "Invalid observations, and series over a limit. Any is bad: that owner's pipeline "
            "numbers are incomplete.",
            pipelines.CLIENT_DROPPED,
            "{owner}: {reason}",
        ),
        _lost(
            "Skipped segments",
            "Files in the segment folder that were not read. Any is bad if an application's "
            "metrics are missing.",
            pipelines.SEGMENTS_SKIPPED,
            "{reason}",
        ),
    ]


def dashboard() -> Dashboard:
    return board(
        "Exporter",
        "Can I trust these numbers, and what do they cost?",
        annotations=[
            *alert_marks(NODES, warnings=False),
            xid_marks(NODES(xid.XID_LAST_SEEN)),
        ],
        first_screen=[
            Line(3, _tiles(), (12, 3, 3, 3, 3)),
            Line(10, [_nodes(), _collectors()], (16, 8)),
            Line(8, _costs()),
        ],
        rows=[Row("The driver", _driver()), Row("What was dropped", [Line(7, _dropped())])],
    )
