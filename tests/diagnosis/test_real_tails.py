"""Real programs with a planted tail, beside a real exporter. The scoreboard has many more."""

import subprocess

import pytest

from rig.exporter import GPUVITALS
from rig.waiting import wait_for
from tests.run.rig import PYTHON, Node, script, under_run, watched_node

pytestmark = pytest.mark.xdist_group("real-tails")

# The objectives are far above the usual times, so that a busy machine adds few slow items.
START = """
    import asyncio, gc, itertools, queue, sys, threading, time
    import gpuvitals

    pipe = gpuvitals.Pipeline(sys.argv[0].rpartition("/")[2][:-3], p99=0.15)
    parse, render = pipe.stage("parse"), pipe.stage("render", workers=1)

    def serve(rare, count=10_000):
        for number in range(1, count + 1):
            item = pipe.begin(f"trace-{number}")
            with parse.time():
                time.sleep(0.001)
            with render.time():
                time.sleep(0.002)
                if number % 8 == 0:
                    rare()
            item.end()
            time.sleep(0.05)

    def refill_cache():
        time.sleep(0.3)
    """
PROGRAMS = {
    "sleeps": "serve(refill_cache)",
    "collects": """
    def collect():
        end = time.monotonic() + 0.2
        while time.monotonic() < end:
            gc.collect()

    heap = [[] for _ in range(100_000)]
    serve(collect)
    """,
    "bursts": """
    inbox = pipe.queue("inbox", queue.Queue(), consumer="render")

    def work():
        while item := inbox.get():
            with render.time():
                time.sleep(0.02)
            item.end()

    threading.Thread(target=work, daemon=True).start()
    for number in itertools.count(1):
        for _ in range(20 if number % 20 == 0 else 1):
            inbox.put(pipe.begin())
        time.sleep(0.1)
    """,
    "blocks": """
    async def client():
        while True:
            item = pipe.begin()
            with render.time():
                await asyncio.sleep(0.03)
            item.end()

    async def main():
        clients = [asyncio.create_task(client()) for _ in range(3)]
        while True:
            await asyncio.sleep(0.7)
            refill_cache()

    asyncio.run(main())
    """,
}
PILLOW = """
    import itertools, time
    from PIL import Image

    small, large = Image.new("RGB", (200, 100)), Image.new("RGB", (3000, 2000))
    for number in itertools.count(1):
        (small if number % 8 else large).resize((32, 32), Image.LANCZOS)
        time.sleep(0.05)
    """


@pytest.fixture(scope="module")
def node():
    with watched_node() as node:
        yield node


def tail_of(node, name, is_complete):
    def found():
        verdicts = node.exporter.json("/api/v1/diagnosis")["pipelines"]
        tail = next((each["tail"] for each in verdicts if each["pipeline"] == name), None)
        assert tail
        assert is_complete(tail), tail
        return tail

    return wait_for(found, interval=0.3)


@pytest.mark.parametrize(
    ("name", "cause", "queue", "function"),
    [
        ("collects", "gc", None, None),
        ("bursts", "queue", "inbox", None),
        ("blocks", "wait", None, "refill_cache"),
    ],
)
def test_the_cause_is_found(node, name, cause, queue, function):
    with node.start(PYTHON, script(node.folder, f"{name}.py", START, PROGRAMS[name])):
        tail = tail_of(
            node, name, lambda t: t["cause"] != "unknown" and (t["code"] or not function)
        )
    assert (tail["cause"], tail["stage"], tail["queue"]) == (cause, "render", queue)
    assert [code["function"] for code in tail["code"][:1]] == [function] * bool(function)
    assert ("blocks the event loop" in tail["summary"]) == (name == "blocks")


def test_the_metrics_and_doctor_give_the_cause(node):
    with node.start(PYTHON, script(node.folder, "sleeps.py", START, PROGRAMS["sleeps"])):
        labels = {"pipeline": "sleeps", "cause": "wait"}
        node.exporter.scrape_until(
            lambda scrape: (
                scrape.value(
                    "pipeline_tail_info", **labels, stage="render", function="refill_cache"
                )
                and scrape.value("pipeline_tail_excess_seconds_total", **labels) >= 0.29
            )
        )
        command = [*GPUVITALS, "doctor", "--url", node.exporter.url]
        doctor = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert "in refill_cache (sleeps.py:" in doctor.stdout
    assert "The slowest traces: trace-" in doctor.stdout


def test_the_summary_gives_the_sentence(workdir):
    """With no exporter, which may remove the segment before the last slow items are read."""
    node = Node(workdir)
    program = script(node.folder, "brief.py", START, "serve(refill_cache, 48)")
    words = " ".join(node.run(*under_run("--summary"), PYTHON, program).stderr.split())
    assert " ms in refill_cache (brief.py:" in words


def test_under_run_the_pixels_of_images_are_known(node):
    with node.start(*under_run(), PYTHON, script(node.folder, "images.py", PILLOW)):
        tail = tail_of(node, "images.py", lambda tail: tail["cause"] == "input")
    assert "are 6-megapixel images; the usual one has 0.02" in tail["summary"]
    assert tail["stage"] == "resize"
