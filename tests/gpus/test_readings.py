"""Signals follow the driver, at a known cost in calls."""

import ctypes
import itertools

import pytest

from gpuvitals.nvml.events import Events
from gpuvitals.nvml.library import Code, NvmlError
from rig.standin import uuid
from rig.waiting import wait_for
from tests.gpus.watching import QUICK, started, up

MIB = 2**20


@pytest.fixture
def node(standin):
    return standin("h100x8", "gpus = 2")


@pytest.fixture
def exporter(serve, node):
    return started(serve, node, QUICK)


def until(exporter, expected):
    """Waits for each `(name, labels, value)` on GPU 1."""

    def actual(scrape):
        return [(name, only, scrape.value(name, gpu=1, **only)) for name, only, _ in expected]

    try:
        return exporter.scrape_until(lambda scrape: actual(scrape) == expected, timeout=30)
    except AssertionError:
        assert actual(exporter.scrape()) == expected
        raise


def test_every_tier_follows_the_driver(node, exporter):
    lines = """
        util_gpu = 37, memory_used_mib = 100, temperature_margin = -1, power_mw = 99500
        power_limit_mw = 500000, clock_memory = 405, pstate = 8, util_jpeg = 12, gpm_tensor = 5
        ecc_uncorrected_volatile_sram = 2, ecc_uncorrected_volatile_dram = 1, ecc_mode_pending = 0
        ecc_corrected_aggregate_dram = 7, remapped_pending = 1, remapped_uncorrectable = 3
        sram_threshold_exceeded = 1, recovery_action = 1, pcie_width = 8
        nvlink.17.state = 0, nvlink.4.errors_crc_flit = 6, fabric_state = 2, bar1_used_mib = 5
    """
    node.append(*(f"gpu.1.{line.strip()}" for line in lines.strip().replace("\n", ",").split(",")))
    scrape = until(
        exporter,
        [
            ("gpu_utilization_ratio", {}, 0.37),
            ("gpu_memory_used_bytes", {}, 100 * MIB),
            ("gpu_thermal_margin_celsius", {}, -1),
            ("gpu_power_watts", {}, 99.5),
            ("gpu_power_limit_watts", {}, 500),
            ("gpu_clock_hertz", {"clock": "memory"}, 405e6),
            ("gpu_performance_state", {}, 8),
            ("gpu_engine_utilization_ratio", {"engine": "jpeg"}, 0.12),
            ("gpu_tensor_activity_ratio", {}, 0.05),
            ("gpu_ecc_errors_total", {"kind": "uncorrected"}, 3),
            ("gpu_ecc_lifetime_errors_total", {"kind": "corrected"}, 7),
            ("gpu_ecc_location_errors_total", {"kind": "uncorrected", "location": "sram"}, 2),
            ("gpu_ecc_location_errors_total", {"kind": "uncorrected", "location": "dram"}, 1),
            (
                "gpu_ecc_location_lifetime_errors_total",
                {"kind": "corrected", "location": "dram"},
                7,
            ),
            ("gpu_ecc_mode_pending", {}, 0),
            ("gpu_row_remap_pending", {}, 1),
            ("gpu_remapped_rows_total", {"kind": "uncorrected"}, 3),
            ("gpu_ecc_sram_threshold_exceeded", {}, 1),
            ("gpu_pcie_link_width", {}, 8),
            ("gpu_nvlink_state", {"link": 17}, 0),
            ("gpu_nvlink_errors_total", {"link": 4, "kind": "crc"}, 6),
            ("gpu_fabric_state", {}, 2),
            ("gpu_fabric_status", {}, None),
            ("gpu_bar1_used_bytes", {}, 5 * MIB),
        ],
    )
    assert scrape.by("action", "gpu_recovery_action", gpu=1) == {"gpu_reset": 1}
    assert scrape.value("gpu_utilization_ratio", gpu=0) == 1


