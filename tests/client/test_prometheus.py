"""Tails, names and exemplars, as a real Prometheus has them: classic and native."""

import json
import math
import random
import time
from contextlib import ExitStack
from statistics import NormalDist

import pytest

from rig.exporter import start_serve
from rig.prometheus import Prometheus
from tests.client.rig import App

pytestmark = pytest.mark.xdist_group("client-prometheus")

NAMES = ['say "hi"', "two\nlines", "back\\slash\\n", "縮小 размер تصغير 🙂", "{a=~'%s'}", " \t\0"]
SHARES = [(n + 0.5) / 1000 for n in range(1000)]


def smooth_loads():
    """Log-normal loads, whose tails cover 0.5 ms to 60 s."""
    dice = random.Random(4)
    normal = [NormalDist().inv_cdf(share) for share in SHARES]
    loads = []
    for step in range(24):
        p99 = 0.0005 * (60 / 0.0005) ** (step / 23)
        sigma = dice.uniform(0.1, 1.0)
        loads.append([p99 * math.exp(sigma * (z - 2.326)) for z in normal])
    return {f"load-{number}": load for number, load in enumerate(loads)}


SMOOTH = smooth_loads()
CLIFFS = {f"cliff-{top}": [top * (0.2 + 0.8 * s) for s in SHARES] for top in (0.001, 0.03, 50)}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tails")
    with ExitStack() as stack:
        exporter = stack.enter_context(start_serve(folder))
        program = stack.enter_context(App(folder / "app", exporter.pipeline_dir))
        program.run(f"""
            for name, load in {SMOOTH | CLIFFS!r}.items():
                stage = gpuvitals.Pipeline("tails").stage(name)
                for seconds in load:
                    stage.observe(seconds)
            for name in {NAMES!r}:
                gpuvitals.Pipeline(name, variant=name).stage(name).observe(1.0)
            slow = gpuvitals.Pipeline("render").stage("frame", p99=610)
            for seconds in range(550, 650):
                slow.observe(seconds, "4bf92f35")
        """)
        exporter.scrape_until(
            lambda scrape: scrape.value("stage_items_total", stage="frame") == 100
        )
        stores = {
            kind: stack.enter_context(Prometheus(folder / kind, [exporter], histograms=kind))
            for kind in ("classic", "native")
        }
        for store in stores.values():
            store.query_until("gpuvitals_stage_items_total")
        yield stores


def quantiles(stores, kind, share):
    series = "gpuvitals_stage_duration_seconds" + ("_bucket" if kind == "classic" else "")
    rows = stores[kind].query(f"histogram_quantile({share}, {series})")
    return {labels["stage"]: value for labels, value in rows}


@pytest.mark.parametrize("share", [0.95, 0.99])
@pytest.mark.parametrize(
    ("kind", "loads", "error"),
    [
        ("classic", SMOOTH, 0.10),
        ("classic", CLIFFS, 0.19),  # A load that ends sharply can be a whole bucket out.
        ("native", SMOOTH | CLIFFS, 0.05),
    ],
)
def test_tails_are_close_to_the_exact_ones(stores, kind, loads, error, share):
    found = quantiles(stores, kind, share)
    exact = {name: load[math.ceil(share * len(load)) - 1] for name, load in loads.items()}
    assert {name: found[name] for name in exact} == pytest.approx(exact, rel=error)


def test_ten_minute_items_keep_their_tail_and_show_as_overflow(stores):
    assert quantiles(stores, "native", 0.99)["frame"] == pytest.approx(648, rel=0.05)
    for store in stores.values():
        assert store.value('gpuvitals_stage_over_objective_total{stage="frame"}') == 39
        assert store.value('gpuvitals_stage_overflow_total{stage="frame"}') == 100
    top = 'gpuvitals_stage_duration_seconds_bucket{stage="frame", le="128.0"}'
    assert stores["classic"].value(top) == 0


@pytest.mark.parametrize("kind", ["classic", "native"])
def test_names_arrive_as_typed(stores, kind):
    rows = stores[kind].query('gpuvitals_stage_items_total{variant!="default"}')
    found = [(labels["pipeline"], labels["variant"], labels["stage"]) for labels, _ in rows]
    assert sorted(found) == sorted((name,) * 3 for name in NAMES)
    selector = f"gpuvitals_stage_items_total{{stage={json.dumps(NAMES[1])}}}"
    assert stores[kind].value(selector) == 1


@pytest.mark.parametrize("kind", ["classic", "native"])
def test_an_exemplar_arrives(stores, kind):
    window = {"start": time.time() - 3600, "end": time.time() + 60}
    (series,) = stores[kind].api("query_exemplars", query='{stage="frame"}', **window)
    assert series["exemplars"][0]["labels"] == {"trace_id": "4bf92f35"}
    assert float(series["exemplars"][0]["value"]) == 649
