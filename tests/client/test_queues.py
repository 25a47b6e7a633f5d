"""Every kind of queue: its depth, its waits, and that it still is the queue that it was."""

import pytest

PIPE = """
import asyncio, multiprocessing
pipe = gpuvitals.Pipeline("p")

def drain(frames, count):
    for _ in range(count):
        frames.get()
"""
BOUNDED = ["queue.Queue(2)", "queue.LifoQueue(2)", "queue.PriorityQueue(2)"]
BOUNDED += ["multiprocessing.Queue(2)", "multiprocessing.JoinableQueue(2)"]


def blocked(view, end):
    return view.value(f"queue_{end}_blocked_seconds_total")


@pytest.mark.parametrize("kind", BOUNDED)
def test_depth_and_unfinished_waits(node, app, kind):
    program = app(PIPE)
    program.run(f"""
        frames = pipe.queue("frames", {kind}, producer="decode", consumer="resize")
        frames.put(1); frames.put_nowait(2)
    """)
    view = node.read()
    assert view.value("queue_depth") == view.value("queue_capacity") == 2
    assert blocked(view, "put") == blocked(view, "get") == 0
    scope = "shared" if "multiprocessing" in kind else "private"
    assert view.value("queue_info", producer="decode", consumer="resize", scope=scope) == 1

    program.run("producer = background(frames.put, 3)")
    assert blocked(node.until(lambda view: blocked(view, "put") > 0.1), "get") == 0
    program.run("background(drain, frames, 4); producer.join()")
    view = node.until(lambda view: blocked(view, "get") > 0.1 and view.value("queue_depth") == 0)
    assert view.value("queue_depth_peak") == 2
    assert blocked(node.read(), "put") == blocked(view, "put")


def test_an_asyncio_queue(node, app):
    program = app(PIPE)
    program.run("""
        loop = asyncio.new_event_loop()
        frames = pipe.queue("frames", asyncio.Queue(1))
        getters = [loop.create_task(frames.get()) for _ in range(2)]
        loop.run_until_complete(asyncio.sleep(0))
    """)
    node.until(lambda view: blocked(view, "get") > 0.2)
    program.run("""
        getters[1].cancel()
        putters = [loop.create_task(frames.put(n)) for n in range(3)]
        assert loop.run_until_complete(getters[0]) == 0
        loop.run_until_complete(putters[1])
    """)
    view = node.until(lambda view: blocked(view, "put") > 0.1)
    assert view.value("queue_depth") == view.value("queue_capacity") == 1
    assert blocked(node.read(), "get") == blocked(view, "get")


@pytest.mark.parametrize(
    ("kind", "depth"),
    [
        ("queue.SimpleQueue()", 1),
        ("queue.Queue()", 1),
        ("multiprocessing.Queue()", 1),
        ("multiprocessing.SimpleQueue()", None),
        ("(manager := multiprocessing.Manager()).Queue()", 1),
    ],
)
def test_an_unbounded_queue_has_no_capacity(node, app, kind, depth):
    program = app(PIPE)
    try:
        program.run(f"frames = pipe.queue('frames', {kind}); frames.put('a')")
        view = node.until(lambda view: view.value("queue_depth") == depth)
        assert view.value("queue_capacity") is None
        assert program.get("frames.get()") == "a"
        program.run("taker = background(frames.get)")
        node.until(lambda view: blocked(view, "get") > 0.1)
        program.run("frames.put('b'); taker.join()")
    finally:
        program.finish()


