"""Stages: what they count, and what shows before an item has ended."""

import subprocess
import sys

import pytest

from rig.repository import ROOT

STAGE = """
pipe = gpuvitals.Pipeline("thumbnails", variant="parallel")
resize = pipe.stage("resize", workers=4, p95=0.02, p99=0.05)
"""
UUID = "GPU-0a1b2c3d-0000-1111-2222-333344445555"


def test_the_client_loads_only_the_standard_library(tmp_path):
    script = """
import sys
before = set(sys.modules)
import gpuvitals
assert set(sys.modules) - before == {"gpuvitals"}
with gpuvitals.Pipeline("p").stage("s").time():
    gpuvitals.gpus(), gpuvitals.watch_allocator, gpuvitals.instrument
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
assert loaded - sys.stdlib_module_names == {"gpuvitals"}, loaded
import logging
assert not logging.getLogger().handlers and not logging.getLogger("gpuvitals").handlers
"""
    subprocess.run([sys.executable, "-c", script], env={"GPUVITALS_DIR": tmp_path}, check=True)


def test_objectives_count_exactly_even_within_one_bucket(node, app):
    app(STAGE).run("for s in (0.0199, 0.02, 0.0200001, 0.05, 0.0500001, 600): resize.observe(s)")
    view = node.read()
    assert view.by("objective", "stage_over_objective_total") == {"p95": 4, "p99": 2}
    assert view.by("objective", "stage_objective_seconds") == {"p95": 0.02, "p99": 0.05}
    assert view.value("stage_items_total", pipeline="thumbnails", variant="parallel") == 6
    assert view.value("stage_duration_seconds").sum == pytest.approx(600.1599002)
    assert view.value("stage_overflow_total") == 1


def test_a_declared_stage_starts_at_zero(node, app):
    app(STAGE)
    view = node.read()
    assert view.value("stage_items_total") == view.value("stage_errors_total") == 0
    assert view.value("stage_workers") == 4
    assert view.value("stage_info", program="app.py", role="work") == 1
    assert view.value("pipeline_processes") == 1


def test_time_and_timed_pass_results_and_exceptions_on(node, app):
    program = app(STAGE)
    program.run("""
        import asyncio, inspect
        @resize.timed
        def shrink(x):
            "Its text."
            return 1 / x
        @resize.timed
        async def fetch(x):
            await asyncio.sleep(0.05)
            return 1 / x
        assert shrink(2) == asyncio.run(fetch(2)) == 0.5
        assert shrink.__doc__ == "Its text." and inspect.iscoroutinefunction(fetch)
        def block():
            with resize.time():
                1 / 0
        failures = []
        for call in (
            block,
            lambda: shrink(0),
            lambda: asyncio.run(fetch(0)),
            lambda: asyncio.run(asyncio.wait_for(fetch(2), 0.001)),
        ):
            try:
                call()
            except Exception as error:
                failures.append(type(error).__name__)
    """)
    assert program.get("failures") == ["ZeroDivisionError"] * 3 + ["TimeoutError"]
    view = node.read()
    assert (view.value("stage_items_total"), view.value("stage_errors_total")) == (6, 4)
    assert view.value("stage_duration_seconds").sum >= 0.1
    assert view.value("stage_in_flight") == 0


def test_a_stall_shows_while_it_lasts_and_counts_once(node, app):
    program = app(STAGE)
    program.run("timers = [resize.time().__enter__() for _ in range(40)]")
    view = node.until(lambda view: view.value("stage_oldest_in_flight_seconds") > 0.2)
    assert (view.value("stage_in_flight"), view.value("stage_items_total")) == (40, 0)
    assert view.value("stage_busy_seconds_total") > 40 * 0.1

    program.run("""
        for timer in timers * 2:
            background(timer.__exit__, None, None, None).join()
    """)
    view = node.read()
    assert (view.value("stage_in_flight"), view.value("stage_items_total")) == (0, 40)
    finished = view.value("stage_duration_seconds").sum
    assert view.value("stage_busy_seconds_total") == pytest.approx(finished)


def test_a_cancelled_timer_is_busy_time_but_no_item(node, app):
    app(STAGE).run("timer = resize.time().__enter__(); time.sleep(0.05); timer.cancel()")
    view = node.read()
    assert view.value("stage_items_total") == view.value("stage_in_flight") == 0
    assert view.value("stage_busy_seconds_total") >= 0.05


