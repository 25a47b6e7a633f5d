"""Starts the demo, and finds what a command has left behind."""

import contextlib
from pathlib import Path
from typing import Any

from rig.exporter import Exporter
from rig.processes import is_running


def confined(folder: str | Path) -> dict[str, str]:
    """Variables that send all that a command may write to `folder/tmp`."""
    scratch = Path(folder, "tmp")
    scratch.mkdir(parents=True, exist_ok=True)
    return dict.fromkeys(("TMPDIR", "XDG_STATE_HOME", "GPUVITALS_DIR"), str(scratch))


def start_demo(
    folder: str | Path, *flags: str, env: dict[str, str] | None = None, **options: Any
) -> Exporter:
    arguments = ["demo", "--collect.interval=250ms", *flags]
    return Exporter(arguments, folder, confined(folder) | (env or {}), **options)


def processes_of(folder: str | Path) -> dict[int, str]:
    """The command line by PID of each running process that was `confined` to the folder."""
    found, mark = {}, f"TMPDIR={Path(folder, 'tmp')}\0".encode()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark in (process / "environ").read_bytes() and is_running(process.name):
                found[int(process.name)] = (process / "cmdline").read_text()
    return found


def leftovers(folder: str | Path) -> list[Path | str]:
    """Its files and its processes."""
    return [*Path(folder, "tmp").iterdir(), *processes_of(folder).values()]
