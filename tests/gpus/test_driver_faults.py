"""The driver as a whole fails, is absent, or changes. Times are for the default interval."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from rig.processes import is_running
from rig.standin import uuid
from rig.waiting import wait_for
from tests.gpus.watching import (
    ALL_UP,
    QUICK,
    all_up,
    readings_of,
    reason,
    restarts,
    started,
    throughout,
    up,
    within,
)

RECREATE = "unknown_error_recreate_container"
ONE_ITEM = "import gpuvitals; gpuvitals.Pipeline('p').stage('resize').observe(0.01)"


def assert_pipelines_are_served(exporter):
    env = {"GPUVITALS_DIR": str(exporter.pipeline_dir)}
    subprocess.run([sys.executable, "-c", ONE_ITEM], env=env, check=True)
    within(5, exporter, lambda scrape: scrape.value("stage_duration_seconds_count") == 1)


def test_when_all_calls_hang_the_worker_is_replaced(serve, standin):
    node = standin()
    exporter = started(serve, node)
    (first,) = exporter.children()
    node.append("hang = 1")
    scrape = within(5, exporter, lambda scrape: set(up(scrape).values()) == {0})
    assert readings_of(scrape, uuid(0)) == []
    assert_pipelines_are_served(exporter)

    scrape = exporter.scrape_until(lambda scrape: restarts(scrape) == 1)
    assert scrape.value("nvml_worker_restarts_total", reason="hung") == 1
    assert (scrape.value("nvml_up"), reason(scrape)) == (0, "hung")
    node.append("hang = 0")
    assert within(30, exporter, all_up).value("nvml_up") == 1
    assert not is_running(first)
    assert len(exporter.children()) == 1


def test_when_init_hangs_the_worker_is_replaced(serve, standin):
    node = standin("h100x8", "latency_us.nvmlInitWithFlags = 2000000000")
    exporter = serve(standin=node)
    assert_pipelines_are_served(exporter)
    scrape = exporter.scrape_until(lambda scrape: scrape.value("nvml_up") == 0)
    assert reason(scrape) == ("hung" if restarts(scrape) else "initializing")
    node.append("latency_us.nvmlInitWithFlags = 0")
    scrape = within(30, exporter, all_up)
    assert scrape.value("nvml_worker_restarts_total", reason="hung") == 1


def test_a_slow_start_is_neither_up_nor_down(serve, standin):
    def not_down_yet(scrape):
        now = scrape.value("last_refresh_timestamp_seconds")
        overdue = now - scrape.value("start_timestamp_seconds") > 4.5
        return overdue or 0 not in (scrape.value("nvml_up"), *up(scrape).values())

    exporter = serve(QUICK, standin=standin("h100x8", "latency_us.nvmlInitWithFlags = 3000000"))
    within(30, exporter, all_up, always=not_down_yet)


def test_after_a_segfault_readings_return_and_our_counters_go_on(serve, standin):
    node = standin("h100x8", "gpu.*.clock_reasons = 0x8")
    exporter = started(serve, node)
    kept = [
        ("gpu_busy_seconds_total", {"gpu": 0}),
        ("gpu_throttled_seconds_total", {"gpu": 0, "reason": "hw_slowdown"}),
        ("nvml_calls_total", {}),
        ("process_cpu_seconds_total", {"process": "worker"}),
    ]
    before = exporter.next_scrape(2)

    def none_falls(scrape):
        values = [(before.value(name, **only), scrape.value(name, **only)) for name, only in kept]
        return all(old > 0 and (new is None or new >= old) for old, new in values)

    node.append("crash_once = segv", "gpu.0.temperature = 70")
    scrape = within(
        5,
        exporter,
        lambda new: all_up(new) and new.value("gpu_temperature_celsius", gpu=0) == 70,
        always=none_falls,
    )
    assert scrape.value("nvml_worker_restarts_total", reason="crashed") == 1
    assert "Segmentation fault" in exporter.log


def test_a_library_that_always_crashes_is_retried_with_backoff(serve, standin):
    node = standin("h100x8", "crash = segv")
    exporter = serve(standin=node)
    exporter.scrape_until(lambda scrape: reason(scrape) == "crashed")
    scrape = throughout(3, exporter, lambda scrape: scrape.value("nvml_up") == 0)
    assert restarts(scrape) <= 5
    node.append("crash =")
    within(20, exporter, all_up)


def test_workers_that_are_killed_again_and_again_are_no_crash_of_the_driver(serve, standin):
    exporter = serve(QUICK, standin=standin("h100x8", "hang = 1"))

    def kill_until_down():
        for worker in exporter.children():
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
        return restarts(scrape := exporter.scrape()) > 1 and reason(scrape)

    assert wait_for(kill_until_down) == "worker_failed"
    assert "as by a memory limit" in exporter.log


@pytest.mark.parametrize(
    ("code", "why"), [(9, "driver_not_loaded"), (18, "version_mismatch"), (999, RECREATE)]
)
def test_a_driver_that_refuses_is_named_and_picked_up(serve, standin, code, why):
    node = standin("h100x8", f"init_error = {code}")
    exporter = serve(standin=node)
    scrape = exporter.scrape_until(lambda scrape: reason(scrape) == why)
    assert (scrape.value("nvml_up"), up(scrape), restarts(scrape)) == (0, {}, 0)
    assert scrape.value("collector_success", collector="thermal") == 0
    node.append("init_error = 0")
    scrape = within(20, exporter, all_up)
    assert (scrape.value("nvml_up"), reason(scrape)) == (1, None)
    assert exporter.log.count(f"reason={why}") == 1


def test_with_no_library_pipelines_are_served_and_its_arrival_is_seen(serve, standin, tmp_path):
    node = standin()
    library = tmp_path / "libnvidia-ml.so.1"
    library.touch()  # it does not load, and it hides any real one
    exporter = serve(standin=node, env={"LD_LIBRARY_PATH": tmp_path})
    scrape = exporter.scrape_until(lambda scrape: reason(scrape) == "library_not_found")
    assert (scrape.value("nvml_up"), up(scrape)) == (0, {})
    assert_pipelines_are_served(exporter)

    library.unlink()
    library.symlink_to(Path(node.env["LD_LIBRARY_PATH"], library.name))
    within(20, exporter, all_up)


def test_after_a_reload_series_follow_the_uuid_and_counters_reset(serve, standin):
    lines = "gpu.0.ecc_corrected_volatile_dram = 40", "gpu.0.sw_power_cap_ns = 900000000000"
    node = standin("h100x8", *lines)
    exporter = started(serve, node)
    busy = exporter.next_scrape().value("gpu_busy_seconds_total", uuid=uuid(0))
    node.append("error = 9", "init_error = 9")
    scrape = exporter.scrape_until(lambda scrape: reason(scrape) == "driver_not_loaded")
    assert up(scrape) == dict.fromkeys(ALL_UP, 0)

    node.append(
        *("error = 0", "init_error = 0", "driver_version = 595.71.05", "gpus = 7"),
        *(f"gpu.0.uuid = {uuid(7)}", "gpu.0.minor = 7", f"gpu.6.uuid = {uuid(0)}"),
        *("gpu.6.minor = 0", "gpu.6.temperature = 33", "gpu.*.energy_mj = 0"),
        *("gpu.*.ecc_corrected_volatile_dram = 0", "gpu.*.sw_power_cap_ns = 0"),
    )
    scrape = within(20, exporter, lambda new: sum(new.by("uuid", "gpu_up").values()) == 7)
    moved = {"uuid": uuid(0), "gpu": 6}
    assert scrape.value("gpu_info", **moved, minor=0, driver_version="595.71.05") == 1
    assert scrape.value("gpu_temperature_celsius", **moved) == 33
    assert scrape.value("gpu_ecc_errors_total", **moved, kind="corrected") == 0
    assert scrape.value("gpu_throttled_seconds_total", **moved, reason="sw_power_cap") == 0
    assert scrape.value("gpu_energy_joules_total", **moved) < 100_000
    assert busy <= scrape.value("gpu_busy_seconds_total", **moved) < busy + 4
    assert all('gpu="6"' in line for line in readings_of(scrape, uuid(0)))
    assert reason(scrape, "gpu_error", uuid=uuid(6)) == "missing"
    assert len(scrape.samples("gpu_up")) == 8


def test_gpus_come_go_and_swap_under_a_running_worker(serve, standin):
    node = standin("h100x8", "gpus = 7", "gpu.1.energy_mj = 900000000000")
    exporter = started(serve, node, QUICK)
    node.append("gpus = 8")
    exporter.scrape_until(all_up)
    node.append("gpus = 7")
    scrape = exporter.scrape_until(lambda scrape: reason(scrape, "gpu_error") == "missing")
    assert (up(scrape), scrape.value("nvml_gpus")) == (ALL_UP | {"7": 0}, 7)

    node.append(
        *("gpus = 8", f"gpu.0.uuid = {uuid(1)}", f"gpu.1.uuid = {uuid(0)}"),
        *("gpu.0.energy_mj = 900000000000", "gpu.1.energy_mj = 500000000"),
    )
    within(
        30,
        exporter,
        lambda scrape: all_up(scrape) and scrape.value("gpu_up", gpu=1, uuid=uuid(0)),
        always=lambda scrape: (scrape.value("gpu_energy_joules_total", uuid=uuid(0)) or 0) < 1e6,
    )


def test_a_container_that_loses_its_devices_keeps_the_handles_that_work(serve, standin):
    node = standin()
    exporter = started(serve, node)
    node.calls(reset=True)
    node.append("init_error = 999", "gpu.3.error = 999", "fail.nvmlDeviceGetCount_v2 = 999")
    seven = ALL_UP | {"3": 0}
    within(5, exporter, lambda scrape: up(scrape) == seven)
    # Until a second worker has tried the sick GPU, and has been refused.
    give_up = time.monotonic() + 60
    while not node.calls().get("nvmlInitWithFlags"):
        assert time.monotonic() < give_up
        exporter.next_scrape(2)
    scrape = exporter.next_scrape(2)
    assert (up(scrape), scrape.value("nvml_up"), restarts(scrape)) == (seven, 1, 0)

    node.append("error = 999")
    scrape = within(10, exporter, lambda scrape: scrape.value("nvml_up") == 0)
    assert reason(scrape) == RECREATE
    exporter.wait_for_log("recreate it")