def test_impossible_durations_are_dropped_and_counted(node, app):
    program = app(STAGE)
    program.run("""
        import fractions, numpy
        class GpuTensor:
            def __float__(self):
                os._exit(1)  # as bad as synchronising
        bad = [float("nan"), -1.0, -1, float("inf"), 2e19, 10**400, time.time(), None, "1"]
        good = [0.0, 0, 1e-300, 1e-7, 2, 2e6, 1.1e6, numpy.float32(0.5), fractions.Fraction(1, 2)]
        for seconds in [*bad, GpuTensor(), *good] * 2:
            resize.observe(seconds)
    """)
    view = node.read()
    assert view.by("reason", "client_dropped_total") == {"invalid_duration": 20}
    assert view.value("stage_items_total") == 18
    assert view.value("stage_duration_seconds").sum == pytest.approx(2 * 3100003, abs=1e-3)
    assert len(program.warnings) == 1


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("gpuvitals.Pipeline('')", "ValueError: a pipeline's name must have 1 to 256"),
        ("gpuvitals.Pipeline('p', variant=2)", "TypeError: variant must be a string"),
        ("gpuvitals.Pipeline('p', p99='50ms')", "TypeError: p99 must be a number of seconds"),
        ("pipe.stage('s', p95=float('nan'))", "ValueError: p95 must be above 0"),
        ("pipe.stage('s', workers=0)", "ValueError: workers must be at least 1"),
        ("pipe.stage('s', gpu='cuda:0')", "ValueError: gpu must be a CUDA index"),
        ("pipe.queue('q', [])", "TypeError: cannot wrap a list"),
        ("pipe.watch_queue('q', 7)", "TypeError: depth must be a function"),
        ("pipe.iterate('loader', 7)", "TypeError: loader must be iterable"),
        ("resize.timed(lambda: (yield))", "TypeError: timed cannot time a generator"),
    ],
)
def test_a_wrong_argument_is_refused_at_set_up(app, call, error):
    program = app(STAGE)
    program.run(f"try: {call}\nexcept Exception as e: said = f'{{type(e).__name__}}: {{e}}'")
    assert program.get("said").startswith(error)


def test_undeclared_workers_are_the_live_threads_that_entered(node, app):
    program = app("""
        stage = gpuvitals.Pipeline("p").stage("s")
        done = threading.Event()
        def work():
            with stage.time():
                time.sleep(0.01)
            done.wait()
    """)
    assert node.read().value("stage_workers") is None
    program.run("for _ in range(3): background(work)")
    node.until(lambda view: view.value("stage_workers") == 3)
    program.run("done.set()")
    node.until(lambda view: view.value("stage_workers") is None)


def test_a_cuda_index_is_resolved_as_the_application_sees_it(node, app):
    other = UUID.replace("0a1b", "ffff")
    program = app(STAGE)
    program.run("pipe.stage('infer', gpu=1)")
    assert node.read().rows("stage_gpu_info") == []

    program.run(f"os.environ['CUDA_VISIBLE_DEVICES'] = '{other},{UUID}'")
    node.until(lambda view: view.by("uuid", "stage_gpu_info", stage="infer") == {UUID: 1})
    program.run(f"pipe.stage('infer', gpu='{other}')")
    assert set(node.read().by("uuid", "stage_gpu_info")) == {UUID, other}


def test_iterate_times_the_wait_and_the_body(node, app):
    program = app("""
        pipe = gpuvitals.Pipeline("train")
        class Loader:
            def __len__(self):
                return 3
            def __iter__(self):
                for batch in range(3):
                    time.sleep(0.03)
                    yield batch
        async def stream():
            yield 7
    """)
    program.run("""
        import asyncio
        batches, seen = pipe.iterate("loader", Loader()), []
        for epoch in range(2):
            for batch in batches:
                seen.append(batch)
                time.sleep(0.01)
        for batch in batches:
            break
        async def drain():
            return [each async for each in pipe.iterate("stream", stream(), step="send")]
    """)
    assert program.get("seen, len(batches), asyncio.run(drain())") == [[0, 1, 2] * 2, 3, [7]]
    view = node.read()
    items = view.by("stage", "stage_items_total")
    assert items == {"loader": 7, "step": 6, "stream": 1, "send": 1}
    assert view.by("stage", "stage_info", role="step") == {"step": 1, "send": 1}
    assert view.value("stage_duration_seconds", stage="loader").sum >= 0.21
    assert view.value("stage_duration_seconds", stage="step").sum >= 0.06
    assert view.value("queue_get_blocked_seconds_total", queue="loader") >= 0.21
    assert not any(view.by("stage", "stage_in_flight").values())
    assert not any(view.by("stage", "stage_errors_total").values())


def test_a_loader_that_hangs_shows_as_starvation(node, app):
    program = app("pipe = gpuvitals.Pipeline('train')")
    program.run("background(list, pipe.iterate('loader', iter(threading.Event().wait, None)))")
    view = node.until(lambda view: (view.value("queue_get_blocked_seconds_total") or 0) > 0.2)
    assert view.by("stage", "stage_in_flight") == {"loader": 1, "step": 0}


def test_the_first_example_in_the_docs_runs(node, app):
    page = (ROOT / "docs" / "client.md").read_text()
    app(page.split("```python\n")[1].partition("```")[0])
    view = node.read()
    assert view.value("stage_items_total") == view.value("pipeline_items_total") == 1
