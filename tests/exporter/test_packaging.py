"""What users install works outside the checkout, with nothing but its own dependencies."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from rig.exporter import Exporter, private_paths, start_serve
from rig.repository import ROOT
from tests.generate.test_command import contents

pytestmark = pytest.mark.xdist_group("packaging")

PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def built(source, folder):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


def checksums(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {each.filename: each.CRC for each in archive.infolist()}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return built(ROOT, tmp_path_factory.mktemp("wheel"))


def git_repository(folder):
    """The working tree as it is now, committed."""
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-C", folder)
    for step in ("init --quiet", "add --all", "commit --no-gpg-sign --message=test"):
        run(*git, *step.split())
    return f"git+file://localhost{folder}"


def test_an_install_from_git_has_the_files_of_the_wheel(wheel, tmp_path):
    from_git = built(git_repository(tmp_path / "source"), tmp_path)
    assert checksums(from_git) == checksums(wheel)


def test_an_installed_copy_serves_and_plays_the_demo(wheel, tmp_path, workdir, standin):
    venv, url = tmp_path / "venv", wheel.as_uri()
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    install = (*PIP, "--python", venv / "bin/python", "install", "--no-compile")
    outside = {"program": [venv / "bin/gpuvitals"], "cwd": tmp_path}

    run(*install, "--constraint", ROOT / "constraints.txt", f"gpuvitals @ {url}")
    with start_serve(workdir, standin=standin(), **outside) as exporter:
        exporter.scrape_until(lambda scrape: len(scrape.samples("gpu_power_watts")) == 8)
        assert "<html" in exporter.get("/").text
        assert exporter.get("/runbooks/GpuDown").text.startswith("# GpuDown")
    run(*outside["program"], "generate", "written", cwd=tmp_path)
    assert contents(tmp_path / "written") == contents(ROOT)
    lacking = subprocess.run([*outside["program"], "demo"], capture_output=True, text=True)
    assert lacking.returncode != 0
    assert "pip install pillow" in lacking.stderr
    assert "Traceback" not in lacking.stderr

    run(*install, "--constraint", ROOT / "constraints.txt", f"gpuvitals[demo] @ {url}")
    with Exporter(["demo"], workdir / "demo", private_paths(workdir), **outside) as demo:
        demo.scrape_until(
            lambda scrape: (
                scrape.samples("gpu_info", simulated="true")
                and scrape.value("stage_items_total", pipeline="thumbnails", stage="resize")
            )
        )
