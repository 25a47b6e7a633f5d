"""End-to-end latency, and exemplars."""

import json
import random
import time

import pytest

from gpuvitals.histogram import classic_buckets, exemplars_by_edge

PIPE = """
import multiprocessing, pickle
pipe = gpuvitals.Pipeline("p", p99=0.04)
stage = pipe.stage("s", p99=0.04)
def finish(item):
    item.end()
"""


def exemplars(view, metric):
    return {each.trace_id: each.seconds for each in view.value(metric).exemplars}


def test_an_item_ends_once_in_whichever_thread_or_process(node, app):
    program = app(PIPE)
    program.run("""
        items = [pipe.begin(trace_id="4bf92f35"), pipe.begin(), pipe.begin()]
        time.sleep(0.05)
        child = multiprocessing.get_context("spawn").Process(target=finish, args=items[:1])
        child.start(); child.join()
        for _ in range(2):
            background(finish, items[1]).join()
        pickle.loads(pickle.dumps(items[1])).end()
    """)
    view = node.read()
    assert view.value("pipeline_items_total") == view.value("pipeline_over_objective_total") == 2
    assert exemplars(view, "pipeline_duration_seconds")["4bf92f35"] >= 0.05


def test_an_item_ends_once_if_another_thread_ends_it_while_the_clock_is_read(node, app):
    app(PIPE).run("""
        import types
        from gpuvitals.client import items

        def interrupted():
            items.time = time
            background(item.end).join()
            return time.monotonic()

        item = pipe.begin()
        items.time = types.SimpleNamespace(monotonic=interrupted)
        item.end()
    """)
    assert node.read().value("pipeline_items_total") == 1


def test_a_token_goes_through_json_to_an_unrelated_process(node, app):
    message = app(PIPE).get("{'token': pipe.begin('a:b', started=time.monotonic() - 30).token()}")
    # Its wall clock is an hour out, which cannot matter on the same host.
    other = app(PIPE + "time.time = lambda real=time.time: real() + 3600\n")
    other.run(f"import json; pipe.resume(json.loads({json.dumps(message)!r})['token']).end()")
    assert 30 <= exemplars(node.read(), "pipeline_duration_seconds")["a:b"] < 100


def test_an_item_may_have_been_due_before_the_host_booted(node, app):
    """The monotonic clock starts at boot, and a new node takes up work that was queued earlier."""
    program = app(PIPE)
    program.run("item = pipe.begin(started=-600.0); pipe.resume(item.token()).end(); item.end()")
    view = node.read()
    assert view.value("pipeline_items_total") == 2
    waited = view.value("pipeline_duration_seconds").sum / 2
    assert waited == pytest.approx(time.monotonic() + 600, abs=60)


def test_an_impossible_start_is_counted_and_raises_nothing(node, app):
    app(PIPE).run("""
        for started in (time.time(), -1e300, float("-inf"), float("nan"), "now"):
            pipe.begin(started=started).end()
    """)
    view = node.read()
    assert view.by("reason", "client_dropped_total") == {"invalid_duration": 5}
    assert not view.value("pipeline_items_total")


def test_a_token_from_another_host_goes_by_the_wall_clock(node, app):
    program = app(PIPE)
    program.run(f"pipe.resume(b'gv1:0123456789ab:5.0:{time.time() - 600}:').end()")
    program.run(f"pipe.resume('gv1:0123456789ab:5.0:{time.time() + 600}:').end()")
    view = node.read()
    assert view.value("pipeline_duration_seconds").sum == pytest.approx(600, abs=60)
    assert view.value("pipeline_items_total") == 1
    assert view.by("reason", "client_dropped_total") == {"invalid_duration": 1}


def test_bad_tokens_and_trace_ids_are_counted_and_raise_nothing(node, app):
    app(PIPE).run("""
        for token in (None, "", "gv2:a:1:1:", "gv1:a:x:y:", b"\\xff", 7):
            pipe.resume(pipe.resume(token).token()).end()
        pipe.begin(trace_id=7).end()
        stage.observe(1.0, "x" * 65)
    """)
    view = node.read()
    assert view.by("reason", "client_dropped_total") == {"invalid_token": 6, "invalid_trace_id": 2}
    assert view.value("pipeline_items_total") == view.value("stage_items_total") == 1


def test_only_slow_observations_become_exemplars(node, app):
    app(PIPE).run("""
        free = pipe.stage("no objective")
        for each in (stage, free):
            each.observe(1.0, "slow")
            each.observe(0.001, "fast")
            each.observe(9.0)
    """)
    for histogram in node.read().by("stage", "stage_duration_seconds").values():
        assert [each.trace_id for each in histogram.exemplars] == ["slow"]


def test_the_trace_id_comes_from_an_active_opentelemetry_span(node, app):
    program = app(PIPE)
    program.run("""
        stage.observe(1.0)
        assert "opentelemetry" not in sys.modules
        from opentelemetry.sdk.trace import TracerProvider
        stage.observe(3.0)
        with TracerProvider().get_tracer("test").start_as_current_span("request") as span:
            item = pipe.begin()
            with stage.time():
                time.sleep(0.05)
        item.end()
    """)
    trace_id = program.get("f'{span.get_span_context().trace_id:032x}'")
    view = node.read()
    for metric in ("stage_duration_seconds", "pipeline_duration_seconds"):
        assert list(exemplars(view, metric)) == [trace_id]


def test_no_bucket_goes_back_to_an_older_exemplar(node, app):
    """Prometheus would refuse it as out of order, and log that at every scrape."""
    programs, dice = [app(PIPE), app(PIPE)], random.Random(1)
    shown = {}
    for number in range(60):
        for program in dice.sample(programs, 2):
            program.run(f"stage.observe({dice.choice([0.9, 0.95, 1.0, 1.1, 1.9])}, 't{number}')")
        histogram = node.read().value("stage_duration_seconds")
        assert f"t{number}" in {each.trace_id for each in histogram.exemplars}
        for bucket, exemplar in exemplars_by_edge(histogram, classic_buckets()).items():
            assert exemplar.timestamp >= shown.get(bucket, 0)
            shown[bucket] = exemplar.timestamp
