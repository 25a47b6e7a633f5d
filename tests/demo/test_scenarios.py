"""What the running demo serves, healthy and under each fault.

Faults that do not interfere with each other play together, which keeps this quick.
"""

import re

import pytest

from gpuvitals.catalog import METRICS
from gpuvitals.demo.node import uuid_of
from gpuvitals.demo.scenarios import SCENARIOS
from rig.demo import start_demo
from rig.waiting import wait_for

GIB = 1 << 30
# What an H100 under Slurm lacks, and what only a fault brings.
NOT_WHEN_HEALTHY = (
    "loader_|route_|pipeline_(code|forecast|verdict|tail_info)"
    "|fan_speed|retired_pages|kubelet|clock_boost|node_condition"
    "|_missing|sensor_failing|sxid|acknowledged|last_fatal"
    "|stalled_first|gpus_awaited|unable_to_report|over_limit|threads_ended"
    "|rank_(stalled|slow|collectives)"
    "|_error$|_last_timestamp|nvml_fallback|call_errors|dropped|skipped|debug_setting"
)


def value(scrape, name, **labels):
    return scrape.value(name, **labels) or 0


def over_objective(scrape, stage, variant="default"):
    labels = {"stage": stage, "variant": variant, "objective": "p99"}
    return value(scrape, "stage_over_objective_total", **labels)


def service(scrape, name):
    return value(scrape, f"allocator_{name}", program="thumbnail_service.py", uuid=uuid_of(0))


def mean_seconds(scrape, stage):
    items = value(scrape, "stage_items_total", stage=stage)
    return items and value(scrape, "stage_duration_seconds_sum", stage=stage) / items


def tail_excess(cause):
    """More than a busy machine's own hiccups would give."""
    labels = {"pipeline": "thumbnails", "variant": "default", "cause": cause}
    return lambda scrape: value(scrape, "pipeline_tail_excess_seconds_total", **labels) > 0.6


SIGNS = {
    "large-photos": tail_excess("input"),
    "rare-compute": tail_excess("compute"),
    "rare-wait": tail_excess("wait"),
    "gc-pauses": tail_excess("gc"),
    "bursts": tail_excess("queue"),
    "slow-resize": lambda s: (
        over_objective(s, "resize") >= 3 and value(s, "queue_depth", queue="decoded") >= 8
    ),
    "rollout": lambda s: (
        value(s, "stage_items_total", stage="resize", variant="reduced")
        > 5 * over_objective(s, "resize", "reduced") + 10
        and over_objective(s, "resize") >= 3
    ),
    "bad-images": lambda s: value(s, "stage_errors_total", stage="decode", variant="default") >= 2,
    "swapping": lambda s: (
        value(s, "host_swapped_in_bytes_total") > 0.1 * GIB and over_objective(s, "decode") >= 3
    ),
    "thermal": lambda s: (
        value(s, "gpu_throttled_seconds_total", gpu=0, reason="hw_thermal") > 1
        and s.value("gpu_thermal_margin_celsius", gpu=0) < 0
        and s.value("gpu_clock_hertz", gpu=0, clock="sm") == 345e6
        and over_objective(s, "infer") >= 2
    ),
    "power-brake": lambda s: value(s, "gpu_throttled", gpu=5, reason="hw_power_brake"),
    "ecc": lambda s: (
        s.value("gpu_ecc_errors_total", gpu=5, kind="uncorrected") == 1
        and s.value("gpu_xid_errors_total", gpu=5, xid=48) == 1
        and s.value("gpu_row_remap_pending", gpu=5) == 1
        and not s.samples("gpu_processes", gpu=5)
    ),
    "worn-memory": lambda s: (
        s.value("gpu_ecc_sram_threshold_exceeded", gpu=6)
        and s.value("gpu_repair_pending", gpu=1, kind="channel")
    ),
    "gpu-missing": lambda s: (
        s.value("host_missing_gpu_info", reason="failed_to_start")
        and (s.value("host_expected_gpus"), s.value("nvml_gpus")) == (8, 7)
    ),
    "stuck-clock": lambda s: (
        s.value("gpu_clock_hertz", gpu=5, clock="sm") == 345e6
        and s.value("gpu_utilization_ratio", gpu=5) > 0.9
    ),
    "nvswitch": lambda s: (
        s.value("nvswitch_sxid_last_timestamp_seconds", kind="fatal")
        and s.value("gpu_fabric_health", gpu=2) == 2
    ),
    "infiniband": lambda s: (
        s.value("infiniband_port_active", device="mlx5_1") == 0
        and s.value("infiniband_port_errors_total", device="mlx5_1")
    ),
    "gpu-lost": lambda s: (
        s.by("gpu", "gpu_up") == {str(index): int(index != 5) for index in range(8)}
        and s.value("gpu_xid_errors_total", gpu=5, xid=79) == 1
        and s.value("gpu_temperature_celsius", gpu=5) is None
    ),
    "xid": lambda s: value(s, "gpu_xid_errors_total", gpu=5, xid=31),
    "nvlink": lambda s: (
        s.value("gpu_nvlink_state", gpu=3, link=17) == 0
        and value(s, "gpu_nvlink_errors_total", gpu=3, link=17, kind="crc")
    ),
    "pcie": lambda s: (
        s.value("gpu_pcie_link_width", gpu=3) == 4
        and s.value("gpu_pcie_link_width_expected", gpu=3) == 16
    ),
    "fragmentation": lambda s: (
        service(s, "fragmentation_ratio") > 0.5 and service(s, "retries_total")
    ),
    "oom": lambda s: service(s, "ooms_total") and value(s, "stage_errors_total", stage="infer"),
    "leak": lambda s: service(s, "reserved_bytes") > 20.05 * GIB,
    "cache-growth": lambda s: service(s, "reserved_bytes") > 20.05 * GIB,
    "hang": lambda s: (
        value(s, "stage_oldest_in_flight_seconds", stage="step") > 3
        and s.value("gpu_utilization_ratio", gpu=2) == 1
        and s.value("gpu_memory_utilization_ratio", gpu=2) == 0
        and s.value("gpu_power_watts", gpu=2) < 150
        and s.value("gpu_utilization_ratio", gpu=3) == 0
    ),
    "starved": lambda s: (
        mean_seconds(s, "dataloader") > 0.5 and s.value("gpu_utilization_ratio", gpu=2) < 0.1
    ),
    "straggler": lambda s: value(s, "rank_slow_ratio", rank=2, cause="gpu_clock") > 0.5,
    "debug-setting": lambda s: s.samples("cuda_debug_setting", program="train.py"),
    "bad-sensor": lambda s: (
        s.value("gpu_temperature_celsius", gpu=5) is None
        and s.value("gpu_up", gpu=5) == 1
        and any(s.by("metric", "nvml_readings_dropped_total").values())
    ),
    "old-driver": lambda s: (
        s.samples("nvml_fallback") and len(s.samples("gpu_temperature_celsius")) == 8
    ),
    "driver-mismatch": lambda s: (
        s.value("nvml_error", reason="version_mismatch") == 1
        and s.value("host_driver_mismatch") == 1
    ),
}
PLAYS = [
    ("thermal", "ecc", "fragmentation", "hang", "pcie", "nvlink", "xid", "nvswitch"),
    ("slow-resize", "gpu-lost", "leak", "starved", "debug-setting", "old-driver", "infiniband"),
    (
        "rollout",
        "bad-images",
        "power-brake",
        "bad-sensor",
        "straggler",
        "cache-growth",
        "gpu-missing",
    ),
    ("stuck-clock", "large-photos", "rare-wait", "rare-compute", "gc-pauses"),
    ("worn-memory", "bursts"),
    ("swapping", "oom", "driver-mismatch"),
]


