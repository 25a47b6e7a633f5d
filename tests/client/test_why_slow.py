"""The split of a stage's time, and the figures for a program. All hold on a loaded machine."""

import os

import pytest

from gpuvitals.client import cgroup

PIPE = "import asyncio\npipe = gpuvitals.Pipeline('p')\n"
PARTS = ("cpu", "core_wait", "off_cpu")


def split(view, stage):
    return [view.value(f"stage_{part}_seconds_total", stage=stage) for part in PARTS]


def busy(view, stage):
    return view.value("stage_busy_seconds_total", stage=stage)


def test_work_is_cpu_and_sleep_is_not(node, app):
    app(PIPE).run("""
        for _ in range(10):
            with pipe.stage("work").time():
                spin(0.02)
            with pipe.stage("sleep").time():
                time.sleep(0.02)
    """)
    view = node.read()
    assert split(view, "work")[0] == pytest.approx(0.2, rel=0.1)
    cpu, _, asleep = split(view, "sleep")
    assert (cpu < 0.02, asleep > 0.18) == (True, True)
    for stage in ("work", "sleep"):
        assert sum(split(view, stage)) == pytest.approx(busy(view, stage))


def test_a_fast_stage_is_sampled_and_still_adds_up(node, app):
    program = app(PIPE)
    program.run("""
        from gpuvitals.client import thread_clocks
        readings, real = [], thread_clocks.thread_time
        thread_clocks.thread_time = lambda: readings.append(1) or real()
        stage = pipe.stage("s")
        for _ in range(30_000):
            with stage.time():
                sum(range(300))
    """)
    assert 0 < program.get("len(readings)") < 3000
    view = node.until(lambda view: sum(split(view, "s")) == pytest.approx(busy(view, "s")))
    assert split(view, "s")[0] > 0


NO_MORE_SAMPLES = """
stage = pipe.stage("s")
with stage.time():
    spin(0.002)
from gpuvitals.client.cpu_split import CpuSplit
tick = CpuSplit.tick
def tick_and_skip(split):
    tick(split)
    split.skip = 1000
CpuSplit.tick, stage._split.skip = tick_and_skip, 1000
"""


def test_a_long_item_that_is_no_sample_is_measured_and_the_usual_ones_keep_their_shares(node, app):
    program = app(PIPE + NO_MORE_SAMPLES)
    program.run("""
        with stage.time():
            time.sleep(0.3)
    """)
    cpu, _, asleep = split(node.read(), "s")
    assert (cpu < 0.02, asleep > 0.28) == (True, True)
    program.run("""
        for _ in range(100):
            with stage.time():
                spin(0.001)
    """)
    view = node.until(lambda view: sum(split(view, "s")) == pytest.approx(busy(view, "s")))
    assert split(view, "s")[0] > cpu + 0.01


def test_an_unfinished_item_that_is_no_sample_is_split_and_counts_once(node, app):
    program = app(PIPE + NO_MORE_SAMPLES)
    program.run("timer = stage.time().__enter__()")
    node.until(lambda view: split(view, "s")[2] > 0.5)
    program.run("timer.__exit__(None, None, None)")
    view = node.read()
    assert sum(split(view, "s")) == pytest.approx(busy(view, "s"), abs=0.05)


def test_a_stage_of_mixed_items_has_their_shares_although_most_are_no_samples(node, app):
    program = app(PIPE)
    program.run("""
        import random
        stage, cpu = pipe.stage("s"), 0.0
        for work in random.Random(0).choices([spin, time.sleep], k=1500):
            with stage.time():
                began = time.thread_time()
                work(0.002)
                cpu += time.thread_time() - began
    """)
    view = node.until(lambda view: sum(split(view, "s")) == pytest.approx(busy(view, "s")))
    assert split(view, "s")[0] == pytest.approx(program.get("cpu"), abs=0.15 * busy(view, "s"))


def test_processes_that_share_a_core_wait_for_it(node, app):
    core = min(os.sched_getaffinity(0))
    script = f"""{PIPE}
os.sched_setaffinity(0, [{core}])
def work():
    while True:
        with pipe.stage("s").time():
            spin(0.01)
"""
    programs = [app(script) for _ in range(3)]
    for program in programs:
        program.run("background(work)")
    before = node.until(lambda view: view.value("stage_workers") == 3)
    view = node.until(lambda view: split(view, "s")[0] > split(before, "s")[0] + 0.4)
    cpu, waiting, asleep = split(view, "s")
    assert waiting > max(cpu, asleep)
    node.until(lambda view: view.value("program_cores_allowed") == 1)


def test_a_wait_for_a_core_is_not_sleep_when_the_sampler_interrupts_it(node, app):
    pin = f"os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    # Without the readings of each second, only the sampler can notice that the core is crowded.
    program = app(f"""
from gpuvitals.client import cpu_split, runtime
runtime._tick_callbacks.remove(cpu_split._read_some_threads)
{PIPE}{pin}""")
    app(pin).run("background(spin, 600)")
    program.run("""
        for _ in range(16):
            with pipe.stage("s").time():
                spin(0.05)
    """)
    _, waiting, asleep = split(node.read(), "s")
    assert waiting > 2 * asleep


