import itertools
import json
import re
import socket
from types import SimpleNamespace
from unittest.mock import ANY

import pytest

from gpuvitals.catalog import METRICS
from gpuvitals.catalog.dcgm import NVLINK_RATE
from gpuvitals.exposition.dcgm.entities import NATIVE_LABELS, Entities
from gpuvitals.exposition.dcgm.names import LABELS, NAMES
from gpuvitals.nvml import reading_types
from gpuvitals.nvml.gpu_values import GpuValues
from gpuvitals.nvml.origins import Field
from gpuvitals.settings import DcgmCounter, SetupError
from rig.repository import ROOT
from rig.standin import uuid
from tests.host.kubelet import pod
from tests.host.node import MIB, xid_line

PAGE = ROOT / "docs" / "reference" / "dcgm-names.md"
CYCLES = ("sm", "mma", "dmma", "hmma", "imma", "dfma", "int", "fp64", "fp32", "fp16")
STATE = {
    "clock_sm": 1755,
    "clock_memory": 2600,
    "clock_video": 1500,
    "clock_max_sm": 1980,
    "clock_max_memory": 2619,
    "clock_max_video": 1545,
    "clock_app_graphics": 1410,
    "clock_app_memory": 1593,
    "pstate": 2,
    "temperature": 61,
    "temperature_memory": 66,
    "temperature_margin": 26,
    "threshold_gpu_max": 87,
    "threshold_memory_max": 95,
    "threshold_slowdown": 89,
    "threshold_shutdown": 92,
    "fans": 1,
    "fan.0.speed": 57,
    "power_mw": 432210,
    "power_limit_mw": 650000,
    "power_limit_enforced_mw": 600000,
    "power_limit_max_mw": 700000,
    "energy_mj": 10**13,
    "util_gpu": 57,
    "util_memory": 29,
    "util_encoder": 7,
    "util_decoder": 14,
    "memory_total_mib": 81559,
    "memory_reserved_mib": 479,
    "memory_used_mib": 11125,
    "bar1_total_mib": 256,
    "bar1_used_mib": 6,
    "pcie_gen": 4,
    "pcie_width": 8,
    "pcie_replays": 9,
    "field.173": 10,
    "remapped_correctable": 11,
    "remapped_uncorrectable": 12,
    "remapped_failure": 1,
    "retired_sbe": 13,
    "retired_dbe": 14,
    "retired_pending": 1,
    "ecc_corrected_volatile_dram": 3,
    "ecc_uncorrected_volatile_dram": 4,
    "ecc_corrected_aggregate_dram": 5,
    "ecc_uncorrected_aggregate_dram": 6,
    "clock_reasons": 0,
    "sw_power_cap_ns": 1_500_000_000,
    "sw_thermal_ns": 250_000_000,
    "sync_boost_ns": 3 * 10**9,
    "board_limit_ns": 4 * 10**9,
    "low_utilization_ns": 5 * 10**9,
    "reliability_ns": 6 * 10**9,
    "below_app_clocks_ns": 7 * 10**9,
    "below_base_clocks_ns": 8 * 10**9,
    "nvlinks": 2,
    "nvlink.*.errors_crc_flit": 10,
    "nvlink.*.errors_crc_data": 20,
    "nvlink.*.errors_replay": 30,
    "nvlink.*.errors_recovery": 40,
    "nvlink.*.tx_bytes_per_s": 2**30,
    "nvlink.*.rx_bytes_per_s": 2**29,
    "fabric_state": 3,
    "fabric_status": 999,
    "fabric_health_summary": 2,
    "vgpu_licensing": 1,
    "vgpu_licensed": 1,
    "gpm_graphics": 75,
    "gpm_sm": 70,
    "gpm_sm_occupancy": 40,
    "gpm_tensor": 50,
    "gpm_dram": 25,
    "gpm_fp64": 1,
    "gpm_fp32": 2,
    "gpm_fp16": 3,
    "gpm_cycles_elapsed": 999,
    **{f"gpm_cycles_{unit}": 100 + place for place, unit in enumerate(CYCLES)},
    "gpm_pcie_tx_bytes": 2**40,
    "gpm_pcie_rx_bytes": 2**41,
    "pcie_tx_bytes_per_s": 2**23,
    "pcie_rx_bytes_per_s": 2**24,
}
# The names in dcgm-exporter's files up to 4.8, and the four that well-known dashboards add.
UP_TO_4_8 = {
    "DEV_SM_CLOCK": 1755,
    "DEV_MEM_CLOCK": 2600,
    "DEV_MAX_SM_CLOCK": 1980,
    "DEV_MAX_MEM_CLOCK": 2619,
    "DEV_GPU_TEMP": 61,
    "DEV_MEMORY_TEMP": 66,
    "DEV_POWER_USAGE": 432.21,
    "DEV_POWER_MGMT_LIMIT_MAX": 700,
    "DEV_GPU_UTIL": 57,
    "DEV_MEM_COPY_UTIL": 29,
    "DEV_ENC_UTIL": 7,
    "DEV_DEC_UTIL": 14,
    "DEV_FB_TOTAL": 81559,
    "DEV_FB_FREE": 69955,
    "DEV_FB_USED": 11125,
    "DEV_FB_RESERVED": 479,
    "DEV_XID_ERRORS": 0,
    "DEV_PCIE_REPLAY_COUNTER": 9,
    "DEV_PCIE_TX_THROUGHPUT": 2**13,
    "DEV_PCIE_RX_THROUGHPUT": 2**14,
    "DEV_CORRECTABLE_REMAPPED_ROWS": 11,
    "DEV_UNCORRECTABLE_REMAPPED_ROWS": 12,
    "DEV_ROW_REMAP_FAILURE": 1,
    "DEV_RETIRED_SBE": 13,
    "DEV_RETIRED_DBE": 14,
    "DEV_RETIRED_PENDING": 1,
    "DEV_ECC_SBE_VOL_TOTAL": 3,
    "DEV_ECC_DBE_VOL_TOTAL": 4,
    "DEV_ECC_SBE_AGG_TOTAL": 5,
    "DEV_ECC_DBE_AGG_TOTAL": 6,
    "DEV_POWER_VIOLATION": 1_500_000_000,
    "DEV_THERMAL_VIOLATION": 250_000_000,
    "DEV_SYNC_BOOST_VIOLATION": 3e9,
    "DEV_BOARD_LIMIT_VIOLATION": 4e9,
    "DEV_LOW_UTIL_VIOLATION": 5e9,
    "DEV_RELIABILITY_VIOLATION": 6e9,
    "DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL": 20,
    "DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL": 40,
    "DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL": 60,
    "DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL": 80,
    "DEV_VGPU_LICENSE_STATUS": 1,
    "PROF_GR_ENGINE_ACTIVE": 0.75,
    "PROF_SM_ACTIVE": 0.7,
    "PROF_SM_OCCUPANCY": 0.4,
    "PROF_PIPE_TENSOR_ACTIVE": 0.5,
    "PROF_DRAM_ACTIVE": 0.25,
    "PROF_PIPE_FP64_ACTIVE": 0.01,
    "PROF_PIPE_FP32_ACTIVE": 0.02,
    "PROF_PIPE_FP16_ACTIVE": 0.03,
    "PROF_PCIE_TX_BYTES": 2**23,
    "PROF_PCIE_RX_BYTES": 2**24,
    "PROF_PCIE_TX_BYTES_TOTAL": 2**40,
    "PROF_PCIE_RX_BYTES_TOTAL": 2**41,
    "PROF_SM_CYCLES_ELAPSED_TOTAL": 999,
    **{f"PROF_{unit.upper()}_CYCLES_ACTIVE_TOTAL": 100 + n for n, unit in enumerate(CYCLES)},
}
FROM_4_9 = {
    "DEV_SM_CLOCK_HERTZ": 1755e6,
    "DEV_MEMORY_CLOCK_HERTZ": 2600e6,
    "DEV_VIDEO_CLOCK_HERTZ": 1500e6,
    "DEV_SM_MAX_CLOCK_HERTZ": 1980e6,
    "DEV_MEMORY_MAX_CLOCK_HERTZ": 2619e6,
    "DEV_VIDEO_MAX_CLOCK_HERTZ": 1545e6,
    "DEV_SM_APP_CLOCK_HERTZ": 1410e6,
    "DEV_MEMORY_APP_CLOCK_HERTZ": 1593e6,
    "DEV_GPU_PSTATE": 2,
    "DEV_GPU_TEMP_CELSIUS": 61,
    "DEV_MEMORY_TEMP_CELSIUS": 66,
    "DEV_GPU_TEMP_MARGIN_CELSIUS": 26,
    "DEV_GPU_MAX_OP_TEMP_CELSIUS": 87,
    "DEV_MEMORY_MAX_OP_TEMP_CELSIUS": 95,
    "DEV_GPU_TEMP_SLOWDOWN_CELSIUS": 89,
    "DEV_GPU_TEMP_SHUTDOWN_CELSIUS": 92,
    "DEV_FAN_SPEED_RATIO": 0.57,
    "DEV_BOARD_POWER_WATTS": 432.21,
    "DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS": 650,
    "DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS": 600,
    "DEV_GPU_POWER_THROTTLE_SECONDS_TOTAL": 1.5,
    "DEV_GPU_THERMAL_THROTTLE_SECONDS_TOTAL": 0.25,
    "DEV_GPU_SYNC_BOOST_THROTTLE_SECONDS_TOTAL": 3,
    "DEV_GPU_LIMIT_THROTTLE_SECONDS_TOTAL": 4,
    "DEV_GPU_LOW_UTIL_THROTTLE_SECONDS_TOTAL": 5,
    "DEV_GPU_RELIABILITY_THROTTLE_SECONDS_TOTAL": 6,
    "DEV_GPU_APP_THROTTLE_SECONDS_TOTAL": 7,
    "DEV_GPU_BASE_THROTTLE_SECONDS_TOTAL": 8,
    "DEV_PCIE_REPLAY_TOTAL": 9,
    "DEV_PCIE_CORRECTABLE_ERROR_TOTAL": 10,
    "DEV_PCIE_LINK_GEN": 4,
    "DEV_PCIE_LINK_WIDTH": 8,
    "DEV_GPU_UTIL_RATIO": 0.57,
    "DEV_MEMORY_UTIL_RATIO": 0.29,
    "DEV_ENC_UTIL_RATIO": 0.07,
    "DEV_DEC_UTIL_RATIO": 0.14,
    "DEV_FABRIC_HEALTH_SUMMARY": 2,
    "DEV_FABRIC_MANAGER_STATUS": 4,
    "DEV_FB_CAPACITY_BYTES": 81559 * MIB,
    "DEV_FB_FREE_BYTES": 69955 * MIB,
    "DEV_FB_USED_BYTES": 11125 * MIB,
    "DEV_FB_RESERVED_BYTES": 479 * MIB,
    "DEV_BAR1_CAPACITY_BYTES": 256 * MIB,
    "DEV_BAR1_USED_BYTES": 6 * MIB,
    "DEV_BAR1_FREE_BYTES": 250 * MIB,
    "DEV_PAGE_RETIRED_SBE_TOTAL": 13,
    "DEV_PAGE_RETIRED_DBE_TOTAL": 14,
    "DEV_PAGE_RETIRED_PENDING": 1,
    "DEV_ROW_REMAP_CORRECTABLE_TOTAL": 11,
    "DEV_ROW_REMAP_UNCORRECTABLE_TOTAL": 12,
    "DEV_ROW_REMAP_FAILED": 1,
    "DEV_NVLINK_CRC_FLIT_ERROR_TOTAL": 20,
    "DEV_NVLINK_CRC_DATA_ERROR_TOTAL": 40,
    "DEV_NVLINK_REPLAY_ERROR_TOTAL": 60,
    "DEV_NVLINK_RECOVERY_ERROR_TOTAL": 80,
    "DEV_NVLINK_CRC_ERROR_TOTAL": 20,
    "DEV_NVLINK_REPLAY_TOTAL": 60,
    "DEV_NVLINK_RECOVERY_TOTAL": 80,
    "PROF_GR_ENGINE_UTIL_RATIO": 0.75,
    "PROF_SM_UTIL_RATIO": 0.7,
    "PROF_SM_OCCUPANCY_RATIO": 0.4,
    "PROF_TENSOR_UTIL_RATIO": 0.5,
    "PROF_DRAM_UTIL_RATIO": 0.25,
    "PROF_FP64_UTIL_RATIO": 0.01,
    "PROF_FP32_UTIL_RATIO": 0.02,
    "PROF_FP16_UTIL_RATIO": 0.03,
    "PROF_NVLINK_TX_BYTES": 2**31,
    "PROF_NVLINK_RX_BYTES": 2**30,
}
LINK_BYTES_A_SECOND = 2**30 + 2**29
RATES = {
    "DEV_NVLINK_BANDWIDTH_TOTAL": 2 * LINK_BYTES_A_SECOND / 1024 / 1000,
    "DEV_NVLINK_BANDWIDTH_L0": LINK_BYTES_A_SECOND / 1024 / 1000,
    "DEV_NVLINK_THROUGHPUT_BYTES_PER_SECOND": 2 * LINK_BYTES_A_SECOND,
    "DEV_NVLINK_THROUGHPUT_L0_BYTES_PER_SECOND": LINK_BYTES_A_SECOND,
    "DEV_NVLINK_THROUGHPUT_L1_BYTES_PER_SECOND": LINK_BYTES_A_SECOND,
}
R595 = "driver_version = 595.45.04"
ENGINE_ACTIVE = "DCGM_FI_PROF_GR_ENGINE_ACTIVE"


