"""A pipeline that runs flat out, and is on time, is not blamed for another's lateness."""

from gpuvitals.catalog import pipelines
from gpuvitals.catalog.labels import PipelineLabels
from rig.scenes import PIPE, Scene
from rig.waiting import wait_for
from tests.client.rig import App

JOB = """
    import threading, time
    stage = gpuvitals.Pipeline("photos").stage("resize", workers=1, p99=0.2)

    def work():
        while True:
            with stage.time():
                time.sleep({seconds})
            time.sleep({pause})

    threading.Thread(target=work, daemon=True).start()
"""


def test_the_checks_line_starts_with_the_late_pipeline():
    scene, web = Scene(), PipelineLabels("ann", "web", "default")
    for name in ("a", "b", "c", "web"):
        scene.stage("resize", 1, pipe=PIPE._replace(pipeline=name))
    scene.set(pipelines.PIPELINE_OBJECTIVE, (*web, "p99"), 0.01)
    scene.grow(pipelines.PIPELINE_ITEMS, web, 20)
    report = scene.grow(pipelines.PIPELINE_OVER_OBJECTIVE, (*web, "p99"), 20).play(25).report
    assert report.checks[-1].detail == "web is CPU-bound, a is CPU-bound and 2 more."


def test_of_two_jobs_with_one_name_the_late_one_explains_the_finding(serve, workdir, stack):
    exporter = serve("--collect.interval=250ms")
    for job, seconds, pause in ("1", 0.04, 0), ("2", 0.25, 0.15):
        script, env = JOB.format(seconds=seconds, pause=pause), {"SLURM_JOB_ID": job}
        stack.enter_context(App(workdir / job, exporter.pipeline_dir, script, env))

    def once_only_the_second_is_late():
        report = exporter.json("/api/v1/diagnosis")
        states = [(each["job"], each["state"]) for each in report["pipelines"]]
        return states == [("1", "bottleneck"), ("2", "clear")] and report["findings"]

    (finding,) = wait_for(once_only_the_second_is_late, 60, 0.5)
    assert (finding["alert"], finding["job"]) == ("StageP99LatencyHigh", "2")
    assert "bottleneck" not in finding["next_step"]
