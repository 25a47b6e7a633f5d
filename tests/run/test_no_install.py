"""`gpuvitals run` watches a Python that has nothing installed."""

import json
import shutil
import venv

import pytest

from rig.pythons import NEWEST, OLDEST, conda_python
from rig.repository import ROOT
from tests.run.rig import script, under_run

pytestmark = pytest.mark.xdist_group("run-no-install")

PROGRAM = """
    import concurrent.futures, importlib, json, multiprocessing, sys

    def can_import(name):
        try:
            return bool(importlib.import_module(name))
        except ImportError:
            return False

    if __name__ == "__main__":
        server = multiprocessing.get_context("forkserver")
        with concurrent.futures.ProcessPoolExecutor(1, server) as pool:
            assert list(pool.map(abs, [-1, -2])) == [1, 2]
        import gpuvitals
        with gpuvitals.Pipeline(sys.argv[1] + "-own").stage("work").time():
            pass
        names = "aiohttp", "click", "google", "yaml", "gpuvitals.cli", "gpuvitals.catalog"
        print(json.dumps([[name for name in names if can_import(name)], sys.path]))
    """


@pytest.fixture
def empty_python(tmp_path):
    venv.create(tmp_path / "empty")
    return tmp_path / "empty/bin/python"


def check(node, python, folder, name):
    path = script(folder, name, PROGRAM)
    done = node.run(*under_run(), python, path, name)
    importable, search_path = json.loads(done.stdout)
    assert not done.stderr
    assert node.items(name) == {"task": 2}
    assert node.items(f"{name}-own") == {"work": 1}
    return importable, search_path


def test_it_gets_the_client_and_nothing_else(node, empty_python, tmp_path):
    importable, search_path = check(node, empty_python, tmp_path, "bare")
    assert importable == []
    alone = node.run(empty_python, "-c", "import json, sys; print(json.dumps(sys.path))")
    assert search_path[1:] == json.loads(alone.stdout)[1:]


def test_a_client_from_before_the_sampler_gives_way_to_ours(node, empty_python, tmp_path):
    (site,) = tmp_path.glob("empty/lib/python*/site-packages")
    script(site, "gpuvitals/__init__.py", "raise SystemExit('the old one was used')")
    importable, _ = check(node, empty_python, tmp_path, "older")
    assert importable == ["gpuvitals.catalog"]


def test_a_program_keeps_its_own_client_if_that_is_as_new(node, empty_python, tmp_path):
    (site,) = tmp_path.glob("empty/lib/python*/site-packages")
    shutil.copytree(ROOT / "exporter/gpuvitals", site / "gpuvitals")
    done = node.run(*under_run(), empty_python, "-c", "import gpuvitals; print(gpuvitals.__file__)")
    assert done.stdout.startswith(str(site))


@pytest.mark.heavy
@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_other_versions_of_python(node, tmp_path, version):
    venv_of_it = tmp_path / "other"
    node.run(conda_python(version), "-m", "venv", "--without-pip", venv_of_it)
    assert check(node, venv_of_it / "bin/python", tmp_path, f"python-{version}")[0] == []