def test_what_happens_between_scrapes_is_kept(node, exporter):
    node.append("gpu.1.temperature = 85", "gpu.1.power_mw = 690000", "gpu.1.util_gpu = 50")
    node.append("gpu.1.memory_used_mib = 80000", "gpu.1.clock_reasons = 0x28")
    first = until(exporter, [("gpu_throttled", {"reason": "hw_slowdown"}, 1)])
    last = exporter.next_scrape(10)

    def grown(name, **labels):
        return last.value(name, gpu=1, **labels) - first.value(name, gpu=1, **labels)

    seconds = grown("gpu_last_refresh_timestamp_seconds")
    assert grown("gpu_busy_seconds_total") == pytest.approx(seconds / 2, abs=0.2)
    for reason, share in {"hw_slowdown": 1, "sw_thermal": 1, "hw_thermal": 0}.items():
        expected = pytest.approx(share * seconds, abs=0.4 * share)
        assert grown("gpu_throttled_seconds_total", reason=reason) == expected

    node.append("gpu.1.temperature = 40", "gpu.1.power_mw = 70000", "gpu.1.memory_used_mib = 1")
    until(
        exporter,
        [
            ("gpu_temperature_celsius", {}, 40),
            ("gpu_temperature_peak_celsius", {}, 85),
            ("gpu_power_peak_watts", {}, 690),
            ("gpu_memory_used_peak_bytes", {}, 80000 * MIB),
        ],
    )


def test_processes_count_once_and_long_lists_are_whole(node, exporter):
    many = [f"gpu.1.process.{4_000_000 + i} = type=C memory_mib=1" for i in range(300)]
    node.append(
        *("gpu.1.process.* =", *many, "gpu.1.process.4100001 = type=C+G memory_mib=25 sm=40"),
        *("gpu.1.process.4100002 = type=M memory_mib=3", "gpu.1.process.4100003 = type=G"),
    )
    exporter.scrape_until(lambda scrape: scrape.value("gpu_processes", gpu=1) == 303)
    listed = exporter.json("/api/v1/gpus")["gpus"][1]["processes"]
    found = {each["pid"]: (each["memory_bytes"], each["utilization"]) for each in listed}
    assert [found[4_100_000 + i] for i in (1, 2, 3)] == [(25 * MIB, 0.4), (3 * MIB, 0), (None, 0)]


def test_each_xid_event_arrives_also_after_the_event_set_is_spoilt(node, exporter):
    node.append("gpu.1.xid = 48", "gpu.1.xid = 63", "gpu.1.xid = 63", "gpu.1.xid = 777")
    counts = {48: 1, 63: 2, 777: 1}
    until(exporter, [("gpu_xid_errors_total", {"xid": xid}, n) for xid, n in counts.items()])

    node.append("fail.nvmlEventSetWait_v2 = 999", "gpu.0.xid = 43")
    exporter.scrape_until(lambda new: new.value("nvml_call_errors_total", call="EventSetWait"))
    node.append("fail.nvmlEventSetWait_v2 = 0")
    exporter.next_scrape(15)
    node.append("gpu.1.xid = 79")
    until(exporter, [("gpu_xid_errors_total", {"xid": 79}, 1)])


def test_a_gpu_that_cannot_register_leaks_no_event_set_and_costs_the_others_no_xid(serve, standin):
    node = standin("h100x8", "gpus = 2", "gpu.0.fail.nvmlDeviceRegisterEvents = 999")
    exporter = started(serve, node, QUICK)
    for count in range(1, 4):
        node.append("gpu.1.xid = 48")
        until(exporter, [("gpu_xid_errors_total", {"xid": 48}, count)])
    assert exporter.scrape().value("nvml_call_errors_total", call="RegisterEvents") > 1

    node.append("gpu.0.fail.nvmlDeviceRegisterEvents = 0")
    wait_for(lambda: (n := node.calls())["nvmlEventSetCreate"] - n["nvmlEventSetFree"] == 1)
    exporter.next_scrape(5)
    node.append("gpu.0.xid = 63")
    exporter.scrape_until(lambda scrape: scrape.value("gpu_xid_errors_total", gpu=0, xid=63))


