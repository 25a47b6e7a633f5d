"""Users and owners are kept apart, and each has its limits."""

import json
import os
import pwd

import pytest
import structlog

from gpuvitals.segment import files, subjects
from gpuvitals.segment.layout import Subject
from gpuvitals.segment.writer import Writer
from tests.client.rig import Node
from tests.segment.test_properties import observe
from tests.segment.test_restarts import COUNT

ALICE, BOB = 61001, 61002
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can run as other users")


def as_user(uid):
    """All is imported first, since that user may not be able to read this checkout."""
    return f"import logging, fcntl\ngpuvitals.Pipeline, gpuvitals.gpus\nos.setuid({uid})\n"


def by_owner(view):
    return view.by("owner", "stage_items_total")


@as_root
def test_no_user_can_alter_or_erase_the_numbers_of_another(node, app):
    alice = app(as_user(ALICE) + COUNT + "count(5); timer = stage.time().__enter__()")
    (segment,) = node.files()
    (lock,) = node.segments.glob("*.lock")
    bob = app(as_user(BOB) + COUNT + "count(1)", env={"GPUVITALS_OWNER": str(ALICE)})
    bob.run(f"""
        for path in ({str(segment)!r}, {str(lock)!r}):
            for change in (os.unlink, lambda p: open(p, "r+b"), lambda p: os.rename(p, p + "x")):
                try:
                    change(path)
                except PermissionError:
                    continue
                raise AssertionError(path)
    """)
    assert by_owner(node.read()) == {str(ALICE): 5, str(BOB): 1}

    alice.kill()
    bob.run(f"""
        held = open({str(segment)!r}, "rb")
        fcntl.flock(held, fcntl.LOCK_EX), fcntl.lockf(held, fcntl.LOCK_SH)
        with open({str(node.segments / "copy.seg")!r}, "wb") as copy:
            copy.write(held.read())
    """)
    view = node.read()
    assert by_owner(view)[str(ALICE)] == 5
    assert view.value("stage_in_flight", owner=str(ALICE)) == 0
    assert not segment.exists()


@as_root
def test_a_user_who_loses_a_segment_restarts_only_their_own_totals(node, app):
    app(as_user(ALICE) + COUNT + "count(5)")
    bob = app(as_user(BOB) + COUNT + "count(1)")
    node.read()
    node.crash()
    bob.kill()
    next(node.segments.glob(f"{BOB}-*")).unlink()
    node.restart(exact=False)
    assert by_owner(node.read()) == {str(ALICE): 5, str(BOB): 0}


@as_root
def test_an_exporter_of_another_user_is_not_believed_and_does_not_keep_ours_out(node, app):
    node.close()
    app(
        as_user(BOB)
        + "from gpuvitals.segment import files\n"
        + f"files.create_locked({str(node.segments / 'exporter-bob.lock')!r})"
    )
    assert "not trusted" in app(as_user(ALICE)).get("gpuvitals.gpus().error")
    node.restart()
    assert node.read().value("segments") == 0


@pytest.mark.parametrize("trusted", [False, True])
def test_a_claimed_owner_counts_only_when_claims_are_trusted(workdir, app, trusted):
    for owner, times in (("vision", 1), ("", 2)):
        app(COUNT + f"count({times})", env={"GPUVITALS_OWNER": owner})
    user = pwd.getpwuid(os.geteuid()).pw_name
    view = Node(workdir, read_only=True, trust_owner=trusted).read()
    assert by_owner(view) == ({"vision": 1, user: 2} if trusted else {user: 3})


def test_a_process_with_too_many_stages_and_queues_runs_on(node, app):
    program = app("pipe = gpuvitals.Pipeline('p')")
    program.run("""
        for n in range(1003):
            stage = pipe.stage(f"s{n}")
            with stage.time():
                stage.observe(1.0)
            (last := pipe.queue(f"q{n}", queue.Queue())).put(n)
    """)
    assert program.get("last.get()") == 1002
    view = node.read()
    assert list(view.by("stage", "stage_items_total").values()) == [2] * 1000
    assert view.by("reason", "client_dropped_total") == {"over_limit": 3 * 4}
    (warning,) = program.warnings
    assert "limit of 1000" in warning


def writer_in(node, owner=""):
    writer = Writer(owner)
    writer.publish(str(node.segments))
    return writer


def test_the_limits_for_an_owner_and_for_a_user(workdir, monkeypatch):
    monkeypatch.setitem(
        subjects.KINDS, subjects.STAGE, subjects.KINDS[subjects.STAGE]._replace(limit=3)
    )
    node = Node(workdir, trust_owner=True)
    with structlog.testing.capture_logs() as log:
        for owner in "aabcdef":
            writer = writer_in(node, owner)
            for stage in range(2):
                observe(writer, f"{len(node.files())}-{stage}", 0)
            view = node.read()
    node.close()
    owners = [row["owner"] for row, _ in view.rows("stage_items_total")]
    assert "".join(sorted(owners)) == "aaabbccddeef"
    assert view.by("owner", "client_dropped_total", reason="over_limit") == {"a": 1, "f": 1}
    assert [entry["event"] for entry in log] == ["series over the limit are left out"]


def test_the_limit_on_segments(node, app, monkeypatch):
    monkeypatch.setattr(files, "MAX_PER_USER", 3)
    writers = []
    for _ in range(5):
        writers.append(writer_in(node))
        observe(writers[-1], "s", 0)
        view = node.read()
    assert view.value("stage_items_total") == view.value("segments") == 3
    assert view.value("segments_skipped_total", reason="over_limit") == 2

    program = app("from gpuvitals.segment import files\nfiles.MAX_PER_USER = 3" + COUNT)
    assert "limit of 3 segments" in program.warnings[0]
    for writer in writers:
        writer.backing.close()
    node.until(lambda view: view.value("stage_items_total", pipeline="p", variant="v") == 5)
    node.until(lambda view: view.value("pipeline_processes", variant="default") == 1)


def test_deleted_segments_are_remembered_only_up_to_the_limit(node, monkeypatch):
    monkeypatch.setattr(files, "MAX_PER_USER", 3)
    for _ in range(10):
        writer = writer_in(node)
        observe(writer, "s", 0)
        node.read()
        writer.withdraw()
    assert node.read().value("stage_items_total") == 10
    assert len(json.loads((node.state / "pipeline-totals.json").read_text())["segments"]) == 3

    writer.publish(str(node.segments))
    assert node.read().value("stage_items_total") == 10
    node.crash()
    node.restart()
    assert node.read().value("stage_items_total") == 10
    writer.withdraw()


def test_a_full_segment_takes_no_more_and_stays_readable(node):
    writer, subject = writer_in(node), Subject(subjects.STAGE, ("p", "v", "s"))
    observe(writer, "s", 0)
    while writer.spans(subject, subjects.BUSY):
        pass
    assert node.read().value("stage_items_total") == 1
    writer.backing.close()
