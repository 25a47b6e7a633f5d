"""The Job dashboard's answer, in a sentence."""

from dashboards.kit.palette import Color
from dashboards.kit.panels import Panel
from dashboards.kit.promql import GPU_ID, NODES, first_of, labelled
from dashboards.kit.ranks import (
    COMPARED,
    EVER_HOSTS,
    JOB,
    LOST,
    LOST_HOSTS,
    NAMED,
    NOTABLE,
    PLACES,
    RANK,
    REPORTING,
    RUNNING,
    SIZE,
    STALLED,
    STUCK,
    SUSPECTS,
    age,
    data_wait,
    median,
    over_median,
    with_cause,
    with_code,
    with_doing,
)
from dashboards.kit.targets import cannot_be_scraped
from dashboards.kit.tiles import Case, words
from gpuvitals.catalog import diagnosis, ranks
from gpuvitals.catalog.alerts.ranks import (
    GPU_FAULTS,
    IN_STEP_RATIO,
    JOB_HUNG,
    JOB_RANK_SLOW,
    PORT_FAULTS,
)

NO_JOB = "No such job is reported"
TOO_MUCH = JOB_RANK_SLOW["lost_ratio"]
_RECENT_WORK_SECONDS = 30
_STARVED = 0.25
"""The share of its time that the median rank waits for data, from which that is worth saying."""


def _with(expr: str, label: str, source: str) -> str:
    """Copies a label from the one series of `source`, if it has one."""
    one = f"(topk(1, group by ({label}) ({source})) or on () vector(1))"
    return f"(({expr}) * on () group_left ({label}) {one})"


def _number(label: str, expr: str, text: str = "$1") -> str:
    """A query's one value as a label. In `text`, $1 stands for it."""
    counted = f'count_values("{label}", round({expr}))'
    return labelled(label, text, counted, where=label, matches="(.+)")


def _one_of(expr: str, alike: str) -> str:
    return _with(expr, "alike", _number("alike", f"count({alike}) > 1", " (one of $1)"))


def _hardware_fault() -> str:
    """As in JobHung, a fault that names no GPU concerns every rank of its node."""
    faults = NODES.narrowed(f'alertname=~"{"|".join(GPU_FAULTS + PORT_FAULTS)}"')
    of_gpus, of_nodes = faults("ALERTS", 'uuid!=""'), faults("ALERTS", 'gpu=""')
    found = first_of(
        f"{of_gpus} and on ({GPU_ID}) {NAMED}", f"{of_nodes} and on (instance) {NAMED}"
    )
    return labelled("fault", ". Likely cause: $1", found, where="alertname", matches="(.+)")


def _stalls() -> list[Case]:
    alert = JOB.narrowed(f'alertname="{JOB_HUNG.name}"', 'alertstate="firing"')
    hung, hung_rank = alert("ALERTS"), alert("ALERTS", 'rank!=""')
    # The rules always pick a rank, but JobHung names it only if few are like it.
    few = f"2 * count({SUSPECTS}) <= count({PLACES}) or {hung_rank}"
    named = f"topk(1, {SUSPECTS} and on ({RANK}) {NAMED}) and on () ({few})"
    named = _with(_one_of(with_doing(named), SUSPECTS), "fault", _hardware_fault())
    sentence = "rank {rank} on {instance}{alike} {doing}{fault}"
    # Just after its last step, every rank has worked lately.
    idle_for = age(ranks.LAST_WORK)
    works = f"{idle_for} < {_RECENT_WORK_SECONDS} < {age(ranks.LAST_PROGRESS)} / 2"
    worker = with_code(f"{STALLED} and on ({RANK}) bottomk(1, {works})")
    all_stalled = f"count({STUCK}) unless on () ({REPORTING} unless on ({RANK}) {STALLED})"
    some = _number("stalled", f"count({JOB(ranks.STALLED)}) and on () {STUCK}")
    return [
        Case(f"Hung: {sentence}", f"{named} and on () {hung}", Color.FAULT),
        Case("Hung, and no one rank stands out", hung, Color.FAULT),
        Case(
            "Paused: rank {rank} on {instance} shows signs of work{code}",
            f"{worker} and on () ({all_stalled})",
            Color.WARNING,
        ),
        Case(f"Stalled: {sentence}", named, Color.WARNING),
        Case("Stalled, and no one rank stands out", SUSPECTS, Color.WARNING),
        Case("Stalled: choose all instances to see the odd rank", PLACES, Color.WARNING),
        Case("Stalled, and no rule names a rank: see the stacks", all_stalled, Color.WARNING),
        Case(
            "Stalled ranks: {stalled} of {ranks}. The others still run",
            _with(some, "ranks", _number("ranks", f"count({REPORTING})")),
            Color.WARNING,
        ),
        Case("The job has ended", f"{REPORTING} unless on () {RUNNING}", Color.UNKNOWN),
        Case(
            "Idle: no rank has work",
            f"{REPORTING} unless on () ({REPORTING} unless on ({RANK}) {STALLED})",
            Color.UNKNOWN,
        ),
    ]


