"""`gpuvitals bench`, as a process. Speed itself is for the benchmark to show, not for a test."""

import json
import os
import shutil
import signal
from xml.etree import ElementTree

import pytest
from PIL import Image

from gpuvitals.bench.variants import VARIANTS
from rig.demo import confined, leftovers, processes_of
from rig.exporter import GPUVITALS
from rig.processes import Process
from rig.waiting import wait_for
from tests.bench.running import bench

pytestmark = pytest.mark.xdist_group("bench")
QUICK = "--duration=100ms", "--workers=2", "--size=64"


@pytest.fixture(scope="module")
def images(tmp_path_factory, photographs):
    folder = tmp_path_factory.mktemp("my photos")
    shutil.copy(photographs / "rocket.jpg", folder / "ROCKET.JPG")
    with Image.open(photographs / "coffee.png") as coffee:
        coffee.convert("CMYK").save(folder / os.fsdecode(b"caf\xe9.jpg"))
    (folder / "empty.jpg").touch()
    (folder / "notes.txt").write_text("no photograph")
    return folder


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, images):
    folder = tmp_path_factory.mktemp("run")
    done = bench(folder, "--images", images, *QUICK, "--json", "--chart", folder / "chart.svg")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout), (folder / "chart.svg").read_text()


def test_every_variant_is_measured_on_the_readable_photographs(first_run, images):
    report, chart = first_run
    assert report["images"] == 2
    assert report["megapixels"] == pytest.approx((640 * 427 + 600 * 400) / 2e6)
    assert report["unreadable"] == {str(images / "empty.jpg"): "not an image in a known format"}
    results = {result["variant"]: result for result in report["results"]}
    assert list(results) == list(VARIANTS)
    usual_rate = 0.7 * results["synchronous"]["items_per_second"]
    assert report["arrivals_per_second"] == pytest.approx(usual_rate, rel=0.01)
    assert len({result["latency_items"] for result in results.values()}) == 1
    for result in results.values():
        assert 0 < result["p50_seconds"] <= result["p95_seconds"] <= result["p99_seconds"]
    memory = {name: result["peak_memory_bytes"] for name, result in results.items()}
    assert memory["processes"] > 2 * memory["synchronous"] > 20 << 20
    assert set(VARIANTS) < set(ElementTree.fromstring(chart).itertext())


def test_only_a_variant_that_changes_the_pixels_loses_quality(first_run):
    psnr = {result["variant"]: result["worst_psnr_db"] for result in first_run[0]["results"]}
    lossy = {name for name, decibels in psnr.items() if decibels and decibels < 60}
    assert lossy == {"reduced", "reduced-threads", "bilinear"}
    assert 25 < psnr["bilinear"] < psnr["reduced"]


@pytest.mark.parametrize(("factor", "status"), [(0.001, 0), (1000, 3)])
def test_a_baseline_fails_a_slower_run(first_run, images, tmp_path, factor, status):
    earlier = json.loads(json.dumps(first_run[0]))
    earlier["results"][0]["items_per_second"] *= factor
    earlier["results"][0]["p99_seconds"] = 1000
    (tmp_path / "base.json").write_text(json.dumps(earlier))
    moved = shutil.copytree(images, tmp_path / "moved")
    flags = "--variant=synchronous", "--baseline", tmp_path / "base.json"
    done = bench(tmp_path, "--images", moved, *QUICK, *flags)
    assert done.returncode == status
    said = "Regression in synchronous: throughput" if status else "No regression"
    assert done.stderr.startswith(said)
    assert f"arriving at {earlier['arrivals_per_second']:g} a second" in " ".join(
        done.stdout.split()
    )


def test_the_diagnosis_blames_the_stage_that_takes_the_time(tmp_path):
    """An uncompressed file is quick to decode, so the resize is the work."""
    Image.new("RGB", (1500, 1000), "teal").save(tmp_path / "flat.bmp")
    flags = "--variant=synchronous", "--duration=3s", "--rate=0.1", "--json"
    (result,) = json.loads(bench(tmp_path, "--images", tmp_path, *flags).stdout)["results"]
    assert result["diagnosis"]["bottleneck"] == "resize"
    assert result["diagnosis"]["bound"] in ("cpu", "contention")  # by how busy the machine is


def workers(folder):
    return [pid for pid, command in processes_of(folder).items() if "spawn_main" in command]


@pytest.fixture
def on_processes(images, tmp_path, stack):
    """A benchmark whose worker processes are running."""
    flags = "--images", images, "--variant=processes", "--workers=2", "--duration=1s", "--rate=2"
    running = Process([*GPUVITALS, "bench", *flags], tmp_path / "log", confined(tmp_path))
    stack.enter_context(running)
    wait_for(lambda: len(workers(tmp_path)) == 2, interval=0.05)
    return running


def test_a_killed_worker_is_an_error_and_no_hang(on_processes, tmp_path):
    os.kill(workers(tmp_path)[0], signal.SIGKILL)
    assert on_processes.popen.wait(60) == 1
    assert on_processes.log == (
        "gpuvitals: the variant processes failed: a worker process died; memory may have run out\n"
    )
    wait_for(lambda: not leftovers(tmp_path))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing(on_processes, tmp_path, number):
    on_processes.popen.send_signal(number)
    wait_for(lambda: not leftovers(tmp_path))
    assert on_processes.log.strip() == ""


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--variant=fast"], "'fast' is not one of 'synchronous'"),
        (["--rate=nan"], "nan is not a number"),
        (["--chart=chart.png"], "must end in .svg"),
        (["--chart=/nowhere/chart.svg"], "/nowhere is not a writable folder"),
        (["--baseline=/nowhere.json"], "cannot read the baseline /nowhere.json: No such file"),
        ([], "none of the 1 sampled images can be read; "),
    ],
)
def test_bad_input_gets_one_line(tmp_path, flags, cause):
    (tmp_path / "empty.jpg").touch()
    done = bench(tmp_path, "--images", tmp_path, *flags)
    assert (done.returncode in (1, 2), done.stdout) == (True, "")
    (line,) = done.stderr.splitlines()
    assert cause in line