def test_the_shared_event_set_is_freed_after_an_unknown_but_not_during_a_wait():
    made, freed, refuse = itertools.count(), [], set()

    def call(name, *arguments):
        if name == "nvmlEventSetCreate":
            return next(made)
        if name == "nvmlEventSetFree":
            return freed.append(arguments[0])
        if name == "nvmlDeviceRegisterEvents" and arguments[2] in refuse:
            raise NvmlError(Code.UNKNOWN)
        if name == "nvmlEventSetWait_v2":
            raise NvmlError(Code.TIMEOUT)
        return None

    events, first, second = Events(call), ctypes.c_void_p(1), ctypes.c_void_p(2)
    joined = events.watch(first, 0, None)
    refuse.add(shared := joined.pointer)
    with pytest.raises(NvmlError):
        events.watch(second, 1, None)
    assert shared not in freed
    assert events.watch(first, 0, joined).pointer != shared
    with pytest.raises(NvmlError):
        events.wait(1)
    assert freed.count(shared) == 1


def test_a_mig_layout_shows_without_a_restart_and_memory_counts_once(serve, standin):
    node = standin("h100-mig")
    exporter = started(serve, node, QUICK)
    node.append(
        *("gpu.0.mig.1.gi =", "gpu.0.mig.3.gi = 9", "gpu.0.mig.3.ci = 1"),
        *(
            "gpu.0.mig.4.gi = 5",
            "gpu.0.mig.4.uuid = MIG-new",
            "gpu.0.mig.4.name = H100 MIG 1g.20gb",
        ),
        *("gpu.0.mig.4.memory_total_mib = 20096", "gpu.0.mig.4.memory_used_mib = 2"),
    )
    scrape = exporter.scrape_until(lambda new: new.value("gpu_mig_info", profile="1g.20gb"))
    assert len(scrape.samples("gpu_mig_info", gpu_instance=9)) == 2
    used = {"2": 11091 * MIB, "9": 9 * MIB, "5": 2 * MIB}
    assert scrape.by("gpu_instance", "gpu_mig_memory_used_bytes") == used

    node.append("gpu.0.mig_mode = 0", "gpu.0.util_gpu = 20")
    scrape = exporter.scrape_until(lambda new: new.value("gpu_utilization_ratio") == 0.2)
    assert {name for name in scrape.names if "_mig_" in name} == {"gpuvitals_gpu_mig_mode"}
    assert "a GPU is down" not in exporter.log


@pytest.mark.parametrize(
    ("version", "expected"),
    [("550.90.07", (0, 0)), ("580.65.06", (2, 3)), ("580.82.07", (4, 5))],
)
def test_throttle_fields_are_chosen_by_the_drivers_version(serve, standin, version, expected):
    fields = {75: 1, 251: 2, 252: 3, 269: 4, 270: 5}
    lines = [f"gpu.0.field.{field} = {seconds * 10**9}" for field, seconds in fields.items()]
    node = standin("h100x8", "gpus = 1", f"driver_version = {version}", *lines)
    seconds = started(serve, node).scrape().by("reason", "gpu_throttled_seconds_total")
    assert (seconds["sw_thermal"], seconds["hw_thermal"]) == expected


def test_blackwell_has_its_own_link_errors_and_older_gpus_retire_pages(serve, standin):
    lines = "gpu.0.architecture = 10", "gpu.0.field.221 = 8", "gpu.0.field.180 = 2"
    older = "gpu.1.retired_sbe = 3", "gpu.1.retired_dbe = 1", "gpu.1.retired_pending = 1"
    scrape = started(serve, standin("h100x8", "gpus = 2", *lines, *older)).scrape()
    assert scrape.by("kind", "gpu_nvlink_errors_total", gpu=0, link=0) == {"symbol": 8}
    assert scrape.by("kind", "gpu_pcie_errors_total", gpu=0) == {"fatal": 2}
    assert scrape.by("kind", "gpu_retired_pages_total") == {"corrected": 3, "uncorrected": 1}
    assert scrape.value("gpu_retired_pages_pending", uuid=uuid(1)) == 1


