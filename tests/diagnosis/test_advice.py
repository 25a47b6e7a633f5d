"""Advice that can be followed, its forecast, and the evidence that "No bottleneck" needs."""

import pytest

from gpuvitals.catalog import diagnosis, host, pipelines
from gpuvitals.segment import code
from rig.scenes import PIPE, PROGRAM, Scene

ASLEEP = (0, 0, 1)


def verdict(scene):
    return scene.play(8).verdict


def forecast(scene):
    found = verdict(scene).forecast
    return found and (found.stage, found.workers, round(found.speedup, 1), found.then)


def loop(waited, stepped, *, cpu=0.1, split=ASLEEP):
    scene = Scene().program(cpu=cpu).stage("dataloader", waited, role="loader", split=split)
    return scene.stage("step", stepped, role="step", split=split)


def test_the_next_busiest_stage_limits_the_gain():
    scene = Scene().program(cpu=0.1).stage("read", 1, split=ASLEEP).stage("send", 0.4, split=ASLEEP)
    assert forecast(scene.queue("read", "send", 0, get=0.6)) == ("read", 3, 2.5, "send")
    assert scene.verdict.forecast.summary == (
        "3 workers: about 2.5 times the throughput; then send limits."
    )
    assert scene.snapshot.value(diagnosis.FORECAST_SPEEDUP, *PIPE, "read", "send") == 2.5


def test_the_cores_limit_the_gain():
    scene = Scene().program(cores=2).stage("resize", 1)
    assert forecast(scene) == ("resize", 2, 1.8, "resize")
    assert "then the cores limit" in scene.verdict.forecast.summary


def test_a_backlog_that_grows_slowly_limits_the_gain_to_what_arrives():
    scene = Scene().program(cpu=0.1).stage("send", 1, split=ASLEEP, items=20)
    scene.queue("accept", "send", 0, capacity=1e6).grow(
        pipelines.QUEUE_DEPTH, (*PIPE, "to-send"), 10
    )
    assert forecast(scene) == ("send", 2, 1.5, "send")


def test_workers_that_would_gain_little_are_not_advised():
    scene = Scene().stage("read", 1, split=ASLEEP).stage("send", 0.88, split=ASLEEP)
    found = verdict(scene.queue("read", "send", 0, get=0.12))
    assert (found.bottleneck, found.forecast) == ("read", None)
    assert "workers" not in found.advice


@pytest.mark.parametrize("split", [ASLEEP, (1, 0, 0)])
def test_a_step_is_never_given_workers(split):
    found = verdict(loop(0.05, 0.95, split=split))
    assert (found.bottleneck, found.forecast) == ("step", None)
    assert "workers" not in found.advice


def test_a_loaders_workers_can_only_hide_its_wait_behind_the_step():
    assert forecast(loop(0.7, 0.3).loader(1, waited=0.7, stepped=0.3, workers=0)) == (
        *("dataloader", 3, 3.3, "step"),
    )


def with_workers(scene, busy):
    scene.stage("fetch", busy, role="fetch", split=ASLEEP)
    return scene.queue("fetch", "dataloader", 0, get=0.7)


def test_a_slow_validation_loader_is_not_blamed_on_the_training_loaders_workers():
    scene = with_workers(loop(0.7, 0.3), 0.06).loader(1, waited=0.01, stepped=0.28, workers=1)
    found = verdict(scene.loader(2, waited=0.69, stepped=0.02, workers=0))
    assert found.advice.startswith("The validation loader takes 69% of the loop's time")
    assert (found.forecast.loader.number, found.forecast.workers) == (2, 4)
    assert found.forecast.speedup == pytest.approx(1 / (0.29 + 0.69 / 4), abs=0.01)


@pytest.mark.parametrize(("first", "cure"), [(0.6, "persistent_workers"), (0, "larger batches")])
def test_idle_workers_do_not_get_company(first, cure):
    scene = with_workers(loop(0.7, 0.3), 0.02)
    found = verdict(scene.loader(1, waited=0.7, stepped=0.3, workers=1, first=first))
    assert (found.bottleneck, found.forecast) == ("dataloader", None)
    assert "more workers will not help" in found.advice
    assert cure in found.advice


def test_a_checkpoint_is_named_and_gets_no_workers():
    found = verdict(loop(0.02, 0.38).stage("checkpoint", 0.6, role="checkpoint", split=ASLEEP))
    assert (found.bottleneck, found.forecast) == ("checkpoint", None)
    assert "save less often" in found.advice


