"""`gpuvitals webhook`"""

import json
import subprocess

import pytest

from rig.exporter import GPUVITALS, Exporter

pytestmark = pytest.mark.xdist_group("webhook")

ALERT = {
    "status": "firing",
    "startsAt": "2026-01-02T03:04:05Z",
    "endsAt": "2026-01-02T04:00:00Z",
    "labels": {"alertname": "GpuDown", "severity": "critical", "instance": "node-1", "gpu": "5"},
    "annotations": {"description": "GPU 5 is down.", "xids": "", "runbook_url": "http://a/b.md"},
}


@pytest.fixture(scope="module")
def webhook(tmp_path_factory):
    with Exporter(["webhook"], tmp_path_factory.mktemp("webhook")) as webhook:
        yield webhook
        assert webhook.stop() == 0
        assert "Traceback" not in webhook.log


def printed(webhook, *alerts):
    before = len(webhook.log)
    assert webhook.get("/", data=json.dumps({"alerts": alerts}).encode()).status == 200
    return webhook.log[before:]


def test_it_prints_what_fires_and_what_is_resolved(webhook):
    drill = ALERT | {"status": "resolved", "labels": ALERT["labels"] | {"simulated": "true"}}
    assert printed(webhook, ALERT, drill) == (
        "2026-01-02T03:04:05Z [CRITICAL] GpuDown instance=node-1 gpu=5\n"
        "  GPU 5 is down.\n"
        "  Runbook: http://a/b.md\n"
        "2026-01-02T04:00:00Z [RESOLVED, SIMULATED] GpuDown instance=node-1 gpu=5\n"
    )


def test_a_name_cannot_start_a_line_or_steer_the_terminal(webhook):
    odd = ALERT | {"labels": {"stage": "サムネ\n\x1b[2J\ud800"}, "annotations": {}}
    assert printed(webhook, odd).endswith(" stage=サムネ\\n\\x1b[2J\\ud800\n")


def test_a_fleet_wide_notification_fits(webhook):
    large = ALERT | {"annotations": {"summary": "x" * 1000}}
    assert printed(webhook, *[large] * 8000).count("GpuDown") == 8000


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff",
        b"[" * 100_000,
        b"[]",
        b'{"alerts": []}',
        b'{"alerts": [1]}',
        json.dumps({"alerts": [ALERT | {"labels": {"severity": 1}}]}).encode(),
    ],
    ids=lambda body: str(body[:15]),
)
def test_anything_else_is_refused(webhook, body):
    reply = webhook.get("/", data=body)
    assert (reply.status, reply.text[:15]) == (400, "The body is not")


def test_a_taken_port_gets_one_line(webhook):
    command = [*GPUVITALS, "webhook", "--web.listen-address", webhook.address]
    done = subprocess.run(command, text=True, capture_output=True)
    assert done.returncode == 1
    assert done.stderr == f"gpuvitals: cannot listen on {webhook.address}: address already in use\n"
