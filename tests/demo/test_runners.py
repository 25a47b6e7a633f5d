"""Every way to run the pipeline gives the same thumbnails, and holds a fast producer back."""

import os
import threading
from functools import partial

import pytest

from gpuvitals.demo.thumbnails.imaging import Recipe
from gpuvitals.demo.thumbnails.runners import Processes, Staged, Threads
from gpuvitals.demo.thumbnails.steps import Step, thumbnail_steps
from rig.waiting import wait_for

RUNNERS = {
    "staged": Staged,
    "synchronous": partial(Threads, workers=1),
    "threads": partial(Threads, workers=3),
    "processes": partial(Processes, workers=2),
}


@pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
def test_each_photograph_comes_out_once_and_a_bad_one_stops_no_other(runner, photographs, tmp_path):
    recipe, good = Recipe(size=64), sorted(photographs.iterdir())
    (bad := tmp_path / "bad.jpg").write_text("not an image")
    jobs = []
    with runner(thumbnail_steps(recipe, workers=2), None, jobs.append) as running:
        for path in [bad, tmp_path / "gone.jpg", *good]:
            running.submit(path)

    assert len(jobs) == len(good) + 2
    assert {job.source.name: job.error for job in jobs if job.error} == {
        "bad.jpg": "not an image in a known format",
        "gone.jpg": "No such file or directory",
    }
    assert {job.source: job.value for job in jobs if not job.error} == {
        path: recipe.compress(recipe.resize(recipe.decode(path))) for path in good
    }


def test_a_slow_stage_holds_the_producer_back():
    gate, submitted, jobs = threading.Event(), [], []
    steps = [Step("first", str, "in"), Step("second", lambda _: gate.wait(), "between")]
    with Staged(steps, None, jobs.append, capacity=2) as runner:

        def produce():
            for number in range(20):
                runner.submit(number)
                submitted.append(number)

        producer = threading.Thread(target=produce, daemon=True)
        producer.start()
        wait_for(lambda: len(submitted) >= 6)
        producer.join(0.2)
        assert len(submitted) == 6  # two in each queue, and one in each worker's hands
        gate.set()
        producer.join()
    assert [job.source for job in jobs] == list(range(20))


@pytest.mark.parametrize("pinned", [False, True])
def test_a_pinned_worker_has_one_core(pinned):
    jobs, cores = [], os.sched_getaffinity(0)
    steps = [Step("look", os.sched_getaffinity, "in")]
    with Processes(steps, None, jobs.append, workers=1, pinned=pinned) as runner:
        runner.submit(0)
    assert jobs[0].value == ({min(cores)} if pinned else cores)