def state_of(gpu):
    return [f"gpu.{gpu}.{key} = {value}" for key, value in STATE.items()]


def dcgm_names(scrape):
    names = [name for name in scrape.names if name.lower().startswith("dcgm")]
    return {name.removeprefix("DCGM_FI_") for name in names}


def has_rates(scrape, gpu):
    values = {name: scrape.value(f"DCGM_FI_{name}", gpu=gpu) for name in RATES}
    return values == pytest.approx(RATES, rel=0.02)


def test_prometheus_stores_dcgms_names_units_and_labels(node, serve, standin, prometheus):
    nvml = standin("h100x8", "gpus = 5", R595, *state_of(3))
    node.log(xid_line(31, 3), age=5)
    exporter = serve(*node.flags, "--compat.dcgm", standin=nvml, env={"NODE_NAME": "node-7"})
    scrape = exporter.scrape_until(lambda scrape: has_rates(scrape, 3))
    assert scrape.names - set(METRICS) == {f"DCGM_FI_{name}" for name in dcgm_names(scrape)}
    server = prometheus([exporter], interval="200ms")
    rows = server.query_until('{__name__=~"(?i)DCGM_.+", gpu="3"}')
    values = {labels["__name__"].removeprefix("DCGM_FI_"): value for labels, value in rows}
    millijoules = values.pop("DEV_TOTAL_ENERGY_CONSUMPTION")
    assert 10**13 <= millijoules < 10**13 + 10**9
    assert values.pop("DEV_GPU_ENERGY_JOULES_TOTAL") == pytest.approx(millijoules / 1000, abs=1)
    assert values == UP_TO_4_8 | FROM_4_9 | dict.fromkeys(RATES, ANY)
    assert server.query('DCGM_FI_DEV_GPU_TEMP{gpu="3"}')[0][0] == {
        "__name__": "DCGM_FI_DEV_GPU_TEMP",
        "job": "gpuvitals",
        "instance": "node-1",
        "gpu": "3",
        "UUID": uuid(3),
        "pci_bus_id": "00000000:13:00.0",
        "device": "nvidia3",
        "modelName": "NVIDIA H100 80GB HBM3",
        "DCGM_FI_DRIVER_VERSION": "595.45.04",
        "Hostname": "node-7",
        "hostname": "node-7",
    }
    types = dict(re.findall(r"# TYPE DCGM_FI_DEV_(\w+) (\w+)", scrape.text))
    assert types["TOTAL_ENERGY_CONSUMPTION"] == types["RETIRED_PENDING"] == "counter"
    assert types["NVLINK_BANDWIDTH_TOTAL"] == types["PAGE_RETIRED_PENDING"] == "gauge"
    assert scrape.value("DCGM_FI_DEV_VGPU_LICENSE_STATUS", gpu=4) == 0

    node.log(xid_line(94, 3), xid_line(79, 3))
    nvml.append("gpu.3.error = 15")
    scrape = exporter.scrape_until(lambda scrape: scrape.value("gpu_up", gpu=3) == 0)
    last = {"err_code": 79, "err_msg": "Fallen off the bus"}
    assert scrape.value("DCGM_FI_DEV_XID_ERRORS", gpu=3, **last) == 79
    assert scrape.value("DCGM_FI_DEV_XID_ERRORS", gpu=4, err_code=0, err_msg="No Error") == 0
    assert scrape.by("gpu", "DCGM_FI_DEV_XID_ERROR") == {"3": 79}
    assert scrape.value("DCGM_FI_DEV_GPU_TEMP", gpu=3) is None


