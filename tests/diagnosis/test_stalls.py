"""A backlog with no progress is a stall, and a loop's pause is no finding."""

import json
import subprocess
from contextlib import closing
from http.client import HTTPConnection

import pytest

from gpuvitals.catalog import gpu, pipelines
from gpuvitals.catalog.alerts.config import AlertConfig, Changes
from rig.exporter import GPUVITALS
from rig.scenes import GPU0, PIPE, Scene
from rig.waiting import wait_for
from tests.client.rig import App

RESIZE = (*PIPE, "resize")
WARNING, CRITICAL = [("PipelineStalled", "warning")], [("PipelineStalled", "critical")]


def flowing(**settings):
    scene = Scene(**settings).stage("decode", 0.2).stage("resize", 0.3).stage("save", 0.1)
    scene.queue("decode", "resize", 0).queue("resize", "save", 0)
    return scene.set(pipelines.STAGE_ERRORS, RESIZE, 0)


def stop(scene, *stages):
    for name in stages:
        scene.stage(name, 0, items=0)
    return scene


def blocked_behind_resize(scene):
    return stop(scene, "decode", "resize", "save").queue("decode", "resize", 100, put=1)


def hold_an_item(scene, name, **options):
    key = (*PIPE, name)
    scene.stage(name, 1, items=0, **options).set(pipelines.STAGE_IN_FLIGHT, key, 1)
    return scene.grow(pipelines.STAGE_OLDEST_IN_FLIGHT, key, 1)


def state(scene):
    return scene.verdict.state, scene.verdict.bottleneck


def test_the_stage_that_stopped_is_named_and_not_the_one_that_it_blocks():
    scene = flowing().queue("", "decode", 100).play(30)
    assert state(blocked_behind_resize(scene).play(15)) == ("unknown", None)
    assert state(scene.play(7)) == ("stalled", "resize")
    assert "100 items waiting in to-resize" in scene.verdict.summary
    assert scene.alerts == []
    assert scene.play(870).alerts == []
    assert scene.play(10).alerts == CRITICAL
    assert scene.stage("resize", 0.3).play(2).verdict.state != "stalled"


@pytest.mark.parametrize("producer", ["piles up", "drops its items"])
def test_it_is_a_stall_though_the_producer_goes_on(producer):
    scene = stop(flowing().play(30), "resize", "save").queue("decode", "resize", 100)
    scene.grow(pipelines.QUEUE_DEPTH, (*PIPE, "to-resize"), 20 if producer == "piles up" else 0)
    assert state(scene.play(22)) == ("stalled", "resize")


def test_an_item_that_is_stuck_in_a_stage_is_a_stall():
    scene = hold_an_item(blocked_behind_resize(flowing().play(30)), "resize")
    assert state(scene.stage("heartbeat", 0.01).play(22)) == ("stalled", "resize")


def test_an_item_that_takes_as_long_as_usual_is_no_stall():
    scene = Scene().stage("resize", 1, items=1 / 60).queue("", "resize", 50).play(600)
    assert hold_an_item(scene, "resize").play(170).verdict.state != "stalled"
    assert scene.play(20).verdict.state == "stalled"


def test_a_burst_after_an_idle_hour_is_no_stall():
    scene = stop(flowing(interval=5).play(30), "decode", "resize", "save").play(3600)
    assert scene.verdict.state == "idle"
    assert scene.queue("decode", "resize", 50).play(10).verdict.state != "stalled"
    assert scene.alerts == []


def end_threads(scene):
    scene.set(pipelines.STAGE_THREADS_ENDED, RESIZE, 1)


def end_process(scene):
    scene.remove(pipelines.STAGE_WORKERS, RESIZE)


@pytest.mark.parametrize("raised", ["last", "long before", "never"])
@pytest.mark.parametrize("end", [end_threads, end_process, None])
def test_it_is_a_finding_at_once_only_if_the_worker_raised_and_ended(raised, end):
    """Either alone is normal: a skipped batch before a checkpoint, or a thread for each epoch."""
    scene = flowing().play(5).set(pipelines.STAGE_ERRORS, RESIZE, int(raised == "long before"))
    scene.play(30).set(pipelines.STAGE_ERRORS, RESIZE, int(raised != "never"))
    blocked_behind_resize(scene.play(1))
    if end:
        end(scene)
    assert state(scene.play(22)) == ("stalled", "resize")
    assert scene.alerts == (WARNING if end and raised == "last" else [])


def test_a_worker_that_died_before_we_watched_is_found():
    scene = blocked_behind_resize(flowing()).set(pipelines.STAGE_ITEMS, RESIZE, 150)
    end_threads(scene.set(pipelines.STAGE_ERRORS, RESIZE, 1))
    assert scene.play(22).alerts == WARNING


