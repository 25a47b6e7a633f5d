"""The segment folder fills while a program runs. The exporter shares its small file system."""

import subprocess
import sys

import pytest

from rig.waiting import wait_for
from tests.client.test_interruptions import STORM
from tests.segment.test_folder import PRIVATE_MOUNTS
from tests.segment.test_restarts import COUNT

SCRIPT = """
folder = os.environ["GPUVITALS_DIR"]
assert os.system(f"mount -t tmpfs -o size=512k tmpfs {folder}") == 0
def fill():
    os.system(f"cat /dev/zero > {folder}/filler 2> /dev/null")
def grow():
    for n in range(100):
        gpuvitals.Pipeline("p").stage(f"new-{n}").observe(1.0)
"""


@pytest.fixture
def full(workdir, app, serve):
    """A program that has counted 3 items, and a way to start an exporter beside it."""
    if subprocess.run([*PRIVATE_MOUNTS, "true"]).returncode:
        pytest.skip("this machine allows no private mount namespace")
    (workdir / "segments").mkdir()
    program = app(SCRIPT, prefix=PRIVATE_MOUNTS)
    enter = ["nsenter", f"--target={program.pid}", "--user", "--mount", "--preserve-credentials"]

    def start():
        return serve(program=[*enter, sys.executable, "-m", "gpuvitals"])

    exporter = start()
    program.run(COUNT + "count(3)")
    exporter.scrape_until(lambda scrape: total(scrape) == 3)
    return program, exporter, start


def total(scrape):
    return sum(each.value for each in scrape.samples("stage_items_total"))


def unable(exporter):
    report = exporter.json("/api/v1/diagnosis")
    found = [each for each in report["findings"] if each["alert"] == "PipelineCannotReport"]
    return [each["labels"].get("pipeline") for each in found], report["pipelines"][0]


def test_it_shows_as_unable_to_report_and_nothing_is_lost_across_a_restart(full):
    program, exporter, start = full
    program.run("fill()")
    wait_for(lambda: unable(exporter)[0] == [None])
    program.run("grow(); count(1000)")
    wait_for(lambda: unable(exporter)[0] == ["p"])
    assert "unable to report" in unable(exporter)[1]["summary"]
    scrape = exporter.next_scrape()
    assert scrape.value("pipeline_processes") == 1
    assert scrape.value("stage_items_total", stage="s") == 1003

    exporter.popen.kill()
    exporter.popen.wait()
    program.run("grow(); count(1000)")
    exporter = start()
    assert unable(exporter)[0] == ["p"]
    program.run("os.unlink(folder + '/filler')")
    exporter.scrape_until(lambda scrape: total(scrape) == 2203)
    wait_for(lambda: unable(exporter)[0] == [])
    assert len(program.warnings) == 1


def test_threads_that_count_while_it_fills_and_empties_lose_nothing(full):
    program, exporter, _ = full
    program.run("""
        sys.setswitchinterval(1e-5)
        process, stop, counts = gpuvitals.client.runtime.PROCESS, threading.Event(), []
        stages = [stage]
        def work():
            n = 0
            while not stop.is_set():
                with stages[-1].time():
                    n += 1
            counts.append(n)
        workers = [background(work) for _ in range(4)]
        for cycle in range(3):
            fill()
            while not process.writer.overflow:
                stages.append(gpuvitals.Pipeline("p").stage(f"new-{len(stages)}"))
            stages.append(gpuvitals.Pipeline("p").stage(f"new-{len(stages)}"))
            os.unlink(folder + "/filler")
            while process.writer.overflow:
                time.sleep(0.01)
        stop.set()
        for worker in workers:
            worker.join()
    """)
    expected = 3 + program.get("sum(counts)")
    exporter.scrape_until(lambda scrape: total(scrape) == expected, timeout=20)


def test_a_client_that_removes_its_file_loses_nothing_either(full):
    """As those of earlier releases do, when it cannot grow."""
    program, exporter, start = full
    program.run("""
        process = gpuvitals.client.runtime.PROCESS
        process.locked().acquire()  # which keeps it from making another
        process.writer.withdraw()
        fill(), count(1000)
    """)
    wait_for(lambda: unable(exporter)[0] == ["p"])
    for _ in range(2):
        exporter.stop()
        exporter = start()
        assert total(exporter.scrape()) == 3
    program.run("os.unlink(folder + '/filler'); process.locked().release()")
    exporter.scrape_until(lambda scrape: total(scrape) == 1003)


def test_counts_that_end_with_their_program_are_counted_as_dropped(full):
    program, exporter, _ = full
    program.run("fill(); grow(); count(1000)")
    program.kill()
    scrape = exporter.scrape_until(lambda scrape: scrape.value("pipeline_processes") == 0)
    assert scrape.value("stage_items_total", stage="s") == 1003
    assert exporter.next_scrape().by("reason", "client_dropped_total") == {"no_room": 1}


def test_time_outs_while_it_is_full_leave_nothing_in_flight(full):
    program, exporter, _ = full
    program.run("fill(); grow()" + STORM + "storm(2000)")
    program.run("os.unlink(folder + '/filler')")
    exporter.scrape_until(lambda scrape: len(scrape.samples("stage_items_total")) == 101)
    assert exporter.next_scrape().value("stage_in_flight", stage="s") == 0
