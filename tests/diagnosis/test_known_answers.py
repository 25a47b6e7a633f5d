"""Running pipelines, the real client and the real exporter, at its default interval."""

import itertools
import signal
import threading
import time
from contextlib import contextmanager

import pytest

from gpuvitals.folders import write_atomically
from rig.exporter import start_serve
from rig.standin import StandIn
from rig.waiting import wait_for
from tests.diagnosis.programs import gpu
from tests.diagnosis.running import start_pipelines

pytestmark = pytest.mark.alone

GPUS = (
    *("gpu.0.util_gpu = 99", "gpu.0.clock_reasons = 0"),
    *("gpu.1.util_gpu = 100", "gpu.1.clock_reasons = 0x48", "gpu.1.clock_sm = 600"),
    "gpu.2.util_gpu = 8",
)
PROMISED_SECONDS = 10


def settle(exporter, expected):
    """The verdicts, once they are the expected ones twice running, and the metric agrees."""
    started, right_since = time.monotonic(), []

    def settled():
        report = exporter.json("/api/v1/diagnosis")
        verdicts = {each["pipeline"]: each for each in report["pipelines"]}
        for name, answer in expected.items():
            verdict = verdicts.get(name, {"state": "unknown"})
            if verdict["state"] == "unknown" or (verdict["bottleneck"], verdict["bound"]) != answer:
                right_since.clear()
                raise AssertionError(f"{name}: {verdict}")
        right_since.append((report["timestamp"], time.monotonic()))
        exported = {
            sample.labels["pipeline"]: (sample.labels["stage"], sample.labels["bound"])
            for sample in exporter.scrape().samples("pipeline_bottleneck")
        }
        assert {name: exported.get(name, (None, None)) for name in expected} == expected
        return report["timestamp"] > right_since[0][0] and verdicts

    verdicts = wait_for(settled, timeout=20, interval=0.4)
    assert right_since[0][1] - started < PROMISED_SECONDS
    return verdicts


@pytest.fixture(scope="module")
def exporter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("d")
    (folder / "proc").mkdir()  # empty, so that whatever this machine swaps plays no part
    gpus = StandIn(folder, "h100x8", *GPUS)
    with start_serve(folder, f"--path.procfs={folder}/proc", standin=gpus) as exporter:
        yield exporter


def verdict_on(exporter, name, bottleneck, bound):
    with start_pipelines(exporter, name):
        return settle(exporter, {name: (bottleneck, bound)})[name]


@pytest.mark.parametrize("name", ["slow_resize", "one_thread"])
def test_one_synchronous_resize_worker_needs_more_workers(exporter, name):
    advice = verdict_on(exporter, name, "resize", "cpu")["advice"]
    assert "on 1 worker" in advice
    assert "try " in advice


def test_more_busy_processes_than_cores_contend(exporter):
    verdict = verdict_on(exporter, "crowded", "middle", "contention")
    assert "more workers will not help" in verdict["advice"]


@pytest.mark.parametrize("name", ["python_threads", "python_threads_before_io"])
def test_pure_python_on_threads_contends_for_the_gil(exporter, name):
    advice = verdict_on(exporter, name, "middle", "contention")["advice"]
    assert "GIL" in advice
    assert "Use processes" in advice


def test_a_stage_that_spins_on_a_saturated_gpu_is_bound_by_the_gpu(exporter):
    verdict = verdict_on(exporter, "gpu_spins", "middle", "gpu")
    assert verdict["stages"][1]["split"]["off_cpu"] < 0.5


def test_pipelines_that_mostly_wait(exporter):
    expected = {
        "slow_source": ("read", "io"),
        "slow_upload": ("upload", "io"),
        "gpu_sleeps": ("middle", "gpu"),
        "gpu_throttled": ("middle", "gpu"),
        "slow_loader": ("dataloader", "io"),
        "slow_reads_to_gpu": ("read", "io"),
        "light_load": (None, None),
    }
    with start_pipelines(exporter, *expected):
        verdicts = settle(exporter, expected)
    assert all(queue["depth"] >= 3 for queue in verdicts["slow_upload"]["queues"])
    assert "throttled" not in verdicts["gpu_sleeps"]["summary"]
    assert "hw_thermal" in verdicts["gpu_throttled"]["summary"]
    assert "600 of 1980 MHz" in verdicts["gpu_throttled"]["advice"]
    assert verdicts["light_load"]["state"] == "clear"
    starved = {name: verdicts[name]["starved_gpus"] for name in expected}
    assert {name: gpus for name, gpus in starved.items() if gpus} == {
        "slow_loader": [gpu(2)],
        "slow_reads_to_gpu": [gpu(2)],
    }
    assert "starved" in verdicts["slow_loader"]["advice"]


@contextmanager
def repeating(action):
    stop = threading.Event()

    def repeat():
        while not stop.wait(0.05):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_cgroup_cpu_limit_is_contention(exporter, tmp_path):
    """The program is stopped for half of each period, as under `cpu.max`, which needs root."""
    periods = itertools.count()
    for folder in (tmp_path, tmp_path / "cpu"):  # where version 2 and version 1 keep it
        folder.mkdir(exist_ok=True)
        (folder / "cpu.max").write_text("50000 100000")

    def throttle():
        program.popen.send_signal(signal.SIGSTOP)
        time.sleep(0.05)
        stat = f"throttled_usec {next(periods) * 50_000}\n".encode()
        for limit in tmp_path.rglob("cpu.max"):
            write_atomically(limit.with_name("cpu.stat"), stat)
        program.popen.send_signal(signal.SIGCONT)

    program = start_pipelines(exporter, "limited", env={"CGROUP": tmp_path})
    with program, repeating(throttle):
        advice = settle(exporter, {"limited": ("middle", "contention")})["limited"]["advice"]
    assert "its cgroup allows only 0.5 cores: more workers will not help" in advice


def test_a_host_that_swaps_is_bound_by_memory(serve, workdir):
    """The exporter reads a vmstat whose counters run, in place of the machine's own."""
    (workdir / "proc").mkdir()
    exporter = serve(f"--path.procfs={workdir}/proc")

    def swap():
        pages = round(time.monotonic() * 10_000)
        write_atomically(workdir / "proc/vmstat", f"pswpin {pages}\npswpout {pages}\n".encode())

    with repeating(swap):
        assert "swap" in verdict_on(exporter, "slow_source", "read", "memory")["advice"]
        findings = exporter.json("/api/v1/diagnosis")["findings"]
    assert [finding["alert"] for finding in findings] == ["HostSwapping"]
