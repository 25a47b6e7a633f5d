"""What the condition says of invented readings, on an invented clock."""

import re

import pytest

from gpuvitals.catalog import driver, gpu, health, host, xid
from gpuvitals.cli.commands.doctor import command as doctor
from gpuvitals.doctor.outcome import SHOULD_DRAIN
from gpuvitals.node_condition.judge import START_SECONDS, Health, Judge
from gpuvitals.nvml.library import Code
from gpuvitals.settings import Simulation
from gpuvitals.sources.gpus.error_codes import driver_reason, gpu_reason
from rig.repository import ROOT
from rig.scenes import EPOCH, GPU0, GPU1, Scene
from tests.diagnosis.faults import FAULTS, SECONDS

HEALTHY = ("True", "NoCriticalFault")
UNREADABLE = ("Unknown", "CouldNotCheck")
OUR_CODES = (
    Code.NO_PERMISSION,
    Code.FUNCTION_NOT_FOUND,
    Code.OPERATING_SYSTEM,
    Code.MEMORY,
    Code.INSUFFICIENT_RESOURCES,
)


class Judged(Scene):
    def __init__(self, interval=1.0, **settings):
        super().__init__(interval, **settings)
        self.judge = Judge(interval, self.clock)

    def says(self, seconds):
        """Each status and reason that it gives in that time, in order."""
        said = {}
        for _ in range(round(seconds / self.interval)):
            now = self.play(self.interval).snapshot
            if found := self.judge.look(now, self.source.diagnosis.hardware_report(now)):
                self.health, said[found.status, found.reason] = found, None
        return list(said)

    def nvml_fails(self, reason):
        self.set(driver.NVML_UP, (), 0).series[driver.NVML_ERROR] = {(reason,): 1}
        return self.set(gpu.UP, GPU0, 0).set(gpu.UP, GPU1, 0)

    def nvml_works(self):
        self.set(driver.NVML_UP, (), 1).series[driver.NVML_ERROR] = {}
        return self.set(gpu.UP, GPU0, 1).set(gpu.UP, GPU1, 1)


@pytest.fixture
def scene():
    scene = Judged()
    assert scene.says(12) == [HEALTHY]
    return scene


def test_the_slurm_script_asks_the_same_question():
    script = (ROOT / "deploy/slurm/healthcheck.sh").read_text()
    given = dict(re.findall(r"(?m)^(CHECKS|FAIL_ON)=(.*)", script))
    flags = ["--check", given["CHECKS"], "--fail-on", given["FAIL_ON"], "--state.dir=unused"]
    asked = doctor.make_context("doctor", flags).params
    assert (asked["check"], asked["fail_on"]) == (set(SHOULD_DRAIN.checks), SHOULD_DRAIN.fail_on)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.alert)
def test_each_fault_gives_doctors_answer(fault):
    scene = Judged()
    fault.cause(scene, fault.over)
    scene.play(SECONDS - 7).says(7)
    outcome = SHOULD_DRAIN.answer(scene.report)
    expected = {"healthy": HEALTHY, "critical": ("False", fault.alert), "unknown": UNREADABLE}
    assert scene.health[:2] == expected[outcome.status]
    assert (scene.health.status == "False") == (
        fault.severity == "critical" and any(each.alert == fault.alert for each in outcome.findings)
    )


@pytest.mark.parametrize("interval", [1, 300])
def test_a_start_says_nothing_until_the_gpus_have_been_read(interval):
    scene = Judged(interval)
    assert scene.says(max(9, interval)) == []
    assert scene.says(max(3, interval)) == [HEALTHY]


def test_a_start_that_does_not_end_is_unknown():
    scene = Judged().set(driver.NVML_GPUS_AWAITED, (), 1)
    assert scene.play(START_SECONDS - 2).says(2) == []
    assert scene.says(3) == [("Unknown", "Starting")]


def test_a_driver_that_hangs_at_a_restart_is_never_anything_but_false():
    scene = Judged().nvml_fails("hung")
    scene.series[gpu.UP].clear()
    assert scene.says(70) == [("False", "GpuDriverUnavailable")]


@pytest.mark.parametrize("reason", ["crashed", "no_permission"])
def test_a_worker_that_is_soon_back_changes_nothing(scene, reason):
    for _ in range(2):
        assert scene.nvml_fails(reason).says(5) == []
        assert scene.nvml_works().says(2) == [HEALTHY]


