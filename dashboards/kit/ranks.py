"""Queries about the ranks of one distributed job. Each gives a series for each node and rank."""

from dashboards.kit.flow import PIPELINE
from dashboards.kit.promql import GPU_ID, NODES, first_of, joined, labelled, max_by, worded
from dashboards.kit.targets import unscraped
from gpuvitals.catalog import Metric, diagnosis, gpu, ranks

JOB = PIPELINE.narrowed('rank_job="$rank_job"')
RANK = "instance, rank"
NOTABLE = 0.05
"""A smaller difference from the median rank is noise."""

# The judgements of alerts/ranks.rules.yml. The first four exist only while every rank has stalled.
PLACES = JOB("rank:gpuvitals_rank_place:info")
SUSPICION = JOB("rank:gpuvitals_rank_suspicion:sum")
SUSPECTS = JOB("rank:gpuvitals_rank_suspect:info")
NAMED = JOB("rank:gpuvitals_rank_named:info")
COMPARED = (
    f"({JOB('rank:gpuvitals_rank_sync_wait_seconds_per_sampled_seconds:ratio_rate5m')}"
    f" or {JOB('rank:gpuvitals_rank_data_wait_seconds:rate5m')})"
)
"""The ranks that the rules compare across nodes."""
LOST = max_by(
    RANK,
    f"{JOB(diagnosis.SLOW_RANK)} or on ({RANK}) {JOB('rank:gpuvitals_rank_slow_ratio:avg5m')}",
)
"""The share of each step that the job loses to a slow rank."""

REPORTING = f"group by ({RANK}) ({JOB(ranks.INFO)})"
RUNNING = f"group by ({RANK}) ({JOB(ranks.PID)})"
SIZE = f"max({JOB(ranks.JOB_SIZE)})"
STUCK = f"({JOB(ranks.STALLED)} == 1)"
"""The ranks that have stalled with work to do."""
STALLED = (
    f"group by ({RANK}, state, stack, function, file, line, calls) "
    f"({JOB(ranks.STALLED)} or on ({RANK}) {PLACES})"
)
"""Only the rules know of a rank that no longer reports."""
HOSTS = (
    f"topk by ({RANK}) (1, group by ({RANK}, gpu, uuid) "
    f"({JOB(ranks.INFO)} or on ({RANK}) last_over_time({JOB(ranks.INFO)}[30m])))"
)
"""Each rank's GPU, also after its node has gone."""
EVER_HOSTS = JOB.in_range(ranks.INFO)
LOST_HOSTS = unscraped(NODES, EVER_HOSTS)

_CAUSES = {
    "loader": "its loader",
    "code": "its code",
    "cores": "its lack of CPU cores",
    "gpu_clock": "its GPU's clock",
    "gpu_link": "its GPU's link",
}
_STATES = {
    "waiting|polling": "waits",
    "io": "waits for I/O",
    "other|unknown": "stands still",
    "stopped": "is stopped",
    "silent": "is stopped, or holds the GIL",
    "ended": "has ended",
    "missing": "no longer reports",
    "": "runs",
}


def with_cause(slow_ranks: str) -> str:
    """Puts the label `cause` of rank_slow_ratio into words."""
    for cause, text in _CAUSES.items():
        slow_ranks = labelled("cause", text, slow_ranks, where="cause", matches=cause)
    return slow_ranks


def with_code(places: str) -> str:
    """Adds the label `code`: " in save (train.py:9)", or nothing where that is not known."""
    # As in JobHung, a rank that waits is in the library's call, not in the function around it.
    places = joined("code", ";", ("state", "function", "calls"), places)
    called = "(?:waiting;[^;]*|[^;]*;<module>);(.+)"
    places = labelled("function", "$1", places, where="code", matches=called)
    places = worded("code", " in {function} ({file}:{line})", places)
    return labelled("code", "", places, where="function", matches="")


def with_doing(places: str) -> str:
    """Adds the label `doing`, such as "stands still in save (train.py:9)"."""
    places = with_code(places)
    for state, text in _STATES.items():
        places = labelled("doing", text, places, where="state", matches=state)
    return joined("doing", "", ("doing", "code"), places)


def _growth(counter: Metric, *, lately: bool) -> str:
    """Per second. `lately` is over the range's last five minutes, at every point of a graph."""
    grown = f"increase({JOB(counter)}[5m] @ end()) / 300" if lately else JOB.rate(counter)
    return max_by(RANK, grown)


def data_wait(*, lately: bool = False) -> str:
    return f"clamp_max({_growth(ranks.DATA_WAIT, lately=lately)}, 1)"


def sync_wait(*, lately: bool = False) -> str:
    waited, sampled = (_growth(each, lately=lately) for each in (ranks.SYNC_WAIT, ranks.SAMPLED))
    return f"clamp_max({waited} / ({sampled} > 0), 1)"


def step_time() -> str:
    """With the wait for its batch, which makes it the same for ranks that wait for each other."""
    inside, waited, steps = (
        _growth(each, lately=False) for each in (ranks.STEP_SECONDS, ranks.DATA_WAIT, ranks.STEPS)
    )
    return f"(({inside} + {waited} or {inside}) / ({steps} > 0))"


def of_its_gpu(reading: str, hosts: str = JOB(ranks.INFO)) -> str:
    by_gpu = max_by(GPU_ID, reading)
    return max_by(RANK, f"{hosts} * on ({GPU_ID}) group_left () {by_gpu}")


def sm_clock(*, lately: bool = False) -> str:
    clock = NODES(gpu.CLOCK, 'clock="sm"')
    if lately:
        return of_its_gpu(f"avg_over_time({clock}[5m] @ end())", f"{JOB(ranks.INFO)} @ end()")
    return of_its_gpu(clock)


def age(timestamp: Metric) -> str:
    """At the last scrape, so that the time since then does not pass for a pause."""
    return max_by(RANK, f"clamp_min(timestamp({JOB(timestamp)}) - {JOB(timestamp)}, 0)")


def median(expr: str) -> str:
    return f"quantile(0.5, {expr})"


def over_median(expr: str) -> str:
    return f"({expr} - scalar({median(expr)}))"


def oddness() -> str:
    """From 0 to 1, for ordering. Ranks that the rules or their nodes single out come first."""
    least, most = f"scalar(min({SUSPICION}))", f"scalar(max({SUSPICION}))"
    scaled = f"({max_by(RANK, SUSPICION)} - {least}) / ({most} - {least} + 1e-9)"
    suspected = (
        f"0.999 * {scaled} + (group by ({RANK}) ({NAMED}) / 1000 or 0 * {max_by(RANK, SUSPICION)})"
    )
    # The ranks that still run count as one more stack.
    stacks = f"(group by ({RANK}, stack) ({JOB(ranks.STALLED)}) or on ({RANK}) {REPORTING})"
    rarity = f"{stacks} / on (stack) group_left () count by (stack) ({stacks})"
    less_sync = labelled("by", "sync", f"-{over_median(sync_wait())}")
    apart = max_by(RANK, f"{less_sync} or {over_median(data_wait())}")
    slow = first_of(
        f"(1 + {LOST} / scalar(max({LOST}) + 1e-9)) / 2",
        f"clamp_min({apart}, 0) / 2 and {REPORTING}",
        f"0 * {REPORTING}",
        on=RANK,
    )
    return f"({first_of(suspected, f'{max_by(RANK, rarity)} and on () {STUCK}', slow)})"