def test_each_mig_instance_stands_in_for_the_gpu(node, serve, standin):
    nvml = standin("h100-mig", R595, "gpu.0.mig.1.gpm_cycles_sm = 77")
    exporter = serve(*node.flags, "--compat.dcgm", standin=nvml)
    scrape = exporter.scrape_until(lambda scrape: len(scrape.samples(ENGINE_ACTIVE)) == 4)
    assert scrape.by("GPU_I_ID", "DCGM_FI_DEV_FB_USED") == {"2": 11091, "3": 17, "9": 9, "10": 9}
    first = {"GPU_I_PROFILE": "3g.40gb", "UUID": uuid(0)}
    own = {
        "DEV_FB_TOTAL": 40448,
        "DEV_FB_FREE": 40448 - 11091,
        "DEV_FB_RESERVED": 0,
        "DEV_BAR1_CAPACITY_BYTES": 24739 * MIB,
        "PROF_PIPE_TENSOR_ACTIVE": 0.62,
        "PROF_SM_ACTIVE": 0.96,
        "PROF_SM_OCCUPANCY": 0.415,
    }
    assert {name: scrape.value(f"DCGM_FI_{name}", **first) for name in own} == own
    fp32 = scrape.by("GPU_I_ID", "DCGM_FI_PROF_PIPE_FP32_ACTIVE")
    assert fp32 == {"2": 0.28, "3": 0, "9": 0, "10": 0}
    assert scrape.by("GPU_I_ID", "DCGM_FI_PROF_SM_CYCLES_ACTIVE_TOTAL") == {"3": 77}
    assert [sample.value for sample in scrape.samples("DCGM_FI_DEV_GPU_TEMP")] == [53] * 4
    assert "DEV_GPU_UTIL" not in dcgm_names(scrape)


