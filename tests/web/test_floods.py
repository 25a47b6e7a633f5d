"""Misbehaving clients must not cost a real Prometheus a scrape."""

import socket
import threading
from contextlib import ExitStack, suppress

import pytest

from gpuvitals.web.connections import MAX_CONNECTIONS
from rig.waiting import wait_for
from tests.web.credentials import TLS, basic, hashed

SCRAPES = 3


def wrong_password(connect, stack):
    header = basic("ada", "wrong")["Authorization"]
    for _ in range(40):
        request = f"GET /metrics HTTP/1.1\r\nHost: a\r\nAuthorization: {header}\r\n\r\n"
        stack.enter_context(connect(tls=True)).sendall(request.encode() * 20)


def slow_clients(connect, stack):
    for _ in range(MAX_CONNECTIONS + 50):
        stack.enter_context(connect(tls=False)).sendall(b"\x16")
    for _ in range(20):
        stack.enter_context(connect(tls=True)).sendall(b"GET /metrics HTTP/1.1\r\nHo")


def oversized_requests(connect, stack):
    body = b"POST /metrics HTTP/1.1\r\nHost: a\r\nContent-Length: 9999999999\r\n\r\n"
    for start in (b"GET /", b"GET /metrics HTTP/1.1\r\nCookie: ", body):
        with connect(tls=True) as connection, suppress(OSError):
            connection.sendall(start + b"a" * 2**22)


@pytest.mark.parametrize("flood", [wrong_password, slow_clients, oversized_requests])
def test_scrapes_go_on(serve, site, prometheus, stack, flood):
    # A usual cost for a hash, so that the wrong passwords are minutes of work.
    site.write(tls_server_config=TLS, basic_auth_users={"ada": hashed("secret", rounds=10)})
    exporter, context = serve(*site.flags), site.context()
    job = {
        "scheme": "https",
        "tls_config": {"ca_file": str(site.folder / "ca.pem")},
        "basic_auth": {"username": "ada", "password": "secret"},
    }
    server = prometheus([exporter], job=job, interval="2s")
    server.query_until("up == 1")
    host, _, port = exporter.address.partition(":")

    def connect(tls):
        connection = socket.create_connection((host, int(port)), timeout=30)
        return context.wrap_socket(connection, server_hostname=host) if tls else connection

    rounds, done = [], threading.Event()

    def keep_flooding():
        while not done.is_set():
            with ExitStack() as connections:
                flood(connect, connections)
                rounds.append(True)
                done.wait(0.1 if flood is oversized_requests else None)

    flooder = threading.Thread(target=keep_flooding)
    flooder.start()
    stack.callback(flooder.join)
    stack.callback(done.set)
    wait_for(lambda: rounds)
    before = server.value("count_over_time(up[1h])")
    server.query_until(f"count_over_time(up[1h]) >= {before + SCRAPES}")
    assert flooder.is_alive()
    [history] = server.api("query", query="up[1h]")["result"]
    assert {up for _, up in history["values"][int(before) :]} == {"1"}
    # A scraper that connects only now gets in as well.
    assert exporter.get("/metrics", basic("ada", "secret"), context=context).status == 200
    assert "Traceback" not in exporter.log
