"""Cases whose right answer is known, and that a careless query gets wrong."""

import math
from functools import partial
from typing import get_args

import pytest

from dashboards.boards import pipeline_tail
from gpuvitals.diagnosis.report import TailCause
from rig.grafana import View, settings
from tests.dashboards.history import END, LENGTH, History, per_second

pytestmark = pytest.mark.xdist_group("dashboard-answers")
GIB, MIB = 2**30, 2**20


def card(history, instance, uuid, trouble=0):
    add = partial(history.add, instance=instance, gpu="0", uuid=uuid)
    history.add("up", 1, instance=instance)
    history.add("build_info", 1, instance=instance)
    history.add("collector_success", 1, instance=instance, collector="diagnosis")
    add("gpu_up", 1)
    add("gpu:gpuvitals_gpu_trouble:rank", trouble)
    return add


def shared_gpus(history):
    """Two pods share one idle GPU; one of them, with two containers, has a throttled one too."""
    first, second = card(history, "a", "GPU-a"), card(history, "b", "GPU-b", trouble=6)
    for add, pod, container, gibibytes, busy in (
        (first, "web", "main", 10, 0.1),
        (first, "web", "helper", 2, 0.1),
        (first, "batch", "main", 20, 0.3),
        (second, "web", "main", 4, 0.6),
    ):
        who = {"workload_namespace": "ml", "workload_pod": pod, "workload_container": container}
        add("gpu_workload_info", 1, **who)
        add("gpu_workload_memory_bytes", gibibytes * GIB, **who)
        add("gpu_workload_utilization_ratio", busy, **who)
    first("gpu_workload_info", 1, slurm_job="42", user="ada")
    first("gpu:gpuvitals_gpu_memory_used_bytes:idle15m", 32 * GIB)
    first("gpu_power_watts", 100)
    second("gpu_power_watts", 500)
    history.add("instance:gpuvitals_gpu_energy_joules:sum_rate2m", 100, instance="a")
    history.add("instance:gpuvitals_gpu_energy_joules:sum_rate2m", 500, instance="b", since=1800)
    history.add("up", 0, job="someone-else", instance="database")


def desktop_cards(history):
    """Both have the thermal flag. One gives up a tenth of its clock, and the other a third."""
    for uuid, megahertz in (("GPU-at-target", 1890), ("GPU-too-hot", 1400)):
        add = partial(history.add, job="desktops", instance=uuid, gpu="0", uuid=uuid)
        add("gpu_info", 1, name="NVIDIA GeForce RTX 3090")
        add("gpu_throttled", 1, reason="sw_thermal")
        add("gpu_throttled_seconds_total", per_second(1), reason="sw_thermal")
        add("gpu_clock_hertz", megahertz * 1e6, clock="sm")
        add("gpu_clock_max_hertz", 2100e6, clock="sm")
        add("gpu_thermal_margin_celsius", 2)


def pipelines(history):
    """Two owners run "ingest". One has it on two nodes that watch the same broker."""
    for instance, owner, slow in (("a", "ada", 2), ("b", "ada", 2), ("a", "bob", 0)):
        add = partial(history.add, instance=instance, owner=owner, pipeline="ingest", variant="v1")
        add("pipeline_processes", 1)
        add("stage_items_total", per_second(10), stage="embed")
        if instance == "b":
            add("pipeline_bottleneck", 1, stage="embed", bound="io")
        add("pipeline_items_total", per_second(10))
        add("pipeline_objective_seconds", 1, objective="p99")
        add("pipeline_over_objective_total", per_second(slow), objective="p99")
        add("pipeline_overflow_total", per_second(slow))
        for edge, rate in (("0.5", 0), ("1.0", 10 - slow), ("128.0", 10 - slow), ("+Inf", 10)):
            add("pipeline_duration_seconds_bucket", per_second(rate), le=edge)
        for queue, scope, depth in (("broker", "watched", 900), ("decoded", "private", 3)):
            add("queue_info", 1, queue=queue, scope=scope)
            add("queue_depth", depth, queue=queue)
        for stage in ("embed", "rank"):
            add("stage_gpu_info", 1, stage=stage, uuid=f"GPU-{instance}")
        add("pipeline_items_total", per_second(1000), variant="no-objective")
    for instance, busy in (("a", 0.2), ("b", 0.8)):
        gpu = {"instance": instance, "gpu": "0", "uuid": f"GPU-{instance}"}
        history.add("gpu_busy_seconds_total", per_second(busy), **gpu)
    broker = {"owner": "ada", "pipeline": "ingest", "variant": "v1", "queue": "broker"}
    history.add(
        "ALERTS", 1, alertname="QueueSaturated", alertstate="firing", severity="warning", **broker
    )