def test_what_a_card_lacks_or_a_flag_turns_off_is_left_out(node, serve, standin):
    flags = "--compat.dcgm", "--no-collector.xid", "--no-collector.power"
    exporter = serve(*node.flags, *flags, standin=standin("rtx4080"), env={"NODE_NAME": ""})
    scrape = exporter.scrape_until(lambda scrape: "DEV_GPU_TEMP" in dcgm_names(scrape))
    assert scrape.samples("DCGM_FI_DEV_GPU_TEMP", Hostname=socket.gethostname())
    absent = "MEMORY_TEMP|ECC|XID|POWER_(USAGE|LIMIT|MGMT)|NVLINK|RETIRED|ACTIVE|LICENSE"
    assert [name for name in dcgm_names(scrape) if re.search(absent, name)] == []


def test_utilization_is_engine_activity_only_without_gpm(node, serve, standin, kubelet, prometheus):
    nvml = standin(
        "h100x8",
        *("gpus = 3", "gpu.*.nvlinks = 0", "gpu.*.util_gpu = 57", "gpu.*.gpm_graphics = 75"),
        *("gpu.0.gpm = 0", "gpu.2.fail.nvmlGpmSampleGet = 999"),
    )
    kubelet(pod("train", uuid(0)))
    switches = "--compat.dcgm-engine-active", "--compat.dcgm-exported-labels"
    exporter = serve(*node.flags, "--compat.dcgm", *switches, standin=nvml)
    scrape = exporter.scrape_until(lambda scrape: scrape.samples(ENGINE_ACTIVE, pod="train"))
    for name in (ENGINE_ACTIVE, "DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO"):
        assert scrape.by("gpu", name) == {"0": 0.57, "1": 0.75}
    assert scrape.by("gpu", "DCGM_FI_PROF_SM_ACTIVE").keys() == {"1"}

    # The chart drops the target's own pod. Other scrape jobs keep it, and do not honour ours.
    targets = [
        {"targets": [exporter.address], "labels": {"instance": "chart"}},
        {"targets": [exporter.address], "labels": {"instance": "other", "pod": "exporter"}},
    ]
    server = prometheus([], interval="200ms", job={"static_configs": targets})
    workload = 'exported_pod="train", exported_namespace="ml", exported_container="main"'
    for pods in ('instance="chart", pod="train", container="main"', 'pod="exporter"'):
        assert server.query_until(f"{ENGINE_ACTIVE}{{{workload}, {pods}}}")[0][1] == 0.57


