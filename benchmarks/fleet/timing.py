"""How long the store takes over each rule group and each query of a dashboard."""

import time
from collections.abc import Callable, Iterator, Sized
from functools import partial
from statistics import median
from typing import NamedTuple

from benchmarks.fleet import rules
from benchmarks.fleet.series import HISTORY_SECONDS, SCRAPE_SECONDS
from benchmarks.fleet.stores import Store
from benchmarks.usage import cpu_seconds
from rig import grafana

QUERY_LIMIT_SECONDS = 2
SHARE_OF_INTERVAL = 0.25
_REPEATS = 3


class Timing(NamedTuple):
    name: str
    limit: float
    seconds: float
    """The median, with the answer's transfer and parsing."""
    cpu_seconds: float
    """The store's CPU time, which other work on the machine hardly changes."""
    series: int
    remark: str = ""


def _timed(store: Store, name: str, limit: float, ask: Callable[[], Sized]) -> Timing:
    walls, cpus = [], []
    for _ in range(_REPEATS):
        wall, cpu = time.perf_counter(), cpu_seconds([store.pid])
        answer = ask()
        walls.append(time.perf_counter() - wall)
        cpus.append(cpu_seconds([store.pid]) - cpu)
    return Timing(name, limit, median(walls), median(cpus), len(answer))


def rule_groups(store: Store, end: int) -> Iterator[Timing]:
    """A group's rules run one after another, as Prometheus and vmalert run them."""

    def evaluate(rule: rules.Rule) -> list:
        return store.api("query", query=rule.expr, time=end)["result"]

    for group in rules.groups():
        limit = SHARE_OF_INTERVAL * group.interval
        parts = [_timed(store, rule.name, limit, partial(evaluate, rule)) for rule in group.rules]
        slowest = max(parts, key=lambda part: part.seconds)
        yield Timing(
            group.name,
            limit,
            sum(part.seconds for part in parts),
            sum(part.cpu_seconds for part in parts),
            sum(part.series for part in parts),
            f"{slowest.name}: {slowest.seconds:.2f}",
        )


def dashboard(store: Store, board: str, end: int) -> Iterator[Timing]:
    timing = {"seconds": HISTORY_SECONDS, "scrape": SCRAPE_SECONDS, "end": end}
    view = grafana.View(store.url, board, **timing)
    asks = {query.name: partial(view.run, query) for query in grafana.queries(board)}
    asks |= {f"${name}": partial(view.options, name) for name in ("job", "instance")}
    if board == "fleet":
        # The costliest filter is a model that every GPU has.
        (model,) = view.options("model")
        filtered = grafana.View(store.url, board, **timing, model=model)
        asks["$model"] = partial(view.options, "model")
        asks |= {f"By model, {it.name}": partial(filtered.run, it) for it in grafana.queries(board)}
    for name, ask in asks.items():
        yield _timed(store, name.removesuffix(": {{column}}"), QUERY_LIMIT_SECONDS, ask)
