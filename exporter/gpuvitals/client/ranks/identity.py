"""Which rank of which job a process is, by what its launcher has set."""

import os
from typing import NamedTuple

from gpuvitals.client import jobs
from gpuvitals.programs import is_launcher

_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)
"""The innermost launcher first, since srun may start mpirun, and either may start torchrun."""
_MPI_JOBS = ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PMI_JOBID")
_THIS_HOST = ("localhost", "::1", "[::1]", "0.0.0.0")
_MOST_RANKS = 1 << 24


class Identity(NamedTuple):
    job: str
    """The same on every node."""
    rank: int
    size: int


def find(in_group: tuple[int, int] | None) -> Identity | None:
    """`in_group` is what PyTorch says. It knows the ranks of launchers that set no variable.

    Without it, the first pair of `_VARIABLES` that is set decides. Slurm's count only in a step.
    """
    launched = _from_variables()
    rank, size = in_group or launched or (0, 1)
    # Under srun or Kubeflow, a launcher has the variables of a rank: its node's number.
    if size < 2 or (not in_group and is_launcher()):
        return None
    return Identity(_job(launched=bool(launched)), rank, size)


def _from_variables() -> tuple[int, int] | None:
    # A batch script has the variables of task 0, although it is in no step.
    in_batch_script = "SLURM_TASK_PID" in os.environ and "SLURM_STEP_ID" not in os.environ
    for rank_name, size_name in _VARIABLES:
        if rank_name in os.environ and not (rank_name == "SLURM_PROCID" and in_batch_script):
            try:
                rank, size = int(os.environ[rank_name]), int(os.environ[size_name])
            except (KeyError, ValueError):
                continue
            if 0 <= rank < size <= _MOST_RANKS:
                return rank, size
    return None


def _job(*, launched: bool) -> str:
    """The first that is known of: the ranks' meeting address, Slurm's step, MPI's job, the host."""
    get, host = os.environ.get, os.uname().nodename
    if address := get("MASTER_ADDR"):
        # Jobs on different nodes that each meet on their own loopback are different jobs.
        if address in _THIS_HOST or address.startswith("127."):
            address = host
        return f"{address}:{get('MASTER_PORT', '')}"
    if slurm_job := get("SLURM_JOB_ID"):
        return ".".join(filter(None, (slurm_job, get("SLURM_STEP_ID"))))
    if mpi_job := next(filter(None, map(get, _MPI_JOBS)), None):
        return mpi_job
    # Ranks that a launcher started may each have a `gpuvitals run`, with a job's name of its own.
    return host if launched else "/".join(filter(None, (host, jobs.current())))
