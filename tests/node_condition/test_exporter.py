"""The flag, on the real exporter."""

import math
from contextlib import closing
from pathlib import Path

import pytest

from gpuvitals.catalog import COLLECTORS
from gpuvitals.node_condition import judge
from gpuvitals.node_condition.source import NodeConditionSource
from gpuvitals.settings import Settings, SetupError
from gpuvitals.sources import sampler
from rig.scenes import Scene
from rig.waiting import wait_for


def source(pod, **changes):
    folders = {"pipeline_dir": Path(), "state_dir": Path(), "service_account_dir": pod.folder}
    return NodeConditionSource(Settings(**folders, **changes))


def reason(server):
    return server.conditions and server.conditions[0]["reason"]


def test_a_server_that_hangs_or_refuses_costs_no_reading(serve, standin, pod, server):
    server.answering.clear()
    driver = standin("h100x8", "gpus = 2")
    exporter = serve(*pod.flags, "--collect.interval=250ms", standin=driver)
    wait_for(lambda: server.requests)
    driver.append("gpu.1.remapped_failure = 1")
    exporter.scrape_until(lambda scrape: scrape.value("gpu_row_remap_failed", gpu=1))

    server.refusals["GET"] = 403
    server.answering.set()
    wait_for(lambda: "403 not now" in exporter.log)
    errors = exporter.next_scrape().value("node_condition_errors_total")
    scrape = exporter.scrape_until(lambda new: new.value("node_condition_errors_total") > errors)
    assert scrape.value("node_condition_up") == 0
    assert exporter.log.count("403 not now") == 1

    server.refusals.clear()
    exporter.scrape_until(lambda scrape: scrape.value("node_condition_up"))
    assert reason(server) == "GpuRowRemapFailed"
    assert exporter.stop() == 0
    assert [event["reason"] for event in server.events] == ["GpuRowRemapFailed"]
    assert reason(server) == "GpuRowRemapFailed"


def test_with_the_flag_off_nothing_is_loaded_or_served(serve, standin, pod, server):
    exporter = serve(pod.flags[1], standin=standin(), env={"PYTHONVERBOSE": "1"})
    assert "import 'gpuvitals.sources.sampler'" in exporter.log
    assert "gpuvitals.node_condition" not in exporter.log
    assert "node_condition" not in exporter.scrape().text
    assert server.requests == []


def test_a_frozen_sampler_and_a_failing_check_are_unknown(pod, server, monkeypatch, stack):
    monkeypatch.setattr(judge, "PATIENCE_SECONDS", 0)
    scene = Scene().play(12)
    frozen = sampler.Sampler([], 1)
    frozen.snapshot = scene.snapshot
    monkeypatch.setattr(sampler, "_OVERDUE_SECONDS", math.inf)
    stack.enter_context(closing(source(pod, interval=0.01))).start(frozen, [scene.source])
    wait_for(lambda: reason(server) == "NoCriticalFault")
    scene.source.diagnosis.hardware_report = lambda _: 1 / 0
    wait_for(lambda: reason(server) == "CouldNotCheck")
    monkeypatch.setattr(sampler, "_OVERDUE_SECONDS", 0)
    wait_for(lambda: reason(server) == "ReadingsStopped")
    assert server.conditions[0]["status"] == "Unknown"


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("NODE_NAME", "", "needs the variable NODE_NAME"),
        ("NODE_NAME", "$(NODE)", "not a valid name for a Node"),
        ("KUBERNETES_SERVICE_HOST", "", "needs the variable KUBERNETES_SERVICE_HOST"),
        ("KUBERNETES_SERVICE_HOST", "https://127.0.0.1", "not a valid address"),
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1:443", "no IPv6 address"),
        ("KUBERNETES_SERVICE_PORT", "https", "not a valid port"),
        ("KUBERNETES_SERVICE_PORT", "70000", "above 65535"),
    ],
)
def test_a_bad_variable_stops_the_start(pod, monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match=cause):
        source(pod)


@pytest.mark.parametrize("name", ["token", "ca.crt"])
def test_a_bad_file_stops_the_start(pod, name):
    for content in (b"", b"two\nlines", b"\xff\xfe\x00"):
        pod.mount(name, content)
        with pytest.raises(SetupError, match=f"{name} (does not hold|holds no)"):
            source(pod)
    (pod.folder / name).unlink()
    with pytest.raises(SetupError, match=f"cannot read .*{name}: No such file"):
        source(pod)


def test_it_needs_the_diagnosis(pod):
    with pytest.raises(SetupError, match="needs the diagnosis collector"):
        source(pod, collectors=frozenset(COLLECTORS) - {"diagnosis"})
