import re
import socket

from gpuvitals.catalog import METRICS
from gpuvitals.exposition import dcgm
from rig.repository import ROOT
from rig.standin import uuid
from tests.host.node import xid_line

PAGE = ROOT / "docs" / "dcgm-migration.md"
STATE = {
    "clock_sm": 1755,
    "clock_memory": 2619,
    "temperature": 61,
    "temperature_memory": 66,
    "power_mw": 432210,
    "energy_mj": 10**13,
    "util_gpu": 57,
    "util_memory": 29,
    "util_encoder": 7,
    "util_decoder": 14,
    "memory_total_mib": 81559,
    "memory_reserved_mib": 479,
    "memory_used_mib": 11125,
    "pcie_replays": 9,
    "remapped_correctable": 11,
    "remapped_uncorrectable": 12,
    "remapped_failure": 1,
    "ecc_corrected_volatile_dram": 3,
    "ecc_uncorrected_volatile_dram": 4,
    "ecc_corrected_aggregate_dram": 5,
    "ecc_uncorrected_aggregate_dram": 6,
    "clock_reasons": 0,
    "sw_power_cap_ns": 1_500_000_000,
    "sw_thermal_ns": 250_000_000,
    "gpm_graphics": 75,
    "gpm_tensor": 50,
    "gpm_dram": 25,
    "pcie_tx_bytes_per_s": 2**23,
    "pcie_rx_bytes_per_s": 2**24,
}
EXPECTED = {
    "DEV_SM_CLOCK": 1755,
    "DEV_MEM_CLOCK": 2619,
    "DEV_GPU_TEMP": 61,
    "DEV_MEMORY_TEMP": 66,
    "DEV_POWER_USAGE": 432.21,
    "DEV_GPU_UTIL": 57,
    "DEV_MEM_COPY_UTIL": 29,
    "DEV_ENC_UTIL": 7,
    "DEV_DEC_UTIL": 14,
    "DEV_FB_FREE": 69955,
    "DEV_FB_USED": 11125,
    "DEV_FB_RESERVED": 479,
    "DEV_XID_ERRORS": 0,
    "DEV_PCIE_REPLAY_COUNTER": 9,
    "DEV_CORRECTABLE_REMAPPED_ROWS": 11,
    "DEV_UNCORRECTABLE_REMAPPED_ROWS": 12,
    "DEV_ROW_REMAP_FAILURE": 1,
    "DEV_ECC_SBE_VOL_TOTAL": 3,
    "DEV_ECC_DBE_VOL_TOTAL": 4,
    "DEV_ECC_SBE_AGG_TOTAL": 5,
    "DEV_ECC_DBE_AGG_TOTAL": 6,
    "DEV_POWER_VIOLATION": 1_500_000_000,
    "DEV_THERMAL_VIOLATION": 250_000_000,
    "PROF_GR_ENGINE_ACTIVE": 0.75,
    "PROF_PIPE_TENSOR_ACTIVE": 0.5,
    "PROF_DRAM_ACTIVE": 0.25,
    "PROF_PCIE_TX_BYTES": 2**23,
    "PROF_PCIE_RX_BYTES": 2**24,
}


def dcgm_names(scrape):
    return {name.removeprefix("DCGM_FI_") for name in scrape.names if name.startswith("DCGM")}


