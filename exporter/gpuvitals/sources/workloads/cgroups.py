"""The pod or Slurm job that a process runs in. Every file read here is open to all users.

Under cgroups v1, Slurm's path is slurm/uid_U/job_N, which gives the job and its user. Under v2 it
is slurmstepd.scope/job_N, and the user is the process's owner. From Slurm 26.05 the path has an
opaque id (the SLUID) in place of job_N. The job's number then comes from the title of the step's
slurmstepd, and the SLUID is used if that cannot be found.
"""

import re
from pathlib import Path
from typing import NamedTuple

from gpuvitals.programs import command_lines
from gpuvitals.sources.files import read_long_text, read_text
from gpuvitals.sources.processes.inspector import user_of
from gpuvitals.sources.users import user_name

# The systemd driver writes a UID's dashes as underscores. A static pod's UID is a bare hash.
_POD = re.compile(r"[/-]pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})\b")
_TERMINATION_LOG = re.compile(r"/[0-9a-f-]{32,36}/containers/([a-z0-9-]+)/[0-9a-f]+ ")
_SLURM_V1 = re.compile(r"/slurm[^/]*/uid_(\d+)/job_(\d+)")
_SLURM_V2 = re.compile(r"slurmstepd[^/]*\.scope/(?:job_(\d+)|(s[0-9A-Z]+)/step_)")
_STEP_DAEMON = re.compile(r"slurmstepd: \[(\d+)\.")


class Membership(NamedTuple):
    pod_uid: str = ""
    container: str = ""
    slurm_job: str = ""
    user: str = ""
    """The user who owns the Slurm job."""


def membership_of(pid: int, procfs: Path) -> Membership | None:
    """None if the process cannot be seen from here."""
    cgroups = read_text(f"{procfs}/{pid}/cgroup")
    if not cgroups:
        return None
    return Membership(*_pod(cgroups, pid, procfs), *_slurm_job(cgroups, pid, procfs))


def _pod(cgroups: str, pid: int, procfs: Path) -> tuple[str, str]:
    if not (pod := _POD.search(cgroups)):
        return "", ""
    # The kubelet mounts a file into each container from a folder that bears the container's name.
    container = _TERMINATION_LOG.search(read_long_text(f"{procfs}/{pid}/mountinfo"))
    return pod[1].replace("_", "-"), container[1] if container else ""


def _slurm_job(cgroups: str, pid: int, procfs: Path) -> tuple[str, str]:
    if job := _SLURM_V1.search(cgroups):
        return job[2], user_name(int(job[1]))
    if job := _SLURM_V2.search(cgroups):
        return job[1] or _job_from_ancestors(pid, procfs) or job[2], user_of(pid, procfs)
    return "", ""


def _job_from_ancestors(pid: int, procfs: Path) -> str:
    """Slurm 26.05 names cgroups by an opaque id, but the step's daemon has the job in its title."""
    titles = (_STEP_DAEMON.match(argv[0]) for argv in command_lines(pid, procfs))
    return next((title[1] for title in titles if title), "")
