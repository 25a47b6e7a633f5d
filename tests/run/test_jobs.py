"""Jobs that share a pipeline's name."""

import pytest

from tests.run.rig import PYTHON, script, under_run

pytestmark = pytest.mark.xdist_group("run-jobs")

TRAIN = """
    import os, sys, time
    import gpuvitals
    name, load, step, stop = sys.argv[1], float(sys.argv[2]), float(sys.argv[3]), sys.argv[4]
    batches = (time.sleep(load) for _ in iter(lambda: os.path.exists(stop), True))
    steps = 0
    for _ in gpuvitals.Pipeline(name).iterate("loader", batches):
        time.sleep(step)
        steps += 1
    print("steps", steps, flush=True)
    time.sleep(0.5)
    """


def test_they_are_judged_apart_and_a_summary_covers_only_its_own(node, tmp_path):
    path, stop = script(tmp_path, "train.py", TRAIN), tmp_path / "stop"
    with (
        node.start(*under_run("--summary"), PYTHON, path, "train", 0.1, 0.01, stop) as loading,
        node.start(*under_run(), PYTHON, path, "train", 0.01, 0.1, stop) as stepping,
        node.start(PYTHON, path, "neighbour", 0.01, 0.1, stop),
    ):
        for program, stage in ((loading, "loader"), (stepping, "step")):
            node.verdict_until(
                "train",
                lambda v, pid=program.pid, stage=stage: (
                    (v["job"] or "").partition("-")[0] == str(pid)
                    and v["bottleneck"] == stage
                    and v["window_seconds"] > 4
                ),
            )
        assert len(node.verdicts("train")) == 2
        assert [verdict["job"] for verdict in node.verdicts("neighbour")] == [None]
        stop.touch()
        loading.finish(), stepping.finish()
    own, other = (int(each.wait_for_log(r"steps (\d+)")[1]) for each in (loading, stepping))
    assert node.items("train")["step"] == own + other
    assert loading.log.count(" is the bottleneck") == 1
    assert "train: loader is the bottleneck" in loading.log
    assert int(loading.wait_for_log(r"\n +step +1 +\d+% +(\d+)")[1]) == own


def test_jobs_that_run_different_stages_are_one_pipeline(node, tmp_path):
    body = """
        import gpuvitals, sys, time
        stage = gpuvitals.Pipeline("ends").stage(sys.argv[1])
        while True:
            with stage.time():
                time.sleep(0.05)
        """
    command = [*under_run(), PYTHON, script(tmp_path, "ends.py", body)]
    with node.start(*command, "produce"), node.start(*command, "consume"):
        verdict = node.verdict_until("ends", lambda verdict: len(verdict["stages"]) == 2)
        assert (len(node.verdicts("ends")), verdict["job"]) == (1, None)
