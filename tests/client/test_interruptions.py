"""A signal handler raises, or a timer is let go: nothing stays in flight."""

import pytest

from tests.client.rig import NO_ITEM_RING

START = """
import contextlib, ctypes, gc, itertools, operator, signal
pipe = gpuvitals.Pipeline("p")
stage = pipe.stage("s", workers=1)
kept = []
def ring(*_):
    raise TimeoutError
signal.signal(signal.SIGALRM, ring)

class Ringing:
    # An operator in C, after which Python runs the handler at the next function's first line.
    __getitem__ = staticmethod(getattr(ctypes.CDLL(None), "raise"))
ringing = Ringing()
"""
STORM = """
import random, signal
def storm(times):
    "Time-outs at random moments. Returns how many of them did not reach the program."
    rung, swallowed, dice = [], 0, random.Random(0)
    def ring(*_):
        rung.append(True)
        raise TimeoutError
    signal.signal(signal.SIGALRM, ring)
    for _ in range(times):
        rung.clear()
        try:
            signal.setitimer(signal.ITIMER_REAL, dice.uniform(2e-5, 2e-4))
            while not rung:
                with stage.time():
                    pass
            swallowed += 1
        except TimeoutError:
            pass
    return swallowed
"""


@pytest.mark.parametrize("keep", ["pass", "kept.append(error)", "kept.append(timer)"])
def test_a_time_out_as_the_block_ends_is_an_error_at_once(node, app, keep):
    program = app(START)
    program.run(f"""
        for _ in range(10):
            try:
                with stage.time() as timer:
                    time.sleep(0.01)
                    ringing[int(signal.SIGALRM)]
            except TimeoutError as error:
                inside = error.__traceback__.tb_next.tb_frame.f_code.co_name
                {keep}
        timer.cancel(), timer.__exit__(None, None, None)
    """)
    assert program.get("inside") == "_end"
    view = node.read()
    assert view.value("stage_in_flight") == 0
    assert view.value("stage_errors_total") == view.value("stage_items_total") == 10
    assert view.value("stage_duration_seconds").sum >= 0.1
    assert program.log == ""


USES = {
    "with": "with stage.time(): pass",
    "decorator": "stage.timed(int)()",
    "exit stack": "with contextlib.ExitStack() as stack: stack.enter_context(stage.time())",
    "iterate": "for _ in pipe.iterate('loader', range(2)): pass",
    "queue": "with contextlib.suppress(queue.Empty): inbox.get(timeout=1e-6)",
    "new stage": "pipe.stage(f'new-{point}').observe(1.0)",
}


@pytest.mark.parametrize("use", USES)
def test_an_exception_at_any_call_of_ours_leaves_no_clock_running(node, app, use):
    """A profiler's exception arrives where a handler's can: at each call, and at its return."""
    program = app(START + "inbox = pipe.queue('inbox', queue.Queue())")
    program.run(f"""
        def use(point):
            {USES[use]}
        def interrupt(frame, event, _):
            ours = "/gpuvitals/" in frame.f_code.co_filename
            if ours and event in ("call", "c_return") and next(events) == point:
                raise KeyboardInterrupt
        use(-1)
        for point in itertools.count():
            events = itertools.count()
            try:
                sys.setprofile(interrupt)
                use(point)
            except KeyboardInterrupt as error:
                if {use in ("with", "decorator", "queue", "new stage")}:
                    kept.append(error)
            finally:
                sys.setprofile(None)
            if next(events) <= point:
                break
        gc.collect()
        background(lambda: pipe.stage("from-another-thread").observe(1.0)).join(30)
    """)
    assert program.get("point") > 10
    view = node.until(lambda view: not any(view.by("stage", "stage_in_flight").values()), 20)
    assert view.value("stage_items_total", stage="from-another-thread") == 1
    waits = "queue_get_blocked_seconds_total"
    node.until(lambda view: view.by("queue", waits) == node.read().by("queue", waits), 20)


def test_a_timer_that_is_let_go_is_ended_and_one_that_is_held_is_not(node, app):
    program = app(START)
    program.run("""
        held, let_go = stage.time(), stage.time()
        assert isinstance(held, contextlib.AbstractContextManager) and hasattr(held, "__exit__")
        held.__enter__(), let_go.__enter__()
    """)
    assert node.read().value("stage_in_flight") == 2
    program.run("del let_go")
    view = node.until(lambda view: view.value("client_dropped_total", reason="abandoned_timer"), 20)
    assert (view.value("stage_in_flight"), view.value("stage_items_total")) == (1, 0)
    program.run("held.__exit__(None, None, None)")
    view = node.read()
    assert (view.value("stage_in_flight"), view.value("stage_items_total")) == (0, 1)


def test_a_reader_that_exits_does_not_end_our_thread(node, app):
    program = app("""
        calls = []
        class Reader:
            framework = "odd"
            def read(self):
                calls.append(1)
                sys.exit()
        gpuvitals.watch_allocator(Reader())
    """)
    node.until(lambda _: program.get("len(calls)") >= 2, 20)


def test_a_thread_that_could_not_start_is_started_later(node, app):
    program = app("""
        threading.stack_size(1 << 50)
        stage = gpuvitals.Pipeline("p").stage("s")
        threading.stack_size(0)
    """)
    assert program.get("threading.active_count()") == 1
    program.run("stage.observe(1.0)")
    node.until(lambda view: view.value("program_cpu_seconds_total"), 20)


def test_thousands_of_time_outs_all_arrive_and_use_up_nothing(node, app):
    program = app(NO_ITEM_RING + START + STORM + "with stage.time(): pass")
    assert program.get("storm(10_000)") == 0
    view = node.read()
    assert (view.value("stage_in_flight"), view.rows("client_dropped_total")) == (0, [])
    assert node.files()[0].stat().st_size <= 32 * 1024
    assert program.log == ""


def test_a_generator_that_is_collected_half_read_is_no_error(node, app):
    app(START).run("""
        def rows(cycle):
            with stage.time():
                yield
        cycle = []
        cycle.append(rows(cycle))
        next(cycle[0])
        del cycle
        gc.collect()
    """)
    view = node.read()
    assert (view.value("stage_items_total"), view.value("stage_errors_total")) == (1, 0)


def test_a_timer_that_is_entered_again_leaves_no_clock_behind(node, app):
    app(START).run("timer = stage.time().__enter__()\nwith timer: pass")
    view = node.until(lambda view: view.value("stage_in_flight") == 0, 20)
    assert view.value("stage_items_total") == 1
