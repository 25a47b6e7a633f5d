"""dcgm-exporter's names, each with its unit, its type and the source of its value.

There are three generations: those of its version 1, those up to 4.8, and those from 4.9 on, which
are in base units as ours are. Units and types follow DCGM's source and dcgm-exporter's files. The
names that are new in 4.9, and GPM's totals, were matched to NVML by their descriptions instead.

Three fields in dcgm-exporter's files are left out. DEV_VGPU_FB_USED_BYTES needs a host's vGPUs, and
DEV_NVLINK_PPCNT_RECOVERY_LAST_GAP_SECONDS needs a link's raw registers, and we read neither. For
DEV_C2C_MAX_BANDWIDTH_BYTES_PER_SECOND, NVML gives "MBps", and we could not confirm DCGM's factor.
"""

from collections.abc import Callable, Iterator
from operator import add, sub
from typing import NamedTuple

from gpuvitals.catalog import dcgm, gpu, health
from gpuvitals.catalog.metric import Kind
from gpuvitals.exposition.dcgm import values
from gpuvitals.exposition.dcgm.values import Source, combined, over_links, reading


class Unit(NamedTuple):
    name: str
    convert: Callable[[float], float]
    """From our base unit."""


class Name(NamedTuple):
    name: str
    source: Source
    unit: Unit
    kind: Kind
    by_default: bool
    """Whether it is served when there is no counters file."""


