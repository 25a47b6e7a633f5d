"""When a run counts as worse than its baseline, and which baselines are refused."""

import json
import random
from dataclasses import replace

import pytest

from gpuvitals.catalog import pipelines
from gpuvitals.run import baseline, terminal
from gpuvitals.settings import SetupError
from rig.scenes import GIB, PIPE, PROGRAM
from tests.reports.runs import SAMPLE, Run, compared

ASLEEP = (0, 0, 1)


def service(durations, **options):
    """It has room, so only its items' times can tell."""
    return Run().stage("render", durations, workers=64, split=ASLEEP, **options).report()


def flat_out(seconds, *, others=0, **options):
    return Run(others).stage("resize", [seconds] * round(10 / seconds), **options).report()


def judge(before, after, **options):
    comparison = compared(before, after, **options).comparison
    worse = {(each.stage, each.figure) for each in comparison.changes if each.outcome == "worse"}
    return comparison.outcome, worse


@pytest.mark.parametrize("items", [8, 40, 400])
def test_chance_is_no_regression(items):
    """Even with no tolerance, for items that vary widely and now and then take 20 times as long."""
    draw = random.Random(items)

    def item():
        return 0.05 * draw.lognormvariate(0, 0.5) * (20 if draw.random() < 0.015 else 1)

    runs = [service([item() for _ in range(items)]) for _ in range(6)]
    assert {judge(a, b, tolerance=0)[0] for a in runs for b in runs} <= {"same", "unsure"}


def test_the_edge_of_a_bucket_is_no_regression():
    assert judge(service([0.49999] * 500), service([0.50001] * 500), tolerance=0)[1] == set()


@pytest.mark.parametrize(
    ("seconds", "tolerance", "outcome"),
    [(0.115, 0.2, "same"), (0.13, 0.2, "worse"), (0.13, 0.5, "same"), (0.07, 0.2, "better")],
)
def test_the_tolerance(seconds, tolerance, outcome):
    before, after = service([0.1] * 100), service([seconds] * 100)
    assert judge(before, after, tolerance=tolerance)[0] == outcome


def test_a_slower_tail_fails_though_the_mean_hardly_moves():
    before, after = service([0.1] * 2000), service([0.1] * 1950 + [0.3] * 50)
    assert judge(before, after) == ("worse", {("render", "p99_seconds")})


def test_less_throughput_fails_only_if_the_program_sets_the_pace():
    assert ("resize", "items_per_second") in judge(flat_out(0.01), flat_out(0.02))[1]
    assert judge(service([0.1] * 400), service([0.1] * 100)) == ("same", set())


def test_waiting_for_cores_fails_only_if_no_other_program_took_them():
    before, half = flat_out(0.01), (0.5, 0.5, 0)
    crowded = compared(before, flat_out(0.02, split=half, others=2)).comparison
    assert crowded.outcome == "unsure"
    assert crowded.summary.endswith("other programs used the cores.")
    assert judge(before, flat_out(0.02, split=half))[0] == "worse"
    assert judge(before, flat_out(0.04, split=half, others=2))[0] == "worse"


@pytest.mark.parametrize(("native_cpu", "outcome"), [(0, "worse"), (0.5, "unsure")])
def test_threads_that_spin_on_a_busy_machine_are_no_regression(native_cpu, outcome):
    """OpenMP's threads burn CPU time while one of them waits for a core."""
    run = Run(others=2).stage("resize", [0.04] * 250, split=(0.7, 0.3, 0))
    run.scene.code(["resize"], "work", 1, cpu=0.7, core_wait=0.3, native_cpu=native_cpu)
    assert judge(flat_out(0.01), run.report())[0] == outcome


@pytest.mark.parametrize(("others", "outcome"), [(0, "worse"), (2, "unsure")])
def test_a_subprocess_may_have_waited_for_a_core(others, outcome):
    def converting(seconds, others):
        run = Run(others).stage("ffmpeg", [seconds] * round(10 / seconds), split=ASLEEP)
        run.scene.program(cpu=0)
        return run.report(cpu_seconds=10 if not others else 5)

    assert judge(converting(0.1, 0), converting(0.2, others))[0] == outcome


def test_a_baseline_from_a_busy_machine_does_not_earn_a_pass_and_cannot_hide_more_work():
    def untimed(cpu, others):
        run = Run(others)
        run.scene.program(cpu=cpu).code([], "work", 1, flat_out=1, cpu=cpu, core_wait=1 - cpu)
        return run.report()

    before = untimed(0.5, others=2)
    assert judge(before, before) == ("unsure", set())
    assert judge(before, untimed(1, others=0)) == ("worse", {(None, "run_cpu_seconds")})


