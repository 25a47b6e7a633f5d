"""Which waits outside every stage are work. All the programs sleep, so they run side by side."""

import contextlib

import pytest

from tests.run.rig import PYTHON, script, under_run

pytestmark = pytest.mark.xdist_group("run-untimed")

PROGRAMS = """
    import asyncio, concurrent.futures, itertools, queue, socket, sys, threading, time
    import gpuvitals

    def background(function):
        threading.Thread(target=function, daemon=True).start()

    def read_sample():
        time.sleep(0.08)

    def own(**options):
        pipe = gpuvitals.Pipeline(sys.argv[1])
        return pipe, pipe.stage("work", **options)

    def flat_out():
        for _ in itertools.count():
            read_sample()

    def own_pace():
        while True:
            time.sleep(0.08)

    def consumer():
        ours, theirs = socket.socketpair()
        def send():
            while not threading.Event().wait(0.1):
                theirs.send(b"x")
        background(send)
        _, stage = own()
        while ours.recv(1):
            with stage.time():
                pass

    def feeder(wrapped=True):
        pipe, stage = own(workers=1)
        items = queue.Queue()
        items = pipe.queue("items", items, consumer="work") if wrapped else items
        def work():
            while item := items.get():
                with stage.time():
                    time.sleep(0.005)
                item.end()
        background(work)
        while True:
            items.put(pipe.begin())
            time.sleep(0.1)

    def feeder_with_a_plain_queue():
        feeder(wrapped=False)

    def inside_an_item():
        pipe, stage = own()
        while True:
            item = pipe.begin()
            with stage.time():
                time.sleep(0.01)
            time.sleep(0.08)
            item.end()

    def stage_and_untimed_take_turns():
        _, stage = own()
        while True:
            with stage.time():
                time.sleep(0.2)
            read_sample()

    def awaited_in_no_stage():
        pipe, stage = own(workers=8)
        async def work():
            while True:
                item = pipe.begin()
                with stage.time():
                    await asyncio.sleep(0.005)
                await asyncio.sleep(0.1)
                item.end()
        async def main():
            await asyncio.gather(*(work() for _ in range(8)))
        asyncio.run(main())

    def awaited_without_items():
        _, stage = own(workers=1)
        async def save():
            await asyncio.sleep(0.08)
        async def main():
            while True:
                with stage.time():
                    await asyncio.sleep(0.01)
                await save()
        asyncio.run(main())

    def semaphore_before_a_pool():
        slots = threading.Semaphore(1)
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            while slots.acquire():
                pool.submit(read_sample).add_done_callback(lambda _: slots.release())

    def idle_threads():
        _, stage = own()
        for wait in (queue.Queue().get, queue.SimpleQueue().get, threading.Event().wait):
            background(wait)
        background(lambda: asyncio.run(asyncio.sleep(1e6)))
        background(own_pace)
        while True:
            with stage.time():
                time.sleep(0.01)
            time.sleep(0.1)

    globals()[sys.argv[1]]()
    """
ANSWERS = {
    "flat_out": ("bottleneck", "(untimed)", "read_sample", 1),
    "own_pace": ("unknown", None, "own_pace", None),
    "consumer": ("unknown", None, "consumer", None),
    "feeder": ("clear", None, None, 0),
    "feeder_with_a_plain_queue": ("clear", None, None, 0),
    "inside_an_item": ("bottleneck", "(untimed)", "inside_an_item", 0.89),
    "stage_and_untimed_take_turns": ("bottleneck", "work", "stage_and_untimed_take_turns", 0.29),
    "awaited_in_no_stage": ("unknown", None, "work", 0.95),
    "awaited_without_items": ("unknown", None, "save", None),
    "semaphore_before_a_pool": ("unknown", None, "semaphore_before_a_pool", None),
    "idle_threads": ("clear", None, None, 0),
}


@pytest.fixture(scope="module")
def running(node):
    path = script(node.folder, "waits.py", PROGRAMS)
    with contextlib.ExitStack() as stack:
        for name in ANSWERS:
            prefix = (
                under_run("--pipeline", name)
                if name in ("flat_out", "own_pace", "semaphore_before_a_pool")
                else []
            )
            stack.enter_context(node.start(*prefix, PYTHON, path, name))
        yield node


@pytest.mark.parametrize("name", ANSWERS)
def test_the_verdict_and_the_untimed_share(running, name):
    state, bottleneck, function, untimed = ANSWERS[name]

    def is_right(verdict):
        first = verdict["code"][0]["function"] if verdict["code"] else None
        return (
            verdict["window_seconds"] > 5
            and (verdict["state"], verdict["bottleneck"], first) == (state, bottleneck, function)
            and (untimed is None or verdict["untimed"] == pytest.approx(untimed, abs=0.1))
        )

    verdict = running.verdict_until(name, is_right, never=None if bottleneck else "bottleneck")
    assert (verdict["forecast"] is None) == (bottleneck != "work")


def test_one_series_has_the_code_and_doctor_shows_it(running):
    scrape = running.exporter.scrape_until(
        lambda s: s.value("pipeline_code_info", pipeline="flat_out")
    )
    (line,) = (
        line
        for line in scrape.text.splitlines()
        if 'pipeline="flat_out"' in line and "read_sample" in line
    )
    assert line.startswith("gpuvitals_pipeline_code_info{")
    assert str(running.folder) not in scrape.text
    assert scrape.value("pipeline_untimed_ratio", pipeline="flat_out") == 1
    doctor = running.doctor()
    assert "100%  read_sample (waits.py:9), in time.sleep" in doctor
    assert "Forecast: 4 workers: about" in doctor
