"""The program behaves as it would without the client: its files, signals, memory and exit."""

import signal

STAGE = """
pipe = gpuvitals.Pipeline("p")
stage = pipe.stage("s")
"""


def test_a_daemon_keeps_the_files_that_took_our_descriptors(node, app):
    program = app(STAGE)
    program.run("""
        os.closerange(3, 256)
        files = [os.open(os.devnull, os.O_WRONLY) for _ in range(16)]
    """)
    first = node.files()
    node.until(lambda view: node.files() not in ([], first))
    program.run("stage.observe(1.0)")
    assert program.get("[os.readlink(f'/proc/self/fd/{n}') for n in files]") == ["/dev/null"] * 16


CORE_WAIT = """
import contextlib
from gpuvitals.client import core_wait
read = core_wait.reader()
def kept():
    found = []
    for number in range(256):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{number}").endswith("schedstat"):
                found.append(number)
    return found
"""


def test_few_threads_keep_the_schedulers_file_and_none_after_its_end_or_a_fork(app):
    program = app(CORE_WAIT)
    program.run("""
        waits, meeting = [], threading.Barrier(41)
        def work():
            waits.append(read()), meeting.wait(), meeting.wait()
        threads = [background(work) for _ in range(40)]
        meeting.wait()
        during = len(kept())
        if not (child := os.fork()):
            os._exit(len(kept()))
        in_child = os.waitpid(child, 0)[1]
        meeting.wait()
        for thread in threads:
            thread.join()
    """)
    assert 0 < program.get("during") < 30
    assert program.get("[in_child, kept(), sum(wait >= 0 for wait in waits)]") == [0, [], 40]


def test_a_file_that_took_the_number_of_the_schedulers_is_left_open(app):
    program = app(CORE_WAIT)
    program.run("""
        read()
        (number,) = kept()
        os.dup2(os.open(os.devnull, os.O_RDONLY), number)
        read()
    """)
    assert program.get("os.readlink(f'/proc/self/fd/{number}')") == "/dev/null"
    assert program.get("read() >= 0")


def test_a_signal_that_the_program_blocks_waits_for_it(app):
    program = app(STAGE + "pipe.watch_queue('q', lambda: 1)\n")
    program.run("import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])")
    program.popen.terminate()
    assert program.get("signal.sigwait([signal.SIGTERM])") == signal.SIGTERM
    assert program.get("[*signal.pthread_sigmask(signal.SIG_BLOCK, [])]") == [signal.SIGTERM]


def test_a_first_use_while_the_interpreter_ends(node, app):
    program = app("""
        class Last:
            def __del__(self, Pipeline=gpuvitals.Pipeline):
                Pipeline("p").stage("s").observe(1.0)
        gpuvitals.client.runtime.program()
        last = Last()
    """)
    program.finish()
    assert node.read().value("stage_items_total") == 1


def test_a_thread_that_ends_with_our_lock_does_not_hold_up_the_exit(node, app):
    program = app(STAGE)
    program.run("""
        import atexit, gc
        class Last:
            def __del__(self, stage=stage):
                stage.observe(1.0)
        gc.disable()
        last = Last()
        last.cycle = last
        del last
        process, taken = gpuvitals.client.runtime.PROCESS, threading.Event()
        def hold():
            with process.locked():
                taken.set()
                time.sleep(300)
        atexit.unregister(process._finish)
        background(hold), taken.wait()
    """)
    program.finish()
    assert node.read().value("stage_items_total") == 1


def test_a_loop_that_gets_no_turn_is_not_filled_with_callbacks(node, app):
    """A notebook runs each cell inside its event loop, for hours."""
    program = app(STAGE)
    program.run("""
        import asyncio
        async def cell():
            for _ in range(20):
                with stage.time():
                    spin(0.011)
            return len(asyncio.get_running_loop()._ready)
    """)
    assert program.get("asyncio.run(cell())") == 1
    assert node.read().value("stage_cpu_seconds_total") > 0.2


def test_a_loader_goes_on_after_a_bad_batch(node, app):
    program = app("""
        import asyncio
        pipe = gpuvitals.Pipeline("p")
        class Stream:
            items = map(int, "1x2")
            def __aiter__(self):
                return self
            async def __anext__(self):
                for item in self.items:
                    return item
                raise StopAsyncIteration
        def take(call):
            try:
                return call()
            except ValueError:
                return "bad"
        batches = iter(pipe.iterate("loader", map(int, "1x2")))
        stream = aiter(pipe.iterate("stream", Stream(), step="send"))
        async def one():
            return await anext(stream, None)
    """)
    for call in ("next(batches, None)", "asyncio.run(one())"):
        assert program.get(f"[take(lambda: {call}) for _ in range(4)]") == [1, "bad", 2, None]
    view = node.read()
    assert view.by("stage", "stage_items_total") == {"loader": 3, "step": 2, "stream": 3, "send": 2}
    assert view.value("stage_errors_total", stage="loader") == 1
    assert not any(view.by("stage", "stage_in_flight").values())


def test_the_background_thread_never_holds_the_lock_of_a_queue(node, app):
    """A fork at that moment would leave the child's copy locked for ever."""
    program = app(STAGE + "frames = pipe.queue('frames', queue.Queue())\n")
    program.run("frames.mutex.acquire(); frames.queue.extend('abc')")
    node.until(lambda view: view.value("queue_depth") == 3, timeout=20)


def test_a_queue_with_calls_of_its_own(node, app):
    program = app(STAGE)
    program.run("""
        import multiprocessing
        class Odd(queue.Queue):
            def qsize(self):
                raise NotImplementedError
            def put_nowait(self, item, copies=1):
                self.put([item] * copies)
        odd = pipe.queue("odd", Odd())
        odd.put_nowait("a", copies=2)
        simple = pipe.queue("simple", multiprocessing.SimpleQueue())
    """)
    assert program.get("odd.get(), hasattr(simple, 'get_nowait')") == [["a", "a"], False]
    assert node.read().rows("queue_depth") == []