def stopped(history):
    for pipeline, depth in ("stalled", 16), ("idle", 0):
        add = partial(history.add, instance="c", owner="cy", pipeline=pipeline, variant="default")
        add("pipeline_processes", 1)
        add("stage_items_total", 150, stage="resize")
        add("queue_depth", depth, queue="decoded")


def explained(history):
    def pipeline(name):
        add = partial(history.add, instance="c", owner="di", pipeline=name, variant="default")
        add("pipeline_processes", 1)
        add("stage_items_total", per_second(5), stage="step")
        return add

    loading, training, unsure = map(pipeline, ("loading", "training", "unsure"))
    where = {"function": "augment", "file": "train.py", "line": "41"}
    loading("pipeline_code_info", 1, stage="fetch", calls="skimage.transform.resize", **where)
    loading("pipeline_forecast_speedup", 2.68, stage="fetch", then="step")
    loading("pipeline_forecast_workers", 4, stage="fetch", then="step")
    training("pipeline_bottleneck", 1, stage="step", bound="io")
    training("pipeline_code_info", 1, stage="step", **where)
    unsure("pipeline_verdict_unknown", 1)


def tails(history):
    """Three nodes run "api", and only one can tell the cause. The rest meet their objectives."""

    def pipeline(name, instance="c", late=0, excess=None, **tail):
        add = partial(history.add, instance=instance, owner="ed", pipeline=name, variant="default")
        add("pipeline_processes", 1)
        add("stage_items_total", per_second(10), stage="render")
        add("pipeline_items_total", per_second(10))
        add("pipeline_objective_seconds", 0.05, objective="p99")
        add("pipeline_over_objective_total", per_second(late), objective="p99")
        for cause in get_args(TailCause):
            seconds = per_second((excess or {}).get(cause, 0))
            add("pipeline_tail_excess_seconds_total", seconds, cause=cause)
        if tail:
            add("pipeline_tail_info", 1, **tail)

    code = {"function": "refill_cache", "file": "app.py", "line": "12"}
    pipeline("api", "a", 1, {"wait": 0.2, "gc": 0.05}, cause="wait", stage="render", **code)
    for instance in "bc":
        pipeline("api", instance, 1, {"wait": 0.1, "unknown": 0.2}, cause="unknown")
    pipeline("bursts", cause="queue", stage="resize", queue="decoded")
    pipeline("collects", cause="gc")
    pipeline("glue", cause="compute", stage="(untimed)")
    pipeline("even")