def test_nvlink_5_has_its_bytes_and_shares_no_batch_with_ecc(serve, standin):
    lines = """
        architecture = 10, fields_refuse_mix = 1, nvlink.*.version = 7, field.138 = error:3
        field.139 = 0, nvlink.*.tx_bytes_per_s = 0, nvlink.*.rx_bytes_per_s = 0
        nvlink.*.errors_symbol = 0, temperature_memory = 61
    """
    keys = [f"gpu.*.{line.strip()}" for line in lines.strip().replace("\n", ",").split(",")]
    node = standin("h100x8", "gpus = 2", *keys)
    exporter = started(serve, node, QUICK)
    node.append("gpu.1.nvlink.4.tx_bytes = 1001", "gpu.1.nvlink.4.rx_bytes = 2003")
    node.append("gpu.1.nvlink.4.errors_symbol = 9", "gpu.1.ecc_corrected_volatile_dram = 5")
    scrape = until(
        exporter,
        [
            ("gpu_nvlink_transmit_bytes_total", {"link": 4}, 1001),
            ("gpu_nvlink_receive_bytes_total", {"link": 4}, 2003),
            ("gpu_nvlink_errors_total", {"link": 4, "kind": "symbol"}, 9),
            ("gpu_ecc_errors_total", {"kind": "corrected"}, 5),
            ("gpu_memory_temperature_celsius", {}, 61),
        ],
    )
    assert scrape.samples("nvml_fallback") == scrape.samples("nvml_call_errors_total") == []


def test_a_collector_that_is_off_makes_no_call(serve, standin):
    node = standin()
    exporter = started(serve, node, QUICK, "--collector.disable-defaults", "--collector.power")
    scrape = exporter.next_scrape(2)
    assert scrape.value("gpu_power_watts", gpu=0) == 629.45
    assert set(scrape.by("collector", "collector_success")) == {"power"}
    called = " ".join(name for name, count in node.calls().items() if count)
    for word in ("Temperature", "Memory", "Schedule", "Gpm", "Process", "Event", "Utilization"):
        assert word not in called

    node.append("gpu.4.error = 999")
    exporter.scrape_until(lambda scrape: up(scrape)["4"] == 0)


def test_a_flood_of_scrapes_makes_no_call(serve, standin):
    """The start is slow too: with such an interval, the first snapshot has to wait for it."""
    node = standin("h100x8", "latency_us.nvmlInitWithFlags = 2200000")
    exporter = started(serve, node, "--collect.interval=1h", "--no-collector.xid")
    before = node.calls()["total"]
    for _ in range(100):
        assert exporter.get("/metrics").status == exporter.get("/api/v1/gpus").status == 200
    assert node.calls()["total"] == before == exporter.scrape().value("nvml_calls_total")


@pytest.mark.parametrize(
    ("profile", "old", "most"),
    [("h100x8", False, 10), ("rtx4080", False, 10), ("h100-mig", False, 10), ("h100x8", True, 12)],
)
def test_the_call_budget_holds_with_all_tiers(serve, standin, profile, old, most):
    node = standin(profile, old=old)
    exporter = started(serve, node, "--collect.interval=50ms")
    gpus = len(up(exporter.next_scrape()))
    node.calls(reset=True)
    start = exporter.scrape().value("last_refresh_timestamp_seconds")
    exporter.scrape_until(lambda new: new.value("last_refresh_timestamp_seconds") > start + 3)
    calls = node.calls()
    # One for each GPU and refresh. A refresh that a busy machine skips saves only its fast tier.
    refreshes = calls.get("nvmlDeviceGetTemperatureV") or calls["nvmlDeviceGetTemperature"]
    assert abs(calls["nvmlDeviceGetFieldValues"] - refreshes) <= gpus
    assert not calls.get("nvmlDeviceGetGridLicensableFeatures_v4"), "only --compat.dcgm needs it"
    seconds = exporter.scrape().value("last_refresh_timestamp_seconds") - start
    print(calls["total"] / refreshes)
    assert calls["total"] / max(refreshes, gpus * seconds / 0.05) <= most
