"""`gpuvitals demo` from start to stop."""

import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from rig.demo import confined, leftovers
from rig.exporter import GPUVITALS
from rig.waiting import wait_for


def at_work(scrape):
    return {"compress", "step"} <= {
        stage for stage, items in scrape.by("stage", "stage_items_total").items() if items
    }


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_is_clean_and_leaves_nothing(demo, workdir, number):
    running = demo(process_group=0)
    running.scrape_until(at_work)
    assert len(leftovers(workdir)) >= 5
    os.killpg(running.pid, number)  # to the whole group, as a terminal or a supervisor does
    assert running.popen.wait(30) == 0
    assert leftovers(workdir) == []
    assert "Traceback" not in running.log
    assert "level=error" not in running.log


def test_even_a_kill_leaves_nothing(demo, workdir):
    running = demo()
    running.scrape_until(at_work)
    running.popen.kill()
    wait_for(lambda: not leftovers(workdir))


def test_an_unreadable_photograph_is_an_error_and_the_rest_go_on(demo, workdir, photographs):
    (images := workdir / "my photos").mkdir()
    shutil.copy(photographs / "rocket.jpg", images / "ROCKET.JPG")
    (images / "empty.jpg").touch()
    (images / "notes.txt").write_text("no photograph")
    running = demo("--images", images)
    scrape = running.scrape_until(
        lambda scrape: (scrape.value("stage_items_total", stage="compress") or 0) >= 5
    )
    errors = scrape.by("stage", "stage_errors_total", pipeline="thumbnails")
    assert errors.pop("decode") >= 4
    assert set(errors.values()) == {0}
    assert running.log.count("empty.jpg: not an image in a known format") == 1
    assert "notes.txt" not in running.log


def refusal(workdir, *flags, program=GPUVITALS):
    done = subprocess.run(
        [*program, "demo", *flags],
        env=os.environ | confined(workdir),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode != 0
    assert leftovers(workdir) == []
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--scenario", "termal"], "'termal' is not one of 'healthy', 'slow-resize'"),
        (["--fault-after", "soon"], "--fault-after"),
        (["--images", "/nowhere"], "cannot read the image folder /nowhere: No such file"),
    ],
)
def test_bad_input_gets_one_line(workdir, flags, cause):
    assert cause in refusal(workdir, "--web.listen-address=127.0.0.1:0", *flags)


def test_a_taken_port_gets_one_line(workdir):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert address in refusal(workdir, "--web.listen-address", address)


def test_without_pillow_it_says_what_to_install(workdir):
    hide = "import sys; sys.modules['PIL'] = None; from gpuvitals.cli import main; main()"
    line = refusal(
        workdir, "--web.listen-address=127.0.0.1:0", program=[sys.executable, "-c", hide]
    )
    assert "pip install pillow" in line


def test_it_listens_on_loopback_unless_told_otherwise():
    from gpuvitals.cli.commands.demo import command

    (address,) = command.make_context("demo", []).params["listen_addresses"]
    assert address == ("127.0.0.1", 10445)
