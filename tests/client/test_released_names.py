"""Programs written for release 0.1.0 keep working, and so do the pickles that they have stored.

The files in samples/ were written by that release's own code. Do not make them again with a later
one. They hold these objects:

    pipeline = Pipeline("photos", variant="canary", p95=0.5, p99=2)
    stage = pipeline.stage("resize", workers=3, p99=0.25, gpu="GPU-a")
    item = pipeline.resume("gv1:otherhost:1.0:1700000000.0:abc123")
    queue = pipeline.queue("decoded", inner, producer="decode", consumer="resize")

`inner` is an `asyncio.Queue(4)` with the item "first" in it.
"""

import importlib
from pathlib import Path

import pytest

import gpuvitals

SAMPLES = Path(__file__).with_name("samples")
CLIENT_MODULES = {
    "AllocatorReader": "client.allocator",
    "Gpu": "client.readings",
    "Gpus": "client.readings",
    "Item": "client.items",
    "Pipeline": "client.pipeline",
    "PoolReading": "client.allocator",
    "PrometheusCollector": "bridge",
    "Stage": "client.stage",
    "gpus": "client.readings",
    "instrument": "client.integrations",
    "watch_allocator": "client.allocator",
}
OTHER_NAMES = {
    "catalog": {"COLLECTORS", "METRICS", "TOPICS", "Metric"},
    "diagnosis": {"Latency", "Recording", "Verdict"},
}
PIPELINE = {"pipeline": "photos", "variant": "canary"}


@pytest.mark.parametrize(("name", "module"), CLIENT_MODULES.items())
def test_a_client_name_is_in_the_package_and_in_its_released_module(name, module):
    released = getattr(importlib.import_module(f"gpuvitals.{module}"), name)
    assert name in gpuvitals.__all__
    assert getattr(gpuvitals, name) is released


@pytest.mark.parametrize("package", OTHER_NAMES)
def test_the_other_packages_export_their_released_names(package):
    module = importlib.import_module(f"gpuvitals.{package}")
    assert OTHER_NAMES[package] <= set(module.__all__)
    assert all(hasattr(module, name) for name in OTHER_NAMES[package])


@pytest.fixture
def unpickled(app):
    """`unpickled(name)` starts a program that has loaded that sample into the variable `name`."""

    def start(name):
        path = SAMPLES / f"{name}-0.1.0.pickle"
        return app(f"import pickle\n{name} = pickle.loads({path.read_bytes()!r})")

    return start


def test_a_released_pipeline_keeps_its_objectives_and_counts_items(node, unpickled):
    program = unpickled("pipeline")
    assert program.get("type(pipeline) is gpuvitals.Pipeline")
    program.run("pipeline.begin().end()")
    view = node.read()
    assert view.value("pipeline_items_total", **PIPELINE) == 1
    assert view.by("objective", "pipeline_objective_seconds") == {"p95": 0.5, "p99": 2}


def test_a_released_stage_keeps_its_options_and_times_items(node, unpickled):
    program = unpickled("stage")
    assert program.get("type(stage) is gpuvitals.Stage and stage.name") == "resize"
    program.run("stage.observe(1.0)\nwith stage.time(): pass")
    view = node.read()
    assert view.value("stage_items_total", stage="resize", **PIPELINE) == 2
    assert view.by("objective", "stage_objective_seconds") == {"p99": 0.25}
    assert view.value("stage_workers") == 3
    assert view.value("stage_gpu_info", uuid="GPU-a") == 1


def test_a_released_item_ends_in_its_pipeline(node, unpickled):
    program = unpickled("item")
    assert program.get("type(item) is gpuvitals.Item and item.trace_id") == "abc123"
    program.run("item.end()")
    view = node.read()
    assert view.value("pipeline_items_total", **PIPELINE) == 1
    assert view.value("pipeline_over_objective_total", objective="p99") == 1


def test_a_released_queue_keeps_its_items_and_reports_its_depth(node, unpickled):
    program = unpickled("queue")
    program.run("queue.put_nowait('second'); queue.put_nowait('third')")
    assert program.get("queue.get_nowait()") == "first"
    view = node.read()
    assert view.value("queue_depth", queue="decoded", **PIPELINE) == 2
    assert view.value("queue_capacity") == 4
    assert view.value("queue_info", producer="decode", consumer="resize") == 1