def test_a_first_step_is_start_up():
    scene = loop(0, 1).stage("step", 1, role="step", items=0)
    found = verdict(scene.set(pipelines.STAGE_OLDEST_IN_FLIGHT, (*PIPE, "step"), 30))
    assert (found.state, found.summary) == (
        "unknown",
        "Too little evidence: its first step has not ended.",
    )


@pytest.mark.parametrize("loading", [1, 2, 3, 6, 15, 40])
def test_work_before_the_first_item_is_not_blamed_once_items_flow(loading):
    scene = Scene().stage("send", 0, items=0).code([], "load_model", 1, flat_out=1, cpu=1)
    scene.play(loading).code([], "load_model", 0).stage("send", 1, split=ASLEEP)
    named = [scene.play(1).verdict.bottleneck for _ in range(20)]
    assert named == [None] * 2 + ["send"] * 18


def python_threads(idle):
    scene = Scene().program(gil=1).stage("parse", 4, workers=4, split=(0.25, 0, 0.75))
    return scene.grow(host.CPU_BUSY, (), 8 - idle)


def test_the_gil_is_blamed_only_while_cores_are_free():
    found = verdict(python_threads(idle=7))
    assert "GIL" in found.summary
    assert (found.forecast.processes, found.forecast.workers, found.forecast.speedup) == (
        True,
        4,
        4,
    )
    found = verdict(python_threads(idle=0))
    assert (found.summary, found.forecast) == (
        "parse is the bottleneck: it waits for a free core.",
        None,
    )


def test_the_gil_is_not_blamed_for_a_stage_that_sleeps_in_its_own_calls():
    scene = Scene().program(gil=0.7).stage("get", 32, workers=32, split=(0.04, 0, 0.96))
    found = verdict(
        scene.code(["get"], "download", 30, asleep=30).code(["get"], "decode", 2, cpu=1)
    )
    assert (found.bound, found.code[0].function) == ("io", "download")


def test_threads_outside_python_make_a_waiting_stage_cpu_bound():
    scene = Scene().program(cpu=4).stage("task", 1, role="task", split=ASLEEP)
    assert verdict(scene.code(["task"], "shrink", 1, native_cpu=4)).bound == "cpu"


def test_a_stage_inside_a_pools_task_is_named_and_the_pool_gets_the_workers():
    scene = Scene().stage("task", 1, role="task").stage("resize", 0.9)
    scene.code(["task", "resize"], "shrink", 0.9, cpu=0.9).code(["task"], "shrink", 0.1, cpu=0.1)
    assert forecast(scene) == ("task", 4, 4, "resize")
    assert scene.verdict.bottleneck == "resize"


def test_a_task_that_waits_for_input_is_not_busy():
    scene = Scene().program(cpu=0.1).stage("task", 1, role="task", split=ASLEEP)
    assert verdict(scene.code(["task"], "serve", 0.9, kind=code.NO_INPUT)).state == "clear"


@pytest.mark.parametrize(("flat_out", "answer"), [(0.95, "(untimed)"), (0, None)])
def test_untimed_work_is_the_bottleneck_only_on_a_thread_with_no_idle_time(flat_out, answer):
    wall = flat_out or 0.3
    scene = Scene().stage("resize", 0.03).code([], "augment", wall, flat_out=flat_out, cpu=wall)
    found = verdict(scene)
    assert found.bottleneck == answer
    assert found.untimed == pytest.approx(wall / (wall + 0.03), abs=0.002)
    assert found.state == ("bottleneck" if answer else "clear")


def test_a_functions_lines_count_together_unless_they_call_different_things():
    scene = Scene().stage("a", 1).code(["a"], "f", 0.4, line=3, calls="numpy.sort")
    found = verdict(scene.code(["a"], "f", 0.25, line=1).code(["a"], "f", 0.35, line=2))
    assert [(each.line, each.calls, each.share) for each in found.code] == [
        *((2, None, 0.6), (3, "numpy.sort", 0.4)),
    ]
    assert list(scene.snapshot.family(diagnosis.CODE_INFO)) == [
        (*PIPE, "a", "f", "app.py", "2", "")
    ]


@pytest.mark.parametrize(("cpu", "state"), [(0.1, "clear"), (1, "unknown")])
def test_without_samples_cpu_time_outside_the_stages_rules_out_room(cpu, state):
    found = verdict(Scene().program(cpu=cpu).stage("resize", 0.05))
    assert (found.state, found.untimed) == (state, None)


def test_a_backlog_rules_out_room():
    scene = Scene().program(cpu=0.1).stage("send", 0.1).queue("accept", "send", 100)
    assert verdict(scene).state == "unknown"
    assert scene.snapshot.value(diagnosis.UNKNOWN, *PIPE) == 1


