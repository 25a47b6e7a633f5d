"""The stack sampler: its shares, what it reveals, and that it leaves the program alone."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from gpuvitals.catalog import COLLECTORS
from gpuvitals.client.stacks import bytecode, schedule
from gpuvitals.segment import code
from rig import pythons, tools
from tests.client.rig import App, Node

PROGRAMS = Path(__file__).with_name("stack_programs.py")
WORK = """
    stage = gpuvitals.Pipeline("app").stage("work")
    def confidential_name(password="hunter2"):
        while True:
            with stage.time():
                time.sleep(0.01)  # a remark
    background(confidential_name)
    """


def start(python, segments, *arguments):
    env = os.environ | pythons.ENV | {"GPUVITALS_DIR": str(segments)}
    command = [python, "-W", "ignore", PROGRAMS, *map(str, arguments)]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def result(process):
    try:
        out, err = process.communicate(timeout=200)
    finally:
        process.kill()
    assert (process.returncode, err.decode()) == (0, "")
    return json.loads(out)


def by_function(view, pipeline):
    seconds = Counter()
    for (_, name, _), detail in view.snapshot.details.items():
        for key, times in detail.code.items() if name == pipeline else ():
            seconds[key.site.function] += times.wall
    return seconds


@pytest.mark.alone
@pytest.mark.parametrize("unit", [0.001, 0.01])
def test_the_shares_are_right_whether_code_holds_the_gil_or_not(node, unit):
    """A millisecond makes each function shorter than Python's switch interval."""
    truth = result(start(sys.executable, node.segments, "split", unit, 10))
    seconds = by_function(node.read(), f"split-{unit}")
    shares = {name: seconds[name] / seconds.total() for name in truth}
    assert shares == pytest.approx(truth, abs=0.1)


def test_it_survives_collections_and_forks_and_keeps_nothing_alive(node):
    assert result(start(sys.executable, node.segments, "stress", 3)) == []


@pytest.mark.heavy
@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13", "3.14", "3.15"])
def test_the_stress_on_each_python(node, version):
    assert result(start(pythons.conda_python(version), node.segments, "stress", 30)) == []


@pytest.mark.heavy
def test_without_a_gil_it_stays_off_and_says_so(node):
    def install(folder):
        tools.conda_create(folder / "env", "python=3.14", "python-freethreading")

    python = tools.cached("conda-python-free-threaded", install) / "env/bin/python"
    out, err = start(python, node.segments, "split", 0.01, 1).communicate(timeout=60)
    assert json.loads(out)
    assert b"runs without a GIL, so its stacks are not sampled" in err
    assert not by_function(node.read(), "split-0.01")


def test_a_stack_shows_names_and_lines_and_nothing_else(node, workdir, stack):
    stack.enter_context(App(workdir / "private", node.segments, WORK))
    view = node.until(lambda view: by_function(view, "app")["confidential_name"])
    (detail,) = view.snapshot.details.values()
    sites = {key.site._replace(line=0) for key in detail.code}
    assert code.Site("confidential_name", "app.py", 0, "time.sleep") in sites
    content = node.files()[0].read_bytes()
    assert not [text for text in (b"hunter2", b"remark", b"private") if text in content]


@pytest.mark.parametrize(("value", "warnings"), [("off", 0), ("OFF ", 0), ("0", 0), ("nope", 1)])
def test_the_variable_turns_it_off(node, workdir, stack, value, warnings):
    app = stack.enter_context(
        App(workdir / "app", node.segments, WORK, {"GPUVITALS_STACKS": value})
    )
    node.until(lambda view: (view.value("stage_items_total") or 0) > 30)
    assert b"confidential_name" not in node.files()[0].read_bytes()
    names = [path.read_text() for path in Path(f"/proc/{app.pid}/task").glob("*/comm")]
    assert [name for name in names if name.startswith("gpuvitals")] == ["gpuvitals\n"]
    assert len(app.warnings) == warnings


def test_without_the_collector_the_exporter_takes_in_no_stack(workdir, stack):
    collectors = frozenset(COLLECTORS) - {"stacks"}
    node = stack.enter_context(contextlib.closing(Node(workdir / "node", collectors=collectors)))
    stack.enter_context(App(workdir / "app", node.segments, WORK))
    view = node.until(lambda _: b"confidential_name" in node.files()[0].read_bytes())
    assert [tuple(each[1:]) for each in node.read().snapshot.details.values()] == [((), {})]
    assert view.value("pipeline_processes") == 1


