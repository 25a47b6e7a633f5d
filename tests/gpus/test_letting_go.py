"""Release and resume, and the worker's end."""

import ctypes
import os
import resource
import signal
import socket
import stat
import subprocess
from contextlib import suppress

import pytest

from rig.exporter import GPUVITALS
from rig.processes import is_running
from rig.standin import uuid
from rig.waiting import wait_for
from tests.gpus.watching import (
    ALL_UP,
    QUICK,
    all_up,
    readings_of,
    reason,
    restarts,
    started,
    throughout,
    up,
    within,
)

PTRACE_SEIZE = 0x4206


def command(state_dir, *words):
    arguments = [*GPUVITALS, *words, "--state.dir", state_dir]
    return subprocess.run(arguments, capture_output=True, text=True)


def released(scrape):
    return scrape.value("nvml_released") == 1


def back(scrape):
    return all_up(scrape) and not released(scrape)


def never_down_unexplained(scrape):
    return released(scrape) or (all_up(scrape) and scrape.value("nvml_up") == 1)


def test_release_closes_nvml_until_resume(serve, standin):
    node = standin()
    exporter = started(serve, node, QUICK)
    busy = exporter.next_scrape(2).value("gpu_busy_seconds_total", gpu=0)
    assert command(exporter.state_dir, "resume").stdout == "NVML was not released.\n"

    assert command(exporter.state_dir, "release").returncode == 0
    assert exporter.children() == []
    node.calls(reset=True)
    scrape = exporter.next_scrape(10)
    assert node.calls()["total"] == 0
    assert (released(scrape), scrape.value("nvml_up"), reason(scrape)) == (True, 0, "released")
    assert up(scrape) == dict.fromkeys(ALL_UP, 0)
    assert readings_of(scrape, uuid(0)) == []

    node.append("latency_us.nvmlInitWithFlags = 500000", "gpu.2.latency_us = 5000")
    assert command(exporter.state_dir, "resume").returncode == 0
    scrape = within(30, exporter, back, always=never_down_unexplained)
    assert scrape.value("gpu_busy_seconds_total", gpu=0) >= busy
    assert restarts(scrape) == 0
    assert "is down" not in exporter.log


def test_a_release_ends_by_itself_and_frees_a_hung_worker(serve, standin):
    node = standin()
    exporter = started(serve, node, QUICK)
    node.append("hang = 1")
    assert command(exporter.state_dir, "release", "--for", "3s").returncode == 0
    node.append("hang = 0")
    exporter.scrape_until(released)
    within(30, exporter, back, always=never_down_unexplained)


def test_workers_that_will_not_die_are_reported_and_not_joined_by_more(serve, standin, stack):
    """A traced process cannot be reaped until its tracer has waited for it."""

    def let_die(pid):
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    exporter = started(serve, standin(), QUICK)
    stuck = []
    for _ in range(2):
        exporter.scrape_until(back)
        (worker,) = set(exporter.children()) - set(stuck)
        assert ctypes.CDLL(None).ptrace(PTRACE_SEIZE, worker, None, None) == 0
        stuck.append(worker)
        stack.callback(lambda pid=worker: pid in stuck and let_die(pid))
        result = command(exporter.state_dir, "release")
        assert result.returncode == 1
        assert f"{worker} end" in result.stderr
        command(exporter.state_dir, "resume")

    scrape = throughout(2, exporter, lambda _: sorted(exporter.children()) == sorted(stuck))
    assert (scrape.value("nvml_up"), reason(scrape)) == (0, "hung")
    let_die(stuck.pop())
    exporter.scrape_until(back)


def test_the_socket_is_private_and_survives_nonsense(serve, standin):
    exporter = started(serve, standin(), QUICK)
    path = exporter.state_dir / "control.sock"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    for line in (b"\xff\n", b"[" * 4000 + b"\n", b'{"command": "release", "seconds": NaN}\n'):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(path))
            connection.sendall(line)
            assert b"does not understand" in connection.recv(200)
    assert back(exporter.next_scrape())
    exporter.stop()
    assert not path.exists()


def test_a_second_exporter_leaves_the_socket_to_the_first(serve, standin, workdir):
    shared = {"GPUVITALS_STATE_DIR": str(workdir / ("long" * 40))}
    first = serve(QUICK, standin=standin(), env=shared)
    second = serve("--no-collector.pipelines", standin=standin(), env=shared, node="second")
    assert "another exporter has the same --state.dir" in second.log
    second.stop()
    assert command(first.state_dir, "release").returncode == 0
    first.scrape_until(released)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["release"], "no exporter listens on"),
        (["resume"], "no exporter listens on"),
        (["release", "--for", "soon"], "'soon' is not a duration"),
    ],
)
def test_a_command_that_cannot_work_says_why(workdir, words, message):
    result = command(workdir, *words)
    assert result.returncode != 0
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_exporter(serve, standin, ending):
    node = standin()
    exporter = started(serve, node, QUICK)
    (worker,) = exporter.children()
    node.append("hang = 1")
    exporter.next_scrape(2)
    os.kill(worker, signal.SIGSTOP)  # so that it cannot leave of its own accord
    exporter.popen.send_signal(ending)
    assert exporter.popen.wait(30) == (-ending if ending == signal.SIGKILL else 0)
    wait_for(lambda: not is_running(worker))
    assert "Traceback" not in exporter.log


def test_the_socket_that_a_killed_exporter_left_is_taken_over(serve, standin):
    first = serve(standin=standin())
    first.popen.kill()
    first.popen.wait()
    assert "no exporter listens" in command(first.state_dir, "resume").stderr
    assert command(serve(standin=standin()).state_dir, "resume").returncode == 0


def test_release_still_works_after_the_exporter_ran_out_of_descriptors(serve, standin):
    exporter = serve(QUICK, standin=standin())
    exporter.scrape_until(all_up)
    limits = resource.prlimit(exporter.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(exporter.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    # The waiting accept already holds a descriptor, so it is the next one that fails.
    assert command(exporter.state_dir, "resume").returncode == 0
    exporter.wait_for_log("Too many open files")
    resource.prlimit(exporter.pid, resource.RLIMIT_NOFILE, limits)
    assert command(exporter.state_dir, "release").returncode == 0
    exporter.scrape_until(released)
