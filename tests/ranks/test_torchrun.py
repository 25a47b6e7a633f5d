"""Real torchrun jobs over gloo, with no change to their code. The scoreboard has many more."""

from pathlib import Path

import pytest

from benchmarks.scoreboard.ranks import report
from benchmarks.scoreboard.ranks.cases import CASES
from benchmarks.scoreboard.ranks.running import RankRunner
from rig.processes import ON_LOOPBACK, process_tree
from tests.run.rig import PYTHON, script, under_run

pytestmark = pytest.mark.heavy

SPAWNED = """
    import time, torch, torch.distributed as dist
    from torch.utils.data import DataLoader

    def augment():
        time.sleep(0.15)

    def train(rank):
        dist.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=rank, world_size=2)
        for step, _ in enumerate(DataLoader(range(70))):
            time.sleep(0.03)
            if rank == 1:
                augment()
            dist.all_reduce(torch.ones(1))

    if __name__ == "__main__":
        torch.multiprocessing.spawn(train, nprocs=2)
    """


@pytest.mark.parametrize("name", ["loader-2", "code-spin-4", "die-spin-2", "collectives-4"])
def test_the_right_rank_and_cause(tmp_path, name):
    [case] = [each for each in CASES if each.name == name]
    outcome = RankRunner(Path(PYTHON), tmp_path).run(case)
    assert outcome.score.grade == "right", report.details(outcome)
    assert len({each["pid"] for each in outcome.verdict["ranks"]}) == case.size


def test_a_summary_names_a_slow_rank_that_no_variable_announces(tmp_path):
    command = [*ON_LOOPBACK, *under_run("--summary"), PYTHON, script(tmp_path, "s.py", SPAWNED)]
    env = {"GPUVITALS_DIR": tmp_path / "segments", "GLOO_SOCKET_IFNAME": "lo", "COLUMNS": 200}
    with process_tree(command, tmp_path / "log", env) as job:
        assert job.popen.wait(180) == 0, job.log
    assert "rank 1 holds up 1 other: its own code takes" in job.log
    assert "augment (s.py:" in job.log
