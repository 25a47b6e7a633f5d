"""A run's report, opened from disk in Chromium."""

import json
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from gpuvitals.catalog import allocators, pipelines
from gpuvitals.reports import document
from gpuvitals.run.outputs import Outputs
from rig.scenes import GIB, GPU0, PIPE, POOL
from tests.reports.runs import SAMPLE, Run, compared

pytestmark = pytest.mark.xdist_group("run-report-page")

MARKUP = "</script><!--<script></pre></title><img src=x id=planted onerror=alert(1)>&amp;"


@pytest.fixture
def written(tmp_path):
    def write(report):
        Outputs(False, tmp_path / "r.html", None, 0).deliver(report)
        return tmp_path / "r.html"

    return write


def training(seconds, result=0):
    run = Run().stage(MARKUP, [seconds] * 100, gpus=[GPU0], pipe=PIPE._replace(pipeline=MARKUP))
    pool = POOL._replace(program=f"{MARKUP}\udcff")
    run.scene.set(allocators.RESERVED, pool, 8 * GIB).set(allocators.OOMS, pool, result)
    return run.report(result=result)


def test_a_regression_on_a_phone_and_without_scripts_and_names_stay_text(open_file, written):
    path = written(compared(training(0.05), training(0.1)))
    page = open_file(path, viewport={"width": 360, "height": 740})
    expect(page.locator("h1")).to_contain_text(f"The mean of {MARKUP} is 100 ms, and was 50 ms")
    expect(page.locator(".comparison tbody [data-outcome=worse]").first).to_have_text(
        "50 ms → 100 ms+100% worse"
    )
    expect(page.locator(".stage h4")).to_have_text(MARKUP)
    expect(page.locator("section", has_text="GPU memory pools")).to_contain_text("8 GiB")
    assert page.title().startswith(MARKUP)
    assert page.locator("#planted").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    preview = open_file(path, java_script_enabled=False)
    text = preview.locator("pre").inner_text()
    assert all(part in text for part in (MARKUP, "exit status 0", "Regression", "reserved 8 GiB"))
    assert preview.locator("#planted").count() == 0


def test_a_failure_comes_before_all_else(open_file, written):
    page = open_file(written(compared(training(0.1), training(0.05, result=1))))
    expect(page.locator(".hero.critical h1")).to_have_text("The command failed with exit status 1.")
    expect(page.locator(".hero")).to_contain_text("1 out-of-memory error")


def test_a_run_with_nothing_in_it_is_not_green(open_file, written):
    page = open_file(written(Run().report(1)))
    expect(page.locator(".hero.unknown h1")).to_have_text("Nothing was timed.")


@pytest.mark.parametrize(("p99", "label"), [(1, "No bottleneck"), (0.05, "Late")])
def test_green_needs_the_objectives_met(open_file, written, p99, label):
    run = Run().stage("render", [0.1] * 100, workers=8, split=(0, 0, 1))
    run.scene.code(["render"], "render", 1)
    run.scene.set(pipelines.STAGE_OBJECTIVE, (*PIPE, "render", "p99"), p99)
    expect(open_file(written(run.report())).locator(".eyebrow")).to_have_text(label)


def test_a_run_that_hung_says_so_first(open_file, written):
    report = training(0.1)
    hung = replace(report.pipelines[0], state="stalled", bound=None)
    page = open_file(written(replace(report, pipelines=(*report.pipelines, hung))))
    expect(page.locator(".eyebrow")).to_have_text("Stalled")


def test_a_chart_leaves_a_gap_for_a_missing_reading(open_file, written):
    report = training(0.1)
    line = replace(report.timeline.lines[0], values=(0, 4, None, float("nan"), 2))
    page = open_file(written(replace(report, timeline=replace(report.timeline, lines=(line,)))))
    expect(page.locator(".chart path")).to_have_attribute(
        "d", "M0.0 98.0h0L150.0 2.0h0M600.0 50.0h0"
    )
    expect(page.locator(".chart .scale span")).to_have_text(["4", "0"])


def test_the_sample_is_drawn_and_its_slow_items_can_be_picked(open_file, tmp_path):
    path = tmp_path / "r.html"
    document.write(path, json.loads(SAMPLE.read_text()), script="run_report.js", title="", text="")
    page = open_file(path)
    expect(page.locator("h1")).to_contain_text("in refill_cache")
    expect(page.locator(".pipeline .pill")).to_have_text("Slow items: waiting")
    page.locator(".picker button").nth(2).click()
    expect(page.locator(".picker button").nth(2)).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".tail")).not_to_contain_text("ago")
