"""One GPU fails. Times are for the default interval."""

import os
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from gpuvitals.catalog import gpu
from gpuvitals.settings import Settings
from gpuvitals.sources.gpus import GpuSource, supervisor
from gpuvitals.sources.sampler import Sampler
from rig.processes import Process
from rig.standin import uuid
from rig.waiting import wait_for
from tests.gpus.watching import (
    QUICK,
    all_up,
    others_current,
    readings_of,
    reason,
    restarts,
    started,
    threads,
    throughout,
    up,
    within,
)


def down(index):
    return lambda scrape: up(scrape).get(str(index)) == 0


def assert_only_named(scrape, index, why):
    assert reason(scrape, "gpu_error", gpu=index) == why
    assert scrape.value("gpu_info", uuid=uuid(index), name="NVIDIA H100 80GB HBM3") == 1
    assert readings_of(scrape, uuid(index)) == []
    assert scrape.value("nvml_up") == 1


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ("error = 15", "lost"),
        ("error = 999", "unknown_error"),
        ("fail.nvmlDeviceGetClockInfo = 16", "reset_required"),
        ("hang.nvmlDeviceGetFieldValues = 1", "hung"),
    ],
)
def test_a_sick_gpu_is_named_and_comes_back(serve, standin, fault, why):
    node = standin()
    exporter = started(serve, node)
    (worker,) = exporter.children()
    thread_count = threads(worker)

    node.append(f"gpu.3.{fault}", "gpu.5.temperature = 71")
    scrape = within(5, exporter, down(3), always=others_current(3))
    assert_only_named(scrape, 3, why)
    within(3, exporter, lambda scrape: scrape.value("gpu_temperature_celsius", gpu=5) == 71)
    assert exporter.json("/api/v1/gpus")["gpus"][3]["processes"] == []

    node.append(f"gpu.3.{fault.partition('=')[0]}= 0")
    scrape = within(30, exporter, all_up, always=others_current(3))
    assert scrape.value("gpu_temperature_celsius", gpu=3) == 59
    assert scrape.value("gpu_nvlink_state", gpu=3, link=17) == 1
    assert (exporter.children(), threads(worker)) == ([worker], thread_count)
    assert exporter.log.count("a GPU is down") == exporter.log.count("a GPU is back") == 1


def test_a_hang_in_a_rare_call_is_seen_too(serve, standin):
    node = standin()
    exporter = started(serve, node, QUICK)
    node.append("gpu.3.hang.nvmlDeviceGetBAR1MemoryInfo = 1")
    assert_only_named(exporter.scrape_until(down(3)), 3, "hung")


def test_a_cured_gpu_comes_back_though_its_call_never_returns(serve, standin):
    node = standin()
    exporter = started(serve, node)
    (worker,) = exporter.children()
    thread_count = threads(worker)
    node.append("gpu.3.latency_us = 2000000000")
    within(5, exporter, down(3))

    node.append("gpu.3.latency_us = 0", "gpu.3.temperature = 64")
    scrape = within(30, exporter, all_up, always=others_current(3))
    assert scrape.value("gpu_temperature_celsius", gpu=3) == 64
    within(30, exporter, lambda _: len(exporter.children()) == 1, always=all_up)
    (successor,) = exporter.children()
    assert successor != worker
    assert threads(successor) == thread_count


def test_gpus_that_are_sick_from_the_start_show_and_withheld_ones_do_not(serve, standin):
    faults = "gpu.1.error = 15", "gpu.2.hang.nvmlDeviceGetSerial = 1", "gpu.7.error = 4"
    exporter = serve(standin=standin("h100x8", *faults))
    scrape = exporter.scrape_until(down(2))
    assert up(scrape) == {"0": 1, "1": 0, "2": 0, "3": 1, "4": 1, "5": 1, "6": 1}
    assert reason(scrape, "gpu_error", gpu=1, uuid="") == "lost"
    assert reason(scrape, "gpu_error", uuid=uuid(2)) == "hung"


def test_a_gpu_that_crashes_every_worker_is_set_aside_and_retried(serve, standin):
    node = standin()
    exporter = started(serve, node)
    node.append("gpu.3.crash = segv")
    within(15, exporter, lambda scrape: reason(scrape, "gpu_error", gpu=3) == "crashed")
    node.append("gpu.*.temperature = 70")
    seven = {str(index): 70 for index in range(8) if index != 3}
    scrape = within(10, exporter, lambda new: new.by("gpu", "gpu_temperature_celsius") == seven)
    assert_only_named(scrape, 3, "crashed")
    settled = restarts(scrape)

    node.calls(reset=True)
    scrape = throughout(8, exporter, lambda scrape: down(3)(scrape) and others_current(3)(scrape))
    assert 1 <= node.calls()["nvmlInitWithFlags"] <= 5  # retried, with backoff

    node.append("gpu.3.crash =")
    scrape = within(30, exporter, all_up, always=others_current(3))
    assert restarts(scrape) == settled == 2


def test_a_gpu_that_has_behaved_returns_to_the_main_worker(standin, workdir, monkeypatch):
    """In this process, so that the minute of probation can be a second."""
    monkeypatch.setattr(supervisor, "_PROBATION_SECONDS", 1)
    node = standin("h100x8", "gpu.3.crash = abort")
    for name, value in node.env.items():
        monkeypatch.setenv(name, value)
    settings = Settings(pipeline_dir=workdir, state_dir=workdir, interval=0.1)
    with closing(GpuSource(settings, read_only=True)) as source:
        refresh = Sampler([source], settings.interval).refresh
        wait_for(lambda: refresh().value(gpu.ERROR, "3", "", "crashed"))
        node.append("gpu.3.crash =")
        wait_for(lambda: sum(refresh().family(gpu.UP).values()) == 8)
        assert len(workers()) == 2
        seen = set()
        wait_for(lambda: seen.update(refresh().family(gpu.UP).values()) or len(workers()) == 1)
        assert seen == {1}
        assert source.settled
    assert workers() == []
    assert list(workdir.iterdir()) == []


def workers():
    return [
        pid
        for pid in Process.children(SimpleNamespace(pid=os.getpid()))
        if b"gpuvitals.nvml.worker" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]
