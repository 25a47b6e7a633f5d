"""The routes of the real exporter, on the stand-in."""

import gzip
import subprocess

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families as openmetrics
from prometheus_client.parser import text_string_to_metric_families as plain

from gpuvitals.catalog import METRICS
from rig import tools
from rig.exporter import Scrape, start_serve
from rig.processes import fetch
from rig.standin import StandIn
from rig.waiting import wait_for

pytestmark = pytest.mark.xdist_group("routes")
OPENMETRICS = {"Accept": "application/openmetrics-text;version=1.0.0"}


@pytest.fixture(scope="module")
def exporter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    with start_serve(folder, "--no-collector.nvlink", standin=StandIn(folder)) as exporter:
        exporter.scrape_until(lambda scrape: len(scrape.samples("gpu_power_watts")) == 8)
        yield exporter


def test_promtool_accepts_the_scrape(exporter):
    command = [tools.promtool(), "check", "metrics"]
    done = subprocess.run(command, input=exporter.get("/metrics").body, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_every_format_serves_the_same_snapshot(exporter):
    def read(parser, headers):
        reply = exporter.get("/metrics", headers)
        assert reply.headers["Content-Encoding"] == headers.get("Accept-Encoding")
        return gzip.decompress(reply.body) if "Accept-Encoding" in headers else reply.body, parser

    def one_snapshot_four_ways():
        bodies = [
            read(parser, accept | encoding)
            for parser, accept in ((plain, {}), (openmetrics, OPENMETRICS))
            for encoding in ({}, {"Accept-Encoding": "gzip"})
        ]
        times = {Scrape(b.decode()).value("last_refresh_timestamp_seconds") for b, _ in bodies}
        return len(times) == 1 and bodies

    first, *others = (
        [sample[:3] for family in parser(body.decode()) for sample in family.samples]
        for body, parser in wait_for(one_snapshot_four_ways)
    )
    assert len(first) > 500
    assert others == [first] * 3


def test_a_scrape_may_choose_its_collectors(exporter):
    def collectors(query):
        names = Scrape(exporter.get(f"/metrics{query}").text).names
        return {METRICS[name].collector for name in names}

    assert collectors("?collect[]=power&collect[]=ecc") == {None, "power", "ecc"}
    assert collectors("") - collectors("?exclude[]=power") == {"power"}
    assert "nvlink" not in collectors("")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("collect[]=fans", "Unknown collector: 'fans'"),
        ("collect[]=nvlink", "Disabled collector: 'nvlink'"),
        ("collect[]=ecc&exclude[]=power", "cannot be combined"),
    ],
)
def test_a_bad_choice_of_collectors(exporter, query, cause):
    reply = exporter.get(f"/metrics?{query}")
    assert reply.status == 400
    assert cause in reply.text


def test_gpus_as_json(exporter):
    answer = exporter.json("/api/v1/gpus")
    assert answer["nvml"] == {"up": True, "error": None, "released": False}
    assert [each["gpu"] for each in answer["gpus"]] == list("01234567")
    third = answer["gpus"][3]
    assert (third["name"], third["up"], third["simulated"]) == (
        "NVIDIA H100 80GB HBM3",
        True,
        False,
    )
    assert third["readings"]["temperature_celsius"] == 59
    assert {"clock": "sm", "value": 1980e6} in third["readings"]["clock_hertz"]
    memory = {process["pid"]: process["memory_bytes"] for process in third["processes"]}
    assert memory == {4100031: 15690 * 2**20, 4100032: 2566 * 2**20}


@pytest.mark.parametrize("path", ["/", "/metrics", "/api/v1/gpus", "/api/v1/diagnosis", "/-/ready"])
def test_routes_are_read_only(exporter, path):
    assert exporter.get(path).status == 200
    assert exporter.get(path, data=b"", method="POST").status == 405


def test_only_runbooks_are_served_as_runbooks(exporter):
    assert exporter.get("/runbooks/GpuDown.md").status == 200
    assert exporter.get("/runbooks/..%2Fmetrics").status == 404


def test_several_addresses_and_another_path(serve):
    addresses = ["--web.listen-address=127.0.0.1:0"] * 2
    exporter = serve(*addresses, "--web.telemetry-path=/gpu", "--collector.disable-defaults")
    urls = exporter.wait_for_log(r"(?s)url=(\S+).*url=(\S+)").groups()
    assert len(set(urls)) == 2
    assert [fetch(f"{url}/gpu").status for url in urls] == [200, 200]
    assert exporter.get("/metrics").status == 404
