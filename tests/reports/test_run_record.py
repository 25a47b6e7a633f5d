"""What a run's report keeps of its snapshots."""

import pytest

from gpuvitals.catalog import allocators, gpu, pipelines
from gpuvitals.run.timeline import MOST_LINES, MOST_STEPS, TimelineRecorder
from gpuvitals.snapshot import Snapshot
from rig.scenes import GIB, GPU0, GPU1, PIPE, POOL, PROGRAM
from tests.reports.runs import Run, histogram


def test_a_timeline_of_days_is_bounded_and_keeps_one_reading_of_a_peak():
    stage, recorder, before = (*PIPE, "resize"), TimelineRecorder(), Snapshot(0, 0)
    for minute in range(0, 3 * 24 * 60, 5):
        series = {
            allocators.RESERVED: {POOL: 70 * GIB if minute == 100 else GIB},
            pipelines.STAGE_ITEMS: {stage: 300 * minute},
        }
        times = histogram([0.01] * (minute + 1) + [8] * (minute >= 2000))
        now = Snapshot(0, 60 * minute, series, {pipelines.STAGE_DURATION: {stage: times}})
        recorder.add(before, before := now)
    timeline = recorder.timeline({})
    lines = {line.reading: line.values for line in timeline.lines}
    assert all(MOST_STEPS / 2 < len(values) <= MOST_STEPS for values in lines.values())
    assert set(lines["items_per_second"]) == {5}
    for reading, peak, minute in (("reserved_bytes", 70 * GIB, 100), ("slowest_seconds", 8, 2000)):
        steps = [step for step, value in enumerate(lines[reading]) if value == peak]
        assert steps == [60 * minute // timeline.step_seconds]


def test_cpu_time_that_comes_once_a_second_is_an_even_number_of_cores():
    recorder, before = TimelineRecorder(), Snapshot(0, 0)
    for tick in range(60):
        seconds = 20 + 1.5 * 1.25 * (tick // 5)
        series = {pipelines.PROGRAM_CPU: {PROGRAM: seconds}, pipelines.PROGRAM_CORES: {PROGRAM: 8}}
        recorder.add(before, before := Snapshot(0, tick / 4, series))
    (line,) = recorder.timeline({}).lines
    assert set(line.values[1:]) == {1.5}


def test_ever_new_names_do_not_grow_the_timeline():
    recorder, before = TimelineRecorder(), Snapshot(0, 0)
    for second in range(3 * MOST_LINES):
        now = Snapshot(0, second, {pipelines.QUEUE_DEPTH: {(*PIPE, f"queue{second}"): 1}})
        recorder.add(before, before := now)
    assert len(recorder.timeline({}).lines) == MOST_LINES


def test_only_the_gpu_that_it_used_counts_and_only_from_then_on():
    run = Run()
    run.scene.set(gpu.INFO, (*GPU1, "H100", *[""] * 7), 1).busy(GPU1, 0)
    run.play(20).stage("step", [0.1] * 100, gpus=[GPU1])
    run.scene.busy(GPU1, 0.5).set(gpu.THROTTLED, (*GPU1, "hw_thermal"), 1)
    run.scene.set(gpu.MEMORY_USED, GPU1, 9 * GIB).set(gpu.MEMORY_USED, GPU0, 50 * GIB)
    run.play(1).scene.set(gpu.MEMORY_USED, GPU1, GIB).set(gpu.THROTTLED, (*GPU1, "hw_thermal"), 0)
    report = run.report(9)
    (use,) = report.gpus
    assert (use.name, use.utilization_ratio, use.peak_memory_bytes) == ("H100", 0.5, 9 * GIB)
    assert use.throttled == {"hw_thermal": pytest.approx(0.1)}
    assert {line.name for line in report.timeline.lines if "gpu" in line.reading} == {"GPU 1"}


def test_a_pool_keeps_its_peaks_and_names_its_gpu():
    run = Run()
    run.scene.set(allocators.RESERVED, POOL, 8 * GIB).set(allocators.FRAGMENTATION, POOL, 0.7)
    run.play(1).scene.set(allocators.RESERVED, POOL, 0).set(allocators.FRAGMENTATION, POOL, 0)
    report = run.report()
    (pool,) = report.pools
    assert (pool.reserved_bytes, pool.fragmentation_ratio, pool.ooms) == (8 * GIB, 0.7, None)
    assert [use.uuid for use in report.gpus] == [GPU0.uuid]
