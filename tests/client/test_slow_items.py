"""Which items a real program keeps, and what it records of them."""

import pytest

from gpuvitals.catalog import COLLECTORS
from gpuvitals.segment import item_ring
from gpuvitals.snapshot import ITEMS, Timings
from tests.client.rig import Node

# Every item is over this objective, so each is kept.
START = """
import asyncio, concurrent.futures, copy, gc, multiprocessing, pickle, signal
pipe = gpuvitals.Pipeline("p", p99=1e-6)
first, second = pipe.stage("first"), pipe.stage("second")

def work(stage, seconds=0.01, **options):
    with stage.time(**options):
        time.sleep(seconds)

def consume(inbox, count=1):
    for _ in range(count):
        item = inbox.get()[0]
        work(second)
        item.end()

def work_on(item):
    work(second, item=item)
    from gpuvitals.client.slow_items import keeper
    keeper._keeper.finish()
"""


def kept(node, program, name=ITEMS):
    program.finish()
    (items,) = node.read().snapshot.items.values()
    return items.timings[name].slow


def names(timing):
    return [step.name for step in timing.steps if step.name]


def paths(node, program):
    return {timing.trace_id: names(timing) for timing in kept(node, program)}


def step(timing, name):
    return next(each for each in timing.steps if each.name == name)


def test_a_stage_is_tied_to_its_threads_item_until_that_ends(node, app):
    program = app(START)
    program.run("""
        item = pipe.begin("a")
        work(first, size=7)
        background(work, second).join()
        item.end()
        work(second)
        item = pipe.begin("b")
        with second.time():
            item.end()
    """)
    a, b = sorted(kept(node, program), key=lambda timing: timing.trace_id)
    assert (names(a), names(b)) == (["first"], ["second"])
    assert step(a, "first").size == 7
    assert 0.01 <= step(a, "first").seconds <= a.seconds - 0.01


def test_the_steps_of_nested_and_repeated_stages_add_up_to_the_item(node, app):
    program = app(START)
    program.run("""
        item = pipe.begin()
        with first.time():
            spin(0.02)
            work(second, size=1)
            work(second, size=2)
        item.end()
    """)
    (timing,) = kept(node, program)
    outer, inner = step(timing, "first"), step(timing, "second")
    assert sum(each.own for each in timing.steps) == pytest.approx(timing.seconds, rel=1e-4)
    assert outer.own == pytest.approx(outer.seconds - inner.seconds, rel=1e-4)
    assert outer.parts.cpu == pytest.approx(0.02, abs=0.004)
    assert (inner.size, inner.parts.cpu < 0.004) == (3, True)


@pytest.mark.parametrize(
    "message", ["item", "(1, item)", "{'job': [item]}", "Job(item)", "None", "name"]
)
def test_an_item_is_followed_through_a_queue_whatever_the_message(node, app, message):
    program = app(START + "class Job:\n    def __init__(self, item): self.item = item\n")
    program.run(f"""
        inbox, items = pipe.queue("inbox", queue.Queue()), {{}}
        for name in "ab":
            item = items[name] = pipe.begin(name)
            work(first, size=ord(name))
            inbox.put({message})
        def take():
            for name in "ab":
                inbox.get()
                work(second, size=ord(name))
                items[name].end()
        background(take).join()
    """)
    timings = kept(node, program)
    assert [names(timing) for timing in timings] == [["first", "inbox", "second"]] * 2
    for timing in timings:
        assert {step(timing, name).size for name in ("first", "second")} == {ord(timing.trace_id)}
    assert {t.trace_id: step(t, "inbox").size for t in timings} == {"a": 0, "b": 1}


def test_an_item_that_a_full_queue_refused_is_not_taken_for_the_next(node, app):
    program = app(START)
    program.run("""
        inbox = pipe.queue("inbox", queue.Queue(1))
        inbox.put(None)
        refused = pipe.begin("refused")
        try:
            inbox.put_nowait(None)
        except queue.Full:
            inbox._gpuvitals_inner.get()
        item = pipe.begin("taken")
        inbox.put(None)
        background(lambda: (inbox.get(), work(second))).join()
        refused.end(), item.end()
    """)
    assert paths(node, program) == {"refused": [], "taken": ["inbox", "second"]}


def test_a_search_for_items_runs_none_of_the_messages_code_and_skips_large_ones(app):
    program = app(START)
    program.run("""
        import collections
        from gpuvitals.client.slow_items.queued import _items_in
        class Odd(type):
            __eq__ = __hash__ = None
        class Message(list, metaclass=Odd):
            __len__ = __iter__ = None
        item = pipe.begin()
        large = collections.defaultdict(list, dict.fromkeys(range(1000), item))
    """)
    assert program.get("[len(_items_in(each)) for each in (Message([item]), large)]") == [1, 0]


