"""Verdicts on invented loads: the cases that two cores and no GPU cannot play for real."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuvitals.catalog import diagnosis, gpu, host, pipelines
from rig.scenes import GPU0, GPU1, PIPE, PROGRAM, Scene

ASLEEP, UNMEASURED = (0, 0, 1), (0, 0, 0)


def blame(scene):
    verdict = scene.play(8).verdict
    return verdict.bottleneck, verdict.bound


def chain(first, second, third):
    scene = Scene().stage(first, 0.1).stage(second, 0.98).stage(third, 0.1)
    return scene.queue(first, second, 100, put=0.9).queue(second, third, 0, get=0.9)


def test_advice_has_the_numbers_of_the_load():
    advice = chain("decode", "resize", "save").play(8).verdict.advice
    assert advice == "resize is busy 98% on 1 worker with 7 cores idle: try 4 workers."


def test_names_play_no_part():
    assert blame(chain("resize", "gpu_upload", "loader")) == ("gpu_upload", "cpu")


def test_more_workers_are_not_advised_where_no_core_is_left():
    alone = chain("a", "b", "c").program(cores=1)
    assert "add cores" in alone.play(8).verdict.advice
    crowded = chain("a", "b", "c").grow(host.CPU_BUSY, (), 8)
    assert "other programs" in crowded.play(8).verdict.advice


def test_a_wait_on_a_full_queue_inside_the_timed_block_is_not_work():
    scene = Scene().stage("read", 1, split=(0.1, 0, 0.9)).stage("send", 1, split=ASLEEP)
    assert blame(scene.queue("read", "send", 100, put=0.9)) == ("send", "io")


def test_a_wait_on_an_empty_queue_inside_the_timed_block_is_not_work():
    scene = Scene().stage("read", 0.1).stage("send", 1, split=(0.1, 0, 0.9))
    assert blame(scene.queue("read", "send", 0, get=0.9)) == (None, None)


@pytest.mark.parametrize(("in_flight", "blamed"), [(0, ("b", "cpu")), (1, (None, None))])
def test_stages_saturate_together_only_if_they_take_turns_on_one_thread(in_flight, blamed):
    scene = Scene().stage("a", 0.3).stage("b", 0.65)
    scene.set(pipelines.STAGE_IN_FLIGHT, (*PIPE, "a"), in_flight)
    assert blame(scene.set(pipelines.STAGE_IN_FLIGHT, (*PIPE, "b"), 1)) == blamed


def test_the_ends_of_a_paced_chain_do_not_take_turns_though_they_never_overlap():
    scene = Scene().stage("read", 0.45).stage("check", 0.02).stage("send", 0.45)
    scene.queue("read", "check", 0, get=0.98).queue("check", "send", 0, get=0.55)
    assert blame(scene) == (None, None)


def test_a_stage_that_sleeps_is_not_blamed_on_another_threads_gil():
    scene = Scene().program(gil=1).stage("send", 4, workers=4, split=(0.01, 0, 0.99))
    assert blame(scene) == ("send", "io")


@pytest.mark.parametrize(("busy", "blamed"), [(2, ("parse", "contention")), (1, (None, None))])
def test_a_full_gil_is_the_bottleneck_though_no_stage_is_saturated(busy, blamed):
    scene = Scene().program(gil=1).stage("parse", busy, workers=4, split=(0.45, 0, 0.55))
    assert blame(scene.stage("send", 0.5, split=ASLEEP).queue("parse", "send", 0)) == blamed


def test_python_in_processes_of_its_own_is_bound_by_the_cpu():
    scene = Scene().program(gil=1, cpu=4).set(pipelines.PROGRAM_PROCESSES, PROGRAM, 5)
    assert blame(scene.stage("parse", 4, workers=4)) == ("parse", "cpu")
    assert "worker processes" in scene.verdict.advice


def test_a_cgroup_limit_is_contention_however_the_kernel_books_the_wait():
    for split in ((0.5, 0.5, 0), (0.5, 0, 0.5)):
        scene = Scene().program(cores=0.5, cpu=0.5, throttled=0.5).stage("a", 1, split=split)
        assert blame(scene) == ("a", "contention")
        assert "cgroup allows only 0.5 cores" in scene.verdict.advice


def test_the_throttled_gpu_is_named_among_several_busy_ones():
    scene = Scene().stage("step", 1, gpus=[GPU0, GPU1]).throttle("sw_thermal", 0.8, GPU1)
    assert blame(scene) == ("step", "gpu")
    assert "GPU 1 is saturated and throttled (sw_thermal)" in scene.verdict.summary


def test_a_gpu_stage_beside_an_idle_gpu_is_not_bound_by_it():
    assert blame(Scene().stage("infer", 1, gpus=[GPU0]).busy(GPU0, 0.4)) == ("infer", "cpu")


def test_a_gpu_that_reports_no_utilisation_gives_no_verdict():
    scene = Scene().stage("infer", 1, gpus=[GPU0]).remove(gpu.UTILIZATION, GPU0)
    assert blame(scene) == (None, None)
    assert scene.verdict.state == "unknown"


def test_a_mig_instance_goes_by_its_own_activity():
    scene = Scene().stage("infer", 1).remove(gpu.UTILIZATION, GPU0)
    scene.set(pipelines.STAGE_GPU_INFO, (*PIPE, "infer", "GPU-a", "MIG-1"), 1)
    scene.set(gpu.MIG_INFO, (*GPU0, "3", "0", "1g.10gb", "MIG-1"), 1)
    assert blame(scene.set(gpu.MIG_GRAPHICS_ACTIVITY, (*GPU0, "3"), 0.97)) == ("infer", "gpu")


def test_a_gpu_that_a_later_stage_holds_back_is_not_starved():
    scene = Scene().stage("infer", 0.1, gpus=[GPU0]).stage("send", 1, split=ASLEEP).busy(GPU0, 0.1)
    assert blame(scene.queue("infer", "send", 100, put=0.9)) == ("send", "io")
    assert scene.verdict.starved_gpus == ()


@pytest.mark.parametrize(("split", "bound"), [((1, 0, 0), "cpu"), (ASLEEP, "io")])
def test_a_loader_is_bound_by_what_its_workers_do(split, bound):
    scene = Scene().stage("fetch", 2, workers=2, role="fetch", split=split)
    scene.stage("loader", 0.8, role="loader", split=ASLEEP).stage("step", 0.2, role="step")
    assert blame(scene.queue("fetch", "loader", 0, get=0.8)) == ("loader", bound)


def test_a_stage_that_fills_a_loops_body_is_named_unless_it_may_run_in_the_loader():
    scene = Scene().stage("loader", 0.1, role="loader").stage("step", 0.9, role="step")
    assert blame(scene.stage("resize", 0.8)) == ("resize", "cpu")
    assert blame(scene.stage("fetch", 0.85, workers=2, role="fetch")) == ("step", "cpu")


@pytest.mark.parametrize("busy", [0.98, 6])
def test_tasks_with_no_stated_limit_get_no_verdict_without_a_backlog(busy):
    scene = Scene().program(cpu=0.05).stage("call", busy, workers=0, split=UNMEASURED)
    assert scene.play(8).verdict.state == "unknown"
    assert blame(scene.queue("accept", "call", 100, put=1)) == ("call", "io")


def test_too_little_evidence_is_said_and_rare_items_are_judged_over_the_minute():
    scene = Scene().stage("render", 1, items=0.1)
    assert "Too little evidence" in scene.play(1).verdict.summary
    assert "Too little evidence" in scene.play(10).verdict.summary
    assert scene.play(30).verdict.bottleneck == "render"


def test_a_stage_that_finishes_nothing_is_said_to_be_maybe_stuck():
    scene = Scene().stage("step", 1, items=0, split=UNMEASURED, gpus=[GPU0])
    assert blame(scene.set(pipelines.STAGE_OLDEST_IN_FLIGHT, (*PIPE, "step"), 40)) == (
        "step",
        "gpu",
    )
    assert scene.verdict.advice.startswith("An item has been in progress for 40 s")


def test_an_idle_pipeline_and_an_ended_one_have_no_bottleneck():
    assert Scene().stage("a", 0, items=0).play(8).verdict.state == "idle"
    scene = Scene().stage("a", 1).play(8).set(pipelines.PIPELINE_PROCESSES, PIPE, 0)
    assert scene.play(4).verdict.summary == "The job has ended."
    assert not scene.snapshot.family(diagnosis.BOTTLENECK)


@pytest.mark.parametrize("interval", [0.05, 1, 5])
def test_the_metric_follows_a_change_of_load_within_ten_seconds(interval):
    scene = Scene(interval).stage("a", 1).stage("b", 0.2, workers=2).play(70)
    assert dict(scene.snapshot.family(diagnosis.BOTTLENECK)) == {(*PIPE, "a", "cpu"): 1}
    scene.stage("a", 0.2).stage("b", 2, workers=2, split=ASLEEP).play(10)
    assert dict(scene.snapshot.family(diagnosis.BOTTLENECK)) == {(*PIPE, "b", "io"): 1}


def test_a_long_interval_still_gives_a_verdict():
    assert Scene(interval=300).stage("a", 1).play(600).verdict.bottleneck == "a"


def test_totals_that_restart_make_no_false_load():
    scene = Scene().stage("a", 0.5).play(30)
    for metric in (pipelines.STAGE_BUSY, pipelines.STAGE_ITEMS):
        scene.set(metric, (*PIPE, "a"), 0)
    assert scene.play(3).verdict.stages[0].saturation == pytest.approx(0.5)


def test_two_owners_of_one_name_are_judged_apart():
    scene = Scene().stage("a", 1).stage("a", 0.1, pipe=("bob", *PIPE[1:])).play(8)
    assert {each.owner: each.bottleneck for each in scene.report.pipelines} == {
        "ann": "a",
        "bob": None,
    }


_NAMES = st.sampled_from("abcd")
_STAGES = st.fixed_dictionaries(
    {
        "busy": st.sampled_from([0, 0.01, 0.5, 1, 3]),
        "workers": st.integers(0, 3),
        "split": st.sampled_from([(1, 0, 0), (0.4, 0.6, 0), (0.3, 0, 0.7), ASLEEP, UNMEASURED]),
        "items": st.sampled_from([0, 0.1, 50]),
        "role": st.sampled_from(["work", "loader", "step", "fetch"]),
        "gpus": st.sampled_from([(), [GPU0], [("9", "GPU-unknown")]]),
    }
)


@settings(max_examples=150)
@given(
    st.dictionaries(_NAMES, _STAGES, min_size=1),
    st.lists(st.tuples(_NAMES, _NAMES, st.sampled_from([0, 100])), max_size=4),
)
def test_any_shape_of_pipeline_gets_a_whole_verdict(stages, queues):
    scene = Scene(interval=2)
    for name, options in stages.items():
        scene.stage(name, **options)
    for producer, consumer, depth in queues:
        scene.queue(producer, consumer, depth, put=depth / 100)
    verdict = scene.play(6).verdict
    assert sorted(stage.stage for stage in verdict.stages) == sorted(stages)
    assert (verdict.bottleneck in stages) == bool(verdict.bound) == (verdict.state == "bottleneck")
