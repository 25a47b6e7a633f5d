"""What is sent to the API server, and when."""

import asyncio
import socket

import pytest

from gpuvitals.node_condition import api, publisher
from gpuvitals.node_condition.api import ApiError, ApiServer
from gpuvitals.node_condition.judge import Health
from gpuvitals.node_condition.publisher import MOST_WAITING_EVENTS, Publisher
from tests.node_condition.server import MAPPED_LOOPBACK

GOOD = Health("True", "NoCriticalFault", "Good.")
BAD = Health("False", "GpuDown", "GpuDown (GPU 1).", "3 s ago.")
LEFT = {"type": "GpuHealthy", "status": "False", "reason": "GpuDown", "lastTransitionTime": "then"}


@pytest.fixture
def publish(pod, server, stack):
    """`publish(*healths)` gives the methods of the requests that follow from them."""
    runner = stack.enter_context(asyncio.Runner())
    client = ApiServer(pod.folder)
    stack.callback(lambda: runner.run(client.aclose()))
    ours = Publisher(client, "gpu-1")

    def publish(*healths):
        server.requests.clear()
        for health in healths:
            ours.update(health)
        runner.run(ours.publish())
        return server.requests

    return publish


def test_only_a_change_or_a_heartbeat_is_written(publish, server, monkeypatch):
    assert publish() == ["GET", "PATCH"]
    assert server.conditions[0]["status"] == "Unknown"
    assert publish(BAD) == ["GET", "PATCH", "POST"]
    assert publish(BAD._replace(details="9 s ago.")) == ["GET"]
    monkeypatch.setattr(publisher, "HEARTBEAT_SECONDS", 0)
    assert publish(GOOD) == ["GET", "PATCH", "POST"]
    assert publish(GOOD) == ["GET", "PATCH"]


def test_a_restart_keeps_the_condition_and_its_time(publish, server):
    server.conditions = [LEFT | {"message": "GpuDown (GPU 1). Earlier."}]
    assert publish() == ["GET"]
    assert publish(BAD) == ["GET", "PATCH"]
    for tampered in ([], [LEFT | {"status": "True", "lastTransitionTime": "later"}]):
        server.conditions = tampered
        assert publish() == ["GET", "PATCH"]
        assert LEFT.items() <= server.conditions[0].items()
    publish(GOOD, BAD._replace(status="Unknown"))
    assert server.conditions[0]["lastTransitionTime"] != "then"


def test_events_that_are_refused_wait_and_do_not_hold_up_the_condition(publish, server):
    server.refusals["POST"] = 403
    for health in (GOOD, BAD) * MOST_WAITING_EVENTS:
        with pytest.raises(ApiError, match="events: 403 not now"):
            publish(health)
        assert server.conditions[0]["status"] == health.status
    server.refusals.clear()
    publish()
    types = [event["type"] for event in server.events]
    assert types == ["Normal", "Warning"] * (MOST_WAITING_EVENTS // 2)


@pytest.mark.parametrize("method", ["PATCH", "POST"])
def test_a_lost_answer_makes_one_event(publish, server, method):
    server.lost_answers.add(method)
    with pytest.raises(ApiError):
        publish(BAD)
    server.lost_answers.clear()
    publish()
    assert [event["reason"] for event in server.events] == ["GpuDown"]


def test_a_new_token_and_a_new_authority_are_picked_up(publish, server, pod):
    publish()
    server.token = "second"
    with pytest.raises(ApiError, match="401"):
        publish()
    server.change_authority()
    pod.mount("token", b"second")
    with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
        publish()
    pod.mount("ca.crt", server.authority)
    assert publish() == ["GET"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(publish, server, pod, encoding):
    for name, text in (("token", "first\n"), ("ca.crt", f"# Zürich\n{server.authority.decode()}")):
        pod.mount(name, text.replace("\n", "\r\n").encode(encoding))
    assert publish() == ["GET", "PATCH"]


def test_a_server_that_hangs_is_given_up(publish, server, monkeypatch):
    monkeypatch.setattr(api, "TIMEOUT_SECONDS", 0.1)
    server.answering.clear()
    with pytest.raises(ApiError, match="no answer in"):
        publish()


def test_an_ipv6_address(pod, server, monkeypatch, request):
    try:
        socket.socket(socket.AF_INET6).close()
    except OSError:
        pytest.skip("this kernel has no IPv6")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", MAPPED_LOOPBACK)
    assert request.getfixturevalue("publish")() == ["GET", "PATCH"]
