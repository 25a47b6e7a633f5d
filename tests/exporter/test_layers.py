"""Data flows one way, and imports never point back up."""

import ast

import pytest

from rig.repository import ROOT

PACKAGE = ROOT / "exporter" / "gpuvitals"
# A package may import from its own layer and from earlier ones.
LAYERS = (
    {"catalog", "segment"},
    {"client", "nvml"},
    {"sources"},
    {"exposition", "diagnosis"},
    {"web"},
)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("depth", range(len(LAYERS)))
def test_no_import_points_up(depth):
    later = set().union(*LAYERS[depth + 1 :], {"service", "demo", "bench", "cli"})
    paths = [path for name in LAYERS[depth] for path in (PACKAGE / name).rglob("*.py")]
    assert paths
    upward = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in paths
        for name in imports(path)
        if name.startswith("gpuvitals.") and name.split(".")[1] in later
    ]
    assert upward == []


def test_pynvml_is_imported_by_the_worker_alone():
    users = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        if any(name.split(".")[0] == "pynvml" for name in imports(path))
    }
    assert users == {"nvml"}
