"""Which rank of which job a process takes itself for."""

import os
import subprocess
import sys

import pytest

from gpuvitals.client.ranks.identity import find

HOST = os.uname().nodename
TORCHRUN = {"RANK": "5", "WORLD_SIZE": "16", "MASTER_ADDR": "node-1", "MASTER_PORT": "29500"}
SRUN = {"SLURM_JOB_ID": "41", "SLURM_STEP_ID": "2", "SLURM_PROCID": "1", "SLURM_NTASKS": "8"}
BATCH = {"SLURM_JOB_ID": "41", "SLURM_TASK_PID": "77", "SLURM_PROCID": "0", "SLURM_NTASKS": "8"}
OPEN_MPI = {"OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_SIZE": "4", "PMIX_NAMESPACE": "mpi@1"}


@pytest.mark.parametrize(
    ("variables", "in_group", "identity"),
    [
        (TORCHRUN, None, ("node-1:29500", 5, 16)),
        (TORCHRUN | SRUN, None, ("node-1:29500", 5, 16)),
        (TORCHRUN | {"MASTER_ADDR": "localhost"}, None, (f"{HOST}:29500", 5, 16)),
        (SRUN, None, ("41.2", 1, 8)),
        (SRUN | {"SLURM_STEP_NUM_TASKS": "2"}, None, ("41.2", 1, 2)),
        (SRUN | {"RANK": "first", "WORLD_SIZE": "2"}, None, ("41.2", 1, 8)),
        (BATCH, None, None),
        (BATCH | OPEN_MPI, None, ("41", 3, 4)),
        (OPEN_MPI, None, ("mpi@1", 3, 4)),
        ({"PMI_RANK": "1", "PMI_SIZE": "2", "GPUVITALS_JOB": "900"}, None, (HOST, 1, 2)),
        ({"GPUVITALS_JOB": "900"}, (1, 2), (f"{HOST}/900", 1, 2)),
        (TORCHRUN | {"RANK": "0", "WORLD_SIZE": "1"} | SRUN, None, None),
        (TORCHRUN | {"RANK": "-1"}, None, None),
        (TORCHRUN | {"RANK": "16"}, None, None),
        ({"RANK": "1"}, None, None),
    ],
)
def test_by_its_variables_and_its_process_group(monkeypatch, variables, in_group, identity):
    monkeypatch.setattr(os, "environ", variables)
    assert find(in_group) == identity


@pytest.mark.parametrize(("program", "found"), [("torchrun", "None"), ("train.py", "rank=1")])
def test_a_launcher_that_srun_has_started_is_no_rank(tmp_path, program, found):
    script = tmp_path / program
    script.write_text("from gpuvitals.client.ranks.identity import find; print(find(None))")
    assert found in subprocess.check_output([sys.executable, script], env=SRUN, text=True)
