"""The latency rules give one answer on classic histograms, on native ones, and on both."""

import sys
from contextlib import ExitStack

import pytest

from rig.exporter import start_serve
from rig.processes import Process
from rig.prometheus import Prometheus
from rig.waiting import wait_for
from tests.alerts.shipped import FOLDER, faster_rules

pytestmark = pytest.mark.xdist_group("histograms")

STORES = [(2, "classic"), (2, "native"), (3, "native"), (3, "both")]

# Durations spread evenly up to 100 ms, so the p95 is 95 ms. "render" takes ten minutes an item.
APPLICATION = """
import time, gpuvitals

pipe = gpuvitals.Pipeline("even", p99=0.05)
resize, render = pipe.stage("resize", p95=0.05, p99=0.2), pipe.stage("render")
pipe.stage("idle").observe(0.01)
while True:
    for number in range(200):
        seconds = (number * 77 % 200 + 0.5) / 2000
        resize.observe(seconds)
        pipe.begin(started=time.monotonic() - seconds).end()
    render.observe(600)
    time.sleep(0.2)
"""


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("histograms")
    files = [FOLDER / f"{name}.rules.yml" for name in ("recording", "latency", "links")]
    rules = {"rule_files": faster_rules(folder, 40, files)}
    with ExitStack() as stack:
        exporter = stack.enter_context(start_serve(folder, "--collect.interval=250ms"))
        variables = {"GPUVITALS_DIR": exporter.pipeline_dir}
        stack.enter_context(Process([sys.executable, "-c", APPLICATION], folder / "log", variables))
        exporter.scrape_until(lambda scrape: scrape.value("stage_items_total", stage="render"))
        yield {
            (version, histograms): stack.enter_context(
                Prometheus(
                    folder / f"{version}-{histograms}",
                    [exporter],
                    version=version,
                    histograms=histograms,
                    config=rules,
                )
            )
            for version, histograms in STORES
        }


@pytest.fixture(params=STORES, ids=lambda store: f"{store[0]}-{store[1]}")
def store(request, stores):
    prometheus = stores[request.param]
    prometheus.histograms = request.param[1]
    return prometheus


def only_value(store, query):
    [(_, value)] = store.query_until(query)
    return value


def test_it_stores_what_the_test_says(store):
    store.query_until("gpuvitals_stage_items_total")
    classic = bool(store.query("gpuvitals_stage_duration_seconds_bucket"))
    native = bool(store.query("gpuvitals_stage_duration_seconds"))
    assert (classic, native) == (store.histograms != "native", store.histograms != "classic")


@pytest.mark.parametrize("percent", [50, 95, 99])
def test_quantiles(store, percent):
    tolerance = 0.1 if store.histograms == "classic" else 0.05
    for query in (
        f'stage:gpuvitals_stage_duration_seconds:p{percent}_rate5m{{stage="resize"}}',
        f"pipeline:gpuvitals_pipeline_duration_seconds:p{percent}_rate5m",
    ):
        assert only_value(store, query) == pytest.approx(percent / 1000, rel=tolerance)


def test_past_the_top_edge_is_overflow_or_the_true_value_and_idle_is_absent(store):
    p99 = "stage:gpuvitals_stage_duration_seconds:p99_rate5m"
    expected = float("inf") if store.histograms == "classic" else pytest.approx(600, rel=0.05)
    assert only_value(store, f'{p99}{{stage="render"}}') == expected
    assert store.query(f'{p99}{{stage="idle"}}') == []


def test_the_same_alerts_fire(store):
    def firing():
        return {labels["alertname"] for labels, _ in store.query('ALERTS{alertstate="firing"}')}

    wait_for(lambda: len(firing()) >= 2)
    assert firing() == {"StageP95LatencyHigh", "PipelineP99LatencyHigh"}
