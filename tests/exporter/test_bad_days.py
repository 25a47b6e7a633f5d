"""The log cannot be written, or a thread dies or hangs."""

import contextlib
import fcntl
import os
import resource
import subprocess
import sys

import pytest

from rig.exporter import GPUVITALS, Scrape, private_paths
from rig.processes import Process, fetch, free_port
from rig.waiting import wait_for
from tests.gpus.watching import all_up


def patched(code):
    """The real command, after `code` has run in its process."""
    return [sys.executable, "-c", f"{code}\nfrom gpuvitals.cli import main\nmain()"]


@contextlib.contextmanager
def broken_log(kind):
    if kind == "full disk":
        with open("/dev/full", "wb") as file:
            yield file
        return
    reading, writing = os.pipe()
    with open(reading, "rb") as reader, open(writing, "wb", buffering=0) as writer:
        if kind == "closed pipe":
            reader.close()
        else:
            writer.write(bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
        yield writer


@pytest.mark.parametrize("kind", ["full disk", "closed pipe", "pipe that nobody reads"])
def test_a_log_that_cannot_be_written_costs_only_its_lines(workdir, standin, stack, kind):
    node, address = standin(), f"127.0.0.1:{free_port()}"
    command = [*GPUVITALS, "serve", f"--web.listen-address={address}", "--log.level=debug"]
    env, log = private_paths(workdir) | node.env, stack.enter_context(broken_log(kind))
    exporter = stack.enter_context(Process(command, workdir / "stdout", env, stderr=log))

    def scrape():
        return Scrape(fetch(f"http://{address}/metrics").text)

    wait_for(lambda: all_up(scrape()))
    # The sampler logs the first, and the supervisor the second.
    (workdir / "segments" / "noise.seg").write_bytes(b"noise")
    node.append("gpu.3.error = 15")
    wait_for(lambda: scrape().value("segments_skipped_total", reason="garbage"))
    wait_for(lambda: scrape().value("gpu_up", gpu=3) == 0)
    node.append("gpu.3.error =")
    wait_for(lambda: all_up(scrape()))
    assert exporter.stop() == 0


def test_the_log_goes_on_with_a_line_of_its_own_once_there_is_room(serve):
    exporter = serve(stdout=subprocess.DEVNULL)
    room = resource.prlimit(exporter.pid, resource.RLIMIT_FSIZE)
    exporter.next_scrape()
    resource.prlimit(exporter.pid, resource.RLIMIT_FSIZE, (len(exporter.log) + 10, room[1]))
    (exporter.pipeline_dir / "noise.seg").write_bytes(b"noise")
    exporter.scrape_until(lambda scrape: scrape.value("segments_skipped_total", reason="garbage"))
    resource.prlimit(exporter.pid, resource.RLIMIT_FSIZE, room)
    assert exporter.stop() == 0
    assert "noise.seg" not in exporter.log
    assert exporter.log.endswith("msg=stopped\n")
    assert [line for line in exporter.log.splitlines() if line.count("time=") != 1] == []


@pytest.mark.parametrize(
    ("thread", "module", "method"),
    [
        ("sampler", "sources.sampler", "Sampler.refresh"),
        ("nvml-supervisor", "sources.gpus.supervisor_thread", "SupervisorThread._step"),
    ],
)
def test_the_exporter_exits_with_an_error_if_a_thread_dies(serve, workdir, thread, module, method):
    code = f"""
import os, sys
from gpuvitals.{module} import *
def dying(*args, original={method}):
    return sys.exit() if os.path.exists("{workdir}/die") else original(*args)
{method} = dying"""
    exporter = serve(program=patched(code))
    (workdir / "die").touch()
    assert exporter.popen.wait(60) == 1
    assert f'msg="a thread has died, so we exit" thread={thread}' in exporter.log


def test_a_refresh_that_hangs_fails_the_liveness_probe(serve, workdir):
    code = f"""
import os, time
from gpuvitals.sources import exporter, sampler
sampler._OVERDUE_SECONDS = 2
def hanging(*args, original=exporter.ExporterSource.read):
    while os.path.exists("{workdir}/hang"):
        time.sleep(0.05)
    original(*args)
exporter.ExporterSource.read = hanging"""
    exporter = serve(program=patched(code))
    (workdir / "hang").touch()
    wait_for(lambda: exporter.get("/-/healthy").status == 503)
    (workdir / "hang").unlink()
    wait_for(lambda: exporter.get("/-/healthy").status == 200)
