"""Data flows one way, and imports never point back up."""

import ast

import pytest

from rig.repository import ROOT

PACKAGE = ROOT / "exporter" / "gpuvitals"
# A package or module may import only from earlier layers. docs/architecture.md has this list.
LAYERS = (
    {"durations", "file_locks", "folders", "histogram", "node_name", "programs", "text"},
    {"catalog", "logs", "segment"},
    {"client", "nvml", "settings", "snapshot"},
    {"config_file", "diagnosis", "exposition", "generate", "reports"},
    {"alert_config", "sources", "terminal"},
    {"bridge", "doctor", "run", "verify", "web"},
    {"node_condition", "node_report"},
    {"service"},
    {"demo"},
    {"bench"},
    {"cli"},
)
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def files_by_part():
    found = {}
    for path in PACKAGE.rglob("*.py"):
        found.setdefault(path.relative_to(PACKAGE).parts[0].removesuffix(".py"), []).append(path)
    return found


def test_every_package_and_module_has_a_layer():
    assert set(files_by_part()) - {"__init__", "__main__"} == set(DEPTH)


@pytest.mark.parametrize("part", sorted(DEPTH))
def test_no_import_points_up_or_sideways(part):
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in files_by_part()[part]
        for name in imports(path)
        if name.startswith("gpuvitals.")
        and (other := name.split(".")[1]) not in (part, "__version__")
        and DEPTH[other] >= DEPTH[part]
    ]
    assert wrong == []


def test_the_manual_has_the_same_layers():
    page = (ROOT / "docs/architecture.md").read_text()
    for depth, layer in enumerate(LAYERS, 1):
        assert f"| {depth} | {', '.join(f'`{name}`' for name in sorted(layer))} |" in page


def test_pynvml_is_imported_by_the_worker_alone():
    users = {
        part
        for part, paths in files_by_part().items()
        if any(name.split(".")[0] == "pynvml" for path in paths for name in imports(path))
    }
    assert users == {"nvml"}


def test_no_tool_imports_the_tests():
    tools = [
        path for name in ("benchmarks", "deploy", "rig") for path in (ROOT / name).rglob("*.py")
    ]
    assert tools
    assert [path for path in tools if any(n.startswith("tests") for n in imports(path))] == []
