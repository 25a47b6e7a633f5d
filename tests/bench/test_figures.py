"""How the figures are taken, and how they are shown."""

import queue
import time
from xml.etree import ElementTree

import pytest

from gpuvitals.bench import chart, sample, terminal
from gpuvitals.bench.results import quantile
from gpuvitals.bench.variant_run import Load
from gpuvitals.demo.thumbnails.runners import Threads
from gpuvitals.demo.thumbnails.steps import Step
from rig.terminal import shown
from tests.bench.reports import report, result

REPORT = report(
    result(),
    result("reduced", items_per_second=60.0, p99_seconds=0.025, worst_psnr_db=48.0),
    result("bilinear", items_per_second=80.0, worst_psnr_db=35.0),
    unreadable={"[red]\x1b[2J.jpg": "truncated"},
)


def test_latency_counts_from_when_an_item_was_due():
    """At twice the capacity the full queue delays arrivals, which a closed loop would not see."""
    done = queue.SimpleQueue()
    with Threads([Step("sleep", time.sleep, "in")], None, done.put, workers=1) as runner:
        latencies = Load(runner, done, [0.02]).paced(rate=100, seconds=0.3)
    assert len(latencies) == 30
    assert latencies[-1] >= 30 * 0.02 - 29 / 100


def test_throughput_is_over_whole_passes_and_to_the_last_finish():
    done, slept = queue.SimpleQueue(), []
    step = Step("sleep", lambda seconds: time.sleep(seconds) or slept.append(seconds), "in")
    with Threads([step], None, done.put, workers=1) as runner:
        started = time.monotonic()
        throughput = Load(runner, done, [0.0, 0.0, 0.06]).flat_out(0.1)
        elapsed = time.monotonic() - started
    assert len(slept) % 3 == 0
    assert len(slept) / elapsed <= throughput <= 3 / 0.06


@pytest.mark.parametrize(("share", "expected"), [(0.5, 100), (0.95, 190), (0.99, 198)])
def test_quantiles_are_values_that_were_seen(share, expected):
    assert quantile(range(200, 0, -1), share) == expected
    assert quantile([7], share) == 7


def test_a_sample_spans_the_folder():
    assert sample.spread(range(100), 4) == [0, 25, 50, 75]
    assert sample.spread(range(3), 16) == [0, 1, 2]


def test_the_terminal_names_the_fastest_variant_that_looks_the_same():
    lines = shown(terminal.render(REPORT))
    assert "reduced 60.0 80 ms 90 ms 25 ms 100 MiB 48.0 dB" in lines
    assert "bilinear 80.0 80 ms 90 ms 100 ms 100 MiB 35.0 dB, visible" in lines
    assert f"reduced {'█' * 27} 6.0×" in lines
    assert r"Skipped [red]\x1b[2J.jpg: truncated" in lines
    assert lines[-1] == (
        "Best with no visible loss: reduced, at 6.0 times the throughput of synchronous "
        "and 0.25 of its p99."
    )


@pytest.mark.parametrize("width", range(30, 90, 3))
def test_a_narrow_terminal_keeps_every_figure_and_the_bars_in_proportion(width):
    lines = shown(terminal.render(REPORT), width)
    text = " ".join(lines)
    assert "…" not in text
    assert (
        "reduced 60.0 80 ms 90 ms 25 ms 100 MiB 48.0 dB" in lines
        or "reduced: images/s 60.0, p50 80 ms, p95 90 ms, p99 25 ms, memory 100 MiB" in text
    )
    _, reduced, fastest = (line.split() for line in lines if "█" in line)
    assert reduced == ["reduced", "█" * round(0.75 * len(fastest[1])), "6.0×"]


def test_the_charts_bars_are_in_proportion():
    bars = ElementTree.fromstring(chart.svg(REPORT)).findall("{*}rect[@x]")
    assert [int(bar.get("width")) for bar in bars] == [30, 180, 240, 240, 60, 240]
    assert [bar.get("class") for bar in bars] == ["bar", "best", "lossy"] * 2