@pytest.mark.parametrize(("work", "gil"), [("spin(0.01)", True), ("time.sleep(0.01)", False)])
def test_a_wait_for_the_gil_is_told_from_a_wait_for_io(node, app, work, gil):
    program = app(f"""{PIPE}
def work():
    while True:
        with pipe.stage("s").time():
            {work}
for _ in range(3): background(work)
""")
    node.until(
        lambda view: (
            split(view, "s")[2] > 1 and ((view.value("program_gil_wait_ratio") or 0) > 0.5) == gil
        )
    )
    program.kill()


def test_a_long_item_is_split_before_it_ends(node, app):
    program = app(PIPE)
    program.run("""
        def work():
            with pipe.stage("s").time():
                spin(0.2)
                done.wait()
        done = threading.Event()
        thread = background(work)
    """)
    view = node.until(lambda view: (split(view, "s")[0] or 0) > 0.15 and split(view, "s")[2] > 0.3)
    assert view.value("stage_items_total") == 0
    program.run("done.set(); thread.join()")
    view = node.read()
    assert split(view, "s")[0] == pytest.approx(0.2, abs=0.05)
    assert sum(split(view, "s")) == pytest.approx(busy(view, "s"), abs=0.05)


def test_no_task_is_charged_with_the_cpu_time_of_another(node, app):
    app(PIPE).run("""
        async def waits():
            with pipe.stage("waits").time():
                await asyncio.sleep(0.05)
        @pipe.stage("timed").timed
        async def timed():
            spin(0.03)
            await asyncio.sleep(0.05)
            spin(0.02)
        async def burns():
            with pipe.stage("burns").time():
                spin(0.2)
        async def uploads():
            with pipe.stage("uploads").time():
                await asyncio.sleep(0.3)
        async def main():
            await asyncio.gather(waits(), timed(), burns())
            await uploads()
        asyncio.run(main())
    """)
    view = node.read()
    assert split(view, "waits")[0] == split(view, "uploads")[0] == 0
    assert split(view, "timed")[0] == pytest.approx(0.05, abs=0.02)
    assert split(view, "burns")[0] == pytest.approx(0.2, abs=0.02)
    assert split(view, "uploads")[2] > 0.25
    assert view.rows("stage_workers") == []


def test_a_program_adds_up_over_its_processes(node, app):
    programs = [app(PIPE + "ballast = b'x' * (50 << 20); spin(0.1)") for _ in range(2)]
    view = node.until(lambda view: (view.value("program_resident_memory_bytes") or 0) > 100 << 20)
    assert view.value("program_processes", program="app.py") == 2
    assert view.value("program_cores_allowed") <= len(os.sched_getaffinity(0))
    assert view.value("program_context_switches_total", kind="voluntary") > 0
    used = sum(program.get("time.process_time()") for program in programs)
    for program in programs:
        program.finish()
    assert used <= node.read().value("program_cpu_seconds_total") < used + 0.3


def cgroup_files(root, membership, files):
    for name, text in {"membership": membership, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return str(root / "membership"), str(root)


V1 = {"cpu/cpu.cfs_period_us": "100000", "cpu/cpu.stat": "nr_periods 1\nthrottled_time 2000000000"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/pod/app\n", {"pod/app/cpu.max": "max 100000"}, None),
        (
            "0::/pod/app\n",
            {
                "pod/app/cpu.max": "400000 100000",
                "pod/cpu.max": "150000 100000",
                "pod/cpu.stat": "usage_usec 9\nthrottled_usec 2000000\n",
            },
            (1.5, 2.0),
        ),
        ("4:cpu,cpuacct:/docker/x\n0::/\n", V1 | {"cpu/cpu.cfs_quota_us": "50000"}, (0.5, 2.0)),
        ("4:cpu,cpuacct:/\n", V1 | {"cpu/cpu.cfs_quota_us": "-1"}, None),
    ],
)
def test_the_tightest_cgroup_limit_is_found(tmp_path, membership, files, expected):
    limit = cgroup.cpu_limit(*cgroup_files(tmp_path, membership, files))
    assert (limit and (limit.cores, limit.throttled_seconds())) == expected


def test_a_cgroup_counts_once_however_many_processes_are_in_it(node, app, tmp_path):
    files = {"cpu.max": "50000 100000", "cpu.stat": "throttled_usec 7000000"}
    paths = cgroup_files(tmp_path, "0::/\n", files)
    script = "from gpuvitals.client import cgroup\n"
    for _ in range(2):
        app(f"{script}cgroup.cpu_limit.__defaults__ = {paths!r}\n{PIPE}")
    node.until(lambda view: view.value("program_cores_allowed") == 0.5)
    node.until(lambda view: view.value("program_gil_wait_ratio") is not None)
    (tmp_path / "new").write_text("throttled_usec 10000000")
    (tmp_path / "new").replace(tmp_path / "cpu.stat")
    view = node.until(lambda view: view.value("program_cpu_throttled_seconds_total"))
    assert view.value("program_cpu_throttled_seconds_total") == 3
    node.crash()
    node.restart()
    assert node.read().value("program_cpu_throttled_seconds_total") == 3
