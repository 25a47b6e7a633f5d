"""Under gevent and eventlet, whether they patch before the client is in use or after."""

import signal

import pytest

PATCH = {
    "gevent": "import gevent as hub, gevent.monkey, gevent.queue as own; gevent.monkey.patch_all()",
    "eventlet": "import eventlet as hub, eventlet.queue as own; hub.monkey_patch()",
}
PIPE = "pipe = gpuvitals.Pipeline('p')"
HELPERS = """
import signal, subprocess
def together(*functions):
    for each in [hub.spawn(function) for function in functions]:
        each.get() if hasattr(each, "get") else each.wait()
def blocked():
    return sorted(signal.pthread_sigmask(signal.SIG_BLOCK, ()))
"""


@pytest.fixture(params=[(name, late) for name in PATCH for late in (False, True)], ids=str)
def program(request, app):
    name, late = request.param
    lines = [PIPE, PATCH[name]] if late else [PATCH[name], PIPE]
    program = app("\n".join(lines) + HELPERS, env={"PYTHONWARNINGS": "ignore"})
    yield program
    assert "Traceback" not in program.log


def test_the_program_and_its_children_keep_their_signals(node, program):
    program.run("""
        seen, asked = [], []
        def depth():
            asked.append((threading.get_native_id(), blocked()))
            return 1
        together(
            lambda: pipe.watch_queue("a", depth),
            lambda: seen.extend(blocked()),
            lambda: pipe.watch_queue("b", depth),
        )
        while len(asked) < 2:
            hub.sleep(0.01)
    """)
    assert program.get("seen + blocked()") == []
    # The function may share the program's sockets, so it runs on the program's thread.
    assert program.get("asked[:2]") == [[program.pid, []]] * 2
    child = "subprocess.check_output(['grep', 'SigBlk', '/proc/self/status'], text=True)"
    assert int(program.get(child).split()[1], 16) == 0
    assert node.read().by("queue", "queue_depth") == {"a": 1, "b": 1}
    program.popen.terminate()
    assert program.popen.wait(30) == -signal.SIGTERM


def test_a_handler_that_exits_inside_a_watched_queues_function_ends_the_program(program):
    program.run("""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        pipe.watch_queue("q", lambda: signal.raise_signal(signal.SIGTERM))
    """)
    with pytest.raises(AssertionError, match="exit status 7"):
        program.run("hub.sleep(30)")


def test_queues_of_every_kind(node, program):
    program.run("""
        kinds = [queue.Queue, queue.LifoQueue, queue.PriorityQueue, own.Queue, own.LifoQueue]
        inners = [*(kind(2) for kind in kinds), queue.SimpleQueue()]
        queues, got = [pipe.queue(str(n), inner) for n, inner in enumerate(inners)], []
        for each in queues:
            together(lambda: got.append(each.get()), lambda: (hub.sleep(0.05), each.put(7)))
            each.put(8)
    """)
    assert program.get("got") == [7] * 6
    view = node.read()
    assert list(view.by("queue", "queue_depth").values()) == [1] * 6
    assert list(view.by("queue", "queue_capacity").values()) == [2] * 5
    assert min(view.by("queue", "queue_get_blocked_seconds_total").values()) > 0.01


def test_a_stage_that_sleeps_is_not_charged_for_other_greenlets(node, program):
    program.run("""
        sleeping, working = pipe.stage("sleeping"), pipe.stage("working")
        def sleep():
            for _ in range(5):
                with sleeping.time():
                    hub.sleep(0.1)
        def work():
            for _ in range(25):
                with working.time():
                    spin(0.02)
                hub.sleep(0.001)
        together(work, *[sleep] * 20)
    """)
    view = node.read()
    assert view.by("stage", "stage_items_total") == {"sleeping": 100, "working": 25}
    cpu = view.by("stage", "stage_cpu_seconds_total")
    assert cpu == {"sleeping": 0, "working": pytest.approx(0.5, abs=0.1)}
    assert view.rows("stage_workers") == []


def test_the_background_work_needs_no_turn_and_a_fork_does_not_copy_it(node, program):
    """The program waits for its next line with no turn for its greenlets."""
    program.run("""
        askers = []
        pipe.watch_queue("q", lambda: askers.append(os.getpid()) or 1)
        hub.sleep(0.01)
        if (pid := os.fork()) == 0:
            hub.sleep(1.5)
            os._exit(os.getpid() in askers)
        status = os.waitpid(pid, 0)[1]
        pipe.stage("s").time().__enter__()
    """)
    assert program.get("status") == 0
    node.until(lambda view: view.value("client_dropped_total", reason="abandoned_timer"), 20)
    # Only the program's own thread may take the locks of its log.
    assert program.warnings == []
    program.finish()
    assert "never ended" in program.warnings[0]


def test_bare_greenlets_have_no_split(node, app):
    app("""
        import greenlet
        stage, main = gpuvitals.Pipeline("p").stage("s"), greenlet.getcurrent()
        def wait():
            with stage.time():
                main.switch()
        other = greenlet.greenlet(wait)
        other.switch(), spin(0.1), other.switch()
    """)
    view = node.read()
    assert (view.value("stage_items_total"), view.value("stage_cpu_seconds_total")) == (1, 0)