@pytest.mark.parametrize(("seconds", "outcome"), [(0.016, "unsure"), (0.025, "worse")])
def test_slower_cores_are_allowed_for(seconds, outcome):
    before, after = flat_out(0.01), flat_out(seconds)
    slower = replace(before, probe_seconds=0.001), replace(after, probe_seconds=0.0016)
    assert (judge(before, after)[0], judge(*slower)[0]) == ("worse", outcome)


def test_more_workers_may_each_be_slower():
    after = Run().stage("resize", [0.014] * 2857, workers=4).report()
    assert judge(flat_out(0.01), after) == ("better", set())


def test_a_longer_wait_for_the_loader_is_no_regression_when_the_step_got_faster():
    def training(step):
        run = Run().stage("dataloader", [0.1 - step] * 100, role="loader", split=ASLEEP)
        return run.stage("step", [step] * 100, role="step").report()

    assert judge(training(0.06), training(0.02)) == ("better", set())


def test_a_stage_that_is_fast_because_it_fails():
    after = service([0.01] * 100, errors=100)
    assert judge(service([0.1] * 100), after) == ("worse", {("render", "error_ratio")})


@pytest.mark.parametrize(("seconds", "outcome"), [(1, "unsure"), (15, "worse")])
def test_more_memory_fails_if_it_is_held(seconds, outcome):
    def holding(peak):
        run = Run().stage("render", [0.1] * 100, workers=64, split=ASLEEP)
        run.scene.set(pipelines.PROGRAM_RESIDENT, PROGRAM, peak)
        run.play(seconds).scene.set(pipelines.PROGRAM_RESIDENT, PROGRAM, GIB)
        return run.report()

    assert judge(holding(GIB), holding(2 * GIB))[0] == outcome


def test_stages_that_came_or_went_are_named():
    before = Run().stage("decode", [0.01] * 99).stage("resize", [0.01] * 99).report()
    after = Run().stage("decode", [0.01] * 99).stage("crop\x1b[2J", [0.01] * 99).report()
    text = terminal.before_and_after(compared(before, after).comparison)
    assert r"Stages of photos that only this run has: crop\x1b[2J." in text
    assert "Stages of photos that only the baseline has: resize." in text


def test_another_variant_is_compared():
    after = service([0.2] * 100, pipe=PIPE._replace(owner="ci", variant="b"))
    assert judge(service([0.1] * 100), after)[0] == "worse"


@pytest.mark.parametrize(
    ("after", "why"),
    [
        (lambda: Run().report(), "this run timed nothing"),
        (lambda: service([0.1] * 3), "no stage has enough items in both runs"),
        (lambda: flat_out(0.1), "no stage has enough items in both runs"),
        (
            lambda: service([0.1] * 100, pipe=PIPE._replace(pipeline="films")),
            "it is of photos, and this run of films",
        ),
    ],
)
def test_nothing_to_compare_is_no_pass(after, why):
    comparison = compared(service([0.1] * 100), after()).comparison
    assert comparison.outcome == "incomparable"
    assert comparison.summary == f"Cannot compare with the baseline: {why}."


@pytest.mark.parametrize(
    "form", ["{}", '<!doctype html><script type="application/json" id="data">{}</script>']
)
def test_a_report_of_format_1_always_opens(tmp_path, form):
    (path := tmp_path / "baseline").write_text(form.format(SAMPLE.read_text().replace("<", "")))
    means = {f.stage: f.value for f in baseline.load(path).figures if f.figure == "mean_seconds"}
    assert means["render"] == 0.008199103927974648


def edited(**keys):
    return json.dumps(json.loads(SAMPLE.read_text()) | keys)


def with_value(value):
    return edited(figures=[json.loads(SAMPLE.read_text())["figures"][0] | {"value": value}])


BAD_BASELINES = {
    "it is empty": lambda: "\n",
    "not JSON, or has been cut short": lambda: SAMPLE.read_text()[:3000],
    "without a report's data": lambda: '<html><script type="application/json" id="data">{"kind',
    "it is the output of gpuvitals bench": lambda: '{"format": 1, "workload": {}, "results": []}',
    "its kind is 'node'": lambda: edited(kind="node"),
    "its format is 2, and we read 1": lambda: edited(format=2),
    "it has no kind": lambda: "[1]",
    "recursion": lambda: "[" * 100_000,
    "has nothing to compare": lambda: edited(figures=[]),
    "value cannot be nan": lambda: with_value(float("nan")),
    "value cannot be '1'": lambda: with_value("1"),
    "too large": lambda: with_value(10**400),
}


@pytest.mark.parametrize("cause", BAD_BASELINES)
def test_a_bad_baseline_is_refused(tmp_path, cause):
    (path := tmp_path / "baseline.json").write_text(BAD_BASELINES[cause]())
    with pytest.raises(SetupError, match=cause):
        baseline.load(path)


def test_a_huge_baseline_is_not_read_to_its_end(tmp_path):
    with (path := tmp_path / "baseline.json").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(SetupError, match="larger than 64 MiB"):
        baseline.load(path)
