"""What a running process and its children use."""

import time
from pathlib import Path

from rig.processes import Process

_SCHEDULER_CLOCK = 2


def family(process: Process) -> list[int]:
    return [process.pid, *process.children()]


def cpu_seconds(pids: list[int]) -> float:
    """Exact CPU time, including threads that have ended. The clock id is clock_getcpuclockid's."""
    return sum(time.clock_gettime(~pid << 3 | _SCHEDULER_CLOCK) for pid in pids)


def thread_cpu_seconds(pids: list[int], name: str) -> float:
    tasks = (task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir())
    named = (task for task in tasks if (task / "comm").read_text().strip() == name)
    return sum(int((task / "schedstat").read_text().split()[0]) for task in named) / 1e9


def pss_mib(pids: list[int]) -> float:
    return _mib(pids, "Pss:")


def heap_mib(pids: list[int]) -> float:
    """Where a leak would show. Unlike PSS, it does not move when other programs start or end."""
    return _mib(pids, "Anonymous:")


def entries(pids: list[int], folder: str) -> int:
    """Threads for `task`, descriptors for `fd`."""
    return sum(len(list(Path(f"/proc/{pid}/{folder}").iterdir())) for pid in pids)


def _mib(pids: list[int], field: str) -> float:
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(text.partition(f"\n{field}")[2].split()[0]) for text in texts) / 1024
