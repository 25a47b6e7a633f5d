"""Writes all the files to a folder, and never over one that somebody has edited to set it up."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gpuvitals import folders
from gpuvitals.catalog.alerts import FILES
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.generate import dashboards, rules
from gpuvitals.settings import SetupError

_ALERTMANAGER = ("alertmanager.yml", "message.tmpl")
_DEPLOYMENTS = ("systemd", "slurm")


class File(NamedTuple):
    name: str
    content: bytes
    editable: bool = False
    """People edit it, so a copy that is there already is kept."""


def write(folder: Path, config: AlertConfig) -> list[Path]:
    """Returns the files that differ from ours, and were kept."""
    files, kept = list(_files(config)), []
    try:
        for file in files:
            path = folder / file.name
            if file.name.endswith(".rules.yml") and path.exists():
                _require_ours(path)
        for file in files:
            path = folder / file.name
            if not (file.editable and path.exists()):
                path.parent.mkdir(parents=True, exist_ok=True)
                mode = 0o755 if path.suffix == ".sh" else 0o644
                folders.write_atomically(path, file.content, mode)
            elif path.read_bytes() != file.content:
                kept.append(path)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from error
    return kept


def _require_ours(path: Path) -> None:
    if rules.HEADER.encode() not in path.read_bytes():
        raise SetupError(
            f"{path} was not written by this command, and may hold your edits: put those in "
            "--alerts.config, and move the old rule files away"
        )


def _files(config: AlertConfig) -> Iterator[File]:
    for file in FILES:
        yield File(f"alerts/{file.name}", rules.render(file, config).encode())
    for name, text in dashboards.render(config).items():
        yield File(f"dashboards/{name}", text.encode())
    for name in _ALERTMANAGER:
        yield File(f"alerts/{name}", (folders.shipped("alerts") / name).read_bytes(), editable=True)
    for kind in _DEPLOYMENTS:
        for path in sorted((folders.shipped("deploy") / kind).iterdir()):
            yield File(f"deploy/{kind}/{path.name}", path.read_bytes(), editable=True)