def test_a_counters_file_narrows_the_names_and_adds_labels(node, serve, standin):
    listed = {
        "dcgm_gpu_utilization": 57,
        "dcgm_ecc_dbe_aggregate_total": 6,
        "dcgm_fi_prof_pipe_tensor_active": 0.5,
        "DCGM_FI_DEV_FAN_SPEED": 57,
        "DCGM_FI_DEV_POWER_MGMT_LIMIT": 650,
        "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS": 0x104,
        "DCGM_FI_DEV_FB_USED_PERCENT": 11125 / (81559 - 479),
        "DCGM_FI_DEV_NVLINK_RECOVERY_SUCCESSFUL_TOTAL": 6,
        "DCGM_FI_DEV_NVLINK_RECOVERY_FAILED_TOTAL": 2,
        "DCGM_FI_DEV_NVLINK_RECOVERY_EVENT_TOTAL": 8,
    }
    labels = {
        "DCGM_FI_DEV_SERIAL": "1650000000000",
        "DCGM_FI_DEV_BRAND": "NVIDIA",
        "DCGM_FI_DEV_VBIOS_VERSION": "96.00.A5.00.01",
        "DCGM_FI_DEV_OEM_INFOROM_VER": "2.1",
        "DCGM_FI_DEV_INFOROM_ECC_VERSION": "7.16",
        "DCGM_FI_DEV_INFOROM_IMAGE_VER": "G520.0200.00.05",
        "DCGM_FI_NVML_VERSION": "13.590.48.01",
    }
    lines = [
        'DCGM_FI_DEV_GPU_TEMP, counter, "Heat, in ""C"" \\ K"',
        "DCGM_EXP_P2P_STATUS, gauge, Of DCGM itself",
        "DCGM_FI_DEV_SM_CLOCK, label, A number",
        "DCGM_FI_DEV_PCIE_REPLAY_COUNTER, counter, Its collector is off",
        "DCGM_FI_PROF_SM_CYCLES_ACTIVE_TOTAL, counter, This driver is too old",
        "DCGM_EXP_P2P_STATUS, gauge, Again",
        "DCGM_FI_DEV_XID_ERROR, gauge, Absent while all is well",
        "DCGM_FI_DEV_POWER_INFOROM_VER, label, This card has none",
        *(f"{name}, gauge," for name in listed),
        *(f"{name}, label, Text" for name in labels),
    ]
    node.write("counters.csv", "\n".join(lines))
    blackwell = "architecture = 10", "nvlink.*.errors_recovered = 3", "clock_reasons = 0x104"
    changes = [f"gpu.0.{line}" for line in (*blackwell, "nvlink.*.errors_recovery_failed = 1")]
    exporter = serve(
        *node.flags,
        *("--compat.dcgm", f"--compat.dcgm-counters={node.folder / 'counters.csv'}"),
        *("--no-collector.pcie", "--log.format=json"),
        standin=standin("h100x8", "gpus = 1", *state_of(0), *changes),
    )
    exporter.scrape_until(lambda _: "no GPU here" in exporter.log)
    scrape = exporter.next_scrape(2)
    served = {name: scrape.value(name) for name in scrape.names - set(METRICS)}
    assert served == listed | {"DCGM_FI_DEV_GPU_TEMP": 61}
    (sample,) = scrape.samples("dcgm_gpu_utilization")
    assert {key: text for key, text in sample.labels.items() if "DCGM" in key} == labels
    assert '_TEMP Heat, in "C" \\\\ K\n# TYPE DCGM_FI_DEV_GPU_TEMP counter\n' in scrape.text
    events = [json.loads(line) for line in exporter.log.splitlines() if "counters file" in line]
    assert [(event["line"], event["name"], event["reason"]) for event in events] == [
        (2, "DCGM_EXP_P2P_STATUS", "gpuvitals has no such field"),
        (3, "DCGM_FI_DEV_SM_CLOCK", "it can only be a gauge or a counter"),
        (4, "DCGM_FI_DEV_PCIE_REPLAY_COUNTER", "the pcie collector is off"),
        (5, "DCGM_FI_PROF_SM_CYCLES_ACTIVE_TOTAL", "no GPU here gives it"),
    ]


