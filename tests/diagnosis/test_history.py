"""What is kept stays small, and a whole run is judged by its working part."""

import gc

import pytest
from rich.console import Console

from gpuvitals.catalog import gpu, host, pipelines
from gpuvitals.diagnosis import Recording
from gpuvitals.diagnosis.history import History, NotKept
from gpuvitals.diagnosis.window import Window
from gpuvitals.histogram import Histogram, bucket_of
from gpuvitals.snapshot import Snapshot
from gpuvitals.terminal.verdict import render_verdict
from rig.scenes import GPU0, PIPE, Scene
from rig.terminal import shown


def live_snapshots():
    gc.collect()
    return sum(issubclass(type(each), Snapshot) for each in gc.get_objects())


def time_items(scene, stage, counts):
    buckets = {bucket_of(seconds): count for seconds, count in counts.items()}
    total = sum(seconds * count for seconds, count in counts.items())
    scene.histograms = {pipelines.STAGE_DURATION: {(*PIPE, stage): Histogram(buckets, total)}}


def record(scene, recording, seconds):
    for _ in range(round(seconds / scene.interval)):
        recording.add(scene.play(scene.interval).snapshot)


@pytest.mark.parametrize(("interval", "seconds"), [(0.02, 70), (1, 2400)])
def test_the_history_is_bounded_at_any_interval(interval, seconds):
    before = live_snapshots()
    scene = Scene(interval).play(seconds)
    assert 45 <= scene.report.window_seconds <= 65
    # 75 or so for the last minute, and at most 23 for each of the eight windows of the alerts.
    assert live_snapshots() - before < 75 + 8 * 23


def test_a_metric_that_a_history_does_not_keep_raises():
    scene, history = Scene().stage("a", 1), History([gpu.POWER], spacing=1, span=10)
    for _ in range(3):
        history.offer(scene.play(1).snapshot)
    window = history.until(scene.play(1).snapshot)
    assert len(window.values(gpu.POWER, GPU0)) == 4
    for read in (window.mean, window.rate, window.gained, window.under):
        with pytest.raises(NotKept, match="gpuvitals_stage_items_total"):
            read(pipelines.STAGE_ITEMS, (*PIPE, "a"))
    with pytest.raises(NotKept):
        window.observed(pipelines.STAGE_DURATION, (*PIPE, "a"))


def test_a_window_weighs_values_by_time_and_counts_through_a_reset():
    metric = host.SWAPPED_IN
    values = {0: 0, 50: 0, 51: 90, 52: 5, 53: 9}
    window = Window([Snapshot(at, at, {metric: {(): value}}) for at, value in values.items()])
    assert window.mean(metric) == pytest.approx(99.5 / 53)
    assert (window.increase(metric), window.rate(metric)) == (99, 99 / 53)


def test_tails_are_those_of_the_last_minute():
    scene = Scene().stage("a", 0.5)
    time_items(scene, "a", {2.0: 1000})
    scene.play(70)
    time_items(scene, "a", {2.0: 1000, 0.01: 98, 0.1: 2})
    latency = scene.play(1).verdict.stages[0].latency
    assert latency.count == 100
    assert (latency.p95, latency.p99) == pytest.approx((0.01, 0.1), rel=0.05)


@pytest.mark.parametrize("seconds", [4, 1000])
def test_a_recording_judges_the_work_and_not_the_idling_around_it(seconds):
    scene, recording = Scene(interval=0.5), Recording()
    before = live_snapshots()
    record(scene, recording, 1)
    record(scene.stage("a", 0, items=0), recording, 10)
    record(scene.stage("a", 1), recording, seconds)
    time_items(scene, "a", {0.05: 80})
    scene.stage("a", 0, items=0).set(pipelines.PIPELINE_PROCESSES, PIPE, 0)
    record(scene, recording, 10)
    (verdict,) = recording.verdicts()
    assert (verdict.bottleneck, verdict.bound) == ("a", "cpu")
    assert verdict.stages[0].latency.count == 80
    del scene  # It has a history of its own.
    assert live_snapshots() - before < 70


def test_a_job_that_ends_between_two_snapshots_still_has_its_tails():
    scene, recording = Scene(), Recording()
    assert recording.verdicts() == []
    record(scene, recording, 1)
    time_items(scene.stage("a", 0.2), "a", {0.05: 4})
    record(scene.set(pipelines.PIPELINE_PROCESSES, PIPE, 0), recording, 1)
    (verdict,) = recording.verdicts()
    assert (verdict.state, verdict.stages[0].latency.count) == ("unknown", 4)


@pytest.mark.parametrize("width", [200, 50])
def test_names_cannot_steer_the_terminal(width):
    verdict = Scene().stage("[red]x\x1b[2J\n:smile:", 1).play(8).verdict
    text = "\n".join(shown(render_verdict(verdict), width))
    assert "\x1b" not in text
    assert text.count(r"[red]x\x1b[2J\n:smile:") >= 3


@pytest.mark.parametrize("width", range(30, 90, 3))
def test_a_narrow_terminal_keeps_every_name_and_figure(width):
    scene, recording = Scene(), Recording()
    record(scene, recording, 1)
    time_items(scene.stage("compress", 0.2), "compress", {0.05: 4})
    record(scene, recording, 1)
    (verdict,) = recording.verdicts()
    table = "compress 1 - 4 0 49 ms 50 ms 50 ms"
    words = "compress: workers 1, busy -, items 4, errors 0, p50 49 ms, p95 50 ms, p99 50 ms"
    assert " ".join(shown(render_verdict(verdict), width)).endswith((table, words))


def test_a_wide_terminal_gets_no_padding_past_the_longest_line():
    verdict = render_verdict(Scene().stage("resize", 1).play(8).verdict)
    lines = Console(width=200).render_lines(verdict, pad=False)
    texts = ["".join(segment.text for segment in line) for line in lines]
    assert max(map(len, texts)) == max(len(text.rstrip()) for text in texts)
