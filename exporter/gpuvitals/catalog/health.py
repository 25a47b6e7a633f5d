"""GPU memory health and links"""

from gpuvitals.catalog.gpu import GPU
from gpuvitals.catalog.metric import FLAG, Group

_ecc = Group("ecc", GPU)
ECC_MODE = _ecc.gauge("gpu_ecc_mode", "1 if ECC is on (field 1).", valid=FLAG)
ECC_MODE_PENDING = _ecc.gauge(
    "gpu_ecc_mode_pending", "1 if ECC will be on after the next reset (field 2).", valid=FLAG
)
ECC_MODE_EXPECTED = _ecc.gauge(
    "gpu_ecc_mode_expected", "1 if ECC has been on for this GPU. Absent otherwise.", valid=FLAG
)
ECC_ERRORS = _ecc.counter(
    "gpu_ecc_errors_total",
    "ECC errors since the driver loaded: corrected, uncorrected (fields 3 and 4).",
    "kind",
)
ECC_LIFETIME_ERRORS = _ecc.counter(
    "gpu_ecc_lifetime_errors_total", "ECC errors in the GPU's life (fields 5 and 6).", "kind"
)
ECC_LOCATION_ERRORS = _ecc.counter(
    "gpu_ecc_location_errors_total",
    "ECC errors since the driver loaded, by location: dram, sram and others.",
    "kind",
    "location",
)
ECC_LOCATION_LIFETIME_ERRORS = _ecc.counter(
    "gpu_ecc_location_lifetime_errors_total",
    "ECC errors in the GPU's life, by location.",
    "kind",
    "location",
)
SRAM_THRESHOLD_EXCEEDED = _ecc.gauge(
    "gpu_ecc_sram_threshold_exceeded",
    "1 if SRAM errors have passed NVIDIA's threshold (SramEccErrorStatus).",
    valid=FLAG,
)
RETIRED_PAGES = _ecc.counter(
    "gpu_retired_pages_total",
    "Pages retired for corrected or uncorrected errors (fields 29 and 30).",
    "kind",
)
RETIRED_PAGES_PENDING = _ecc.gauge(
    "gpu_retired_pages_pending",
    "1 if a page waits for a reset to be retired (field 31).",
    valid=FLAG,
)
REMAPPED_ROWS = _ecc.counter(
    "gpu_remapped_rows_total",
    "Rows remapped for corrected or uncorrected errors (fields 142 and 143).",
    "kind",
)
ROW_REMAP_PENDING = _ecc.gauge(
    "gpu_row_remap_pending", "1 if a row waits for a reset to be remapped (field 144).", valid=FLAG
)
ROW_REMAP_FAILED = _ecc.gauge(
    "gpu_row_remap_failed", "1 if a remap has ever failed (field 145).", valid=FLAG
)
REPAIR_PENDING = _ecc.gauge(
    "gpu_repair_pending",
    "1 if a part waits for a reset to be replaced by a spare: channel, tpc (RepairStatus).",
    "kind",
    valid=FLAG,
)
MEMORY_UNREPAIRABLE = _ecc.gauge(
    "gpu_memory_unrepairable",
    "1 if the GPU has bad memory that it cannot repair (UnrepairableMemoryFlag).",
    valid=FLAG,
)
RECOVERY_ACTION = _ecc.gauge(
    "gpu_recovery_action",
    "The code of the recovery that the driver asks for, 0 for none, with its name (field 230, or else Xid 154).",
    "action",
)
_ACTIONS = {
    0: "none",
    1: "gpu_reset",
    2: "node_reboot",
    3: "drain_p2p",
    4: "drain_and_reset",
    5: "recover_imex_domain",
    6: "bus_reset",
    7: "system_reboot",
}


def recovery_action_name(code: int) -> str:
    return _ACTIONS.get(code, f"unknown_{code}")


_pcie = Group("pcie", GPU)
PCIE_GENERATION = _pcie.gauge(
    "gpu_pcie_link_generation",
    "Current PCIe generation; it drops when idle (CurrPcieLinkGeneration).",
    valid=(1, 16),
)
PCIE_GENERATION_MAX = _pcie.gauge(
    "gpu_pcie_link_generation_max",
    "The highest generation that GPU and slot allow (MaxPcieLinkGeneration).",
    valid=(1, 16),
)
PCIE_WIDTH = _pcie.gauge(
    "gpu_pcie_link_width", "Current PCIe lanes (CurrPcieLinkWidth).", valid=(1, 64)
)
PCIE_WIDTH_MAX = _pcie.gauge(
    "gpu_pcie_link_width_max",
    "The most lanes that the GPU can use. Its slot may have fewer (MaxPcieLinkWidth).",
    valid=(1, 64),
)
PCIE_WIDTH_EXPECTED = _pcie.gauge(
    "gpu_pcie_link_width_expected",
    "The lanes that the link should have, and how we know: slot, history, flag.",
    "evidence",
)
PCIE_REPLAYS = _pcie.counter("gpu_pcie_replays_total", "PCIe packets sent again (field 94).")
PCIE_ERRORS = _pcie.counter(
    "gpu_pcie_errors_total",
    "PCIe errors: correctable, non_fatal, fatal (fields 173, 179 and 180).",
    "kind",
)
PCIE_TRANSMIT = _pcie.gauge(
    "gpu_pcie_transmit_bytes_per_second", "PCIe traffic from the GPU (GPM, or else PcieThroughput)."
)
PCIE_RECEIVE = _pcie.gauge(
    "gpu_pcie_receive_bytes_per_second", "PCIe traffic to the GPU (GPM, or else PcieThroughput)."
)

MOST_NVLINKS = 64
_link = Group("nvlink", (*GPU, "link"))
NVLINK_STATE = _link.gauge(
    "gpu_nvlink_state", "0 down, 1 up, 2 asleep, 3 up but not usable for traffic (field 165)."
)
NVLINK_ERRORS = _link.counter(
    "gpu_nvlink_errors_total",
    "NVLink errors: replay, recovery, crc; from Blackwell on, receive, integrity, recovery, recovery_failed, symbol.",
    "kind",
)
NVLINK_TRANSMIT = _link.counter(
    "gpu_nvlink_transmit_bytes_total", "Data sent over the link (field 138; 202 from NVLink 5 on)."
)
NVLINK_RECEIVE = _link.counter(
    "gpu_nvlink_receive_bytes_total",
    "Data received over the link (field 139; 204 from NVLink 5 on).",
)
NVLINK_MISSING = _link.gauge(
    "gpu_nvlink_missing", "1 for each link that should be usable and is not.", valid=FLAG
)
_nvlink = Group("nvlink", GPU)
NVLINKS_EXPECTED = _nvlink.gauge(
    "gpu_nvlinks_expected",
    "Links that should be usable: those that have been up, or that like GPUs on its board have.",
)
FABRIC_STATE = _nvlink.gauge(
    "gpu_fabric_state",
    "Registration with the NVLink fabric: 1 not started, 2 in progress, 3 completed (GpuFabricInfoV).",
)
FABRIC_STATUS = _nvlink.gauge(
    "gpu_fabric_status",
    "NVML's return code for a completed registration; 0 is healthy (GpuFabricInfoV).",
)
FABRIC_HEALTH = _nvlink.gauge(
    "gpu_fabric_health",
    "The fabric's health for this GPU: 1 healthy, 2 unhealthy, 3 limited capacity (GpuFabricInfoV).",
)
FABRIC_HEALTHY, FABRIC_UNHEALTHY, FABRIC_LIMITED = 1, 2, 3
FABRIC_NOT_SUPPORTED = 3
"""The one status, besides success, that is no refusal."""
