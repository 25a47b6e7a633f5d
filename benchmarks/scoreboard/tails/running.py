"""Runs one case beside an exporter of its own, and polls the diagnosis."""

import sys
import time
from pathlib import Path

from benchmarks.scoreboard.model import Verdict
from benchmarks.scoreboard.running import (
    POLL_SECONDS,
    TIMEOUT_SECONDS,
    Runner,
    Workspace,
    wait_for_workers,
)
from benchmarks.scoreboard.tails.model import TailCase
from benchmarks.scoreboard.tails.scoring import Poll, TailOutcome, score
from rig.exporter import GPUVITALS, Exporter
from rig.processes import Process
from rig.standin import StandIn
from rig.waiting import wait_for

PROGRAMS = Path(__file__).parent.absolute() / "programs"
TEN_SLOW_ITEMS = "TEN SLOW ITEMS"
ALLOWED_SECONDS = 20
LASTING_SECONDS = 4
LONG_TIMEOUT_SECONDS = 480
ONE_IDLE_GPU = ("gpus = 1", "gpu.0.process.* =", "gpu.0.util_gpu = 0", "gpu.0.temperature = 55")


class TailRunner:
    def __init__(self, python: Path, root: Path) -> None:
        self._root = root
        self._runner = Runner(python, root, PROGRAMS)
        self._runner.make_inputs("make_photos.py")

    def run(self, case: TailCase) -> TailOutcome:
        standin = StandIn(self._root / case.name, "h100x8", *ONE_IDLE_GPU) if case.gpu else None
        with self._runner.workspace({}, standin) as workspace:
            if standin:
                workspace.env["SIMULATED_GPU_STATE"] = str(standin.state_path)
            processes = _start(workspace, case)
            _wait_for_slow_items(workspace.exporter, case, processes)
            return _poll(workspace.exporter, case, processes)


def _start(workspace: Workspace, case: TailCase) -> list[Process]:
    if case.run is None:
        # A program that is instrumented by hand needs the Python that has gpuvitals.
        program = workspace.start("job", case.command, python=Path(sys.executable))
    else:
        program = workspace.start("job", case.command, [*GPUVITALS, "run", *case.run.split(), "--"])
    if not case.load:
        return [program]
    wait_for_workers(program, 1)
    return [program, workspace.start("load", "clients.py --port {port} " + case.load)]


def _wait_for_slow_items(exporter: Exporter, case: TailCase, processes: list[Process]) -> None:
    """For a program that has none, it waits for the first verdict."""

    def reached() -> bool:
        _check_running(processes)
        if case.truth.cause is None:
            return _verdict(exporter) is not None
        return any(TEN_SLOW_ITEMS in process.log for process in processes)

    timeout = LONG_TIMEOUT_SECONDS if case.long else TIMEOUT_SECONDS
    wait_for(reached, timeout, what="ten slow items" if case.truth.cause else "a verdict")


def _poll(exporter: Exporter, case: TailCase, processes: list[Process]) -> TailOutcome:
    began = time.monotonic()
    polls: list[Poll] = []
    while (seconds := time.monotonic() - began) <= ALLOWED_SECONDS:
        _check_running(processes)
        polls.append(Poll(seconds, _verdict(exporter)))
        if _is_settled(case, polls):
            break
        time.sleep(POLL_SECONDS)
    return TailOutcome(case, polls)


def _is_settled(case: TailCase, polls: list[Poll]) -> bool:
    """Whether one right answer has stood for long enough to stop early."""
    last = polls[-1]
    # Every diagnosis begins with no cause, so that answer has to stand to the end.
    if not last.answer.names_cause or score(case.truth, last).grade != "right":
        return False
    for poll in reversed(polls):
        if poll.answer != last.answer:
            break
        if last.seconds - poll.seconds >= LASTING_SECONDS:
            return True
    return False


def _verdict(exporter: Exporter) -> Verdict | None:
    verdicts = exporter.json("/api/v1/diagnosis")["pipelines"]
    return min(verdicts, key=lambda verdict: verdict["state"] == "idle", default=None)


def _check_running(processes: list[Process]) -> None:
    for process in processes:
        # An exception in a thread or a task leaves the process running, without its tail.
        if process.popen.poll() is not None or "Traceback" in process.log:
            raise RuntimeError(f"{process.log_path.stem} has ended or failed:\n{process.log}")
