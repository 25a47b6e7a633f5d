"""Who uses the GPUs, and who wastes them?

Totals add up the samples of alerts/usage.rules.yml. A subquery would repeat a holder's last sample
for five minutes, and its sum would change with the zoom.
"""

from collections.abc import Callable

from grafana_foundation_sdk.builders.dashboard import TextBoxVariable
from grafana_foundation_sdk.models.dashboard import (
    Dashboard,
    DashboardDashboardTime,
    VariableModel,
    VariableOption,
)

from dashboards.kit.board import IN_CLUSTER, Line, Row, board, optional
from dashboards.kit.palette import Color, warn_below
from dashboards.kit.panels import Panel, Series, graph
from dashboards.kit.promql import NODES, first_of, labelled, sum_by, worded
from dashboards.kit.tables import Column, Key, Link, table
from dashboards.kit.tiles import figure
from gpuvitals.catalog.alerts.gpu_hours import SAMPLE_SECONDS
from gpuvitals.catalog.alerts.usage import UNUSED, WORKLOAD_GPUS_IDLE

ROWS = 50
NO_RULES = "No GPU was seen, or usage.rules.yml is not loaded"
# No data does not say that there was no holder: a node may have been away, or the rules missing.
NOBODY = "No holder was seen"
PRICES = {"gpu_hour_price": ("Price of a GPU-hour", "2"), "kwh_price": ("Price of a kWh", "0.15")}
# An empty box leaves "+ 0", which is a number too.
PER_GPU_HOUR, PER_KWH = (f"(${name} + 0)" for name in PRICES)

CLUSTERS = NODES.narrowed(IN_CLUSTER)
HOLDERS = CLUSTERS.narrowed('workload_namespace=~"$workload_namespace"', 'user=~"$user"')
HELD, BUSY, IDLE, UNKNOWN = (
    f"holder:gpuvitals_gpus:{state}" for state in ("held", "busy", "idle", "unknown")
)
FREE, DOWN, SEEN, UNSEEN = (
    f"instance:gpuvitals_gpus:{state}" for state in ("free", "down", "seen", "unseen")
)
WATTS = "holder:gpuvitals_gpu_energy_joules:rate1m"
FREE_WATTS = "instance:gpuvitals_gpu_free_energy_joules:rate1m"
IDLE_LIMIT = WORKLOAD_GPUS_IDLE["busy_ratio"]
_HOLDER = "cluster, workload_namespace, workload_pod, slurm_job, user"
_COLUMNS = (
    "Held, Busy, Idle and Unknown are GPU-hours. Many idle ones are bad. Cost is the GPU-hours "
    "held and the energy, at your prices."
)


def _hours(selector: str, by: str = "") -> str:
    """GPU-hours from GPUs, and watt-hours from watts."""
    return f"({sum_by(by, f'sum_over_time({selector}[$__range])')} * {SAMPLE_SECONDS:g} / 3600)"


def _cost(hours: Callable[[str], str]) -> str:
    """A GPU that reports no power still costs its hours."""
    time = f"{hours(HELD)} * {PER_GPU_HOUR}"
    return f"({time} + {hours(WATTS)} / 1000 * {PER_KWH} or {time})"


def _named(expr: str) -> str:
    """Gives series of `_HOLDER` one label, `holder`: "ns/pod", "job 42 (ada)" or "ada"."""
    expr = worded("holder", "{workload_namespace}/{workload_pod} job {slurm_job} ({user})", expr)
    for pattern, text in (
        ("(.*) job  [(][)]", "$1"),
        ("/ job  [(](.*)[)]", "$1"),
        ("/ (job .*)", "$1"),
    ):
        expr = labelled("holder", text, expr, where="holder", matches=pattern)
    expr = worded("holder", "{cluster}: {holder}", expr)
    return labelled("holder", "$1", expr, where="holder", matches=": (.*)")


