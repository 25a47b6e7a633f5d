"""Stages and queues expire one by one, and the dead give way to the live."""

import json

import pytest

from gpuvitals.sources.pipelines.pipeline_totals import RETENTION
from rig.waiting import wait_for

MISTAKEN = """
pipe = gpuvitals.Pipeline("service")
queues = []
def serve(requests):
    for n in requests:
        pipe.stage(f"request-{n}").observe(1.0)
        queues.append(pipe.queue(f"request-{n}", queue.Queue()))
"""
FIXED = """
pipe = gpuvitals.Pipeline("service")
stage, inbox = pipe.stage("request"), pipe.queue("request", queue.Queue())
for _ in range(7):
    stage.observe(1.0)
"""
OTHER = "gpuvitals.Pipeline('other').stage('work').observe(1.0)"


def items(view, **labels):
    return view.value("stage_items_total", **labels)


def restart(node):
    node.crash()
    node.restart()


def test_a_stage_and_a_queue_expire_while_their_pipeline_runs(node, app):
    app(FIXED)
    app(MISTAKEN + "serve([1]); gpuvitals.Pipeline('service').resume('bad')").finish()
    node.read()
    assert items(node.read(RETENTION - 30), stage="request-1") == 1
    view = node.read(RETENTION + 30)
    assert view.by("stage", "stage_items_total") == {"request": 7}
    assert list(view.by("queue", "queue_get_blocked_seconds_total")) == ["request"]
    assert view.by("reason", "client_dropped_total") == {"invalid_token": 1}
    saved = json.loads((node.state / "pipeline-totals.json").read_text())
    assert "request-1" not in str(saved["series"])


def test_a_stage_in_a_file_that_was_taken_over_stays_expired_after_a_restart(node, app):
    node.close()
    app(MISTAKEN + "serve([1])").finish()
    app(FIXED)
    assert len(node.files()) == 1
    node.restart()
    assert items(node.read(), stage="request-1") == 1
    assert items(node.read(RETENTION + 30), stage="request-1") is None
    restart(node)
    assert node.read().by("stage", "stage_items_total") == {"request": 7}


@pytest.mark.parametrize("how", ["one after the other", "unseen", "exporter restarts", "overlap"])
def test_a_fixed_service_and_other_jobs_get_in_at_once(node, app, how):
    mistaken = app(MISTAKEN + "serve(range(1500))")
    if how != "unseen":
        assert len(node.read().rows("stage_items_total")) == 1000
    if how != "overlap":
        mistaken.kill()
    if how == "exporter restarts":
        node.read()
        restart(node)
    app(FIXED)
    if how == "overlap":
        assert items(node.read(), stage="request") is None
        mistaken.kill()
    view = node.read()
    assert (items(view, stage="request"), view.value("queue_depth", queue="request")) == (7, 0)
    assert view.rows("pipeline_over_limit") == []

    app(OTHER).finish()
    assert items(node.read(), pipeline="other") == 1
    restart(node)
    view = node.read()
    assert (items(view, stage="request"), items(view, pipeline="other")) == (7, 1)
    assert len(view.rows("stage_items_total")) == 1000


def test_a_queue_that_gave_way_and_comes_back_does_not_count_its_past_again(node, app):
    program = app("""
        pipe = gpuvitals.Pipeline("p")
        def wait(seconds):
            try:
                pipe.queue("now-and-then", queue.Queue()).get(timeout=seconds)
            except queue.Empty:
                pass
        wait(1)
    """)

    def waited():
        return node.read().value("queue_get_blocked_seconds_total", queue="now-and-then")

    before = waited()
    mistaken = app(MISTAKEN + "serve(range(1000))")
    assert (before >= 1, waited()) == (True, None)
    mistaken.kill()
    program.run("start = time.monotonic(); wait(0.01); took = time.monotonic() - start")
    after = waited()
    assert 0.01 <= after <= program.get("took")
    restart(node)
    assert waited() == after


def test_a_finding_names_the_pipeline_that_is_over_its_limit(serve, app):
    exporter = serve()

    def found():
        findings = exporter.json("/api/v1/diagnosis")["findings"]
        return {
            (each["labels"]["pipeline"], each["labels"]["kind"]): each["summary"]
            for each in findings
            if each["alert"] == "PipelineOverLimit"
        }

    mistaken = app(MISTAKEN + "serve(range(1000))")
    exporter.scrape_until(lambda scrape: len(scrape.samples("queue_depth")) == 1000)
    assert found() == {}

    # The exporter refuses another job, and the one with the most is named.
    app(OTHER)
    wait_for(lambda: list(found()) == [("service", "stage")])
    assert "service has 1,000 stages" in found()["service", "stage"]
    # The client refuses by itself.
    mistaken.run("serve([1000])")
    wait_for(lambda: sorted(found()) == [("service", "queue"), ("service", "stage")])

    mistaken.kill()
    wait_for(lambda: found() == {})
    assert exporter.scrape().value("stage_items_total", pipeline="other") == 1


def test_a_forked_worker_that_is_over_the_limit_is_named_too(node, app):
    program = app(MISTAKEN + "pipe.stage('only-in-the-parent')")
    program.run("""
        gate, key = os.pipe()
        if os.fork() == 0:
            os.close(key), serve(range(1500)), os.read(gate, 1), os._exit(0)
    """)
    node.until(lambda view: view.value("pipeline_over_limit", kind="stage") == 1000)