def test_a_pools_processes_are_not_limited_by_the_gil():
    scene = Scene().program(cpu=2, gil=1).set(pipelines.PROGRAM_PROCESSES, PROGRAM, 3)
    assert forecast(scene.stage("task", 2, workers=2, role="task"))[1:3] == (7, 3.5)


def test_a_worker_that_never_rests_is_full_though_its_handler_is_only_a_part_of_its_time():
    scene = Scene().program(cpu=2).stage("handler", 1.4, workers=2, role="handler")
    scene.code(["handler"], "view", 1.4, flat_out=1.4, cpu=1.4)
    assert verdict(scene.code([], "parse", 0.6, flat_out=0.6, cpu=0.6)).bottleneck == "handler"


def test_one_busy_thread_of_a_pool_leaves_room():
    scene = Scene().stage("task", 1, workers=4, role="task")
    assert verdict(scene.code(["task"], "job", 1, flat_out=1, cpu=1)).state == "clear"


@pytest.mark.parametrize(("saving", "answer"), [(0.45, "checkpoint"), (0.2, "step")])
def test_pauses_are_named_once_they_take_nearly_as_long_as_the_steps(saving, answer):
    scene = loop(0.02, 0.98 - saving).stage("checkpoint", saving, role="checkpoint")
    assert verdict(scene).bottleneck == answer


def test_a_job_with_phases_is_judged_on_all_of_them():
    scene = loop(0, 1).loader(1, waited=0, stepped=1, workers=0).play(40)
    scene.stage("dataloader", 0.9, role="loader").stage("step", 0.1, role="step")
    scene.grow(pipelines.LOADER_STEP, (*PIPE, "1"), 0).loader(2, waited=0.9, stepped=0.1, workers=0)
    assert verdict(scene).bottleneck == "step"


@pytest.mark.parametrize(("lately", "shown"), [(0.7, 0.61), (0.95, 0.95)])
def test_the_code_covers_the_minute_unless_the_program_has_changed(lately, shown):
    scene = Scene().stage("a", 1).code(["a"], "f", 0.6).code(["a"], "g", 0.4).play(52)
    found = verdict(scene.code(["a"], "f", lately).code(["a"], "g", 1 - lately))
    assert found.code[0].share == pytest.approx(shown, abs=0.02)


def test_a_heartbeat_in_a_pool_is_no_bottleneck():
    scene = Scene().program(cpu=0).stage("task", 1, role="task", items=0, split=ASLEEP)
    scene.set(pipelines.STAGE_OLDEST_IN_FLIGHT, (*PIPE, "task"), 60)
    found = verdict(scene.code(["task"], "beat", 1, flat_out=1, asleep=1))
    assert (found.state, found.code[0].function) == ("unknown", "beat")


def test_a_stray_item_does_not_hide_untimed_work():
    scene = Scene().stage("task", 0.01, role="task", items=0.01)
    assert verdict(scene.code([], "crunch", 1, flat_out=1, cpu=1)).bottleneck == "(untimed)"


@pytest.mark.parametrize(("waiting", "expected"), [(0, None), (4, (8, 2)), (500, (16, 4))])
def test_a_pool_gets_no_more_workers_than_it_has_tasks_at_a_time(waiting, expected):
    scene = Scene().program(cpu=0.1).stage("task", 4, workers=4, role="task", split=ASLEEP)
    found = forecast(scene.queue("", "task", waiting, capacity=1e6))
    assert (found and found[1:3]) == expected


@pytest.mark.parametrize(("batches", "advised"), [(8, False), (8000, True)])
def test_starting_more_workers_for_each_short_pass_does_not_pay(batches, advised):
    scene = loop(0.25, 0.75).stage("fetch", 1.4, workers=4, role="fetch", split=ASLEEP)
    scene.queue("fetch", "dataloader", 0, get=0.25).loader(1, waited=0, stepped=0.65, workers=0)
    found = verdict(scene.loader(2, waited=0.25, stepped=0.1, workers=4, batches=batches))
    assert (found.bottleneck, bool(found.forecast)) == ("dataloader", advised)


@pytest.mark.parametrize(
    ("cpu", "allowed", "expected"), [(0.02, 8, (4, 4)), (0.1, 8, (3, 2.3)), (0.1, 0.1, None)]
)
def test_a_light_program_gets_its_share_of_a_full_host(cpu, allowed, expected):
    scene = Scene().program(cpu=cpu, cores=allowed).stage("read", 1, split=ASLEEP)
    found = forecast(scene.grow(host.CPU_BUSY, (), 8))
    assert (found and found[1:3]) == expected
