"""Runs one case under `gpuvitals run`, beside an exporter of its own."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.scoreboard.model import Case, Settings, Verdict
from rig.exporter import GPUVITALS, Exporter, private_paths, start_serve
from rig.processes import Process, free_port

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


class Runner:
    def __init__(self, python: Path, root: Path) -> None:
        self._python = python
        self._root = root
        self._inputs = root / "inputs"
        self._inputs.mkdir()
        subprocess.run([python, PROGRAMS / "make_inputs.py"], cwd=self._inputs, check=True)

    def run(self, case: Case, settings: Settings, wait_for_summary: bool = True) -> Run:
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self._root)))
            shutil.copytree(self._inputs, folder, dirs_exist_ok=True)
            exporter = stack.enter_context(start_serve(folder))
            env = private_paths(folder) | OFFLINE | {"PYTHONPATH": str(PROGRAMS)}
            fields = {**settings, "port": free_port()}

            def start(name: str, command: str, under: Iterable[str] = ()) -> Process:
                words = command.format_map(fields).split()
                arguments = [PROGRAMS / word if word.endswith(".py") else word for word in words]
                return stack.enter_context(
                    _started([*under, self._python, *arguments], folder / f"{name}.log", env)
                )

            if case.needs_origin:
                env["ORIGIN"] = start("origin", "origin.py").wait_for_log(r"ORIGIN (\S+)\n")[1]
            if case.neighbour:
                start("neighbour", case.neighbour[0], [*GPUVITALS, "run", "--"])
            measured = program = start("job", case.command, [*GPUVITALS, "run", "--summary", "--"])
            if case.load:
                _wait_for_workers(program, int(settings["workers"]))
                measured = start("load", "load.py --port {port} " + case.load)
            polls = _poll(exporter, measured)
            rate = float(measured.wait_for_log(RESULT)[1])
            if wait_for_summary:
                measured.popen.wait(TIMEOUT_SECONDS)
                if case.load:
                    program.stop()
                if measured.popen.returncode:
                    raise RuntimeError(f"exit status {measured.popen.returncode}:\n{measured.log}")
            return Run(rate, polls, program.log)


@contextlib.contextmanager
def _started(command: list[object], log: Path, env: dict[str, str]) -> Iterator[Process]:
    process = Process(command, log, env, cwd=log.parent, start_new_session=True)
    try:
        yield process
    finally:
        # A worker that outlived its parent would take a core from the next case.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.popen.wait()


def _wait_for_workers(server: Process, workers: int) -> None:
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