@pytest.mark.parametrize(
    ("switch", "value"),
    [("exported_labels", True), ("engine_active", True), ("counters", (DcgmCounter(1, *"abc"),))],
)
def test_the_switches_need_the_names(node, switch, value):
    with pytest.raises(SetupError, match=f"dcgm-{switch.replace('_', '-')} needs --compat.dcgm"):
        node.settings(**{f"compat_dcgm_{switch}": value})


def test_mebibytes_are_rounded_down_as_in_dcgm():
    assert NAMES["DCGM_FI_DEV_FB_USED"].unit.convert(2 * MIB - 1) == 1


def test_a_rate_is_zero_when_idle_and_unknown_across_a_reset_or_a_gap(monkeypatch):
    seconds = itertools.count(step=2)
    monkeypatch.setattr(reading_types, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    origin, values, rates = Field(138, times=1024), GpuValues(), []
    rate = reading_types.Rate(NVLINK_RATE, origin, labels=(), tier=reading_types.Tier.BRISK)
    for kibibytes in (100, 110, 110, 4, 8, 2**64 - 1, 20, 22):
        assert not rate.take(kibibytes, origin, values), "the plan would skip an equal count"
        rates.append(values.values.get((NVLINK_RATE.name, ())))
    assert rates == [None, 5120, 0, None, 2048, None, None, 1024]


def test_the_reference_has_every_name_and_label():
    page = PAGE.read_text()
    names = [name.removeprefix("DCGM_FI_") for name in (*NAMES, *LABELS)]
    assert [name for name in names if f"`{name}`" not in page] == []
    assert set(NATIVE_LABELS) == {*Entities([], exported=False).labels, "err_code", "err_msg"}
    natives = re.findall(r"`(gpu_\w+)[`{]", page + (ROOT / "docs/dcgm-migration.md").read_text())
    assert {f"gpuvitals_{name}" for name in natives} - set(METRICS) == {"gpuvitals_gpu_instance"}
