"""One GPU's stalled call must not cost the others. The stand-in crashes if unsafe calls overlap."""

import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from gpuvitals.nvml import calls
from gpuvitals.nvml.library import Code, NvmlError
from rig.processes import Process
from rig.standin import uuid
from tests.gpus.watching import (
    QUICK,
    all_up,
    others_current,
    reason,
    restarts,
    started,
    throughout,
    up,
    within,
)

IN_THE_KERNEL = "lock = read-write", "latency_mode = spin"
LISTER = """
import sys, pynvml
pynvml.nvmlInit()
gpu = pynvml.nvmlDeviceGetHandleByIndex(0)
print("ready", flush=True)
sys.stdin.read()
pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)
"""


def hung(index):
    return lambda scrape: reason(scrape, "gpu_error", gpu=index) == "hung"


def write_lock_calls(node):
    return {name: n for name, n in node.calls().items() if "Process" in name or "Init" in name}


@pytest.mark.parametrize("profile", ["h100x8", "h100-mig"])
def test_calls_that_are_not_thread_safe_never_overlap(serve, standin, profile):
    unsafe = "nvmlDeviceGetFieldValues", "nvmlGpmSampleGet", "nvmlGpmMigSampleGet"
    slow = [f"latency_us.{call} = 20000" for call in unsafe]
    node = standin(profile, "gpus = 4", "gpu.*.uuid = GPU-{i}", *slow)
    exporter = started(serve, node, QUICK)
    assert restarts(exporter.next_scrape(30)) == 0
    calls = node.calls()
    assert calls[unsafe[0]] > 20
    assert calls.get(unsafe[1], 0) + calls.get(unsafe[2], 0) > 4


@pytest.mark.parametrize("call", ["nvmlDeviceGetFieldValues", "nvmlGpmSampleGet"])
def test_a_hang_inside_one_leaves_the_others_every_reading(serve, standin, call):
    def others_have(celsius, percent):
        expected = {str(index): celsius for index in range(8) if index != 3}
        return lambda scrape: (
            expected.items() <= scrape.by("gpu", "gpu_memory_temperature_celsius").items()
            and scrape.value("gpu_sm_activity_ratio", gpu=5) == percent / 100
        )

    node = standin()
    # At this interval GPM is sampled every 1.25 s, so the limit counts from about the hang.
    exporter = started(serve, node, "--collect.interval=250ms")
    (worker,) = exporter.children()
    node.append(f"gpu.3.hang.{call} = 1")
    within(5, exporter, hung(3), always=others_current(3))
    node.append("gpu.*.temperature_memory = 70", "gpu.*.gpm_sm = 11")
    within(5, exporter, others_have(70, 11), always=others_current(3))
    node.append("gpu.5.xid = 43")
    exporter.scrape_until(lambda scrape: scrape.value("gpu_xid_errors_total", gpu=5, xid=43))

    # These are the values that the main worker last sent, so it has no change to report.
    node.append(f"gpu.3.hang.{call} = 0", "gpu.*.temperature_memory = 55", "gpu.*.gpm_sm = 96")
    within(10, exporter, lambda new: all_up(new) and others_have(55, 96)(new), others_current(3))
    scrape = within(10, exporter, lambda _: exporter.children() == [worker], always=all_up)
    assert (restarts(scrape), scrape.value("gpu_xid_errors_total", gpu=5, xid=43)) == (0, 1)


def test_two_gpus_that_hang_inside_one_leave_the_other_six_every_reading(serve, standin):
    node = standin()
    exporter = started(serve, node)
    node.append("gpu.3.hang = 1", "gpu.5.hang.nvmlDeviceGetFieldValues = 1")
    within(5, exporter, hung(3))
    node.append("gpu.*.temperature_memory = 70")
    six = dict.fromkeys("012467", 70)
    exporter.scrape_until(lambda new: new.by("gpu", "gpu_memory_temperature_celsius") == six)


@pytest.mark.parametrize("hang", ["hang", "hang.nvmlDeviceGetClockInfo"])
def test_nothing_takes_the_write_lock_while_a_gpu_holds_the_read_lock(serve, standin, hang):
    node = standin("h100x8", *IN_THE_KERNEL)
    exporter = started(serve, node, QUICK)
    node.append(f"gpu.3.{hang} = 1", "gpu.5.power_mw = 123000")
    within(5, exporter, hung(3), always=others_current(3))
    node.calls(reset=True)
    # Long enough for many lists to fall due, and for the hung GPU's turn in a worker of its own.
    scrape = throughout(14, exporter, others_current(3))
    assert write_lock_calls(node) == {}
    assert scrape.value("gpu_power_watts", gpu=5) == 123
    assert scrape.samples("gpu_processes") == scrape.samples("nvml_call_errors_total") == []

    node.append(f"gpu.3.{hang} = 0")
    scrape = within(5, exporter, lambda new: len(new.samples("gpu_processes")) == 8)
    assert len(scrape.samples("gpu_memory_temperature_celsius")) == 8
    assert scrape.samples("nvml_fallback") == []


