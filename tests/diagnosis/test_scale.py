"""The diagnosis grows in step with a pipeline, and no refresh waits for it."""

import sys

import pytest

from rig.chains import SHAPES
from rig.waiting import wait_for
from tests.client.rig import App
from tests.exporter.test_bad_days import patched

CHAIN = """
pipe = gpuvitals.Pipeline("chain")
stages = [pipe.stage(f"s{n}", workers=1) for n in reversed(range(LENGTH))][::-1]
queues = [
    pipe.queue(f"q{n}", queue.Queue(8), producer=f"s{n - 1}", consumer=f"s{n}")
    for n in range(1, LENGTH)
]
def work():
    while True:
        with stages[LENGTH // 2].time():
            time.sleep(0.05)
def trickle():
    while True:
        for stage in stages:
            stage.observe(0.001)
        time.sleep(1)
background(work), background(trickle)
"""


def lines_run(scene):
    """A count, so that the machine's speed has no say."""
    lines = 0

    def trace(*_):
        nonlocal lines
        lines += 1
        return trace

    sys.settrace(trace)
    try:
        assert scene.verdict.bottleneck
    finally:
        sys.settrace(None)
    return lines


@pytest.mark.parametrize("build", SHAPES.values(), ids=range(len(SHAPES)))
def test_ten_times_the_stages_are_about_ten_times_the_work(build):
    assert lines_run(build(1000)) < 12 * lines_run(build(100))


@pytest.fixture
def start_chain(workdir, stack):
    return lambda exporter, length: stack.enter_context(
        App(workdir / "chain", exporter.pipeline_dir, f"LENGTH = {length}" + CHAIN)
    )


def test_a_chain_of_a_thousand_stages_has_its_verdict(serve, start_chain):
    exporter = serve()
    start_chain(exporter, 1000)

    def verdicts():
        found = exporter.json("/api/v1/diagnosis")["pipelines"]
        return [each for each in found if each["bottleneck"]]

    (verdict,) = wait_for(verdicts, interval=1)
    assert verdict["bottleneck"] == "s500"
    assert [stage["stage"] for stage in verdict["stages"]] == [f"s{n}" for n in range(1000)]
    wait_for(lambda: 'stage="s500"' in exporter.get("/metrics?collect[]=diagnosis").text)


def test_a_diagnosis_that_hangs_holds_up_no_refresh(serve, start_chain, workdir):
    code = f"""
import os, time
from gpuvitals.diagnosis import node
from gpuvitals.sources import diagnosis
diagnosis.OVERDUE_SECONDS = 2
def hanging(*args, original=node.judge):
    while os.path.exists("{workdir}/hang"):
        time.sleep(0.05)
    return original(*args)
node.judge = hanging"""
    exporter = serve(program=patched(code))
    start_chain(exporter, 3)

    def state(scrape):
        works = scrape.value("collector_success", collector="diagnosis")
        return works, scrape.value("pipeline_bottleneck", stage="s1")

    exporter.scrape_until(lambda scrape: state(scrape) == (1, 1))
    (workdir / "hang").touch()
    exporter.scrape_until(lambda scrape: state(scrape) == (0, None))
    assert state(exporter.next_scrape(2)) == (0, None)
    (workdir / "hang").unlink()
    exporter.scrape_until(lambda scrape: state(scrape) == (1, 1))