def _tiles() -> list[Panel]:
    def total(record: str) -> str:
        return _hours(HOLDERS(record))

    def amount(title: str, description: str, expr: str, absent: str = NOBODY) -> Panel:
        return figure(title, description, "locale", f"round({expr}, 0.01)", absent=absent)

    not_known = "No holder's use was seen"
    return [
        amount(
            "GPU-hours held",
            "The time for which pods, jobs and users had GPUs that worked. A shared GPU counts "
            "once. It is the busy, idle and unknown hours together.",
            first_of(total(HELD), f"0 * {_hours(CLUSTERS(SEEN))}"),
            NO_RULES,
        ),
        amount(
            "GPU-hours busy",
            "GPU-hours in which a kernel ran. An hour at 30% utilisation is 0.3 busy and 0.7 idle.",
            total(BUSY),
            not_known,
        ),
        amount(
            "GPU-hours idle",
            "GPU-hours held in which no kernel ran. Many are bad: the tables say whose they are.",
            total(IDLE),
            not_known,
        ),
        amount(
            "Use unknown",
            "GPU-hours held on devices that give no utilisation, such as an A100's MIG instances. "
            "They are neither busy nor idle.",
            first_of(total(UNKNOWN), f"0 * {total(HELD)}"),
        ),
        figure(
            "Energy",
            "What the held GPUs used, without their hosts and the cooling.",
            "watth",
            total(WATTS),
        ),
        amount("Cost", "The GPU-hours held and the energy, at the prices above.", _cost(total)),
        amount(
            "Cost of idle hours",
            "The part of the cost that paid for idle GPU-hours, without their energy.",
            f"{total(IDLE)} * {PER_GPU_HOUR}",
        ),
        figure(
            "Range recorded",
            "The share of the time range in which the rules saw any GPU. Under 100%, every total "
            "is too low: no node answered, or Prometheus was down or had not loaded the rules.",
            "percentunit",
            f"avg_over_time((group(present_over_time({CLUSTERS(SEEN)}[2m])) or vector(0))"
            "[$__range:1m]) > 0",
            levels=warn_below(0.99, Color.PLAIN),
            absent=NO_RULES,
        ),
    ]


def _capacity() -> Panel:
    states = (
        ("held, busy", BUSY, Color.FIRST),
        ("held, idle", IDLE, Color.WARNING),
        ("held, use unknown", UNKNOWN, Color.SECOND),
        ("free", FREE, Color.THIRD),
        ("down", DOWN, Color.FAULT),
        ("not seen", UNSEEN, Color.UNKNOWN),
    )
    return graph(
        "GPUs held against free",
        "Every GPU of the chosen nodes, whatever the namespace and user. Idle GPUs are worst "
        "while none is free.",
        "none",
        *(Series(legend, f"sum({CLUSTERS(record)})", color) for legend, record, color in states),
        absent=NO_RULES,
        stacked=True,
    ).max_data_points(200)


def _not_held() -> Panel:
    states = {"free": FREE, "down": DOWN, "not seen": UNSEEN}
    return figure(
        "GPU-hours charged to nobody",
        "Nobody pays for a GPU that is free, down, missing or released, or whose node gives no "
        "reading. Hours not seen are bad: they are missing from somebody's total.",
        "locale",
        *(Series(name, f"round({_hours(CLUSTERS(one))}, 0.01)") for name, one in states.items()),
        absent=NO_RULES,
    )


def _idle_now() -> Panel:
    idle = sum_by(_HOLDER, f"{HOLDERS(UNUSED)} and {HOLDERS(HELD)}")
    return table(
        "Holding GPUs and using none, now",
        f"Up to {ROWS} holders that kept each of their GPUs under {IDLE_LIMIT.percent} busy in "
        f"the last {IDLE_LIMIT.window}. One that has just started is here too. A pod or job that "
        f"stays raises {WORKLOAD_GPUS_IDLE.name}.",
        [Key("holder", "Pod, job or user")],
        [Column("GPUs", f"round({_named(f'topk({ROWS}, {idle})')}, 0.01)", width=70)],
        highest="GPUs",
        absent="None seen, or usage.rules.yml is not loaded",
    )