def _slow_ranks() -> list[Case]:
    # Among equals, each use of `topk` could pick another rank, so the rank is picked only once.
    known = with_cause(f"topk by ({RANK}) (1, {JOB(diagnosis.SLOW_RANK)})")
    causes = first_of(
        labelled("why", "The cause is $1", known, where="cause", matches="(.+)"),
        labelled("why", "It waits longer for its data", f"{over_median(data_wait())} > {NOTABLE}"),
        labelled("why", "The cause is not known", LOST),
        on=RANK,
    )
    worst = f"topk(1, {LOST} * on ({RANK}) group_left (why) group by ({RANK}, why) ({causes}))"
    slow = _with(
        _one_of(worst, f"{LOST} > scalar(max({LOST})) / 2"),
        "lost",
        _number("lost", f"100 * max({LOST})"),
    )
    sentence = "Slow: rank {rank} on {instance}{alike} costs {lost}% of each step. {why}"
    return [
        Case(sentence, f"{slow} > {TOO_MUCH}", Color.WARNING),
        Case(sentence, slow, Color.PLAIN),
    ]


def _no_odd_rank() -> list[Case]:
    steps = JOB("rank:gpuvitals_rank_steps:rate5m")
    too_few = _number("running", f"count({RUNNING}) < {SIZE}")
    return [
        Case(
            "Only {running} of {size} ranks report, and the others cannot be judged",
            _with(too_few, "size", _number("size", SIZE)),
            Color.UNKNOWN,
        ),
        Case(
            "No node finds a slow rank, but no rule compares the nodes",
            f"{REPORTING} unless on () {COMPARED}",
            Color.UNKNOWN,
        ),
        Case(
            "The ranks are not in step, so they are not compared across nodes",
            f"min({steps}) <= {IN_STEP_RATIO} * max({steps})",
            Color.UNKNOWN,
        ),
        Case(
            "No rank stands out, but the median rank waits for its data {share}% of the time",
            _number("share", f"100 * ({median(data_wait())} > {_STARVED})"),
            Color.WARNING,
        ),
        Case("No rank stands out", REPORTING, Color.GOOD),
    ]


def verdict() -> Panel:
    return words(
        "Verdict",
        f"Hung is bad: {JOB_HUNG.name} fires. Stalled is a job that makes no progress, before that "
        f"alert. Paused is one in which a rank has worked in the last {_RECENT_WORK_SECONDS} s, as "
        f"on a checkpoint. A slow rank is bad if it costs over {TOO_MUCH.percent} of each step. So "
        f"is a median rank that waits for its data over {_STARVED:.0%} of the time. Only the alert "
        "rules compare nodes and name a hung rank. The rank's node has the evidence on its status "
        "page.",
        *_stalls(),
        *_slow_ranks(),
        *_no_odd_rank(),
        cannot_be_scraped(LOST_HOSTS),
        Case("It no longer reports", EVER_HOSTS, Color.UNKNOWN),
        absent=NO_JOB,
        size=18,
    )
