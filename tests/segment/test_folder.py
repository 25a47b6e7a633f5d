"""Whatever happens to the segment folder, and whatever is put in it."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
import structlog

from gpuvitals.segment import files, layout
from rig.waiting import wait_for
from tests.client.rig import Node
from tests.segment.test_restarts import COUNT, items

PRIVATE_MOUNTS = ("unshare", "--map-root-user", "--mount")


def cannot_write(program):
    return [line for line in program.warnings if "cannot write" in line]


def test_it_says_once_that_no_exporter_reads_the_folder(workdir, app):
    program = app(COUNT)
    program.run("if (pid := os.fork()) == 0: count(1); os._exit(0)\nos.waitpid(pid, 0)")
    (warning,) = program.warnings
    assert f"no exporter reads {workdir}/segments" in warning
    assert (workdir / "segments").stat().st_mode & 0o7777 == 0o1777


def test_a_missing_folder(workdir, app):
    program = app(COUNT + "count(3)", segments=workdir / "later" / "segments")
    node = Node(workdir / "later")
    node.until(lambda view: items(view) == 3)
    node.close()
    assert program.warnings == cannot_write(program)
    assert len(program.warnings) == 1


def test_a_folder_that_is_deleted_under_both(node, app):
    program = app(COUNT + "count(3)")
    program.run("timer = stage.time().__enter__()")
    for total in (3, 6):
        assert items(node.read()) == total
        shutil.rmtree(node.segments)
        program.run("count(3)")
        assert items(node.read()) >= total
        view = node.until(lambda view, total=total: items(view) == total + 3)
        assert view.value("stage_in_flight") == 1
    assert len(program.warnings) == 1
    node.crash()
    node.restart()
    assert items(node.read()) == 9


def test_a_folder_that_is_deleted_with_no_exporter_is_made_again(workdir, app):
    app(COUNT + "count(3)")
    shutil.rmtree(workdir / "segments")
    wait_for(lambda: list(workdir.glob("segments/*.seg")))
    assert items(Node(workdir, read_only=True).read()) == 3


@pytest.fixture
def on_tmpfs(workdir, app):
    """An application with a small file system of its own, and a reader of it."""
    if subprocess.run([*PRIVATE_MOUNTS, "true"]).returncode:
        pytest.skip("this machine allows no private mount namespace")
    (workdir / "segments").mkdir()
    script = """
        folder = os.environ["GPUVITALS_DIR"]
        def mount(options):
            assert os.system(f"mount -t tmpfs -o {options} tmpfs {folder}") == 0
        def fill():
            os.system(f"cat /dev/zero > {folder}/filler 2> /dev/null")
    """
    program = app(script, prefix=PRIVATE_MOUNTS)
    return program, Node(Path(f"/proc/{program.pid}/root{workdir}"), read_only=True)


@pytest.mark.parametrize(
    ("trouble", "cure", "cause"),
    [
        ("mount('size=256k'); fill()", "os.unlink(folder + '/filler')", "No space left"),
        ("mount('ro')", "mount('remount,rw')", "Read-only"),
    ],
)
def test_a_full_or_read_only_folder(on_tmpfs, trouble, cure, cause):
    program, reader = on_tmpfs
    program.run(trouble)
    program.run(COUNT + "count(3)")
    assert items(reader.read()) is None
    program.run(cure)
    reader.until(lambda view: items(view) == 3)
    (warning,) = program.warnings
    assert cause in warning


def test_a_folder_that_fills_up_under_a_writer(on_tmpfs):
    program, reader = on_tmpfs
    program.run("mount('size=256k')" + COUNT + "count(3)")
    assert items(reader.read()) == 3
    program.run("fill()\nfor n in range(100): gpuvitals.Pipeline('q').stage(f's{n}').observe(1.0)")
    wait_for(lambda: cannot_write(program))
    program.run("os.unlink(folder + '/filler')")
    view = reader.until(lambda view: len(view.rows("stage_items_total")) == 101)
    assert sum(value for _, value in view.rows("stage_items_total")) == 103
    assert len(cannot_write(program)) == 1


def test_a_daemon_that_closes_every_descriptor(node, app, tmp_path):
    program = app(COUNT + "count(3)")
    assert items(node.read()) == 3
    program.run(f"""
        os.closerange(3, 100)
        own = open({str(tmp_path / "own")!r}, "ab", buffering=0)
    """)
    wait_for(lambda: node.read() and cannot_write(program))
    node.until(lambda view: view.value("pipeline_processes") == 1)
    program.run("count(2); own.write(b'still mine')")
    assert items(node.read()) == 5
    assert (tmp_path / "own").read_bytes() == b"still mine"


def test_bad_files_are_skipped_and_counted_once(workdir, node, app):
    program = app(COUNT + "count(3)")
    node.read()
    (real,) = node.files()
    data = real.read_bytes()
    other = data[:16] + b"another id......" + data[32:]
    used = layout.parse_header(data).used
    contents = {
        "empty": b"",
        "half a header": other[:100],
        "half the records": other[: used - 8],
        "noise": bytes(range(256)) * 20,
        "endless record": other[:512] + bytes(4) + other[516:],
        "newer": other[:8] + struct.pack("<I", layout.VERSION + 1) + other[12:],
        "copy": data,
        "huge": other,
    }
    for name, content in contents.items():
        (node.segments / f"{name}.seg").write_bytes(content)
    os.truncate(node.segments / "huge.seg", 1 << 40)
    os.mkfifo(node.segments / "fifo.seg")
    (node.segments / "folder.seg").mkdir()
    (workdir / "elsewhere").write_bytes(other)
    (node.segments / "link.seg").symlink_to(workdir / "elsewhere")

    with structlog.testing.capture_logs() as log:
        node.read()
        program.run("count(1)")
        view = node.read()
    assert (items(view), view.value("segments")) == (4, 1)
    skipped = {k: v for k, v in view.by("reason", "segments_skipped_total").items() if v}
    expected = {"truncated": 3, "garbage": 2, "newer_version": 1, "duplicate": 1, "too_large": 1}
    assert skipped == expected | {"not_a_file": 3}
    assert sorted(entry["reason"] for entry in log) == sorted(skipped)
    assert (workdir / "elsewhere").exists()


def test_a_segment_that_goes_bad_keeps_what_it_had_counted(node, app):
    program = app(COUNT + "count(3)")
    node.read()
    program.kill()
    os.truncate(node.files()[0], 600)
    assert items(node.read()) == 3
    node.crash()
    node.restart()
    assert items(node.read()) == 3


def test_an_old_draft_is_cleared_away_and_nothing_else(node):
    names = [f"0-00000000-{number:016x}" for number in range(2)] + ["notes"]
    drafts = [node.segments / (name + files.DRAFT_SUFFIX) for name in names]
    for draft in drafts:
        draft.touch()
    for old in drafts[1:]:
        os.utime(old, (0, 0))
    assert sum(node.read().by("reason", "segments_skipped_total").values()) == 1
    assert [draft.exists() for draft in drafts] == [True, False, True]


def test_a_folder_that_does_not_keep_users_apart_is_warned_about(workdir):
    (workdir / "segments").mkdir()
    for mode, warnings in ((0o777, 1), (0o1777, 0), (0o700, 0)):
        (workdir / "segments").chmod(mode)
        with structlog.testing.capture_logs() as log:
            Node(workdir).close()
        assert sum("users can erase" in entry["event"] for entry in log) == warnings