def test_prometheus_stores_dcgms_names_units_and_labels(node, serve, standin, prometheus):
    nvml = standin("h100x8", *(f"gpu.3.{key} = {value}" for key, value in STATE.items()))
    node.log(xid_line(31, 3), age=5)
    exporter = serve(*node.flags, "--compat.dcgm", standin=nvml, env={"NODE_NAME": "node-7"})
    exporter.scrape_until(
        lambda scrape: all(scrape.samples(f"DCGM_FI_{name}", gpu=3) for name in EXPECTED)
    )
    server = prometheus([exporter], interval="200ms")
    rows = server.query_until('{__name__=~"DCGM_FI_.+", gpu="3"}')
    values = {labels["__name__"].removeprefix("DCGM_FI_"): value for labels, value in rows}
    assert 10**13 <= values.pop("DEV_TOTAL_ENERGY_CONSUMPTION") < 10**13 + 10**9
    assert values == EXPECTED
    assert server.query('DCGM_FI_DEV_GPU_TEMP{gpu="3"}')[0][0] == {
        "__name__": "DCGM_FI_DEV_GPU_TEMP",
        "job": "gpuvitals",
        "instance": "node-1",
        "gpu": "3",
        "UUID": uuid(3),
        "pci_bus_id": "00000000:13:00.0",
        "device": "nvidia3",
        "modelName": "NVIDIA H100 80GB HBM3",
        "DCGM_FI_DRIVER_VERSION": "590.48.01",
        "Hostname": "node-7",
        "hostname": "node-7",
    }
    assert "# TYPE DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION counter" in exporter.scrape().text

    node.log(xid_line(94, 3), xid_line(79, 3))
    nvml.append("gpu.3.error = 15")
    scrape = exporter.scrape_until(lambda scrape: scrape.value("gpu_up", gpu=3) == 0)
    last = {"err_code": 79, "err_msg": "Fallen off the bus"}
    assert scrape.value("DCGM_FI_DEV_XID_ERRORS", gpu=3, **last) == 79
    assert scrape.value("DCGM_FI_DEV_XID_ERRORS", gpu=4, err_code=0, err_msg="No Error") == 0
    assert scrape.value("DCGM_FI_DEV_GPU_TEMP", gpu=3) is None


def test_each_mig_instance_stands_in_for_the_gpu(node, serve, standin):
    exporter = serve(*node.flags, "--compat.dcgm", standin=standin("h100-mig"))
    scrape = exporter.scrape_until(
        lambda scrape: len(scrape.samples("DCGM_FI_PROF_GR_ENGINE_ACTIVE")) == 4
    )
    assert scrape.by("GPU_I_ID", "DCGM_FI_DEV_FB_USED") == {"2": 11091, "3": 17, "9": 9, "10": 9}
    first = {"GPU_I_PROFILE": "3g.40gb", "UUID": uuid(0)}
    assert scrape.value("DCGM_FI_DEV_FB_FREE", **first) == 40448 - 11091
    assert scrape.value("DCGM_FI_DEV_FB_RESERVED", **first) == 0
    assert scrape.value("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", **first) == 0.62
    assert [sample.value for sample in scrape.samples("DCGM_FI_DEV_GPU_TEMP")] == [53] * 4
    assert "DEV_GPU_UTIL" not in dcgm_names(scrape)


def test_what_a_card_lacks_or_a_flag_turns_off_is_left_out(node, serve, standin):
    flags = "--compat.dcgm", "--no-collector.xid", "--no-collector.power"
    exporter = serve(*node.flags, *flags, standin=standin("rtx4080"), env={"NODE_NAME": ""})
    scrape = exporter.scrape_until(lambda scrape: "DEV_GPU_TEMP" in dcgm_names(scrape))
    assert scrape.samples("DCGM_FI_DEV_GPU_TEMP", Hostname=socket.gethostname())
    absent = {"DEV_MEMORY_TEMP", "DEV_ECC_DBE_VOL_TOTAL", "DEV_XID_ERRORS", "DEV_POWER_USAGE"}
    assert not dcgm_names(scrape) & absent


def test_the_migration_page_maps_every_name_to_its_source():
    page = dict(re.findall(r"(?m)^\| `(\w+)` \|[^|]+\| `(gpu_\w+)", PAGE.read_text()))
    mapped = {f"DCGM_FI_{name}": METRICS[f"gpuvitals_{ours}"] for name, ours in page.items()}
    assert {field.metric.name: field.source for field in dcgm.FIELDS}.items() <= mapped.items()
    assert {dcgm.RESERVED.name, dcgm.LAST_XID.name} <= mapped.keys()