BASE = Unit("", lambda value: value)
WHOLE = Unit("", int)
MHZ = Unit("MHz", lambda hertz: round(hertz / 1e6))
MIB = Unit("MiB", lambda size: int(size // 2**20))
KIB_A_SECOND = Unit("KiB/s", lambda rate: int(rate // 2**10))
LINK_MB_A_SECOND = Unit("1000 KiB/s", lambda rate: int(rate // (1000 * 2**10)))
PERCENT = Unit("%", lambda ratio: round(100 * ratio))
MILLIJOULES = Unit("mJ", lambda joules: round(1000 * joules))
NANOSECONDS = Unit("ns", lambda seconds: round(1e9 * seconds))


class Field(NamedTuple):
    """One of DCGM's fields, which has up to three names."""

    source: Source
    name: str = ""
    """Its name up to 4.8, without the prefix."""
    unit: Unit = BASE
    new: str = ""
    """Its name from 4.9 on, if that differs."""
    old: str = ""
    """Its name in version 1."""
    kind: Kind | None = None
    """Its type in dcgm-exporter's files, if that is not the reading's type."""
    shipped: bool = True
    """Whether `name` is in one of dcgm-exporter's own counters files."""
    note: str = ""
    """What the reference tells a user of dcgm-exporter about this field."""

    def names(self) -> Iterator[Name]:
        source, kind = self.source, self.kind or self.source.metric.kind
        if self.name:
            yield Name(f"DCGM_FI_{self.name}", source, self.unit, kind, self.shipped)
        if self.new:
            yield Name(f"DCGM_FI_{self.new}", source, BASE, source.metric.kind, True)
        if self.old:
            yield Name(f"dcgm_{self.old}", source, self.unit, kind, False)


_THROTTLE_TIME = (
    "Where the driver has no counter for this reason, the time is added up from the exporter's "
    "start."
)
_WHOLE_MIB = "MiB are rounded down, as DCGM rounds them."
_LINK_SUM = (
    "This is the sum over the links that answer, so it falls if a link stops answering. It is "
    "served under the names that DCGM has for every generation of card."
)
_FROM_BLACKWELL = (
    "Only cards from Blackwell on count this. It is summed over the links that answer."
)
_A_RATE = (
    "This is a rate, even where dcgm-exporter's files call it a counter. Take no `rate()` of it."
)
_GPM_TOTAL = "This needs GPM, and driver R595 or later."


def _clocks() -> Iterator[Field]:
    for clock, short, old in (("sm", "SM", "sm_clock"), ("memory", "MEM", "memory_clock")):
        new = f"DEV_{clock.upper()}"
        now, most = reading(gpu.CLOCK, clock), reading(gpu.CLOCK_MAX, clock)
        yield Field(now, f"DEV_{short}_CLOCK", MHZ, new=f"{new}_CLOCK_HERTZ", old=old)
        yield Field(most, f"DEV_MAX_{short}_CLOCK", MHZ, new=f"{new}_MAX_CLOCK_HERTZ")
        target = reading(dcgm.APPLICATION_CLOCK, clock)
        yield Field(
            target, f"DEV_APP_{short}_CLOCK", MHZ, new=f"{new}_APP_CLOCK_HERTZ", shipped=False
        )
    for metric, name, new in (
        (gpu.CLOCK, "DEV_VIDEO_CLOCK", "DEV_VIDEO_CLOCK_HERTZ"),
        (gpu.CLOCK_MAX, "DEV_MAX_VIDEO_CLOCK", "DEV_VIDEO_MAX_CLOCK_HERTZ"),
    ):
        yield Field(reading(metric, "video"), name, MHZ, new=new, shipped=False)
    state = reading(gpu.PERFORMANCE_STATE)
    yield Field(state, "DEV_PSTATE", new="DEV_GPU_PSTATE", shipped=False)


def _throttling() -> Iterator[Field]:
    for reason, name, new in (
        ("sw_power_cap", "POWER", "POWER"),
        ("sw_thermal", "THERMAL", "THERMAL"),
        ("sync_boost", "SYNC_BOOST", "SYNC_BOOST"),
        ("board_limit", "BOARD_LIMIT", "LIMIT"),
        ("idle", "LOW_UTIL", "LOW_UTIL"),
        ("reliability", "RELIABILITY", "RELIABILITY"),
    ):
        yield Field(
            reading(gpu.THROTTLED_SECONDS, reason),
            f"DEV_{name}_VIOLATION",
            NANOSECONDS,
            new=f"DEV_GPU_{new}_THROTTLE_SECONDS_TOTAL",
            old=f"{name.lower()}_violation",
            note=_THROTTLE_TIME,
        )
    for clock, name in (("application", "APP"), ("base", "BASE")):
        yield Field(
            reading(dcgm.BELOW_CLOCK, clock),
            f"DEV_TOTAL_{name}_CLOCKS_VIOLATION",
            NANOSECONDS,
            new=f"DEV_GPU_{name}_THROTTLE_SECONDS_TOTAL",
            shipped=False,
        )
    for name in ("DEV_CLOCKS_EVENT_REASONS", "DEV_CLOCK_THROTTLE_REASONS"):
        note = "This is a bit mask. `gpu_throttled` has a series for each reason."
        yield Field(reading(dcgm.CLOCK_REASONS), name, shipped=False, note=note)


def _heat() -> Iterator[Field]:
    for metric, name in ((gpu.TEMPERATURE, "GPU_TEMP"), (gpu.MEMORY_TEMPERATURE, "MEMORY_TEMP")):
        yield Field(reading(metric), f"DEV_{name}", new=f"DEV_{name}_CELSIUS", old=name.lower())
    for source, name, new in (
        (reading(gpu.THERMAL_MARGIN), "GPU_TEMP_LIMIT", "GPU_TEMP_MARGIN"),
        (reading(gpu.TEMPERATURE_THRESHOLD, "gpu_max"), "GPU_MAX_OP_TEMP", "GPU_MAX_OP_TEMP"),
        (reading(gpu.TEMPERATURE_THRESHOLD, "memory_max"), "MEM_MAX_OP_TEMP", "MEMORY_MAX_OP_TEMP"),
        (reading(gpu.TEMPERATURE_THRESHOLD, "slowdown"), "SLOWDOWN_TEMP", "GPU_TEMP_SLOWDOWN"),
        (reading(gpu.TEMPERATURE_THRESHOLD, "shutdown"), "SHUTDOWN_TEMP", "GPU_TEMP_SHUTDOWN"),
    ):
        yield Field(source, f"DEV_{name}", new=f"DEV_{new}_CELSIUS", shipped=False)
    fan = reading(gpu.FAN_SPEED, "0")
    yield Field(fan, "DEV_FAN_SPEED", PERCENT, new="DEV_FAN_SPEED_RATIO", shipped=False)


def _power() -> Iterator[Field]:
    yield Field(
        reading(gpu.POWER), "DEV_POWER_USAGE", new="DEV_BOARD_POWER_WATTS", old="power_usage"
    )
    yield Field(
        reading(gpu.ENERGY),
        "DEV_TOTAL_ENERGY_CONSUMPTION",
        MILLIJOULES,
        new="DEV_GPU_ENERGY_JOULES_TOTAL",
        old="total_energy_consumption",
    )
    yield Field(reading(gpu.POWER_LIMIT_MAX), "DEV_POWER_MGMT_LIMIT_MAX", WHOLE)
    for metric, name, new in (
        (gpu.POWER_LIMIT_MIN, "DEV_POWER_MGMT_LIMIT_MIN", ""),
        (gpu.POWER_LIMIT_DEFAULT, "DEV_POWER_MGMT_LIMIT_DEF", ""),
        (
            dcgm.REQUESTED_POWER_LIMIT,
            "DEV_POWER_MGMT_LIMIT",
            "DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS",
        ),
        (gpu.POWER_LIMIT, "DEV_ENFORCED_POWER_LIMIT", "DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS"),
    ):
        yield Field(reading(metric), name, WHOLE, new=new, shipped=False)


def _utilization() -> Iterator[Field]:
    for source, name, new in (
        (reading(gpu.UTILIZATION), "GPU", "GPU"),
        (reading(gpu.MEMORY_UTILIZATION), "MEM_COPY", "MEMORY"),
        (reading(gpu.ENGINE_UTILIZATION, "encoder"), "ENC", "ENC"),
        (reading(gpu.ENGINE_UTILIZATION, "decoder"), "DEC", "DEC"),
    ):
        old = f"{name.lower()}_utilization"
        yield Field(source, f"DEV_{name}_UTIL", PERCENT, new=f"DEV_{new}_UTIL_RATIO", old=old)


def _memory() -> Iterator[Field]:
    used, free = values.MEMORY_USED, values.MEMORY_FREE
    for source, name, new, old in (
        (values.MEMORY_TOTAL, "TOTAL", "CAPACITY", ""),
        (free, "FREE", "FREE", "fb_free"),
        (used, "USED", "USED", "fb_used"),
        (values.MEMORY_RESERVED, "RESERVED", "RESERVED", ""),
    ):
        yield Field(
            source, f"DEV_FB_{name}", MIB, new=f"DEV_FB_{new}_BYTES", old=old, note=_WHOLE_MIB
        )
    share = combined(lambda held, rest: held / (held + rest) if held + rest else None, used, free)
    note = "Despite its name, this is a ratio from 0 to 1: used memory over used and free memory."
    yield Field(share, "DEV_FB_USED_PERCENT", shipped=False, note=note)
    bar1_total = reading(gpu.BAR1_TOTAL, mig=dcgm.MIG_BAR1_TOTAL)
    bar1_used = reading(gpu.BAR1_USED, mig=dcgm.MIG_BAR1_USED)
    for source, name, new in (
        (bar1_total, "TOTAL", "CAPACITY"),
        (bar1_used, "USED", "USED"),
        (combined(sub, bar1_total, bar1_used), "FREE", "FREE"),
    ):
        yield Field(source, f"DEV_BAR1_{name}", MIB, new=f"DEV_BAR1_{new}_BYTES", shipped=False)


def _errors() -> Iterator[Field]:
    yield Field(
        values.LAST_XID_OR_ZERO,
        "DEV_XID_ERRORS",
        old="xid_errors",
        note="This is the last code since the exporter started, or 0. dcgm-exporter 4.8.2 has no "
        "series in place of the 0, so a query that counts series, as AWS ParallelCluster's tile "
        '"GPUs with XID error" does, counts every GPU. Drop `err_code="0"` in the scrape job, or '
        "use `DEV_XID_ERROR`. `err_msg` is our own wording. `gpu_xid_errors_total` counts each "
        "code.",
    )
    note = "This is the last code since the exporter started. It is absent until there is one."
    yield Field(values.LAST_XID, new="DEV_XID_ERROR", note=note)
    for kind, bits, rows in (
        ("corrected", "SBE", "CORRECTABLE"),
        ("uncorrected", "DBE", "UNCORRECTABLE"),
    ):
        for metric, span in (
            (health.ECC_ERRORS, "volatile"),
            (health.ECC_LIFETIME_ERRORS, "aggregate"),
        ):
            name = f"DEV_ECC_{bits}_{span[:3].upper()}_TOTAL"
            yield Field(reading(metric, kind), name, old=f"ecc_{bits.lower()}_{span}_total")
        yield Field(
            reading(health.RETIRED_PAGES, kind),
            f"DEV_RETIRED_{bits}",
            new=f"DEV_PAGE_RETIRED_{bits}_TOTAL",
            old=f"retired_pages_{bits.lower()}",
        )
        remapped = reading(health.REMAPPED_ROWS, kind)
        yield Field(remapped, f"DEV_{rows}_REMAPPED_ROWS", new=f"DEV_ROW_REMAP_{rows}_TOTAL")
    yield Field(
        reading(health.RETIRED_PAGES_PENDING),
        "DEV_RETIRED_PENDING",
        new="DEV_PAGE_RETIRED_PENDING",
        old="retired_pages_pending",
        kind="counter",
    )
    failed = reading(health.ROW_REMAP_FAILED)
    yield Field(failed, "DEV_ROW_REMAP_FAILURE", new="DEV_ROW_REMAP_FAILED")
    yield Field(reading(health.ROW_REMAP_PENDING), "DEV_ROW_REMAP_PENDING", shipped=False)


def _pcie() -> Iterator[Field]:
    yield Field(
        reading(health.PCIE_REPLAYS),
        "DEV_PCIE_REPLAY_COUNTER",
        new="DEV_PCIE_REPLAY_TOTAL",
        old="pcie_replay_counter",
    )
    correctable = reading(health.PCIE_ERRORS, "correctable")
    yield Field(correctable, new="DEV_PCIE_CORRECTABLE_ERROR_TOTAL")
    for now, most, name in (
        (health.PCIE_GENERATION, health.PCIE_GENERATION_MAX, "LINK_GEN"),
        (health.PCIE_WIDTH, health.PCIE_WIDTH_MAX, "LINK_WIDTH"),
    ):
        yield Field(reading(now), f"DEV_PCIE_{name}")
        yield Field(reading(most), f"DEV_PCIE_MAX_{name}", shipped=False)
    for metric, way in ((health.PCIE_TRANSMIT, "TX"), (health.PCIE_RECEIVE, "RX")):
        rate, name = reading(metric), f"PCIE_{way}_THROUGHPUT"
        note = f"{_A_RATE} DCGM 4 gives no value for it."
        yield Field(rate, f"DEV_{name}", KIB_A_SECOND, old=name.lower(), kind="counter", note=note)
        name = f"PROF_PCIE_{way}_BYTES"
        note = "On a card without GPM, this comes from a sample of 20 ms."
        yield Field(rate, name, WHOLE, old=f"fi_{name.lower()}", note=note)


def _nvlink() -> Iterator[Field]:
    crc, replay, recovery, failed = (
        over_links(health.NVLINK_ERRORS, kind)
        for kind in ("crc", "replay", "recovery", "recovery_failed")
    )
    nvml_total = "This is NVML's own total over the links, which Hopper may lack."
    for source, name, old, note in (
        (crc, "CRC_FLIT", "flit_crc", _LINK_SUM),
        (reading(dcgm.NVLINK_DATA_CRC_ERRORS), "CRC_DATA", "data_crc", nvml_total),
        (replay, "REPLAY", "replay", _LINK_SUM),
        (recovery, "RECOVERY", "recovery", _LINK_SUM),
    ):
        yield Field(
            source,
            f"DEV_NVLINK_{name}_ERROR_COUNT_TOTAL",
            new=f"DEV_NVLINK_{name}_ERROR_TOTAL",
            old=f"nvlink_{old}_error_count_total",
            note=note,
        )
    for source, new, note in (
        (crc, "CRC_ERROR", _LINK_SUM),
        (replay, "REPLAY", _LINK_SUM),
        (recovery, "RECOVERY", _LINK_SUM),
        # Only a link that counts its failed recoveries counts the successful ones as "recovery".
        (combined(lambda good, _: good, recovery, failed), "RECOVERY_SUCCESSFUL", _FROM_BLACKWELL),
        (failed, "RECOVERY_FAILED", _FROM_BLACKWELL),
        (combined(add, recovery, failed), "RECOVERY_EVENT", _FROM_BLACKWELL),
    ):
        yield Field(source, new=f"DEV_NVLINK_{new}_TOTAL", note=note)
    note = (
        f"{_A_RATE} Its native form is the sum of the rates of `gpu_nvlink_transmit_bytes_total` "
        "and `gpu_nvlink_receive_bytes_total`."
    )
    ways = "transmit", "receive"
    yield Field(
        combined(add, *(over_links(dcgm.NVLINK_RATE, way) for way in ways)),
        "DEV_NVLINK_BANDWIDTH_TOTAL",
        LINK_MB_A_SECOND,
        new="DEV_NVLINK_THROUGHPUT_BYTES_PER_SECOND",
        old="nvlink_bandwidth_total",
        note=note,
    )
    for link in range(18):
        yield Field(
            combined(add, *(reading(dcgm.NVLINK_RATE, str(link), way) for way in ways)),
            f"DEV_NVLINK_BANDWIDTH_L{link}",
            LINK_MB_A_SECOND,
            new=f"DEV_NVLINK_THROUGHPUT_L{link}_BYTES_PER_SECOND",
            kind="counter",
            shipped=link == 0,
            note=note,
        )
    yield Field(reading(health.FABRIC_HEALTH), "DEV_FABRIC_HEALTH_SUMMARY")
    note = (
        "This also reads `gpu_fabric_status`. It is absent on a GPU with no fabric, where DCGM "
        "gives 0."
    )
    yield Field(values.FABRIC_MANAGER_STATUS, "DEV_FABRIC_MANAGER_STATUS", note=note)


def _profiling() -> Iterator[Field]:
    for source, name, new in (
        (values.ENGINE_ACTIVE, "GR_ENGINE_ACTIVE", "GR_ENGINE_UTIL"),
        (reading(gpu.SM_ACTIVITY, mig=gpu.MIG_SM_ACTIVITY), "SM_ACTIVE", "SM_UTIL"),
        (reading(gpu.SM_OCCUPANCY, mig=gpu.MIG_SM_OCCUPANCY), "SM_OCCUPANCY", "SM_OCCUPANCY"),
        (
            reading(gpu.TENSOR_ACTIVITY, mig=gpu.MIG_TENSOR_ACTIVITY),
            "PIPE_TENSOR_ACTIVE",
            "TENSOR_UTIL",
        ),
        (reading(gpu.DRAM_ACTIVITY, mig=gpu.MIG_DRAM_ACTIVITY), "DRAM_ACTIVE", "DRAM_UTIL"),
    ):
        old = f"fi_prof_{name.lower()}"
        yield Field(source, f"PROF_{name}", new=f"PROF_{new}_RATIO", old=old)
    for pipe in ("FP64", "FP32", "FP16"):
        activity = reading(dcgm.PIPE_ACTIVITY, pipe.lower(), mig=dcgm.MIG_PIPE_ACTIVITY)
        yield Field(activity, f"PROF_PIPE_{pipe}_ACTIVE", new=f"PROF_{pipe}_UTIL_RATIO")
    for direction, way in (("transmit", "TX"), ("receive", "RX")):
        traffic = reading(dcgm.NVLINK_TRAFFIC, direction)
        yield Field(traffic, f"PROF_NVLINK_{way}_BYTES", WHOLE)
        total = reading(dcgm.PCIE_BYTES, direction)
        yield Field(total, f"PROF_PCIE_{way}_BYTES_TOTAL", note=_GPM_TOTAL)
    units = "sm", "mma", "dmma", "hmma", "imma", "dfma", "int", "fp64", "fp32", "fp16"
    for unit in ("elapsed", *units):
        name = f"{unit.upper()}_CYCLES_ACTIVE" if unit in units else "SM_CYCLES_ELAPSED"
        cycles = reading(dcgm.CYCLES, unit, mig=dcgm.MIG_CYCLES)
        yield Field(cycles, f"PROF_{name}_TOTAL", note=_GPM_TOTAL)


FIELDS = (
    *(*_clocks(), *_throttling(), *_heat(), *_power(), *_utilization(), *_memory()),
    *(*_errors(), *_pcie(), *_nvlink(), *_profiling()),
    Field(reading(dcgm.VGPU_LICENSED), "DEV_VGPU_LICENSE_STATUS"),
)
NAMES = {each.name: each for field in FIELDS for each in field.names()}

# The fields that a counters file can make into labels, and our names for their texts.
LABELS = {
    f"DCGM_FI_{name}": text
    for text, names in {
        "driver_version": ("DRIVER_VERSION", "SYSTEM_DRIVER_VERSION"),
        "library_version": ("NVML_VERSION", "SYSTEM_NVML_VERSION"),
        "brand": ("DEV_BRAND", "DEV_GPU_BRAND"),
        "serial": ("DEV_SERIAL", "DEV_BOARD_SERIAL"),
        "oem_inforom": ("DEV_OEM_INFOROM_VER", "DEV_INFOROM_OEM_VERSION"),
        "ecc_inforom": ("DEV_ECC_INFOROM_VER", "DEV_INFOROM_ECC_VERSION"),
        "power_inforom": ("DEV_POWER_INFOROM_VER", "DEV_INFOROM_POWER_VERSION"),
        "inforom_image": ("DEV_INFOROM_IMAGE_VER", "DEV_INFOROM_IMAGE_VERSION"),
        "vbios_version": ("DEV_VBIOS_VERSION",),
        "minor": ("DEV_MINOR_NUMBER",),
    }.items()
    for name in names
}