def test_a_wrapped_queue_keeps_its_whole_interface(node, app):
    app(PIPE).run("""
        def raised(call, *args, **kwargs):
            try:
                call(*args, **kwargs)
            except Exception as error:
                assert error.__context__ is None
                return type(error)

        inner = queue.Queue(1)
        frames = pipe.queue("frames", inner)
        assert isinstance(frames, queue.Queue) and dir(frames) == dir(inner) and frames
        assert raised(frames.get_nowait) is raised(frames.get, timeout=0.01) is queue.Empty
        assert raised(frames.get, timeout=-1) is ValueError
        frames.put(item=None)
        assert raised(frames.put, 1, False) is raised(frames.put, 1, timeout=0.01) is queue.Full
        assert (frames.full(), frames.qsize(), frames.maxsize) == (True, 1, 1)
        assert frames.get() is None
        frames.task_done(); frames.join()
        frames.maxsize = 5
        assert inner.maxsize == 5

        shared = pipe.queue("shared", multiprocessing.Queue())
        shared.put(obj=1)
        assert shared.get() == 1

        class Batches(queue.Queue):
            calls = 0
            def put(self, item, *, urgent=False):
                self.calls += 1
                super().put((urgent, item))
            def __len__(self):
                return self.qsize()
        batches = pipe.queue("batches", Batches())
        batches.put("a", urgent=True)
        assert (len(batches), batches.calls, batches.get()) == (1, 1, (True, "a"))
    """)
    assert node.read().value("queue_get_blocked_seconds_total", queue="frames") >= 0.01


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_shared_queue_passes_to_children_and_counts_once(node, app, method):
    program = app(PIPE)
    program.run(f"""
        context = multiprocessing.get_context({method!r})
        frames = pipe.queue("frames", context.Queue(8))
        children = [context.Process(target=drain, args=(frames, 1)) for _ in range(2)]
        for child in children: child.start()
    """)
    try:
        view = node.until(lambda view: view.value("pipeline_processes") == 3)
        view = node.until(lambda view: blocked(view, "get") > 0.1)
        assert view.value("queue_capacity") == 8
    finally:
        program.run("for n in range(5): frames.put(n)\nfor child in children: child.join()")
    node.until(lambda view: view.value("queue_depth") == 3)
    program.finish()


def test_a_managed_queue_goes_with_each_task_of_a_pool(node, app):
    program = app(PIPE + "def fill(frames): frames.put(1); return threading.active_count()\n")
    program.run("""
        manager = multiprocessing.Manager()
        frames = pipe.queue("frames", manager.Queue())
        with multiprocessing.Pool(1) as pool:
            threads = max(pool.map(fill, [frames] * 30, chunksize=1))
    """)
    try:
        node.until(lambda view: view.value("queue_depth") == 30)
        assert program.get("threads") <= 2
    finally:
        program.finish()


def test_private_queues_add_up_until_they_are_collected(node, app):
    script = PIPE + "queues = [pipe.queue('frames', queue.Queue(4)) for _ in range(2)]\n"
    programs = [app(script + "for each in queues: each.put(1)\n") for _ in range(2)]
    view = node.read()
    assert (view.value("queue_depth"), view.value("queue_capacity")) == (4, 16)
    programs[0].run("del queues[0]")
    programs[1].run("for _ in range(2000): pipe.queue('frames', queue.Queue(1))")
    view = node.read()
    assert (view.value("queue_depth"), view.value("queue_capacity")) == (3, 12)
    assert max(file.stat().st_size for file in node.files()) == 4096


def test_the_peak_is_forgotten_after_its_time(node, app):
    program = app(PIPE + "gpuvitals.client.queue_metrics.PEAK_SECONDS = 1\n")
    program.run("frames = pipe.queue('frames', queue.Queue())")
    program.run("for n in range(9): frames.put(n)\ndrain(frames, 7)")
    node.until(lambda view: view.value("queue_depth_peak") == 9)
    node.until(lambda view: view.value("queue_depth_peak") == 2)


def test_a_watched_queue_counts_once(node, app):
    for _ in range(2):
        app(PIPE + "pipe.watch_queue('uploads', lambda: 7, capacity=100)\n")
    view = node.until(lambda view: view.value("queue_depth"))
    assert (view.value("queue_depth"), view.value("queue_capacity")) == (7, 100)
    assert view.value("queue_info", scope="watched") == 1
    assert blocked(view, "get") is None


def test_callables_that_raise_hang_or_lie_cost_only_their_own_depth(node, app):
    program = app("""
        pipe = gpuvitals.Pipeline("p")
        sick, cured = False, threading.Event()
        pipe.watch_queue("raises", lambda: 1 / 0 if sick else 1)
        pipe.watch_queue("hangs", lambda: cured.wait() if sick else 1)
        pipe.watch_queue("lies", lambda: -5 if sick else 1)
        pipe.watch_queue("sound", lambda: 2 if sick else 1)
    """)
    healthy = dict.fromkeys(["raises", "hangs", "lies", "sound"], 1)
    node.until(lambda view: view.by("queue", "queue_depth") == healthy)
    program.run("sick = True")
    reasons = {"queue_callable_failed", "queue_callable_hung", "invalid_depth"}
    view = node.until(lambda view: set(view.by("reason", "client_dropped_total")) == reasons)
    assert view.by("queue", "queue_depth") == {"sound": 2}
    assert program.get("threading.active_count()") == 6

    program.run("sick = False; cured.set()")
    node.until(lambda view: view.by("queue", "queue_depth") == healthy)
    assert len(program.warnings) == 3
    program.finish()