def swing(t):
    return GIB * (t // 15 % 4)


GROWTH = {
    "leak": (lambda t: 10 * GIB + swing(t) + 2 * MIB * t, lambda t: 20 * GIB + 2 * MIB * t),
    "cache": (lambda t: 10 * GIB + swing(t), lambda t: 20 * GIB + 2 * MIB * t),
    "steady": (lambda t: 10 * GIB + swing(t), 20 * GIB),
    "step": (lambda t: 30 * GIB if t > LENGTH - 400 else GIB, 40 * GIB),
}


def allocators(history):
    card(history, "c", "GPU-c")("gpu_memory_total_bytes", 80 * GIB)
    pool = partial(history.add, instance="c", uuid="GPU-c", owner="ada")
    for program, (allocated, reserved) in GROWTH.items():
        pool("allocator_allocated_bytes", allocated, program=program)
        pool("allocator_reserved_bytes", reserved, program=program)
        pool("allocator_free_bytes", 36000 * MIB, program=program)
        pool("allocator_ooms_total", 3, program=program)
    for program, largest in (("pieces", GIB), ("roomy", 20 * GIB)):
        pool("allocator_allocated_bytes", 10 * GIB, program=program)
        pool("allocator_fragmentation_ratio", 0.5, program=program)
        pool("allocator_largest_block_bytes", largest, program=program)
    pool("allocator_ooms_total", 1, program="died", since=LENGTH - 60)


@pytest.fixture(scope="module", params=[2, 3], ids="prometheus{}".format)
def view(request, tmp_path_factory):
    history = History()
    for part in (shared_gpus, desktop_cards, pipelines, stopped, explained, tails, allocators):
        part(history)
    with history.serve(tmp_path_factory.mktemp("history"), request.param) as prometheus:
        yield partial(View, prometheus.url, end=END, seconds=LENGTH)


def test_a_shared_gpu_counts_once_and_each_workload_gets_its_own_part(view):
    fleet = view("fleet")
    assert (fleet.values_of("GPUs up"), fleet.figure("Power")) == ({"up": 3}, 600)
    rows = {
        row["workload"]: (
            row["GPUs"],
            row.get("Memory"),
            row.get("Busy, per GPU"),
            row["Worst GPU"],
        )
        for row in fleet.table("Workloads")
    }
    assert rows == {
        "ml/web": (2, 16 * GIB, pytest.approx(0.4), "Throttled by heat"),
        "ml/batch": (1, 20 * GIB, 0.3, "OK"),
        "job 42 (ada)": (1, None, None, "OK"),
    }
    for rows in (
        fleet.table("Idle GPUs that hold memory"),
        view("gpu", uuid="GPU-a").table("Workloads"),
    ):
        held = {row["workload"]: row["Memory"] for row in rows if "Memory" in row}
        assert held == {"ml/web": 12 * GIB, "ml/batch": 20 * GIB}


def test_a_workload_opens_its_worst_gpu(view):
    fleet = view("fleet")
    opened = fleet.click("Workloads", "workload", fleet.table("Workloads")[0])
    assert (opened.board, opened.values["uuid"]) == ("gpu", "GPU-b")


def test_energy_counts_a_node_only_while_it_was_there(view):
    assert view("fleet").figure("Energy in range") == pytest.approx(100 + 500 / 2, rel=0.02)


def test_another_teams_dead_target_is_not_an_unwatched_node(view):
    assert view("fleet").figure("Nodes unwatched") == 0


def test_readings_that_a_card_lacks_are_not_healthy_zeros(view):
    gpu = view("gpu", uuid="GPU-c")
    assert gpu.says("Memory errors") == ("ECC is off or not fitted", "unknown")
    for tile in ("Throttling", "Links", "Worst Xid in range"):
        assert gpu.says(tile) == ("Not reported", "unknown")
    assert view("fleet").figure("Throttled") is None
    assert view("memory", uuid="GPU-a").figure("OOMs in range") is None


def test_a_desktop_card_at_its_target_is_not_called_throttled(view):
    says = {
        uuid: view("gpu", uuid=uuid).says("Throttling") for uuid in ("GPU-at-target", "GPU-too-hot")
    }
    assert says == {
        "GPU-at-target": ("Holds its target (normal)", "good"),
        "GPU-too-hot": ("Throttled by heat", "fault"),
    }


def test_a_watched_queue_counts_once_and_private_ones_add_up(view):
    depths = view("pipeline", pipeline="ingest", owner="ada").values_of("Queue depth")
    assert depths == {"broker": 900, "decoded": 6}


def test_the_alert_of_a_watched_queue_is_listed_although_it_names_no_node(view):
    fleet = view("fleet")
    (alert,) = fleet.table("Firing alerts")
    opened = fleet.click("Firing alerts", "alertname", alert)
    assert (opened.board, opened.values["owner"]) == ("pipeline", "ada")
    assert opened.values["instance"] == ".+"


def test_owners_never_merge_and_items_with_no_objective_do_not_dilute_the_misses(view):
    shares = {
        owner: view("pipeline", pipeline="ingest", owner=owner).figure("Over p99 objective")
        for owner in ("ada", "bob")
    }
    assert shares == {"ada": pytest.approx(0.2), "bob": 0}
    assert view("fleet").figure("Slow pipelines") == 2  # Ada's, and Ed's "api".


def test_a_backlog_with_no_progress_is_not_called_idle(view):
    stalled, idle = (view("pipeline", pipeline=name, owner="cy") for name in ("stalled", "idle"))
    assert stalled.says("Verdict") == (
        "Stalled: items wait in decoded, and none finishes",
        "warning",
    )
    assert idle.says("Verdict") == ("Idle: no items arrive", "unknown")


def test_the_verdict_is_red_only_for_the_owner_who_misses_an_objective(view):
    ada, bob = (view("pipeline", pipeline="ingest", owner=owner) for owner in ("ada", "bob"))
    assert bob.says("Verdict") == ("No bottleneck found", "good")
    assert ada.says("Verdict") == (
        "embed is the bottleneck, waiting for I/O: overlap its waits",
        "fault",
    )


def test_the_code_and_the_forecast_are_sentences_and_a_step_gets_no_workers(view):
    loading, training, unsure = (
        view("pipeline", pipeline=name, owner="di") for name in ("loading", "training", "unsure")
    )
    assert loading.says("Its code")[0] == "augment (train.py:41), in skimage.transform.resize"
    assert loading.says("Forecast")[0] == "4 fetch workers: about 2.7 times; then step limits"
    assert training.says("Its code")[0] == "augment (train.py:41)"
    assert training.says("Verdict")[0] == "step is the bottleneck, waiting for I/O"
    assert unsure.says("Verdict") == ("No verdict: too little evidence", "unknown")


def test_a_late_pipeline_with_no_bottleneck_gets_the_cause_that_any_node_knows(view):
    api, unsure = (view("pipeline", pipeline="api", owner="ed", instance=n) for n in ("All", "b"))
    sentence = "Slow items wait for I/O or a lock in render"
    assert api.says("Verdict") == (sentence, "fault")
    assert api.says("Slow items") == (f"{sentence}: refill_cache (app.py:12)", "plain")
    assert unsure.says("Verdict") == ("Over its objective, but no bottleneck found", "warning")
    assert unsure.says("Slow items") == ("Their cause is unknown", "unknown")


@pytest.mark.parametrize(
    ("owner", "name", "sentence"),
    [
        ("ed", "bursts", "Slow items wait their turn in queue decoded"),
        ("ed", "collects", "Slow items meet a garbage collection"),
        ("ed", "glue", "Slow items do extra work in no stage"),
        ("ed", "even", "None stands out"),
        ("bob", "ingest", "Not measured"),
    ],
)
def test_slow_items_within_the_objective_are_explained_and_no_fault(view, owner, name, sentence):
    pipeline = view("pipeline", pipeline=name, owner=owner)
    assert pipeline.says("Slow items")[0] == sentence
    assert pipeline.says("Verdict") == ("No bottleneck found", "good")


def test_the_extra_time_is_stacked_under_the_p99_with_a_colour_for_each_cause(view):
    api, title = view("pipeline", pipeline="api", owner="ed"), "Slow items' extra time, by cause"
    assert api.values_of(title) == pytest.approx({"wait": 0.4, "gc": 0.05, "unknown": 0.4})
    panel, above = api.panel(title), api.panel("End-to-end latency")["gridPos"]
    assert panel["gridPos"] == above | {"y": above["y"] + above["h"]}
    causes = set(get_args(TailCause))
    assert {*pipeline_tail.CAUSES, "unknown"} == causes
    assert len({settings(panel, cause)["color"]["fixedColor"] for cause in causes}) == len(causes)


def test_each_node_of_a_pipeline_has_its_own_bottleneck(view):
    pipeline = view("pipeline", pipeline="ingest", owner="ada")
    rows = {row["instance"]: row for row in pipeline.table("Nodes, slowest first")}
    assert (rows["a"]["limit"], rows["b"]["limit"]) == ("none found", "embed (io)")
    opened = pipeline.click("Nodes, slowest first", "instance", rows["a"])
    assert opened.says("Verdict") == ("Over its objective, but no bottleneck found", "warning")


def test_a_quantile_past_the_top_bucket_is_overflow_and_never_that_edge(view):
    pipeline = view("pipeline", pipeline="ingest", owner="ada", variant="v1")
    assert pipeline.values_of("End to end, now") == {
        "p50": pytest.approx(0.8125),
        "p95": math.inf,
        "p99": math.inf,
    }
    assert set(pipeline.values_of("End-to-end latency")) == {"p50", "p99 objective", "p99 overflow"}


def test_two_stages_on_one_gpu_count_it_once(view):
    lines = view("pipeline", pipeline="ingest", owner="ada").values_of("GPU utilisation and clock")
    assert lines == {"utilisation, mean": pytest.approx(0.5)}


@pytest.mark.parametrize(
    ("program", "verdict"),
    [
        ("leak", "Leak"),
        ("cache", "Cache"),
        ("steady", "Steady"),
        ("step", "Steady"),
        ("pieces", "Fragmentation"),
        ("roomy", "Steady"),
        ("died", "Out of memory"),
    ],
)
def test_a_leak_is_told_from_a_cache_a_swing_and_a_step(view, program, verdict):
    text, _ = view("memory", uuid="GPU-c", program=program).says("Verdict")
    assert text.partition(":")[0] == verdict


def test_time_until_full_is_the_free_memory_over_the_rise_of_the_floor(view):
    memory = view("memory", uuid="GPU-c", program="leak")
    assert memory.figure("Time until full") == pytest.approx(18_000, rel=0.01)


def test_an_oom_first_seen_at_1_counts_and_old_ones_do_not(view):
    assert view("memory", uuid="GPU-c", seconds=900).figure("OOMs in range") == 1
