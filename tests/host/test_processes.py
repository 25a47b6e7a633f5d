import os
import pwd
import shutil
import subprocess
import sys

from gpuvitals.catalog import workloads
from gpuvitals.snapshot import GpuProcess
from gpuvitals.sources.processes import ProcessSource
from gpuvitals.sources.processes.source import MAX_PROGRAMS_PER_GPU
from rig.standin import uuid
from rig.waiting import wait_for
from tests.host.node import gpu_draft, read


def on_gpu(pid, memory=100, utilization=None, index=0):
    return GpuProcess(uuid(index), pid, memory, utilization)


def look(source, *processes):
    return read(source, gpu_draft(processes=processes))


def named(source, *processes):
    """A snapshot in which every look-up has come back."""

    def all_named():
        snapshot = look(source, *processes)
        return all(process.program != "unknown" for process in snapshot.processes) and snapshot

    return wait_for(all_named)


def by_program(snapshot, metric):
    return {(index, *name): value for (index, _, *name), value in snapshot.family(metric).items()}


def test_processes_are_summed_by_gpu_program_and_user(node):
    node.process(10, "python", "/src/train.py", "--token=secret")
    node.process(11, "python", "-c", "from multiprocessing.spawn import spawn_main", parent=10)
    node.process(12, "python", "train.py", uid=54321)
    processes = on_gpu(10, 100, 0.7), on_gpu(11, 50, 0.6), on_gpu(12, None), on_gpu(10, 7, index=1)
    snapshot = named(ProcessSource(node.settings()), *processes)
    first, second = ("0", "train.py", "root"), ("1", "train.py", "root")
    stranger = "0", "train.py", "54321"
    assert by_program(snapshot, workloads.PROCESSES) == {first: 2, second: 1, stranger: 1}
    assert by_program(snapshot, workloads.PROCESS_MEMORY) == {first: 150, second: 7}
    assert by_program(snapshot, workloads.PROCESS_UTILIZATION) == {first: 1}


def test_a_process_that_cannot_be_seen_keeps_its_memory(node):
    snapshot = look(ProcessSource(node.settings()), on_gpu(4_000_000), on_gpu(4_000_001))
    assert by_program(snapshot, workloads.PROCESS_MEMORY) == {("0", "unknown", "unknown"): 200}


def test_the_smallest_programs_are_merged_past_the_limit(node):
    pids = range(100, 100 + MAX_PROGRAMS_PER_GPU + 3)
    for pid in pids:
        node.process(pid, f"job-{pid}")
    snapshot = named(ProcessSource(node.settings()), *(on_gpu(pid, pid) for pid in pids))
    memory = by_program(snapshot, workloads.PROCESS_MEMORY)
    assert len(memory) == MAX_PROGRAMS_PER_GPU + 1
    assert memory["0", "other", "other"] == 100 + 101 + 102
    assert sum(memory.values()) == sum(pids)


def test_a_pid_is_looked_up_once_and_forgotten_when_it_leaves(node):
    source = ProcessSource(node.settings())
    node.process(10, "first")
    named(source, on_gpu(10))
    shutil.rmtree(node.procfs / "10")
    assert look(source, on_gpu(10, 200)).processes[0].program == "first"
    assert not look(source).family(workloads.PROCESSES)
    node.process(10, "second")
    assert named(source, on_gpu(10)).processes[0].program == "second"


def test_a_process_that_is_stuck_in_the_driver_costs_only_its_own_name(node):
    source = ProcessSource(node.settings())
    for pid in (8, 9):
        node.process(pid, "healthy")
    (stuck := node.procfs / "8" / "cmdline").unlink()
    os.mkfifo(stuck)
    processes = on_gpu(8), on_gpu(9)
    wait_for(lambda: [p.program for p in look(source, *processes).processes][1] == "healthy")
    assert look(source, *processes).processes[0].program == "unknown"
    stuck.write_text("freed\0")
    assert named(source, *processes).processes[0].program == "freed"


def test_a_real_process_is_named_from_the_running_kernel(node):
    with subprocess.Popen([sys.executable, "-m", "json.tool"], stdin=subprocess.PIPE) as child:
        snapshot = named(ProcessSource(node.settings(procfs="/proc")), on_gpu(child.pid))
        child.kill()
    assert snapshot.processes[0][-2:] == ("json.tool", pwd.getpwuid(os.getuid()).pw_name)