@pytest.mark.parametrize("stalling", [3, 5], ids=["in its own worker", "in the main worker"])
def test_a_list_waits_for_a_stall_in_another_worker(serve, standin, stalling):
    node = standin("h100x8", *IN_THE_KERNEL)
    exporter = started(serve, node, QUICK)
    node.append("gpu.3.crash = segv")
    exporter.scrape_until(lambda scrape: reason(scrape, "gpu_error", gpu=3) == "crashed")
    node.append("gpu.3.crash =")
    exporter.scrape_until(lambda new: all_up(new) and len(new.samples("gpu_processes")) == 8)
    assert len(exporter.children()) == 2

    node.append(f"gpu.{stalling}.hang.nvmlDeviceGetClockInfo = 1")
    within(5, exporter, hung(stalling), always=others_current(stalling))
    scrape = throughout(3, exporter, others_current(stalling))
    assert scrape.samples("gpu_processes") == []

    node.append(f"gpu.{stalling}.hang.nvmlDeviceGetClockInfo = 0")
    exporter.scrape_until(lambda new: all_up(new) and len(new.samples("gpu_processes")) == 8)


def test_a_list_also_waits_for_a_stall_that_begins_while_it_is_waiting(monkeypatch):
    gate = calls.Calls()
    entered, released = threading.Semaphore(0), threading.Semaphore(0)

    def call():
        entered.release()
        released.acquire()

    def other_gpu():
        gate.adopt_thread(1)
        for _ in range(2):
            gate.make("nvmlDeviceGetClockInfo", call)

    def first_pause_of_the_list(_):
        clock.sleep = time.sleep
        released.release()
        entered.acquire()

    for index in (0, 1):
        gate.begin(index, time.monotonic())
    gate.adopt_thread(0)
    other = threading.Thread(target=other_gpu, daemon=True)
    other.start()
    entered.acquire()
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=first_pause_of_the_list)
    monkeypatch.setattr(calls, "time", clock)
    monkeypatch.setattr(calls, "_IDLE_WAIT_SECONDS", 60)
    with pytest.raises(NvmlError) as refusal:
        gate.make("nvmlDeviceGetComputeRunningProcesses_v3", list)
    assert refusal.value.code == Code.POSTPONED
    released.release()
    other.join()


def test_a_start_that_blocks_the_others_is_not_made_again(serve, standin):
    """The holder of the lock sleeps, so it does not look like one."""
    node = standin("h100x8", "lock = read-write")
    exporter = started(serve, node, QUICK)
    node.calls(reset=True)
    node.append("gpu.3.hang = 1")
    within(5, exporter, hung(3))
    scrape = throughout(15, exporter, lambda scrape: sum(up(scrape).values()) == 7)
    assert others_current(3)(scrape)
    assert node.calls()["nvmlInitWithFlags"] == 1


def test_a_blocked_driver_is_one_fault_that_names_the_first_gpu(serve, standin, stack, tmp_path):
    node = standin("h100x8", *IN_THE_KERNEL)
    exporter = started(serve, node)
    command = [sys.executable, "-c", LISTER]
    other_program = stack.enter_context(
        Process(command, tmp_path / "log", node.env, stdin=subprocess.PIPE)
    )
    other_program.wait_for_log("ready")
    node.append("gpu.5.hang = 1")
    within(5, exporter, hung(5))
    other_program.popen.stdin.close()

    def one_fault(scrape):
        return scrape.value("nvml_up") == 0 or sum(up(scrape).values()) == 7

    scrape = within(10, exporter, lambda scrape: reason(scrape) == "hung", always=one_fault)
    assert scrape.by("uuid", "nvml_stalled_first", gpu=5) == {uuid(5): 1}
    (finding,) = exporter.json("/api/v1/diagnosis")["findings"]
    assert (finding["alert"], finding["uuid"]) == ("GpuDriverUnavailable", uuid(5))
    assert "GPU 5 stalled first" in finding["summary"]
    throughout(2, exporter, lambda scrape: scrape.value("nvml_stalled_first", gpu=5))

    node.append("gpu.5.hang = 0")
    scrape = within(30, exporter, all_up)
    assert (scrape.value("nvml_up"), scrape.samples("nvml_stalled_first")) == (1, [])


def test_gpus_that_stop_together_are_one_fault_that_names_none(serve, standin):
    node = standin()
    exporter = started(serve, node, "--collect.interval=3s")
    exporter.next_scrape()  # so that the fault does not begin in the middle of a refresh
    node.append("gpu.*.hang = 1")
    scrape = exporter.scrape_until(lambda scrape: not all_up(scrape))
    assert (reason(scrape), scrape.samples("nvml_stalled_first")) == ("hung", [])