@pytest.mark.parametrize(("consumer", "named"), [("resize", "resize"), ("", None)])
def test_a_backlog_that_no_known_stage_reads_is_a_stall(consumer, named):
    scene = Scene().stage("decode", 0, items=0).queue("decode", consumer, 100, put=1)
    assert scene.play(15).verdict.state == "unknown"
    assert state(scene.play(7)) == ("stalled", named)


def test_results_that_wait_to_be_fetched_are_no_backlog():
    assert Scene().stage("a", 0, items=0).queue("a", "", 3).play(60).verdict.state == "idle"


def test_validation_in_another_stage_or_on_the_gpu_is_neither_stalled_nor_idle():
    staged = blocked_behind_resize(flowing().play(30)).stage("validate", 0.5)
    on_gpu = blocked_behind_resize(flowing().stage("resize", 0.3, gpus=[GPU0]).play(30))
    for scene in staged, on_gpu:
        assert scene.play(1000).verdict.state not in ("stalled", "idle")
        assert scene.alerts == []
    assert on_gpu.set(gpu.MEMORY_UTILIZATION, GPU0, 0).play(10).verdict.state == "stalled"


@pytest.mark.parametrize("consumer", ["loader", "step"])
def test_a_checkpoint_in_a_loops_body_is_no_finding_until_the_alerts_wait_is_over(consumer):
    scene = Scene(alerts=AlertConfig(alerts={"PipelineStalled": Changes(wait="1m")}))
    scene.stage("loader", 0.1, role="loader").stage("step", 0.9, role="step").play(30)
    scene.stage("loader", 0, items=0, role="loader").queue("", consumer, 4)
    assert state(hold_an_item(scene, "step", role="step").play(22)) == ("stalled", "step")
    assert scene.play(328).alerts == []
    assert set(scene.play(20).alerts) == set(CRITICAL)


def test_a_stall_that_began_before_we_watched_is_never_green():
    scene = blocked_behind_resize(flowing()).set(pipelines.STAGE_ITEMS, RESIZE, 150)
    for _ in range(20):
        check = scene.play(1).report.checks[-1]
        assert (check.name, check.status, check.too_early) == ("pipelines", "unknown", True)
    assert state(scene.play(1)) == ("stalled", "resize")


PROGRAMS = """
def consumer(name, after_the_fiftieth):
    pipe = gpuvitals.Pipeline(name)
    read, work = pipe.stage("read", workers=1), pipe.stage("work", workers=1)
    jobs = pipe.queue("jobs", queue.Queue(8), producer="read", consumer="work")
    def feed():
        while True:
            with read.time():
                time.sleep(0.01)
            jobs.put(1)
    def consume():
        for n in range(50):
            jobs.get()
            with work.time():
                time.sleep(0.01)
        after_the_fiftieth(work)
    background(feed), background(consume)

def die(stage):
    with stage.time():
        raise ValueError("a bad input")

def skip_one_and_pause(stage):
    try:
        die(stage)
    except ValueError:
        time.sleep(600)

def loop():
    pipe = gpuvitals.Pipeline("loop")
    for n in pipe.iterate(range(100)):
        time.sleep(600 if n == 50 else 0.01)
"""
PAUSES = 'consumer("paused", skip_one_and_pause), background(loop)'
DIES = 'consumer("dead", die)'


def test_real_programs_that_die_or_pause(serve, workdir, stack):
    def doctor():
        command = [*GPUVITALS, "doctor", "--url", exporter.url, "--check=pipelines", "--json"]
        done = subprocess.run(command, capture_output=True)
        return done.returncode, json.loads(done.stdout)

    def stalled():
        found = exporter.json("/api/v1/diagnosis")["pipelines"]
        return {
            each["pipeline"]: each["bottleneck"] for each in found if each["state"] == "stalled"
        }

    exporter = serve()
    stack.enter_context(App(workdir / "pauses", exporter.pipeline_dir, PROGRAMS + PAUSES))
    with App(workdir / "dies", exporter.pipeline_dir, PROGRAMS + DIES):
        wait_for(lambda: stalled() == {"paused": "work", "dead": "work"}, interval=0.5)
        status, outcome = doctor()
    (finding,) = outcome["findings"]
    assert (status, finding["alert"], finding["labels"]["pipeline"]) == (
        1,
        "PipelineStalled",
        "dead",
    )

    wait_for(lambda: stalled() == {"paused": "work"})
    status, outcome = doctor()
    assert (status, outcome["summary"]) == (0, "No finding, but stalled or paused: paused.")

    # The first release's doctor asks like this, and knows only these states.
    with closing(HTTPConnection(exporter.address)) as connection:
        connection.request("GET", "/api/v1/diagnosis")
        states = {each["state"] for each in json.load(connection.getresponse())["pipelines"]}
    assert {"unknown"} <= states <= {"bottleneck", "clear", "idle", "unknown"}
