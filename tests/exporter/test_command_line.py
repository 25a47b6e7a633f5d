"""Bad input gets one line that names the cause, and a non-zero exit."""

import json
import os
import socket
import subprocess

import pytest

import gpuvitals
from gpuvitals.catalog import COLLECTORS
from gpuvitals.cli.commands.serve import command as serve_command
from gpuvitals.durations import parse_duration
from rig.exporter import GPUVITALS, private_paths
from rig.repository import ROOT


@pytest.fixture
def run(workdir):
    def run(*arguments, **variables):
        env = os.environ | private_paths(workdir) | {"GPUVITALS_WEB_LISTEN_ADDRESS": "127.0.0.1:0"}
        command = [*GPUVITALS, *map(str, arguments)]
        return subprocess.run(
            command, env=env | variables, capture_output=True, text=True, timeout=60
        )

    return run


def assert_refused(done, *causes):
    assert done.returncode != 0
    [line] = done.stderr.splitlines()
    assert line.startswith("gpuvitals: ")
    for cause in causes:
        assert cause in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--web.listen-address=10445", "'10445' is not :PORT, HOST:PORT or [IPV6]:PORT"),
        ("--web.listen-address=http://127.0.0.1:1", "is not :PORT"),
        ("--web.listen-address=[1::2::3]:1", "is not :PORT"),
        ("--web.listen-address=127.0.0.1:70000", "port above 65535"),
        ("--web.telemetry-path=metrics", "is not a path"),
        ("--web.config.file=/absent/web.yml", "No such file"),
        ("--collect.interval=soon", "'soon' is not a duration"),
        ("--collect.interval=0", "is not between"),
        ("--collect.interval=1\n\x1b[2Js", "is not a duration"),
        ("--histogram.lowest-edge=1h", "must be below"),
        ("--log.level=loud", "'loud' is not one of"),
        ("--collector.fans", "--collector.fans"),
        ("--no-collector.fans", "--no-collector.fans"),
        ("--verbose", "--verbose"),
    ],
)
def test_a_bad_flag(run, arguments, cause):
    assert_refused(run("serve", arguments), cause)


def test_a_bad_variable(run):
    assert_refused(run("serve", GPUVITALS_COLLECT_INTERVAL="-1s"), "'-1s' is not a duration")
    assert_refused(run("serve", GPUVITALS_COLLECTOR_FANS="false"), "names no collector")


def test_an_unknown_command(run):
    assert_refused(run("sevre"), "sevre")


def test_a_taken_port(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = run("serve", f"--web.listen-address={address}")
    assert_refused(done, address, "already in use")


@pytest.mark.parametrize(("flag", "purpose"), [("pipeline", "segment"), ("state", "state")])
@pytest.mark.parametrize(("path", "cause"), [("file", "in the way"), ("file/a", "Not a directory")])
def test_a_folder_that_cannot_be_made(run, workdir, flag, purpose, path, cause):
    (workdir / "file").touch()
    done = run("serve", f"--{flag}.dir={workdir / path}")
    assert_refused(done, f"{purpose} folder {workdir / path}", cause)


def test_version(run):
    assert gpuvitals.__version__ in run("--version").stdout


@pytest.mark.parametrize(
    ("text", "seconds"), [("2", 2), (".5", 0.5), ("250ms", 0.25), ("1m30s", 90), ("1.5h", 5400)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_a_flag_wins_over_its_variable(serve):
    variables = {"GPUVITALS_COLLECT_INTERVAL": "7s", "GPUVITALS_LOG_FORMAT": "json"}
    exporter = serve("--collect.interval=250ms", env=variables)
    assert exporter.scrape().value("refresh_interval_seconds") == 0.25
    assert exporter.stop() == 0
    events = [json.loads(line) for line in exporter.log.splitlines()]
    assert {"listening", "stopped"} <= {event["msg"] for event in events}


def test_every_flag_is_in_the_manual():
    manual = (ROOT / "docs/reference/flags.md").read_text()
    flags = {flag for parameter in serve_command.params for flag in parameter.opts}
    flags -= {f"--collector.{name}" for name in COLLECTORS}
    assert flags
    assert {flag for flag in flags if f"`{flag}`" not in manual} == set()
