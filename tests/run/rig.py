"""Scripts under `gpuvitals run`, and an exporter that a module's tests share."""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from rig.exporter import GPUVITALS, private_paths, start_serve
from rig.processes import Process
from rig.repository import ROOT
from rig.waiting import wait_for

EXAMPLES = ROOT / "examples"
PYTHON = sys.executable
TIMEOUT = 240


def script(folder, name, *parts):
    path = Path(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(map(textwrap.dedent, parts)))
    return path


def under_run(*flags):
    return [*GPUVITALS, "run", *flags, "--"]


class Node:
    """A machine on which programs run, with private folders."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.env = private_paths(folder)
        self.exporter = None
        self._numbers = itertools.count()

    def start(self, *command, env=None, **options):
        """A program that may wait in `input()` until `proceed` or `finish`."""
        log = self.folder / f"program-{next(self._numbers)}.log"
        return Program(command, log, self.env | (env or {}), stdin=subprocess.PIPE, **options)

    def run(self, *command, stdin=b"", status=0, **options):
        """Run a program to its end."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with self.start(*command, **streams, **options) as program:
            out, err = program.popen.communicate(stdin, TIMEOUT)
        out, err = (text.decode(errors="surrogateescape") for text in (out, err))
        assert program.popen.returncode == status, err
        return subprocess.CompletedProcess(command, status, out, err)

    def settled(self):
        """A scrape that has read all that was written before the call."""
        return self.exporter.next_scrape(2)

    def items(self, pipeline):
        return self.settled().by("stage", "stage_items_total", pipeline=pipeline)

    def verdicts(self, pipeline):
        report = self.exporter.json("/api/v1/diagnosis")
        return [each for each in report["pipelines"] if each["pipeline"] == pipeline]

    def verdict_until(self, pipeline, condition, *, never=None):
        """`never` is a state that would be a wrong answer at any moment."""

        def satisfying():
            verdicts = self.verdicts(pipeline)
            if any(verdict["state"] == never for verdict in verdicts):
                raise RuntimeError(f"a wrong answer: {verdicts}")
            found = next(filter(condition, verdicts), None)
            assert found, verdicts
            return found

        return wait_for(satisfying, 120, 0.3)

    def doctor(self):
        command = [*GPUVITALS, "doctor", f"--url={self.exporter.url}"]
        env = os.environ | {"COLUMNS": "200"}
        return subprocess.run(command, env=env, capture_output=True, text=True).stdout


class Program(Process):
    def proceed(self):
        self.popen.stdin.write(b"\n")
        self.popen.stdin.flush()

    def finish(self):
        self.popen.communicate(b"\n", TIMEOUT)
        assert self.popen.returncode == 0, self.log


@contextlib.contextmanager
def watched_node():
    folder = Path(tempfile.mkdtemp(prefix="gv"))
    collectors = [
        f"--collector.{name}" for name in ("disable-defaults", "pipelines", "stacks", "diagnosis")
    ]
    node = Node(folder)
    try:
        with start_serve(folder, "--collect.interval=100ms", *collectors) as node.exporter:
            yield node
    finally:
        shutil.rmtree(folder)
