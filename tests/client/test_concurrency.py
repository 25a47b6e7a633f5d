"""Counts are exact however the work is spread, and outlive whoever did it."""

import os
import signal

import pytest

from rig.processes import is_running
from rig.waiting import wait_for
from tests.client.rig import NO_ITEM_RING, Node

WORK = """
import multiprocessing
pipe = gpuvitals.Pipeline("p")
stage = pipe.stage("s", workers=1, p99=0.5)

def work(stage, count):
    for _ in range(count):
        stage.observe(1.0)
        with stage.time():
            pass

def churn(children):
    for _ in range(children):
        if (pid := os.fork()) == 0:
            stage.observe(1.0)
            os._exit(0)
        os.waitpid(pid, 0)
"""


def counted(view):
    return view.value("stage_items_total"), view.value("stage_over_objective_total")


def test_threads(node, app):
    program = app(WORK)
    program.run("sys.setswitchinterval(1e-5)")
    program.run("threads = [background(work, stage, 10_000) for _ in range(8)]")
    node.until(lambda view: not program.get("any(t.is_alive() for t in threads)"))
    view = node.read()
    assert view.value("stage_items_total") == 160_000
    assert view.value("stage_duration_seconds").buckets[0] == 80_000
    assert view.value("stage_in_flight") == 0


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_processes(node, app, method):
    program = app(WORK)
    program.run(f"""
        work(stage, 50)
        context = multiprocessing.get_context({method!r})
        children = [context.Process(target=work, args=(stage, 100)) for _ in range(3)]
        for child in children: child.start()
        for child in children: child.join()
        work(stage, 50)
    """)
    assert counted(node.read()) == (800, 400)
    assert program.warnings == []


def test_asyncio(node, app):
    program = app(WORK)
    program.run("""
        import asyncio
        async def task(release):
            with stage.time():
                await release.wait()
        async def start(release):
            return [asyncio.create_task(task(release)) for _ in range(1000)]
        loop, release = asyncio.new_event_loop(), asyncio.Event()
        tasks = loop.run_until_complete(start(release))
    """)
    assert node.read().value("stage_in_flight") == 1000
    program.run("release.set(); loop.run_until_complete(asyncio.wait(tasks))")
    view = node.read()
    assert (view.value("stage_in_flight"), view.value("stage_items_total")) == (0, 1000)


def test_a_signal_handler_may_observe_in_the_middle_of_an_observation(node, app):
    program = app(WORK)
    program.run("""
        import itertools, signal
        work(stage, 1)
        calls = itertools.count()
        signal.signal(signal.SIGALRM, lambda *_: (next(calls), stage.observe(1.0)))
        signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
        work(stage, 49_999)
        signal.setitimer(signal.ITIMER_REAL, 0)
    """)
    handled = program.get("next(calls)")
    view = node.read()
    assert handled > 0
    assert view.value("stage_items_total") == 100_000 + handled


def test_a_signal_handler_may_observe_while_a_record_is_being_added(node, app):
    program = app(WORK)
    program.run("""
        import signal
        signal.signal(signal.SIGUSR1, lambda *_: pipe.stage("late").observe(1.0))
        gpuvitals.client.runtime.PROCESS.claim(lambda _: signal.raise_signal(signal.SIGUSR1))
    """)
    view = node.read()
    assert view.value("stage_items_total", stage="late") == 1
    assert view.value("stage_info", stage="late") == 1
    assert program.warnings == []


def test_an_item_that_spans_a_fork_counts_once(node, app):
    app(WORK).run("""
        with stage.time():
            pid = os.fork()
        if pid == 0:
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0
    """)
    assert node.read().value("stage_items_total") == 1


def test_workers_add_up_over_processes(node, app):
    app(WORK).run("work(stage, 1)")
    app(WORK).run("pipe.stage('s', workers=3)")
    assert node.read().value("stage_workers") == 4


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_parent_that_only_starts_workers_is_not_one(node, app, method):
    program = app(WORK + "def stay(): work(stage, 1); time.sleep(300)\n")
    program.run(f"""
        context = multiprocessing.get_context({method!r})
        for _ in range(2): context.Process(target=stay, daemon=True).start()
    """)
    try:
        node.until(lambda v: (v.value("stage_items_total"), v.value("stage_workers")) == (4, 2))
    finally:
        program.finish()