def test_the_table_is_bounded_and_keeps_the_whole_time(node, workdir, stack):
    app = stack.enter_context(App(workdir / "app", node.segments, env={"GPUVITALS_STACKS": "off"}))
    app.run("""
        from gpuvitals.client.stacks.table import RowKey, Table
        from gpuvitals.segment.code import WORK, Site, Times
        gpuvitals.Pipeline("app")
        table = Table()
        for number in range(5000):
            site = Site(f"{number}é" * 99, "\\udcff.py", number)
            table.add(RowKey(("app", "default"), (), WORK, site), Times(1.0))
        """)
    seconds = by_function(node.read(), "app")
    assert (seconds.total(), len(seconds)) == (5000, 129)
    assert node.files()[0].stat().st_size < 64 << 10


def test_an_audit_hook_that_refuses_stops_only_the_sampler(node, workdir, stack):
    refuse = """
    import gc
    def refuse(event, _):
        if event == "sys._current_frames":
            raise PermissionError
    sys.addaudithook(refuse)
    """
    app = stack.enter_context(App(workdir / "app", node.segments, refuse + WORK))
    app.wait_for_log("sample_stacks failed, and the rest goes on")
    assert app.get("gc.isenabled()")


@pytest.mark.parametrize(
    ("cost", "quiet", "period"), [(1e-5, 0, 0.025), (4.3e-3, 0, 1), (1e-5, 60, 1)]
)
def test_it_slows_down_to_keep_its_budget_and_in_an_idle_program(monkeypatch, cost, quiet, period):
    clock = iter(range(1000))
    monkeypatch.setattr(schedule, "thread_time", lambda: next(clock) * cost)
    timing = schedule.Schedule(lambda _: True)
    for _ in range(200):
        timing.wait(quiet)
    assert timing.period == pytest.approx(period, rel=0.01)


def periods(monkeypatch, costs):
    monkeypatch.setattr(schedule, "thread_time", itertools.accumulate([0, *costs]).__next__)
    timing = schedule.Schedule(lambda _: True)
    return [timing.wait(0) and timing.period for _ in costs]


def test_one_garbage_collection_on_its_thread_does_not_stop_it(monkeypatch):
    """A rank reports its stack each second."""
    assert max(periods(monkeypatch, [5e-4] * 50 + [0.15] + [5e-4] * 50)) < 1


def test_dear_looks_that_keep_coming_stay_within_the_budget(monkeypatch):
    costs = ([5e-4] * 9 + [0.05]) * 100
    share = sum(costs[500:]) / sum(periods(monkeypatch, costs)[500:])
    assert share == pytest.approx(schedule.BUDGET, rel=0.05)


def test_a_sample_is_as_late_when_the_gil_is_free_as_when_it_is_held(monkeypatch):
    now, switches, held, lateness = 0.0, 0, True, {True: [], False: []}

    def pause(seconds):
        nonlocal now, switches
        now, switches = now + seconds + (0.0005 if held else 0.0001), switches + 1 + held
        return True

    monkeypatch.setattr(schedule, "monotonic", lambda: now)
    monkeypatch.setattr(schedule, "thread_time", lambda: 0.0)
    monkeypatch.setattr(schedule, "_switches", lambda: switches)
    monkeypatch.setattr(schedule.Random, "random", lambda _: 0.5)
    timing = schedule.Schedule(pause)
    for held in (True, False) * 200:
        due = now + timing.period
        timing.wait(0)
        lateness[held].append(now - due)
    assert lateness[False][-1] == pytest.approx(lateness[True][-1], abs=0.00015)


def test_bytecode_names_calls_locks_and_loops():
    def sample(lock, work):
        try:
            os.getpid()
        except OSError:
            work()
        for _ in work:
            with lock:
                os.path.join(str(1), "b").strip()
        for _ in work:
            work()
            break
        return 1

    outline, first = bytecode.outline(sample.__code__), sample.__code__.co_firstlineno
    assert {"os.getpid", "os.path.join", "str", "strip", "__enter__"} < {*outline.callees.values()}
    assert outline.loops == [range(first + 5, first + 8), range(first + 8, first + 11)]


def test_a_sleeping_thread_leaves_its_stage_when_another_ends_the_timer(node, workdir, stack):
    script = """
        timer = gpuvitals.Pipeline("app").stage("work").time()
        def upload():
            time.sleep(1000)
        def loop():
            timer.__enter__()
            while True:
                upload()
        background(loop)
        """
    app = stack.enter_context(App(workdir / "app", node.segments, script))

    def stages_of_upload(view):
        keys = [key for detail in view.snapshot.details.values() for key in detail.code]
        return {key.stages for key in keys if key.site.function == "upload"}

    node.until(lambda view: ("work",) in stages_of_upload(view))
    app.run("timer.cancel()")
    assert stages_of_upload(node.until(lambda view: () in stages_of_upload(view))) == {
        (),
        ("work",),
    }