def test_every_fault_is_played_below():
    assert sorted(sum(PLAYS, ("healthy",))) == sorted(SCENARIOS)


@pytest.mark.parametrize("names", PLAYS, ids="+".join)
def test_each_fault_shows_in_the_metrics(demo, names):
    running = demo(*(f"--scenario={name}" for name in names))
    unseen = set(names)

    def all_seen():
        scrape = running.scrape()
        unseen.difference_update([name for name in unseen if SIGNS[name](scrape)])
        assert not unseen
        return True

    wait_for(all_seen, interval=0.5)
    assert "Traceback" not in running.log


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    """A demo whose fault is still an hour away, in a shell with a debug setting of its own."""
    flags = "--scenario=thermal", "--fault-after=1h"
    folder, env = tmp_path_factory.mktemp("demo"), {"CUDA_LAUNCH_BLOCKING": "1"}
    with start_demo(folder, *flags, env=env) as running:
        running.scrape_until(lambda scrape: value(scrape, "stage_items_total", stage="step") > 25)
        yield running


@pytest.mark.xdist_group("healthy-demo")
class TestHealthy:
    def test_it_says_that_its_gpus_are_simulated(self, healthy):
        gpus = [sample.labels for sample in healthy.scrape().samples("gpu_info")]
        assert [(gpu["simulated"], gpu["name"].split()[0]) for gpu in gpus] == [
            ("true", "Simulated")
        ] * 8
        assert healthy.log.count("GPUs are simulated") == 1
        assert f"Status page: {healthy.url}/\n" in healthy.log

    def test_no_fault_shows(self, healthy):
        scrape = healthy.scrape()
        assert [name for name, sign in SIGNS.items() if sign(scrape)] == []
        assert healthy.json("/api/v1/diagnosis")["findings"] == []
        assert set(scrape.by("collector", "collector_success").values()) == {1}
        assert not any(sample.value for sample in scrape.samples("nvml_call_errors_total"))

    def test_its_programs_join_with_their_processes_on_the_gpus(self, healthy):
        scrape = healthy.scrape()
        pools = scrape.samples("allocator_reserved_bytes")
        assert len(pools) == 5
        for pool in pools:
            labels = {name: pool.labels[name] for name in ("program", "uuid")}
            assert 0 < scrape.value("gpu_process_memory_bytes", **labels) - pool.value < GIB
        assert set(scrape.by("uuid", "stage_gpu_info")) == {uuid_of(index) for index in range(5)}

    def test_it_covers_the_catalog(self, healthy):
        # A job's ranks are compared for some seconds before it gets a verdict.
        names = healthy.scrape_until(lambda scrape: scrape.samples("pipeline_bottleneck")).names
        absent = [name for name in METRICS if not {name, f"{name}_count"} & names]
        assert [name for name in absent if not re.search(NOT_WHEN_HEALTHY, name)] == []
