"""What a case declares: how to run a program, what is true of it, and what a user can change."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

# An entry of `pipelines` in /api/v1/diagnosis.
Verdict = dict[str, Any]
Settings = Mapping[str, int | str]


@dataclass(frozen=True)
class Truth:
    """The acceptable answers. With no stages, the state must be `clear`."""

    stages: tuple[str, ...] = ()
    bounds: tuple[str, ...] = ()
    # The first entry of `code` must be in one of these functions, and its call must hold `calls`.
    functions: tuple[str, ...] = ()
    calls: str = ""


@dataclass(frozen=True)
class WorkerSetting:
    """A setting that holds the number of workers of these stages."""

    stages: tuple[str, ...]
    setting: str = "workers"
    processes: bool = False
    # A loader's purpose, where a program has several.
    purpose: str | None = None
    # What else must change with it.
    also: Settings = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    name: str
    # Python's arguments. The settings and a free `port` fill its fields.
    command: str
    truth: Truth
    settings: Settings = field(default_factory=dict)
    # The first that fits a forecast is changed.
    worker_settings: tuple[WorkerSetting, ...] = ()
    # For a server, the arguments of programs/load.py.
    load: str | None = None
    needs_origin: bool = False
    # A second job that runs at the same time: its command and its truth.
    neighbour: tuple[str, Truth] | None = None

    @property
    def truths(self) -> list[Truth]:
        return [self.truth, *([self.neighbour[1]] if self.neighbour else [])]