def test_kill_keeps_what_was_finished_and_takes_the_rest_away(node, app):
    program = app(WORK)
    program.run("""
        work(stage, 5)
        timer = stage.time().__enter__()
        frames = pipe.queue("frames", queue.Queue(8))
        frames.put(1)
    """)
    view = node.until(lambda view: view.value("stage_oldest_in_flight_seconds") > 0.1)
    assert [view.value(n) for n in ("stage_in_flight", "stage_workers", "queue_depth")] == [1] * 3

    program.run("work(stage, 5)")
    program.kill()
    view = node.read()
    assert counted(view) == (20, 10)
    assert view.value("stage_in_flight") == view.value("pipeline_processes") == 0
    assert view.value("stage_workers") is view.value("queue_depth") is None
    assert node.files() == []


def test_a_forked_child_does_not_keep_its_parent_alive(node, app):
    program = app(WORK)
    program.run("if (child := os.fork()) == 0: time.sleep(300)")
    child = program.get("child")
    try:
        program.kill()
        node.until(lambda view: view.value("pipeline_processes") == 0)
        assert is_running(child)
    finally:
        os.kill(child, signal.SIGKILL)


def test_five_thousand_threads_leave_the_segment_small(node, app):
    app(NO_ITEM_RING + WORK).run("for _ in range(5000): background(work, stage, 1).join()")
    assert node.read().value("stage_items_total") == 10_000
    (segment,) = node.files()
    assert segment.stat().st_size <= 8192


@pytest.mark.parametrize("workers", [1000, pytest.param(5000, marks=pytest.mark.heavy)])
def test_thousands_of_workers_are_folded_in_and_removed(serve, app, workers):
    exporter = serve()
    program = app(WORK)
    program.run(f"for _ in range(8): background(churn, {workers // 8})")
    totals = [0]

    def all_counted(scrape):
        totals.append(scrape.value("stage_items_total") or 0)
        return totals[-1] >= workers

    exporter.scrape_until(all_counted, timeout=240)
    assert totals == sorted(totals)
    scrape = exporter.next_scrape(2)
    assert (scrape.value("stage_items_total"), scrape.value("segments")) == (workers, 1)
    assert len(list(exporter.pipeline_dir.glob("*.seg"))) == 1
    assert (exporter.state_dir / "pipeline-totals.json").stat().st_size < 200_000


def test_the_folder_stays_bounded_with_no_exporter_and_nothing_is_lost(workdir, app):
    programs = [app(WORK) for _ in range(2)]
    for program in programs:
        program.run("thread = background(churn, 500)")
    wait_for(lambda: not any(program.get("thread.is_alive()") for program in programs), 240)
    files = list((workdir / "segments").iterdir())
    assert len(files) <= 6
    assert sum(file.stat().st_size for file in files) <= 6 * 4096

    view = Node(workdir, read_only=True).read()
    assert counted(view) == (1000, 1000)
    assert view.value("pipeline_processes") == 2


def test_a_job_shorter_than_a_refresh_is_seen_and_leaves_after_fifteen_minutes(node, app):
    stays = app("gpuvitals.Pipeline('other').stage('t')", program="other.py")
    job = app(WORK)
    job.run("work(stage, 1)")
    job.finish()

    for later in (0, 14.9 * 60):
        view = node.read(later)
        assert view.value("stage_items_total", pipeline="p") == 2
        assert view.value("stage_objective_seconds", pipeline="p") == 0.5
        assert view.value("stage_info", pipeline="p", program="app.py") == 1
        assert view.value("program_cpu_seconds_total", program="app.py") > 0
    view = node.read(15.1 * 60)
    labels = {text for family in view.snapshot.series.values() for key in family for text in key}
    assert {"other", "other.py"} <= labels
    assert not {"p", "app.py"} & labels
    assert set(view.by("pipeline", "stage_duration_seconds")) == {"other"}
    stays.finish()
