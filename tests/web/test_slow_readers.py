"""Clients that do not read their answers cost neither much memory nor anybody's scrape."""

import http.client
import itertools
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path

import pytest

from gpuvitals.catalog import COLLECTORS
from gpuvitals.exposition.formats import Format
from gpuvitals.web.connections import MAX_CONNECTIONS
from rig.processes import Process
from rig.waiting import wait_for
from tests.web.credentials import LEAN, TLS

STAGES = 700
BODY_BYTES = 12_000_000
OTHERS = sorted(set(COLLECTORS) - {"pipelines"})
VIEWS = [
    "/metrics?" + "&".join(f"exclude[]={name}" for name in names)
    for names in itertools.combinations(OTHERS, 3)
]


def with_constants(**modules):
    """The real program, with other values for some of its limits."""
    lines = [
        f"import gpuvitals.web.{module} as module; vars(module).update({constants})"
        for module, constants in modules.items()
    ]
    return sys.executable, "-c", "\n".join([*lines, "from gpuvitals.cli import main; main()"])


class Node:
    """An exporter whose 12 MB of metrics change at every refresh, and its clients."""

    def __init__(self, exporter, context, stack):
        self.exporter, self.context, self.stack = exporter, context, stack
        self.host, _, self.port = exporter.address.partition(":")
        command = [sys.executable, Path(__file__).with_name("many_stages.py"), STAGES]
        log = exporter.log_path.with_name("many_stages.log")
        stack.enter_context(Process(command, log, {"GPUVITALS_DIR": exporter.pipeline_dir}))
        wait_for(lambda: len(self.get("/metrics").body) > BODY_BYTES)

    def get(self, path):
        return self.exporter.get(path, context=self.context)

    def ask(self, path="/metrics", accept="text/plain", times=1):
        connection = socket.socket()
        # Fixed, or the kernel may take a whole answer in on the client's behalf.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        connection.settimeout(60)
        connection.connect((self.host, int(self.port)))
        if self.context:
            connection = self.context.wrap_socket(connection, server_hostname=self.host)
        request = f"GET {path} HTTP/1.1\r\nHost: a\r\nAccept: {accept}\r\n\r\n"
        self.stack.enter_context(connection).sendall(request.encode() * times)
        return connection

    def wait_for_refresh(self):
        def refreshed():
            return re.search(r'"timestamp": ([\d.]+)', self.get("/api/v1/gpus").text)[1]

        last = refreshed()
        wait_for(lambda: refreshed() != last)

    def mebibytes(self, field):
        status = Path(f"/proc/{self.exporter.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


@pytest.fixture
def start(serve, site, stack):
    def start_node(tls=False, sections=None, guarded=True, **options):
        site.write(**({"tls_server_config": TLS} if tls else {}), **sections or {})
        exporter = serve(*(site.flags if guarded else [LEAN]), "--collector.pipelines", **options)
        return Node(exporter, site.context() if tls else None, stack)

    return start_node


def response_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    assert response.status == 200
    return response


def was_dropped(connection):
    """A client that reads nothing learns of it only when it writes."""
    try:
        connection.send(b"\r\n")
    except OSError:
        return True
    return False


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_a_hundred_clients_that_do_not_read(start, tls):
    """They come over several refreshes, each for its own view, with requests pipelined."""
    # On a busy machine the flood takes long, and the slow scraper reads all through it.
    patient = with_constants(
        sending={"WRITE_DEADLINE_SECONDS": 300}, connections={"STALL_SECONDS": 300}
    )
    node = start(tls, program=patient)
    for each in Format:  # the exporter keeps a rendering of each format that anybody has asked for
        response_on(node.ask(accept=each.value)).read()
    formats = itertools.cycle(each.value for each in Format)
    before = node.mebibytes("VmRSS")
    slow, received = response_on(node.ask(accept=Format.OPENMETRICS.value)), []
    for views in zip(*[iter(VIEWS[:100])] * 20, strict=True):
        # It reads first, because a scraper that has read nothing yet looks like one of the flood.
        received.append(slow.read(2**20))
        for view in views:
            node.ask(view, next(formats), times=3)
        node.wait_for_refresh()
    assert len(node.get("/metrics").body) > BODY_BYTES
    body = b"".join([*received, slow.read()])
    assert body.endswith(b"# EOF\n")
    assert body.count(b"\ngpuvitals_stage_duration_seconds_count{") == STAGES
    assert node.mebibytes("VmHWM") - before < 64
    assert "Traceback" not in node.exporter.log


@pytest.mark.parametrize("guarded", [False, True], ids=["no-web-config", "web-config"])
def test_a_trickle_gives_way_and_a_slow_scraper_does_not(start, guarded):
    """Each body is larger than the least room that is kept for answers."""
    node = start(guarded=guarded, program=with_constants(sending={"_LEAST_ROOM": 2**20}))
    slow = response_on(node.ask())
    slow.read(2**22)
    node.wait_for_refresh()
    trickle = response_on(node.ask())
    node.wait_for_refresh()
    with ThreadPoolExecutor() as pool:
        scrape = pool.submit(node.get, "/metrics")
        while not wait([scrape], timeout=0.1).done:
            with suppress(ConnectionError):
                trickle.read(4096)
    assert len(scrape.result().body) > BODY_BYTES
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        trickle.read()
    assert len(slow.read()) > BODY_BYTES - 2**22


def test_a_slow_scraper_outlasts_more_connections_than_are_kept(start):
    node = start()
    slow = response_on(node.ask())
    for _ in range(6):
        for _ in range(MAX_CONNECTIONS // 4):
            response_on(node.ask("/-/healthy")).close()
        slow.read(2**20)
    assert len(slow.read()) > BODY_BYTES - 6 * 2**20


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_an_answer_has_a_deadline(start, tls):
    node = start(tls, program=with_constants(sending={"WRITE_DEADLINE_SECONDS": 1}))
    trickle = response_on(node.ask())

    def ended():
        with suppress(ConnectionError):
            return not trickle.read(2**15)
        return True

    wait_for(ended)
    assert trickle.length > 0
    assert "Traceback" not in node.exporter.log


def test_a_client_that_stalls_on_small_answers_is_dropped(serve, site):
    exporter = serve(*site.write().flags, program=with_constants(connections={"STALL_SECONDS": 1}))
    host, _, port = exporter.address.partition(":")
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        connection.connect((host, int(port)))
        connection.sendall(b"GET /static/page.css HTTP/1.1\r\nHost: a\r\n\r\n" * 100)
        wait_for(lambda: was_dropped(connection))
    assert "Traceback" not in exporter.log


def test_json_arrives_whole_when_it_is_sent_in_pieces(serve, standin, stack):
    exporter = serve(standin=standin("h100x8"))
    host, _, port = exporter.address.partition(":")
    for _ in range(20):  # with many connections open, the writes are small
        stack.enter_context(socket.create_connection((host, int(port))))
    wait_for(lambda: len(exporter.get("/api/v1/gpus").body) > 2**16)
    assert len(exporter.json("/api/v1/gpus")["gpus"]) == 8


def test_a_connection_serves_large_answers_one_after_another(start):
    node = start(sections={"http_server_config": {"headers": {"X-Frame-Options": "deny"}}})
    with closing(http.client.HTTPConnection(node.exporter.address)) as connection:
        for method in ("HEAD", "GET", "GET"):
            connection.request(method, "/metrics")
            with connection.getresponse() as response:
                assert int(response.headers["Content-Length"]) > BODY_BYTES
                assert response.headers["X-Frame-Options"] == "deny"
                assert not response.will_close
                assert response.read().startswith(b"# HELP") == (method == "GET")