def _columns(hours: Callable[[str], str], name: Callable[[str], str] = str) -> list[Column]:
    def number(heading: str, expr: str) -> Column:
        return Column(heading, name(expr), width=90, decimals=2)

    return [
        number("Held", hours(HELD)),
        number("Busy", hours(BUSY)),
        number("Idle", hours(IDLE)),
        number("Unknown", f"({hours(UNKNOWN)} or 0 * {hours(HELD)})"),
        Column("Energy", name(hours(WATTS)), "watth", width=95),
        Column("Cost", name(_cost(hours)), width=100, decimals=2),
    ]


def _by(label: str, heading: str, about: str, absent: str) -> Panel:
    link = Link("usage", (label,), kept=("instance", "cluster", *PRICES))
    return table(
        f"GPU-hours by {heading.lower()}, most idle first",
        f"{about} {_COLUMNS} A name narrows the dashboard to it.",
        [Key(label, heading, link=link)],
        _columns(lambda record: _hours(HOLDERS(record, f'{label}!=""'), label)),
        highest="Idle",
        absent=absent,
    )


def _by_holder() -> Panel:
    def hours(record: str) -> str:
        return _hours(HOLDERS(record), _HOLDER)

    return table(
        "GPU-hours by pod and job, most idle first",
        f"The {ROWS} that held the most and the {ROWS} that left the most idle, on all their "
        f"nodes. A user's name alone is work outside any pod or job. {_COLUMNS}",
        [Key("holder", "Pod, job or user")],
        _columns(hours, _named),
        rows=_named(f"topk({ROWS}, {hours(HELD)}) or topk({ROWS}, {hours(IDLE)})"),
        highest="Idle",
        absent=NOBODY,
    )


def _power() -> Panel:
    return graph(
        "Power, held against free",
        "What the GPUs of the chosen nodes draw. Much of it on free GPUs is waste.",
        "watt",
        Series("held", f"sum({CLUSTERS(WATTS)})", Color.FIRST),
        Series("free", f"sum({CLUSTERS(FREE_WATTS)})", Color.THIRD),
        stacked=True,
    ).max_data_points(200)


def _chosen() -> Panel:
    states = (
        ("busy", BUSY, Color.FIRST),
        ("idle", IDLE, Color.WARNING),
        ("use unknown", UNKNOWN, Color.SECOND),
    )
    return graph(
        "GPUs of the chosen namespaces and users",
        "What they held, and when it stood idle. A long idle stretch is a forgotten job, and a "
        "steady idle share is a job that waits for its input.",
        "none",
        *(Series(legend, f"sum({HOLDERS(record)})", color) for legend, record, color in states),
        absent=NOBODY,
        stacked=True,
    ).max_data_points(200)


def _prices() -> list[VariableModel]:
    return [
        TextBoxVariable(name)
        .label(label)
        .description("A number such as 2.5, in any one currency.")
        .default_value(price)
        .current(VariableOption(True, price, price))
        .build()
        for name, (label, price) in PRICES.items()
    ]


def dashboard() -> Dashboard:
    # Pods have no user, jobs have no namespace, and many sites have no cluster.
    filters = [
        optional("cluster", "cluster", NODES(SEEN)),
        optional("workload_namespace", "workload_namespace", CLUSTERS(HELD)).label("Namespace"),
        optional("user", "user", CLUSTERS(HELD)),
    ]
    groups = [
        _by(
            "workload_namespace", "Namespace", "Pods, in all clusters.", "No pod was seen on a GPU"
        ),
        _by(
            "user",
            "User",
            "Slurm jobs, and work outside any pod or job.",
            "No user was seen on a GPU",
        ),
    ]
    built = board(
        "Usage",
        "Who uses the GPUs, and who wastes them?",
        variables=filters,
        annotations=[],
        first_screen=[
            Line(3, _tiles()),
            Line(8, [_capacity(), _not_held(), _idle_now()], (12, 5, 7)),
            Line(8, groups),
        ],
        rows=[
            Row("Pods and jobs", [Line(11, [_by_holder(), _chosen()], (15, 9))]),
            Row("Power", [Line(6, [_power()])]),
        ],
    )
    built.time, built.refresh = DashboardDashboardTime("now-24h", "now"), "5m"
    built.templating.list_val = [*(built.templating.list_val or ()), *_prices()]
    return built
