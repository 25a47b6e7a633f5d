"""From NVML and the reference pipeline, through `gpuvitals serve`, to PromQL."""

import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

from rig import pythons
from rig.processes import Process

JOB = Path(__file__).with_name("reference_job.py")
ITEMS, CAPACITY = 210, 3
BUCKET_WIDTH = 2**0.25


@pytest.fixture
def start(serve, standin, prometheus, photographs, stack, tmp_path):
    """Starts the exporter and the job on that Python, and a Prometheus."""

    def start_all(python, *lines):
        options = {"standin": standin("h100x8", *lines), "program": [python, "-m", "gpuvitals"]}
        exporter = serve("--collect.interval=250ms", env=pythons.ENV, **options)
        job = Process(
            [python, JOB, photographs, ITEMS, CAPACITY],
            tmp_path / "job.log",
            pythons.ENV | {"GPUVITALS_DIR": exporter.pipeline_dir},
            stdin=subprocess.PIPE,
        )
        return stack.enter_context(job), prometheus([exporter], interval="500ms")

    return start_all


def test_prometheus_has_the_gpus_the_queues_and_the_resize_tail(start):
    check_the_main_job(*start(sys.executable))


def test_so_it_has_on_condas_python_with_a_slow_and_locked_driver(start, conda_python):
    job, server = start(conda_python, "latency_us = 20000", "lock = exclusive")
    check_the_main_job(job, server)
    assert server.value("min(min_over_time(gpuvitals_gpu_up[1h]))") == 1
    assert server.value("sum(gpuvitals_nvml_worker_restarts_total)") == 0


def check_the_main_job(job, server):
    times = sorted(json.loads(job.wait_for_log(r"resize times: (.*)\n", timeout=120)[1]))

    server.query_until("count(gpuvitals_gpu_temperature_celsius) == 8")
    for name, expected in {
        "temperature_celsius": 59,
        "power_watts": 629.45,
        "memory_used_bytes": 19818 * 2**20,
        "memory_total_bytes": 81559 * 2**20,
    }.items():
        by_gpu = {labels["gpu"]: value for labels, value in server.query(f"gpuvitals_gpu_{name}")}
        assert by_gpu == {str(index): pytest.approx(expected) for index in range(8)}
    assert server.query('gpuvitals_gpu_info{simulated!=""}') == []

    resize = '{pipeline="thumbnails", stage="resize"}'
    server.query_until(f"gpuvitals_stage_duration_seconds_count{resize} == {ITEMS}")
    p99 = server.value(f"histogram_quantile(0.99, gpuvitals_stage_duration_seconds_bucket{resize})")
    rank = math.ceil(0.99 * ITEMS) - 1
    # Our timer lies outside the pipeline's own, and one item may lose the CPU between the two.
    assert times[rank] / BUCKET_WIDTH <= p99 <= times[rank + 1] * BUCKET_WIDTH

    def depths():
        return {labels["queue"]: value for labels, value in server.query("gpuvitals_queue_depth")}

    server.query_until("sum(gpuvitals_queue_depth) == 0")
    assert depths() == {"incoming": 0, "decoded": 0, "resized": 0}
    job.popen.stdin.close()
    server.query_until(f"sum(gpuvitals_queue_depth) == {3 * CAPACITY}")
    assert len(server.query("gpuvitals_queue_depth == gpuvitals_queue_capacity")) == 3
