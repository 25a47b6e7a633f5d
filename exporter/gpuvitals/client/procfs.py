"""Reads /proc for a process or a thread. One that has ended reads as empty, or as zero."""

import os

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


def state(process: int | str) -> str:
    """One letter, as in `ps`."""
    return "".join(_stat(process)[:1])


def parent(process: int | str) -> int:
    return int("".join(_stat(process)[1:2]) or 0)


def cpu_seconds(process: int | str) -> tuple[float, float]:
    """Its own, and those of the children that it has waited for."""
    ticks = [*map(int, _stat(process)[11:15])]
    return sum(ticks[:2]) / _TICKS_PER_SECOND, sum(ticks[2:]) / _TICKS_PER_SECOND


def core_wait_seconds(process: int | str) -> float:
    """How long its first thread has been ready to run and has had no core."""
    return int("".join(read(f"/proc/{process}/schedstat").split()[1:2]) or 0) / 1e9


def io_bytes(process: int | str) -> int:
    """`rchar` and `wchar`, which also count network file systems and pipes."""
    return sum(map(int, read(f"/proc/{process}/io").split()[1:4:2]))


def read(path: str) -> str:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.read(descriptor, 4096).decode(errors="replace")
        finally:
            os.close(descriptor)
    except OSError:
        return ""


def _stat(process: int | str) -> list[str]:
    """The fields from the state on."""
    return read(f"/proc/{process}/stat").rpartition(")")[2].split()
