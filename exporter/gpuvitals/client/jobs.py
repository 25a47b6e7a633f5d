"""The name of the job that a process belongs to. It tells apart two runs of one program."""

import os

VARIABLE = "GPUVITALS_JOB"
_HOST_PID_NAMESPACE = 0xEFFFFFFC


def current() -> str:
    """Empty for a program that nothing has named."""
    return os.environ.get(VARIABLE) or os.environ.get("SLURM_JOB_ID", "")


def new() -> str:
    """Our process id. Containers all use the same few, so there it also has the namespace's."""
    if (namespace := pid_namespace()) not in (0, _HOST_PID_NAMESPACE):
        return f"{os.getpid()}-{namespace:x}"
    return str(os.getpid())


def pid_namespace() -> int:
    """0 if it cannot be read."""
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0
