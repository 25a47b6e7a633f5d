"""Drives the NVML stand-in: see rig/nvml-standin/README.md for its keys."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from rig import tools

SOURCE = Path(__file__).with_name("nvml-standin")


def uuid(index: int) -> str:
    """The UUID of a GPU in the profiles."""
    return f"GPU-4e56d100-0000-4000-8000-{index:012x}"


def library_folder(old: bool = False) -> Path:
    """Builds the library, once for each version of its source."""
    sources = [SOURCE / "build", *sorted((SOURCE / "src").iterdir())]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]

    def build(folder: Path) -> None:
        flags = ["--old"] if old else []
        command: list[str | Path] = [sys.executable, SOURCE / "build", *flags, folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    return tools.cached(f"standin-{digest}{'-r470' if old else ''}", build)


def header() -> Path:
    """The nvml.h against which the stand-in was built."""
    given = Path(os.environ.get("NVML_INCLUDE") or library_folder())
    return given if given.is_file() else next(given.rglob("nvml.h"))


class StandIn:
    """A process that is given `env` loads it as libnvidia-ml.so.1."""

    def __init__(
        self, folder: str | Path, profile: str | Path = "h100x8", *lines: str, old: bool = False
    ) -> None:
        """`profile` is the name of one, or the path of any state file."""
        source = profile if isinstance(profile, Path) else SOURCE / "profiles" / f"{profile}.state"
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.state_path = Path(folder, "nvml.state")
        self.calls_path = Path(folder, "nvml.calls")
        self.state_path.write_bytes(source.read_bytes())
        self.append(*lines)
        self.env = {
            "LD_LIBRARY_PATH": str(library_folder(old)),
            "NVML_STANDIN_STATE": str(self.state_path),
            "NVML_STANDIN_CALLS": str(self.calls_path),
        }

    def append(self, *lines: str) -> None:
        """In one write, so that the lines take effect together."""
        text = "".join(f"{line}\n" for line in lines)
        with self.state_path.open("ab", buffering=0) as file:
            file.write(text.encode(errors="surrogateescape"))

    def calls(self, reset: bool = False) -> Any:
        """Calls by function, with `total` and `fields`."""
        flags = ["--json", "--reset"] if reset else ["--json"]
        command: list[str | Path] = [
            sys.executable,
            "-S",
            SOURCE / "calls",
            *flags,
            self.calls_path,
        ]
        return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
