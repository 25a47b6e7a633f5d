"""Real torchrun jobs over gloo, with no change to their code. The scoreboard has many more."""

from pathlib import Path

import pytest

from benchmarks import scoreboard
from rig.processes import free_port
from tests.ranks.rig import process_group, verdict_until
from tests.run.rig import PYTHON, script, under_run

pytestmark = pytest.mark.heavy

PROGRAM = Path(scoreboard.__file__).parent / "ranks/programs/planted.py"
SPAWNED = """
    import sys, time, torch, torch.distributed as dist
    from torch.utils.data import DataLoader

    def augment():
        time.sleep(0.15)

    def train(rank):
        dist.init_process_group("gloo", f"tcp://127.0.0.1:{sys.argv[1]}", rank=rank, world_size=2)
        for step, _ in enumerate(DataLoader(range(70))):
            time.sleep(0.03)
            if rank == 1:
                augment()
            dist.all_reduce(torch.ones(1))

    if __name__ == "__main__":
        torch.multiprocessing.spawn(train, nprocs=2)
    """


@pytest.mark.parametrize(
    ("size", "arguments", "state", "cause", "function"),
    [
        (2, "loader", "bottleneck", "loader", "__getitem__"),
        (4, "code --spin", "bottleneck", "code", "augment"),
        (2, "deadlock --spin", "stalled", "code", "log_metrics"),
        (4, "collectives", "stalled", "collectives", "log_metrics"),
    ],
)
def test_the_right_rank_and_cause(serve, tmp_path, size, arguments, state, cause, function):
    exporter = serve()
    launch = f"-m torch.distributed.run --nproc-per-node {size} --master-addr 127.0.0.1"
    command = [*under_run(), PYTHON, *launch.split(), f"--master-port={free_port()}", PROGRAM]
    env = {"GPUVITALS_DIR": exporter.pipeline_dir, "GLOO_SOCKET_IFNAME": "lo"}
    with process_group([*command, *arguments.split()], tmp_path / "log", env) as launcher:
        verdict, _ = verdict_until(
            exporter, PROGRAM.name, lambda v: v["state"] == state and v["rank"] is not None, 180
        )
        launcher.stop()  # Each rank is in a session of its own, which only torchrun knows.
    assert (verdict["rank"], verdict["rank_cause"]) == (size - 1, cause)
    assert verdict["code"][0]["function"] == function
    assert verdict["job"].partition("-")[0] == str(launcher.pid)
    assert len({each["pid"] for each in verdict["ranks"]}) == size


def test_a_summary_names_a_slow_rank_that_no_variable_announces(tmp_path):
    command = [*under_run("--summary"), PYTHON, script(tmp_path, "s.py", SPAWNED), free_port()]
    env = {"GPUVITALS_DIR": tmp_path / "segments", "GLOO_SOCKET_IFNAME": "lo", "COLUMNS": 200}
    with process_group(command, tmp_path / "log", env) as job:
        assert job.popen.wait(180) == 0, job.log
    assert "rank 1 holds up 1 other: its own code takes" in job.log
    assert "augment (s.py:" in job.log
