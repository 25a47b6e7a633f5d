"""`make stack`, with the real Prometheus and Alertmanager."""

import json
import os
import re
import signal
import socket
import sys
from pathlib import Path

import click
import pytest

from deploy import stack as launcher
from rig.demo import confined, leftovers
from rig.processes import Process, fetch
from rig.repository import ROOT
from rig.waiting import wait_for
from tests.deploy.programs import run

STACK = [sys.executable, "-m", "deploy.stack", "--free-ports"]


def install_false_grafana(home):
    """Its answer to /api/health is its own environment. Returns a PATH that has it."""
    for folder in ("api", "bin", "conf"):
        (home / folder).mkdir(parents=True)
    (home / "conf/defaults.ini").touch()
    (home / "bin/grafana").write_text(
        f'#!/bin/sh\ncd "{home}" && env > api/health && exec "{sys.executable}" -m http.server'
        ' --bind "$GF_SERVER_HTTP_ADDR" "$GF_SERVER_HTTP_PORT"'
    )
    (home / "bin/grafana").chmod(0o755)
    return f"{home / 'bin'}:{os.environ['PATH']}"


def test_the_parts_find_each_other_and_ctrl_c_leaves_nothing(tmp_path):
    env = confined(tmp_path) | {"PATH": install_false_grafana(tmp_path / "grafana")}
    command = ["nohup", *STACK]
    with Process(command, tmp_path / "log", env, cwd=ROOT, start_new_session=True) as stack:
        stack.wait_for_log("Ctrl-C stops everything", 120)
        os.killpg(stack.pid, signal.SIGHUP)  # A logout, which it must outlive.
        urls = dict(re.findall(r"(\w+) +(http://127\.0\.0\.1:\d+)/", stack.log))

        def ask(path):
            return json.loads(fetch(f"{urls['prometheus']}/api/v1/{path}").body)["data"]

        (target,) = wait_for(lambda: ask("targets")["activeTargets"])
        assert target["scrapeUrl"] == f"{urls['exporter']}/metrics"
        assert target["labels"] == {"job": "gpuvitals", "instance": "local"}
        (receiver,) = wait_for(lambda: ask("alertmanagers")["activeAlertmanagers"])
        assert receiver["url"].startswith(urls["alertmanager"])
        loaded = {Path(group["file"]).name for group in ask("rules")["groups"]}
        assert loaded == {path.name for path in ROOT.glob("alerts/*.rules.yml")}
        variables = fetch(f"{urls['grafana']}/api/health").text.splitlines()
        assert f"PROMETHEUS_URL={urls['prometheus']}" in variables

        # An alert that began long ago is sent at once, where a rule's would take minutes.
        alert = {
            "labels": {"alertname": "Drill", "severity": "critical"},
            "startsAt": "2020-01-01T00:00:00Z",
        }
        headers = {"Content-Type": "application/json"}
        fetch(f"{urls['alertmanager']}/api/v2/alerts", headers, json.dumps([alert]).encode())
        stack.wait_for_log("Drill")

        os.killpg(stack.pid, signal.SIGINT)
        assert stack.popen.wait(60) == 0
    assert "Traceback" not in stack.log
    wait_for(lambda: not leftovers(tmp_path))


def test_a_part_that_fails_stops_the_rest_and_says_why(tmp_path):
    done = run(
        *STACK, "--scenario=nonsense", cwd=ROOT, env=os.environ | confined(tmp_path), check=False
    )
    assert done.returncode == 1
    assert re.fullmatch(r"Error: exporter has stopped: .*nonsense.*\n", done.stderr)
    wait_for(lambda: not leftovers(tmp_path))


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(click.ClickException, match=f"port {port}, for prometheus, is taken"):
            launcher._require_free("prometheus", port)
