"""What is kept stays small, and a whole run is judged by its working part."""

import gc

import pytest
from rich.console import Console

from gpuvitals.catalog import pipelines
from gpuvitals.diagnosis import Recording
from gpuvitals.histogram import Histogram, bucket_of
from gpuvitals.snapshot import Snapshot
from gpuvitals.terminal.verdict import render_verdict
from rig.scenes import PIPE, Scene
from rig.terminal import shown


def live_snapshots():
    gc.collect()
    return sum(type(each) is Snapshot for each in gc.get_objects())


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
    assert live_snapshots() - before < 120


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
    assert live_snapshots() - before < 200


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
