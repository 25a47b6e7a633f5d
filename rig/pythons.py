"""conda-forge's builds of Python. They are made for an old C library, and lack parts of `os`."""

import hashlib
import sys
import tomllib
import warnings
from collections.abc import Callable
from pathlib import Path

from rig import tools
from rig.repository import ROOT

OLDEST, USUAL, NEWEST = "3.11", "3.12", "3.15"
ENV = {"PYTHONPATH": str(ROOT / "exporter")}
"""These Pythons have our dependencies, and with these variables they run the checkout's code."""


def conda_python(version: str) -> Path:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["demo"]]
    constraints = ROOT / "constraints.txt"
    digest = hashlib.sha256(f"{requirements}{constraints.read_text()}".encode()).hexdigest()[:12]

    def install(folder: Path, make_python: Callable[[Path], None]) -> None:
        make_python(folder / "env")
        pip: list[str | Path] = [folder / "env/bin/python", "-m", "pip", "install"]
        tools.run([*pip, "--constraint", constraints, *requirements])

    def from_conda(prefix: Path) -> None:
        tools.conda_create(prefix, f"python={version}", "pip")

    if tools.conda() or version != USUAL:
        name, make_python = f"conda-python-{version}", from_conda
    else:
        warnings.warn("no micromamba or conda: imitating conda-forge's Python", stacklevel=2)
        name, make_python = "python-without-memfd", _imitation
    folder = tools.cached(f"{name}-{digest}", lambda folder: install(folder, make_python))
    return folder / "env/bin/python"


def _imitation(prefix: Path) -> None:
    """This Python, less what conda-forge's lacks, so that `make test` does not need conda."""
    tools.run([sys.executable, "-m", "venv", prefix])
    (site,) = prefix.glob("lib/python*/site-packages")
    (site / "no_memfd.pth").write_text("import os; vars(os).pop('memfd_create', None)\n")
