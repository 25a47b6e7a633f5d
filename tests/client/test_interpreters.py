"""Several interpreters in one process, as under mod_wsgi."""

import pytest

from rig.waiting import wait_for

START = """
testcapi = __import__("_testcapi")
INSIDE = '''
import gpuvitals, os, time
pipe = gpuvitals.Pipeline("p")
pipe.watch_queue("q", lambda: 1)
with pipe.stage("s").time():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        pass
    os.read(%d, 1)
'''
gate, key = os.pipe()
def start():
    return background(testcapi.run_in_subinterp, INSIDE % gate)
def finish(threads):
    os.write(key, b"." * len(threads))
    for thread in threads:
        thread.join()
"""


@pytest.mark.parametrize("main", ["gpuvitals.Pipeline('p')", "pass"])
def test_the_process_counts_once_and_each_interpreter_can_end(node, app, main):
    pytest.importorskip("_testcapi")
    program = app(START + main)
    for done in (3, 6):
        program.run("threads = [start() for _ in range(3)]")
        wait_for(lambda: node.read().value("stage_in_flight") == 3)
        view = node.until(lambda view: view.value("program_resident_memory_bytes"))
        assert view.value("program_processes") == 1
        program.run("finish(threads)")
        view = node.read()
        assert view.value("stage_items_total") == done
        assert view.value("pipeline_processes") == (main != "pass")
    used = program.get("time.process_time()")
    view = node.until(lambda view: view.value("program_cpu_seconds_total") > 1.2, 20)
    assert view.value("program_cpu_seconds_total") < used + 0.2
    program.finish()
    assert program.log == ""


SLOW_TO_END = """
import gpuvitals, os, time
from gpuvitals.client import runtime
gpuvitals.Pipeline("p")
# It lets the other interpreter end, and lingers for longer than its thread sleeps.
runtime.on_exit(lambda: (os.write(%d, b"."), time.sleep(2.5 * runtime.TICK)))
"""


def test_an_interpreter_that_is_ending_does_not_take_over_the_figures(node, app):
    pytest.importorskip("_testcapi")
    program = app(START)
    program.run("first = start()")
    node.until(lambda view: view.value("program_resident_memory_bytes"))
    program.run(f"testcapi.run_in_subinterp({SLOW_TO_END!r} % key); first.join()")
    assert not node.read().value("program_resident_memory_bytes")
    program.run("later = start()")
    node.until(lambda view: view.value("program_resident_memory_bytes"))
    program.run("finish([later])")
    program.finish()
    assert program.log == ""
