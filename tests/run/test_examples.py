"""Each program in examples/, against the exporter."""

import io
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from rig import tools
from rig.processes import Process, fetch, free_port
from rig.waiting import wait_for
from tests.run.rig import EXAMPLES, PYTHON, Node, under_run

pytestmark = pytest.mark.xdist_group("run-examples")


@pytest.mark.heavy
@pytest.mark.alone
@pytest.mark.parametrize(
    ("size", "width", "bottleneck"), [((3000, 2000), 4, "dataloader"), ((300, 200), 128, "step")]
)
def test_training_is_diagnosed(node, tmp_path, photographs, size, width, bottleneck):
    for name in ("astronaut", "coffee"):
        Image.open(photographs / f"{name}.png").resize(size).save(tmp_path / f"{name}.jpg")
    flags = ["--workers=1", f"--width={width}", "--steps=100000"]

    def verdict():
        verdicts = node.exporter.json("/api/v1/diagnosis")["pipelines"]
        return next((v for v in verdicts if v["variant"] == bottleneck and v["bottleneck"]), None)

    def steps(scrape):
        return scrape.value("stage_items_total", variant=bottleneck, stage="step") or 0

    command = [*under_run(f"--variant={bottleneck}"), PYTHON, EXAMPLES / "train.py", tmp_path]
    # With one thread the model leaves a core to the worker, even on a small machine.
    with node.start(*command, *flags, env={"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": 1}):
        scrape = node.exporter.scrape_until(lambda scrape: steps(scrape) >= 20, timeout=240)
        found = wait_for(verdict)
    assert (found["pipeline"], found["bottleneck"]) == ("train.py", bottleneck), found
    items = scrape.by("stage", "stage_items_total", variant=bottleneck)
    assert min(items["decode"], items["resize"]) >= 80


@pytest.mark.alone
def test_the_shops_slow_p99_is_traced_to_its_line(workdir):
    """This is the answer that the README shows."""
    shop = EXAMPLES / "shop.py"
    line = 1 + shop.read_text().partition("json.loads(")[0].count("\n")
    words = " ".join(Node(workdir).run(*under_run("--summary"), PYTHON, shop).stderr.split())
    assert words.startswith("shop.py: Slow items")
    assert f"while the event loop computes in current_prices (shop.py:{line})." in words
    assert f"% current_prices (shop.py:{line}), in json.loads" in words


def test_thumbnail_service(node, photographs):
    port = free_port()
    url = f"http://127.0.0.1:{port}/thumbnail"
    uploads = [path.read_bytes() for path in photographs.iterdir()] + [b"not an image"]
    with node.start(PYTHON, EXAMPLES / "thumbnail_service.py", f"--port={port}") as service:
        wait_for(lambda: fetch(url).status == 405)
        with ThreadPoolExecutor(len(uploads)) as clients:
            *replies, refusal = clients.map(lambda upload: fetch(url, data=upload), uploads)
        scrape = node.settled()
        assert service.stop() == 0
    assert refusal.status == 415
    assert {max(Image.open(io.BytesIO(reply.body)).size) for reply in replies} == {256}

    def by(label, name):
        return scrape.by(label, name, pipeline="thumbnails")

    assert by("stage", "stage_items_total") == {"decode": 8, "resize": 7, "compress": 7}
    assert by("stage", "stage_errors_total")["decode"] == 1
    assert by("variant", "pipeline_items_total") == {"default": 8}
    assert by("objective", "pipeline_objective_seconds") == {"p95": 0.25, "p99": 0.5}
    assert by("queue", "queue_capacity") == {"uploads": 16}


@pytest.mark.heavy
def test_celery_on_redis(node, tmp_path, stack, photographs):
    port = free_port()
    flags = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", tmp_path]
    redis = stack.enter_context(Process([tools.redis_server(), *flags], tmp_path / "redis.log"))
    redis.wait_for_log("Ready to accept")
    env = {"REDIS_URL": f"redis://127.0.0.1:{port}"}
    celery = [PYTHON, "-m", "celery", "--workdir", EXAMPLES, "--app", "celery_thumbnails"]
    worker = [*celery, "worker", "--concurrency=2", "--without-mingle", "--hostname=w@test"]
    stack.enter_context(node.start(*under_run("--pipeline=pillow-in-celery"), *worker, env=env))

    def shows(name, value):
        return node.exporter.scrape_until(
            lambda scrape: scrape.value(name, pipeline="celery-thumbnails") == value
        )

    def order(action):
        node.run(*celery, "control", "--timeout=30", "-d", "w@test", action, "celery", env=env)

    shows("queue_depth", 0)
    order("cancel_consumer")
    node.run(PYTHON, EXAMPLES / "celery_thumbnails.py", photographs, tmp_path / "out", env=env)
    sent = time.monotonic()
    shows("queue_depth", 7)
    waited = time.monotonic() - sent
    order("add_consumer")
    shows("queue_depth", 0)
    scrape = shows("pipeline_items_total", 7)

    assert len(list((tmp_path / "out").iterdir())) == 7
    latency = scrape.value("pipeline_duration_seconds_sum", pipeline="celery-thumbnails")
    work = scrape.value("stage_duration_seconds_sum", pipeline="celery-thumbnails")
    assert latency > work + 7 * waited  # The time in the broker counts.
    assert node.items("pillow-in-celery") == {"decode": 7, "resize": 7, "compress": 7}
