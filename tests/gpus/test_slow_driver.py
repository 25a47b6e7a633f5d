"""Slow is not hung. Times are for the default interval."""

import os
import signal
import subprocess
import time
from contextlib import closing

import pytest

from gpuvitals.settings import Settings
from gpuvitals.sources.gpus import GpuSource
from gpuvitals.sources.gpus.inventory import Inventory
from gpuvitals.sources.sampler import Sampler
from rig.exporter import GPUVITALS
from rig.waiting import wait_for
from tests.gpus.watching import all_up, reason, restarts, started, throughout, up, within


def none_down(scrape):
    return 0 not in (scrape.value("nvml_up"), *up(scrape).values()) and restarts(scrape) == 0


def read_again(since):
    """A condition: every GPU has been read in a refresh that began after that time."""
    return lambda scrape: (
        min(scrape.by("gpu", "gpu_last_refresh_timestamp_seconds").values()) > since
    )


def alerts(exporter):
    return [each["alert"] for each in exporter.json("/api/v1/diagnosis")["findings"]]


@pytest.mark.parametrize(
    "lines", [["latency_us = 250000"], ["latency_us = 20000", "lock = exclusive"]], ids=" ".join
)
def test_every_gpu_comes_up_and_stays_up_with_a_warning(serve, standin, lines):
    node = standin("h100x8", *lines)
    exporter = serve(standin=node)
    within(40, exporter, all_up, always=none_down)
    scrape = within(30, exporter, read_again(time.time() + 3), always=all_up)
    assert restarts(scrape) == 0
    assert scrape.value("gpu_memory_temperature_celsius", gpu=7) == 55
    assert scrape.value("gpu_processes", gpu=7) == 2

    doctor = [*GPUVITALS, "doctor", "--url", exporter.url]
    done = subprocess.run(doctor, text=True, capture_output=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "WARNING: GpuDriverSlow.")
    assert "drain" not in done.stdout.lower()
    assert exporter.log.count("the driver is slow") == 1

    node.append("latency_us = 0")
    exporter.scrape_until(lambda new: new.value("nvml_call_duration_seconds") < 0.05)
    assert alerts(exporter) == []


def test_when_it_turns_slow_readings_are_never_older_than_they_say(serve, standin):
    node = standin()
    exporter = started(serve, node)
    node.append("latency_us = 500000")
    within(30, exporter, read_again(time.time() + 1), always=all_up)
    node.append("gpu.*.util_gpu = 7")
    changed = time.time() + 0.1  # the stand-in sees it within 20 ms

    def honest(scrape):
        times = scrape.by("gpu", "gpu_last_refresh_timestamp_seconds")
        values = scrape.by("gpu", "gpu_utilization_ratio")
        return all_up(scrape) and all(values[i] == 0.07 for i in times if times[i] > changed)

    scrape = within(30, exporter, read_again(changed), always=honest)
    now = scrape.value("last_refresh_timestamp_seconds")
    assert now - scrape.value("gpu_last_refresh_timestamp_seconds", gpu=0) > 3
    assert alerts(exporter) == ["GpuDriverSlow"]


def test_a_node_is_not_healthy_while_a_gpu_is_still_unread(serve, standin):
    node = standin("h100x8", "gpu.3.latency_us = 500000")
    exporter = serve(standin=node)
    scrape = exporter.scrape_until(lambda scrape: len(up(scrape)) == 7)
    assert scrape.value("nvml_gpus_awaited") == 1
    doctor = [*GPUVITALS, "doctor", "--url", exporter.url, "--fail-on=critical"]
    wait_for(lambda: alerts(exporter) == ["GpuDriverSlow"])
    done = subprocess.run(doctor, text=True, capture_output=True)
    assert done.returncode == 3
    assert done.stdout.endswith("Not every GPU has answered yet.\n")

    node.append("gpu.3.latency_us = 0")
    assert exporter.scrape_until(all_up).samples("nvml_gpus_awaited") == []
    wait_for(lambda: subprocess.run(doctor, capture_output=True).returncode == 0)


def test_gpus_that_are_slow_to_open_beside_hung_ones_are_no_fault_of_the_driver(serve, standin):
    node = standin()
    exporter = started(serve, node)
    node.append("crash_once = segv", "init_error = 9")
    exporter.scrape_until(lambda scrape: reason(scrape) == "driver_not_loaded")
    node.append("latency_us = 250000", "gpu.3.hang = 1", "gpu.5.hang = 1", "init_error = 0")
    exporter.scrape_until(lambda scrape: scrape.value("nvml_up"))

    def only_those(scrape):
        hung = scrape.by("gpu", "gpu_error", reason="hung")
        return scrape.value("nvml_up") == 1 and hung.keys() <= {"3", "5"}

    scrape = within(45, exporter, lambda scrape: sum(up(scrape).values()) == 6, always=only_those)
    assert scrape.by("gpu", "gpu_error", reason="hung") == {"3": 1, "5": 1}


@pytest.mark.parametrize(("main", "expected"), [(True, "initializing"), (False, "hung")])
def test_a_gpu_whose_calls_keep_returning_is_no_longer_hung_before_it_is_read(main, expected):
    inventory = Inventory()
    inventory.resize(1)
    inventory.expect(100)

    def state_after_a_call(now):
        inventory.note_progress({0: now}, now, main=main)
        (state,) = inventory.states(now).values()
        return state

    assert [state_after_a_call(now) for now in (110, 111, 112, 113)] == [*["hung"] * 3, expected]
    assert state_after_a_call(120) == "hung"


def test_a_gpu_that_hangs_on_a_slow_driver_is_still_found(serve, standin):
    node = standin()
    exporter = started(serve, node)
    node.append("latency_us = 200000", "gpu.2.hang.nvmlDeviceGetClockInfo = 1")
    scrape = within(15, exporter, lambda scrape: not all_up(scrape))
    assert scrape.by("gpu", "gpu_error", reason="hung") == {"2": 1}


def test_a_gpu_whose_calls_each_time_out_stays_down_between_them(serve, standin):
    node = standin("h100x8", "gpus = 1")
    exporter = started(serve, node)
    node.append("gpu.0.latency_us = 4000000")
    within(5, exporter, lambda scrape: reason(scrape, "gpu_error") == "hung")
    throughout(6, exporter, lambda scrape: up(scrape) == {"0": 0})


@pytest.mark.parametrize("worker_too", [False, True])
def test_a_frozen_exporter_blames_no_gpu(serve, standin, worker_too):
    node = standin()
    exporter = started(serve, node)
    node.append("latency_us = 150000")  # so that the freeze falls in the middle of a refresh
    exporter.next_scrape(2)
    pids = [exporter.pid, *(exporter.children() if worker_too else [])]
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        time.sleep(15)
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
    within(30, exporter, read_again(time.time() + 1), always=none_down)
    assert "is down" not in exporter.log


def test_the_first_snapshot_is_dated_after_the_wait_for_the_driver(standin, workdir, monkeypatch):
    """The later sources are read then. An earlier date would make a busy pipeline seem idle."""
    for name, value in standin("h100x8", "latency_us.nvmlInitWithFlags = 2000000000").env.items():
        monkeypatch.setenv(name, value)
    settings = Settings(pipeline_dir=workdir, state_dir=workdir)
    with closing(GpuSource(settings, read_only=True)) as source:
        timestamp, monotonic = time.time(), time.monotonic()
        snapshot = Sampler([source], settings.interval).refresh()
    assert snapshot.monotonic - monotonic >= 2
    assert snapshot.timestamp - timestamp >= 1.9
