"""After a restart a total goes on exactly or starts from zero: never from a part of itself."""

import json
import shutil

import pytest

from gpuvitals.sources.pipelines import source
from rig.exporter import GPUVITALS, private_paths
from rig.processes import Process
from rig.waiting import wait_for
from tests.client.rig import Node

COUNT = """
stage = gpuvitals.Pipeline("p").stage("s", p99=0.05)
def count(times):
    for _ in range(times):
        stage.observe(0.1)
"""


def items(view):
    return view.value("stage_items_total")


@pytest.fixture
def history(node, app):
    """A total of 110: 100 from a process that was folded in, and 10 from one that still runs."""
    ended, running = app(COUNT + "count(100)"), app(COUNT + "count(10)")
    ended.finish()
    assert items(node.read()) == 110
    return running


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_totals_go_on_exactly(serve, app, how):
    first = serve()
    ended, ends_meanwhile, running = (app(COUNT + f"count({n})") for n in (100, 20, 3))
    ended.finish()
    first.scrape_until(lambda scrape: (items(scrape), scrape.value("segments")) == (123, 2))
    getattr(first.popen, how)()
    first.popen.wait()

    ends_meanwhile.run("count(1000)")
    ends_meanwhile.kill()
    app(COUNT + "count(20_000)").finish()
    running.run("count(300_000)")
    scrape = serve().scrape()
    assert items(scrape) == scrape.value("stage_over_objective_total") == 321_123
    assert scrape.value("stage_duration_seconds_sum") == pytest.approx(32_112.3)


def test_no_counter_falls_by_a_rounding_error(node, history):
    history.run("for n in range(1, 999): stage.observe(1 / n)")
    history.finish()
    before = node.read().counters()
    node.crash()
    node.restart()
    assert node.read().counters() == before


def test_the_time_of_a_killed_item_stays_when_its_file_is_taken_over(node, app, history):
    history.run("timer = stage.time().__enter__()")
    node.until(lambda view: view.value("stage_oldest_in_flight_seconds") > 0.3)
    node.crash()
    history.kill()
    app(COUNT + "count(1)")
    assert len(node.files()) == 1
    node.restart()
    view = node.read()
    assert (items(view), view.value("stage_in_flight")) == (111, 0)
    assert view.value("stage_busy_seconds_total") > 11.1 + 0.3


def later_version(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: shutil.rmtree(path.parent),
        lambda path: path.write_bytes(path.read_bytes()[:200]),
        lambda path: path.write_text('{"version": 1, "series": [7]}'),
        later_version,
    ],
    ids=["deleted", "truncated", "garbage", "later version"],
)
def test_lost_totals_start_from_zero(node, history, damage):
    node.close()
    damage(node.state / "pipeline-totals.json")
    node.restart(exact=False)
    assert items(node.read()) == 0
    history.run("count(5)")
    history.finish()
    assert items(node.read()) == 5
    node.crash()
    node.restart()
    assert items(node.read()) == 5


def test_after_a_reboot_only_new_work_counts(node, app, history):
    node.close()
    history.kill()
    shutil.rmtree(node.segments)
    app(COUNT + "count(2)")
    node.restart(exact=False)
    assert items(node.read()) == 2


def test_segments_that_survive_a_reboot_start_from_zero(node, history, monkeypatch):
    node.close()
    monkeypatch.setattr(source, "_boot_id", lambda: "another")
    node.restart(exact=False)
    assert items(node.read()) == 0


@pytest.mark.parametrize("lose", ["one segment", "the folder"])
def test_lost_segments_start_from_zero_even_if_their_writer_lives(node, history, lose):
    node.close()
    # The writer needs this lock to put its file back, which must wait for the first reading.
    history.run("from gpuvitals.client.runtime import PROCESS; PROCESS.locked().acquire()")
    node.files()[0].unlink() if lose == "one segment" else shutil.rmtree(node.segments)
    node.restart(exact=False)
    assert not items(node.read())
    history.run("PROCESS.locked().release()")
    assert items(node.until(lambda view: view.value("segments") == 1)) == 0
    history.run("count(5)")
    assert items(node.read()) == 5


def test_a_segment_that_is_back_before_the_exporter_goes_on_exactly(node, history):
    node.close()
    node.files()[0].unlink()
    wait_for(node.files)
    node.restart()
    assert items(node.read()) == 110
    history.run("count(5)")
    assert items(node.read()) == 115


def test_the_first_exporter_counts_what_came_before_it(workdir, app):
    app(COUNT + "count(7)").finish()
    node = Node(workdir)
    assert items(node.read()) == 7
    node.close()


def test_totals_that_cannot_be_saved_do_not_come_back_out_of_date(node, app, history, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(source, "write_atomically", full)
        app(COUNT + "count(1000)").finish()
        assert items(node.read()) == 1110
        assert len(node.files()) == 1
        node.crash()
    node.restart(exact=False)
    assert items(node.read()) == 0


def test_a_second_exporter_is_refused_and_a_reader_changes_nothing(workdir, node, history):
    command = [*GPUVITALS, "serve", "--web.listen-address=127.0.0.1:0"]
    env = private_paths(workdir) | {"GPUVITALS_STATE_DIR": workdir / "other"}
    with Process(command, workdir / "second.log", env) as second:
        assert second.popen.wait(60) != 0
    assert "another exporter reads the segment folder" in second.log
    assert "Traceback" not in second.log

    history.finish()
    before = sorted(node.segments.iterdir())
    reader = Node(workdir, read_only=True)
    assert items(reader.read()) == items(reader.read()) == 10
    assert sorted(node.segments.iterdir()) == before
    assert items(node.read()) == 110
