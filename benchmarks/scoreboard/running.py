"""Runs one case under `gpuvitals run`, beside an exporter of its own."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.scoreboard.model import Case, Settings, Verdict
from rig.exporter import GPUVITALS, Exporter, private_paths, start_serve
from rig.processes import Process, free_port, process_tree
from rig.standin import StandIn

PROGRAMS = Path(__file__).parent.absolute() / "programs"
# A verdict looks back some seconds, so earlier ones still cover the start-up.
SETTLING_SECONDS = 5
POLL_SECONDS = 0.5
TIMEOUT_SECONDS = 120
RESULT = r"RESULT ([\d.]+)\n"
# These libraries would otherwise look for updates, models or accelerators on the network.
OFFLINE = {"NO_ALBUMENTATIONS_UPDATE": "1", "HF_HUB_OFFLINE": "1", "JAX_PLATFORMS": "cpu"}


@dataclass(frozen=True)
class Run:
    rate: float
    # The pipelines of each reading of the diagnosis.
    polls: list[list[Verdict]]
    # All that the program and `--summary` printed.
    output: str


@dataclass(frozen=True)
class Workspace:
    """A folder with the input files, an exporter, and the programs that report to it."""

    python: Path
    programs: Path
    folder: Path
    exporter: Exporter
    env: dict[str, str]
    # What fills the fields of a command.
    fields: Settings
    stack: contextlib.ExitStack

    def start(
        self, name: str, command: str, under: Iterable[str] = (), python: Path | None = None
    ) -> Process:
        """`command` is Python's arguments. The process is killed when the workspace closes."""
        words = command.format_map(self.fields).split()
        arguments = [self.programs / word if word.endswith(".py") else word for word in words]
        line = [*under, python or self.python, *arguments]
        return self.stack.enter_context(process_tree(line, self.folder / f"{name}.log", self.env))


class Runner:
    def __init__(self, python: Path, root: Path, programs: Path = PROGRAMS) -> None:
        """Programs in another folder than `PROGRAMS` can still import the helpers in that one."""
        self._python = python
        self._root = root
        self._programs = programs
        self._env = OFFLINE | {"PYTHONPATH": os.pathsep.join(map(str, [PROGRAMS, programs]))}
        self._inputs = root / "inputs"
        self._inputs.mkdir()

    def make_inputs(self, script: str) -> None:
        """Runs a script that writes files, of which each later workspace gets a copy."""
        command = [self._python, self._programs / script]
        subprocess.run(command, cwd=self._inputs, env=os.environ | self._env, check=True)

    @contextlib.contextmanager
    def workspace(self, settings: Settings, standin: StandIn | None = None) -> Iterator[Workspace]:
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self._root)))
            shutil.copytree(self._inputs, folder, dirs_exist_ok=True)
            exporter = stack.enter_context(start_serve(folder, standin=standin))
            env = private_paths(folder) | self._env
            fields = {**settings, "port": free_port()}
            yield Workspace(self._python, self._programs, folder, exporter, env, fields, stack)

    def run(self, case: Case, settings: Settings, wait_for_summary: bool = True) -> Run:
        with self.workspace(settings) as workspace:
            start = workspace.start
            if case.needs_origin:
                origin = start("origin", "origin.py")
                workspace.env["ORIGIN"] = origin.wait_for_log(r"ORIGIN (\S+)\n")[1]
            if case.neighbour:
                start("neighbour", case.neighbour[0], [*GPUVITALS, "run", "--"])
            measured = program = start("job", case.command, [*GPUVITALS, "run", "--summary", "--"])
            if case.load:
                wait_for_workers(program, int(settings["workers"]))
                measured = start("load", "load.py --port {port} " + case.load)
            polls = _poll(workspace.exporter, measured)
            rate = float(measured.wait_for_log(RESULT)[1])
            if wait_for_summary:
                measured.popen.wait(TIMEOUT_SECONDS)
                if case.load:
                    program.stop()
                if measured.popen.returncode:
                    raise RuntimeError(f"exit status {measured.popen.returncode}:\n{measured.log}")
            return Run(rate, polls, program.log)


def wait_for_workers(server: Process, workers: int) -> None:
    """Each worker prints READY once it has loaded the application."""
    server.wait_for_log(rf"(?s)\A(?>.*?READY){{{workers}}}", TIMEOUT_SECONDS)
    server.wait_for_log(r"Listening at|Uvicorn running on")


def _poll(exporter: Exporter, measured: Process) -> list[list[Verdict]]:
    measured.wait_for_log("STEADY", TIMEOUT_SECONDS)
    time.sleep(SETTLING_SECONDS)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    polls = []
    while measured.popen.poll() is None and not re.search(RESULT, measured.log):
        if time.monotonic() > deadline:
            raise RuntimeError(f"no result after {TIMEOUT_SECONDS} s:\n{measured.log}")
        # urllib sends a User-Agent, without which a stall would read as `unknown`.
        polls.append(exporter.json("/api/v1/diagnosis")["pipelines"])
        time.sleep(POLL_SECONDS)
    return polls