def test_tasks_have_their_own_items_and_a_batch_shares_its_stage(node, app):
    program = app(START)
    program.run("""
        async def request(name, inbox):
            item = pipe.begin(name)
            with first.time():
                await asyncio.sleep(0.01)
            await inbox.put(item)
        async def main():
            inbox = pipe.queue("inbox", asyncio.Queue())
            await asyncio.gather(*(request(name, inbox) for name in "abc"))
            for size in (2, 1):
                batch = [await asyncio.wait_for(inbox.get(), 60) for _ in range(size)]
                with second.time(size=size):
                    await asyncio.sleep(0.01)
                for item in batch:
                    item.end()
        asyncio.run(main())
    """)
    timings = kept(node, program)
    assert [names(timing) for timing in timings] == [["first", "inbox", "second"]] * 3
    assert {t.trace_id: step(t, "second").size for t in timings} == {"a": 2, "b": 2, "c": 1}


def test_an_item_takes_its_past_to_another_process(node, app):
    program = app(START)
    program.run("""
        context = multiprocessing.get_context("spawn")
        inbox = pipe.queue("inbox", context.Queue())
        item = pipe.begin("a")
        work(first)
        inbox.put((item, "payload"))
        worker = context.Process(target=consume, args=(inbox,))
        worker.start(), worker.join()
    """)
    assert paths(node, program) == {"a": ["first", "inbox", "second"]}


def test_a_pass_in_a_pools_process_has_the_id_of_its_item(node, app):
    program = app(START)
    program.run("""
        item = pipe.begin("a")
        with concurrent.futures.ProcessPoolExecutor(1) as pool:
            pool.submit(work_on, item).result()
        item.end()
    """)
    (timing,) = kept(node, program)
    (items,) = node.read().snapshot.items.values()
    (its_pass,) = items.timings["second"].slow
    assert (its_pass.item, its_pass.trace_id) == (timing.item, "a")
    assert its_pass.pid != timing.pid


def test_a_pickle_loads_in_a_release_that_keeps_no_visits_and_a_copy_still_ends(node, app):
    program = app(START)
    program.run("""
        item = pipe.begin()
        work(first)
        data = pickle.dumps(item)
        del gpuvitals.Item._with_past
        for other in (pickle.loads(data), copy.copy(item), copy.deepcopy(item)):
            other.end()
    """)
    assert node.read().value("pipeline_items_total") == 3


def test_a_wrong_item_or_size_is_counted_and_the_time_is_kept(node, app):
    program = app(START)
    program.run("""
        item = pipe.begin()
        for options in ({"item": "a"}, {"size": "large"}, {"size": -1}, {"size": float("nan")}):
            work(first, 0, **options)
    """)
    view = node.read()
    assert view.by("reason", "client_dropped_total") == {"invalid_item": 1, "invalid_size": 3}
    assert view.value("stage_items_total", stage="first") == 4


def test_a_collection_on_another_thread_is_charged_to_the_item(node, app):
    program = app(START + "heap = [[] for _ in range(300_000)]")
    program.run("""
        item = pipe.begin()
        with first.time():
            background(gc.collect).join()
        item.end()
    """)
    (timing,) = kept(node, program)
    assert 0.002 < step(timing, "first").parts.gc <= step(timing, "first").own


def test_a_signal_that_arrives_during_a_collection_reaches_the_program(app):
    program = app(START + "heap = [[] for _ in range(300_000)]")
    program.run("""
        def ring(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, ring)
        pipe.begin().end()
        arrived = 0
        for _ in range(5):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001)
                gc.collect()
                time.sleep(5)
            except TimeoutError:
                arrived += 1
    """)
    assert (program.get("arrived"), program.get("len(gc.callbacks)")) == (5, 1)


def test_many_slow_items_are_stood_for_by_a_few_in_bounded_room(node, app):
    program = app(START)
    program.run("""
        from gpuvitals.client.slow_items import keeper
        for tick in range(200):
            for number in range(50):
                pipe.begin(f"{tick}", started=time.monotonic() - 1 - 100 * (number == 17)).end()
            keeper._keeper.finish()
    """)
    assert node.files()[0].stat().st_size <= sum(item_ring.PAGE_BYTES) + 8192
    last = [timing for timing in kept(node, program) if timing.trace_id == "199"]
    assert len(last) < 25
    assert sum(timing.slow_weight for timing in last) == pytest.approx(50)
    assert max(timing.seconds for timing in last) > 100


def test_code_is_kept_unless_the_exporter_is_told_to_leave_stacks_out(node, workdir, app):
    program = app(START + "def confidential_name():\n    time.sleep(0.3)\n")
    program.run("""
        def serve():
            while True:
                item = pipe.begin()
                with first.time():
                    confidential_name()
                item.end()
        background(serve)
    """)

    def functions(view):
        kept = (each.timings.get(ITEMS, Timings()) for each in view.snapshot.items.values())
        timings = (timing for each in kept for timing in each.slow)
        return [[s.site.function for s in step(timing, "first").sites] for timing in timings]

    node.until(lambda view: ["confidential_name"] in functions(view))
    without = Node(workdir, read_only=True, collectors=frozenset(COLLECTORS) - {"stacks"})
    found = functions(without.read())
    assert found
    assert not any(found)
