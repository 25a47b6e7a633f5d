"""The journal's file on bad days, and its bounds."""

import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from gpuvitals.node_report import content
from gpuvitals.node_report.origins import FromJournal
from gpuvitals.settings import JournalLimits
from gpuvitals.sources.journal.store import Store
from tests.journal.rig import DAY, HOUR, JournalNode
from tests.journal.software import late


def alerts(node):
    return [each["alert"] for each in node.incidents()]


def brief_finding(node, finding):
    node.add_findings(finding)
    node.run()
    node.add_findings()
    node.run()


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def overwrite_a_page(path):
    with path.open("r+b") as file:
        file.seek(2 * 4096)
        file.write(b"\xff" * 4096)


DAMAGE = {
    "text": lambda path: path.write_text("This is no database. " * 100),
    "cut short": lambda path: os.truncate(path, 6000),
    "a page overwritten": overwrite_a_page,
    "newer": lambda path: execute(path, "PRAGMA user_version = 2"),
    "another program's": lambda path: execute(path, "PRAGMA application_id = 0"),
    "a table missing": lambda path: execute(path, "DROP TABLE events"),
    "an entry garbled": lambda path: execute(path, "UPDATE incidents SET incident = x'7bff'"),
}


@pytest.mark.parametrize("restart", [True, False], ids=["at the start", "while it runs"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_an_unusable_file_is_set_aside_whole_each_time(node, damage, restart):
    node.uncorrected(1, 1)
    damaged = []
    for _ in range(2):
        node.run()
        DAMAGE[damage](node.store.path)
        damaged.append(node.store.path.read_bytes())
        if restart:
            node.start()
        else:
            node.incidents()
        node.run(66, step=6)
        # What still holds is in the new file, and not only in memory.
        node.start()
        assert alerts(node) == ["GpuEccUncorrected"]
        assert node.history(1)["identities"]
    node.run()
    assert "when an unusable one was set aside" in node.report.journal.detail
    kept = node.store.path.parent.glob("journal.sqlite3.unread-*")
    assert sorted(path.read_bytes() for path in kept) == sorted(damaged)


def test_a_report_says_so_if_only_the_incidents_cannot_be_read(node):
    brief_finding(node, late())
    execute(node.store.path, "UPDATE incidents SET incident = 'x'")
    found = content.gather(FromJournal(Store(node.settings.state_dir), None, 0), None, None)
    assert [note for note in found["notes"] if "earlier incidents are missing" in note]


@pytest.mark.parametrize("restart", [True, False])
def test_a_clock_that_is_far_ahead_erases_nothing(node, restart):
    node.log_xid(1, 48)
    brief_finding(node, late())
    node.clock_error = 800 * DAY
    if restart:
        node.start()
    node.run(2 * HOUR, step=HOUR / 2)
    assert {"GpuXidCritical", "PipelineP99LatencyHigh"} <= set(alerts(node))
    assert node.history(1)["xids"]


def test_damaged_evidence_costs_only_that_evidence(node):
    brief_finding(node, late())
    execute(node.store.path, "UPDATE incidents SET evidence = x'789cff'")
    node.start()
    assert [each["evidence"] for each in node.incidents()] == [None]


def test_a_file_that_is_removed_is_made_anew(node):
    node.uncorrected(1, 1)
    node.run()
    node.store.path.unlink()
    node.run(66, step=6)
    node.start()
    assert alerts(node) == ["GpuEccUncorrected"]
    assert node.store.path.stat().st_mode & 0o077 == 0


@contextmanager
def no_room():
    """Python ignores SIGXFSZ, so every write to a file fails."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_while_nothing_can_be_written_incidents_wait_in_memory(node, monkeypatch):
    monkeypatch.setattr("gpuvitals.sources.journal.store.log.warning", lambda *_, **__: None)
    brief_finding(node, late("before"))
    with no_room():
        brief_finding(node, late("during"))
        node.run()
        meanwhile = [each["labels"]["pipeline"] for each in node.incidents()]
        state = node.report.journal
    assert meanwhile == ["before", "during"]
    assert (state.status, "cannot be written" in state.detail) == ("unknown", True)
    node.run(9)
    assert node.report.journal.status == "ok"
    node.start()
    assert [each["labels"]["pipeline"] for each in node.incidents()] == meanwhile
    assert not list(node.store.path.parent.glob("*unread*"))


def test_a_write_that_a_kill_cuts_short_is_undone(node):
    brief_finding(node, late())
    halfway = f"""
import os, sqlite3
database = sqlite3.connect({str(node.store.path)!r})
database.execute("PRAGMA cache_size = 1")
database.execute("UPDATE incidents SET evidence = randomblob(1000000), incident = 'x'")
os.kill(os.getpid(), {signal.SIGKILL})
"""
    subprocess.run([sys.executable, "-Sc", halfway])
    assert node.store.path.stat().st_size > 500_000
    node.start()
    assert node.incidents()[0]["evidence"]["time"] > 0
    assert not list(node.store.path.parent.glob("*unread*"))


def test_a_file_that_another_program_has_locked_is_waited_for_and_not_set_aside(node, monkeypatch):
    monkeypatch.setattr("gpuvitals.sources.journal.store._LOCK_WAIT_SECONDS", 0)
    node.uncorrected(1, 1)
    node.run()
    with closing(sqlite3.connect(node.store.path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        node.start()
        node.run(15)
        assert "cannot be read" in node.report.journal.detail
    node.run(15)
    assert [each["ended"] is None for each in node.incidents()] == [False, True]
    assert node.faults(1) == 1
    assert not list(node.store.path.parent.glob("*unread*"))


def test_hardware_faults_are_kept_longest_by_age(node):
    node.log_xid(1, 48)
    node.log_xid(1, 13)
    brief_finding(node, late())
    node.run(2 * HOUR, step=HOUR)
    node.run(29 * DAY, step=29 * DAY)
    assert len(alerts(node)) == 3
    node.run(2 * DAY, step=2 * DAY)
    assert alerts(node) == ["GpuXidCritical"]
    assert [each["xid"] for each in node.history(1)["xids"]] == [48]
    node.run(700 * DAY, step=700 * DAY)
    assert alerts(node) == []


def test_hardware_faults_are_kept_longest_by_size(workdir):
    node, dice = JournalNode(workdir, journal=JournalLimits(size=2**20)), random.Random(1)
    node.log_xid(1, 48)
    for number in range(40):
        brief_finding(node, replace(late(f"p{number}"), summary=dice.randbytes(30_000).hex()))
        assert node.store.path.stat().st_size <= 2**20
    first, *rest = node.incidents()
    assert first["alert"] == "GpuXidCritical"
    assert [each["labels"]["pipeline"] for each in rest] == [
        f"p{number}" for number in range(40 - len(rest), 40)
    ]
    assert 10 < len(rest) < 20
