"""Every case, with its model-labelled truth. Each runs with 2 ranks and with 4."""

from dataclasses import dataclass, replace
from typing import Literal

SIZES = (2, 4)


@dataclass(frozen=True)
class RankCase:
    name: str
    # The arguments of programs/planted.py.
    arguments: str
    # A healthy job must have no rank blamed, and must not be called stalled.
    kind: Literal["slow", "hung", "healthy"]
    # The last rank's. With none, the answer must name no rank.
    cause: str | None = None
    # The first entry of the verdict's code must be in this function.
    function: str | None = None
    # For how long after the fault begins the verdicts are read. The last one is scored.
    seconds: int = 30
    # The exporter reads the NVML stand-in, whose state the program sets.
    gpu: bool = False
    # Each half of the ranks has its own torchrun and `gpuvitals run`. On two nodes, the exporter
    # sees only the second half.
    halves: Literal["", "one node", "two nodes"] = ""
    size: int = 0


_CASES = [
    RankCase("loader", "loader", "slow", "loader", "__getitem__"),
    RankCase("loader-spin", "loader --spin", "slow", "loader", "__getitem__", gpu=True),
    RankCase("code", "code", "slow", "code", "augment", halves="one node"),
    RankCase("code-spin", "code --spin", "slow", "code", "augment", gpu=True),
    RankCase("cores", "cores", "slow", "cores"),
    RankCase("clock-spin", "clock --spin", "slow", "gpu_clock", gpu=True),
    RankCase("link-spin", "link --spin", "slow", "gpu_link", gpu=True),
    RankCase("turns", "turns", "healthy"),
    RankCase("alike-spin", "alike --spin", "healthy", gpu=True),
    RankCase("deadlock", "deadlock", "hung", "code", "log_metrics"),
    RankCase("deadlock-spin", "deadlock --spin", "hung", "code", "log_metrics", gpu=True),
    RankCase("die-spin", "die --spin", "hung", "ended", gpu=True, halves="one node"),
    RankCase("stop", "stop", "hung", "silent"),
    RankCase("gil", "gil", "hung", "silent"),
    RankCase("collectives", "collectives", "hung", "collectives", "log_metrics"),
    RankCase("read", "read", "hung", "code", "read_manifest"),
    RankCase("xid-spin", "xid --spin", "hung", "gpu_fault", gpu=True),
    RankCase("port-spin", "port --spin", "hung", "network", gpu=True, halves="two nodes"),
    RankCase("suspend", "suspend", "hung"),
    RankCase("checkpoint", "checkpoint", "healthy", seconds=35),
    RankCase("validation", "validation", "healthy", seconds=35),
    RankCase("compile", "compile", "healthy", seconds=35),
    RankCase("first-epoch", "first-epoch", "healthy", seconds=135),
]
CASES = [replace(case, name=f"{case.name}-{size}", size=size) for case in _CASES for size in SIZES]
