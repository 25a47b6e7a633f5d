"""Runs one job under torchrun, beside an exporter of its own."""

import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.scoreboard.ranks.cases import RankCase
from benchmarks.scoreboard.ranks.scoring import Poll, RankOutcome
from benchmarks.scoreboard.running import TIMEOUT_SECONDS, Runner, Workspace
from rig.exporter import GPUVITALS
from rig.processes import ON_LOOPBACK, Process, process_tree
from rig.standin import StandIn

PROGRAM = Path(__file__).parent.absolute() / "programs/planted.py"
POLL_SECONDS = 1.0


class RankRunner:
    def __init__(self, python: Path, root: Path, program: Path = PROGRAM) -> None:
        self._root, self._program = root, program
        self._runner = Runner(python, root, program.parent)

    def run(self, case: RankCase) -> RankOutcome:
        gpus = f"gpus = {case.size}", "gpu.*.process.* ="
        standin = StandIn(self._root / case.name, "h100x8", *gpus) if case.gpu else None
        with self._runner.workspace({}, standin) as workspace:
            env = workspace.env | {
                "GLOO_SOCKET_IFNAME": "lo",
                "SIMULATED_GPU_STATE": str(standin.state_path) if standin else "",
                "TORCHINDUCTOR_CACHE_DIR": str(workspace.folder / "inductor"),
            }
            launch = " & ".join([*map(shlex.join, self._launchers(workspace, case)), "wait"])
            command = [*ON_LOOPBACK, "sh", "-c", launch]
            with process_tree(command, workspace.folder / "job.log", env) as job:
                job.wait_for_log("PLANTED", TIMEOUT_SECONDS)
                polls = list(_poll(workspace, case, job))
                slowdowns = re.findall(r"SLOWDOWN ([\d.]+)\n", job.log)
                return RankOutcome(case, polls, float(slowdowns[-1]) if slowdowns else None)

    def _launchers(self, workspace: Workspace, case: RankCase) -> Iterator[list[str]]:
        nodes = 2 if case.halves else 1
        for node in range(nodes):
            unseen = case.halves == "two nodes" and not node
            yield [
                *(["env", f"GPUVITALS_DIR={workspace.folder / 'other-node'}"] if unseen else []),
                *(*GPUVITALS, "run", "--", str(workspace.python), "-m", "torch.distributed.run"),
                *(f"--nnodes={nodes}", f"--node-rank={node}", "--master-addr=127.0.0.1"),
                f"--nproc-per-node={case.size // nodes}",
                *(str(self._program), *case.arguments.split()),
            ]


def _poll(workspace: Workspace, case: RankCase, job: Process) -> Iterator[Poll]:
    began = time.monotonic()
    while (seconds := time.monotonic() - began) <= case.seconds:
        if job.popen.poll() is not None:
            raise RuntimeError(f"the job has ended:\n{job.log}")
        yield Poll(seconds, workspace.exporter.json("/api/v1/diagnosis")["pipelines"])
        time.sleep(POLL_SECONDS)
