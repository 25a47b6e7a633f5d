"""Readings that only --compat.dcgm takes. They are served under dcgm-exporter's names alone."""

from gpuvitals.catalog.gpu import BYTES, GPU, HERTZ, WATTS
from gpuvitals.catalog.labels import MigLabels
from gpuvitals.catalog.metric import FLAG, FRACTION, Group, Metric

_identity = Group(None, GPU, internal=True)
TEXT = _identity.gauge(
    "dcgm_text", "1 for the brand and for each version of the inforom.", "name", "text"
)
VGPU_LICENSED = _identity.gauge(
    "dcgm_vgpu_licensed", "1 if a vGPU licence is held (GridLicensableFeatures).", valid=FLAG
)
REQUESTED_POWER_LIMIT = Group("power", GPU, internal=True).gauge(
    "dcgm_requested_power_limit_watts", "The power limit that was set (field 192).", valid=WATTS
)
APPLICATION_CLOCK = Group("clocks", GPU, internal=True).gauge(
    "dcgm_application_clock_hertz", "The target clock (ApplicationsClock).", "clock", valid=HERTZ
)

_throttle = Group("throttle", GPU, internal=True)
CLOCK_REASONS = _throttle.gauge("dcgm_clock_reasons", "The mask (CurrentClocksEventReasons).")
BELOW_CLOCK = _throttle.counter(
    "dcgm_below_clock_seconds_total",
    "Time below a clock: application, base (fields 80 and 81).",
    "clock",
)

_nvlink = Group("nvlink", GPU, internal=True)
NVLINK_DATA_CRC_ERRORS = _nvlink.counter(
    "dcgm_nvlink_data_crc_errors_total", "CRC errors in the data of all links (field 45)."
)
NVLINK_RATE = _nvlink.gauge(
    "dcgm_nvlink_bytes_per_second", "The rate of a link's data counter.", "link", "direction"
)

_engines = Group("engines", GPU, internal=True)
LACKS_GPM = _engines.gauge("dcgm_lacks_gpm", "1 if the card or its driver has no GPM.", valid=FLAG)
PIPE_ACTIVITY = _engines.gauge(
    "dcgm_pipe_activity_ratio", "Use of a pipe: fp64, fp32, fp16 (GPM).", "pipe", valid=FRACTION
)
CYCLES = _engines.counter("dcgm_cycles_total", "Cycles since the boot (GPM).", "unit")
PCIE_BYTES = _engines.counter("dcgm_pcie_bytes_total", "Bytes since the boot (GPM).", "direction")
NVLINK_TRAFFIC = _engines.gauge(
    "dcgm_nvlink_traffic_bytes_per_second", "The traffic of all links (GPM).", "direction"
)

_mig = Group("mig", MigLabels._fields, internal=True)
MIG_PIPE_ACTIVITY = _mig.gauge(
    "dcgm_mig_pipe_activity_ratio", "An instance's use of a pipe (GPM).", "pipe", valid=FRACTION
)
MIG_CYCLES = _mig.counter("dcgm_mig_cycles_total", "An instance's cycles (GPM).", "unit")
MIG_BAR1_TOTAL = _mig.gauge("dcgm_mig_bar1_total_bytes", "An instance's BAR1.", valid=BYTES)
MIG_BAR1_USED = _mig.gauge("dcgm_mig_bar1_used_bytes", "The part of it in use.", valid=BYTES)

READINGS = {each.name: each for each in list(vars().values()) if isinstance(each, Metric)}