@pytest.mark.parametrize(
    ("reason", "slurm"),
    [
        *((driver_reason(code), "unknown") for code in OUR_CODES),
        ("worker_failed", "unknown"),
        ("library_not_found", "critical"),
        ("unknown_error_recreate_container", "critical"),
        ("driver_not_loaded", "critical"),
    ],
)
def test_our_own_failure_is_unknown_however_long_it_lasts(scene, reason, slurm):
    scene.set(host.DRIVER_INFO, ("590.48.01", "590.48.01"), 1)
    assert scene.nvml_fails(reason).says(10) == [UNREADABLE]
    assert scene.play(150).says(10) == [UNREADABLE]
    assert reason in scene.health.message
    assert SHOULD_DRAIN.answer(scene.report).status == slurm


def test_a_kernel_module_that_is_not_loaded_is_false(scene):
    scene.set(host.DRIVER_INFO, ("", "590.48.01"), 1)
    assert scene.nvml_fails("driver_not_loaded").says(10) == [("False", "GpuDriverUnavailable")]


@pytest.mark.parametrize("code", [*OUR_CODES, None])
def test_one_gpu_that_we_cannot_read_is_unknown_and_hides_no_lost_one(scene, code):
    if code:
        scene.set(gpu.UP, ("2", ""), 0).set(gpu.ERROR, ("2", "", gpu_reason(code)), 1)
    # A GPU that refuses its handle from the start has no series, but NVML counts it.
    scene.set(driver.NVML_GPUS, (), 3).set(host.EXPECTED_GPUS, (), 3)
    assert scene.says(10) == scene.play(120).says(2) == [UNREADABLE]
    assert SHOULD_DRAIN.answer(scene.report).status == "unknown"
    scene.set(gpu.UP, GPU1, 0).set(gpu.ERROR, (*GPU1, "lost"), 1)
    assert scene.says(10) == [("False", "GpuDown")]
    assert scene.health.headline == "GpuDown (GPU 1)."


def test_a_gpu_that_was_not_given_to_us_need_not_be_read(scene):
    assert scene.set(driver.NVML_GPUS, (), 3).says(10) == [HEALTHY]


@pytest.mark.parametrize("cut_off", [True, False])
def test_when_all_gpus_fail_at_once_a_new_worker_decides(scene, cut_off):
    for card in (GPU0, GPU1):
        scene.set(gpu.UP, card, 0).set(gpu.ERROR, (*card, "unknown_error"), 1)
    assert scene.says(15) == []
    if cut_off:
        scene.nvml_fails("unknown_error_recreate_container")
    assert scene.says(20) == [UNREADABLE if cut_off else ("False", "GpuDown")]


def test_a_fault_in_the_kernel_log_counts_while_we_cannot_read(scene):
    scene.nvml_fails("library_not_found").set(xid.XID_LAST_SEEN, (*GPU1, "79"), EPOCH)
    assert scene.says(1) == [("False", "GpuXidCritical")]
    scene.set(xid.XID_ACKNOWLEDGED, GPU1, EPOCH + 1)
    assert scene.says(10) == [UNREADABLE]


def test_a_release_is_unknown_and_its_end_is_no_outage(scene):
    scene.nvml_fails("released").set(driver.NVML_RELEASED, (), 1)
    assert scene.says(30) == [("Unknown", "Released")]
    assert not scene.health.is_trouble
    assert scene.set(driver.NVML_RELEASED, (), 0).nvml_fails("crashed").says(3) == []
    assert scene.nvml_works().says(1) == [HEALTHY]


def test_a_node_with_no_gpu_is_unknown():
    scene = Judged().nvml_fails("driver_not_loaded").set(host.EXPECTED_GPUS, (), 0)
    scene.series[gpu.UP].clear()
    assert scene.says(10) == [UNREADABLE]


def test_a_simulated_fault_is_unknown():
    scene = Judged(simulation=Simulation("", "")).set(health.ROW_REMAP_FAILED, GPU0, 1)
    assert scene.says(3) == [("Unknown", "Simulated")]


def test_only_another_fault_or_gpu_is_a_change(scene):
    scene.set(xid.XID_LAST_SEEN, (*GPU0, "79"), EPOCH).says(1)
    first = scene.health
    stored = first.status, first.reason, first.message
    scene.set(health.ROW_REMAP_PENDING, GPU0, 1).says(3)
    assert scene.health.message != first.message
    assert scene.health.is_like(*stored)
    scene.set(xid.XID_LAST_SEEN, (*GPU1, "79"), EPOCH).says(1)
    assert not scene.health.is_like(*stored)


def test_a_message_is_one_line_that_the_api_takes():
    long = Health("False", "GpuDown", "a\n\udcff" + "°" * 2000, "details")
    assert len(long.message.encode()) <= 1024
    assert long.message.isprintable()
    assert long.is_like("False", "GpuDown", long.message)
