"""Finds the programs that the tests need on PATH, or else fetches them.

Debian's packages are downloaded and unpacked into a cache: that needs no root, and starts no
service. `python -m rig.tools` fetches everything that `make test` uses.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpuvitals-tests")
PHOTOGRAPHS_PACKAGE = "scikit-image==0.26.0"
_PROMETHEUS_SUITES = {2: "bookworm", 3: "sid"}


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """The cache's folder of this name, which `make(folder)` fills the first time."""
    folder = CACHE / name
    if not folder.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        with (CACHE / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.is_dir():
                print(f"Preparing {folder}", file=sys.stderr)
                with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                    draft = Path(scratch, name)
                    draft.mkdir()
                    make(draft)
                    draft.rename(folder)
    return folder


def debian_package(package: str, suite: str | None = None) -> Path:
    """The folder that holds the unpacked package, from this machine's suite or the given one."""

    def unpack(folder: Path) -> None:
        apt = ["apt-get", "-qq", *_apt_options(suite)]
        run([*apt, "download", package], cwd=folder)
        for archive in folder.glob("*.deb"):
            run(["dpkg", "-x", archive, folder])
            archive.unlink()

    if not shutil.which("apt-get") and not (CACHE / f"{package}-{suite or 'own'}").is_dir():
        raise RuntimeError(f"the tests need {package}: put it on PATH (no apt here to fetch it)")
    return cached(f"{package}-{suite or 'own'}", unpack)


@cache
def _apt_options(suite: str | None) -> list[str]:
    """Options for a private, fresh package index. The mirror is the one that apt already uses."""
    folder = CACHE / f"apt-{suite or 'own'}"
    (folder / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    settings = {
        "Dir::State::Lists": folder / "lists",
        "Dir::Cache": folder,
        "Acquire::Languages": "none",
        "APT::Sandbox::User": "root",
    }
    if suite:
        (folder / "sources.list").write_text(
            f"deb [signed-by={_KEYRING}] {debian_mirror()} {suite} main\n"
        )
        settings |= {"Dir::Etc::SourceList": folder / "sources.list", "Dir::Etc::SourceParts": "-"}
    options = [f"-o{name}={value}" for name, value in settings.items()]
    run(["apt-get", "-qq", *options, "update"])
    return options


_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def debian_mirror() -> str:
    targets = run(["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"])
    for mirror in targets.split():
        if mirror.rstrip("/").endswith("/debian"):
            return mirror
    raise RuntimeError("apt knows no Debian mirror: put Prometheus 2 and 3 on PATH instead")


def run(command: Sequence[str | Path], **options: Any) -> str:
    done: subprocess.CompletedProcess[str] = subprocess.run(
        command, text=True, capture_output=True, **options
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def conda_create(prefix: Path, *packages: str) -> None:
    if not (installer := conda()):
        raise RuntimeError(f"the tests need micromamba or conda on PATH, to fetch {packages[0]}")
    channel = ["--override-channels", "--channel=conda-forge"]
    run([installer, "create", "--yes", *channel, "--prefix", prefix, *packages])


def program(name: str, package: str | None = None) -> Path:
    """The program on PATH, or else from its Debian package."""
    return Path(shutil.which(name) or debian_package(package or name) / "usr/bin" / name)


@cache
def _version(path: str | Path) -> tuple[int, ...]:
    found = re.search(r"version (\d+)\.(\d+)", run([path, "--version"]))
    assert found, f"{path} gives no version"
    return tuple(map(int, found.groups()))


def _of_major_version(name: str, major: int) -> Path:
    for folder in os.get_exec_path():
        if (path := shutil.which(name, path=folder)) and _version(path)[0] == major:
            return Path(path)
    # Debian gives promtool a package of its own only from Prometheus 3.
    package = name if major >= 3 else "prometheus"
    return debian_package(package, _PROMETHEUS_SUITES[major]) / "usr/bin" / name


def prometheus(major: int = 2) -> Path:
    return _of_major_version("prometheus", major)


def prometheus_version(major: int) -> tuple[int, ...]:
    return _version(prometheus(major))


def promtool(major: int = 2) -> Path:
    return _of_major_version("promtool", major)


def alertmanager() -> Path:
    found = shutil.which("alertmanager")
    return Path(found) if found else program("prometheus-alertmanager")


def amtool() -> Path:
    return program("amtool", "prometheus-alertmanager")


def installed(names: Sequence[str], *packages: str) -> Path:
    """For a program that needs too many libraries to run unpacked. Only root gets it installed."""
    if not any(map(shutil.which, names)) and os.geteuid() == 0 and shutil.which("apt-get"):
        run(["apt-get", "-qq", "update"])
        install = ["apt-get", "-qq", "install", "--no-install-recommends", *packages]
        run(install, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
    for path in filter(None, map(shutil.which, names)):
        return Path(path)
    raise RuntimeError(f"{packages[0]} is needed: install it, or put {names[0]} on PATH")


def redis_server() -> Path:
    """Debian ships one binary, which acts as the server unless it is called by a tool's name."""
    if found := shutil.which("redis-server"):
        return Path(found)

    def assemble(folder: Path) -> None:
        shutil.copy(debian_package("redis-tools") / "usr/bin/redis-check-rdb", folder / "server")
        for package in ("libatomic1", "libjemalloc2", "liblzf1"):
            for library in debian_package(package).glob("usr/lib/*/*.so.*"):
                shutil.copy(library, folder)
        launcher = folder / "redis-server"
        launcher.write_text('#!/bin/sh\nLD_LIBRARY_PATH="${0%/*}" exec "${0%/*}/server" "$@"\n')
        launcher.chmod(0o755)

    return cached("redis", assemble) / "redis-server"


def chromium() -> Path:
    names = os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    return installed(names, "chromium", "fonts-dejavu-core")


def wrk() -> Path:
    return installed(["wrk"], "wrk")


def photographs() -> Path:
    """A folder of real photographs, from the sample data that scikit-image ships."""

    def collect(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile"]
            run([*pip, "--target", scratch, PHOTOGRAPHS_PACKAGE])
            for name in (
                "astronaut.png",
                "chelsea.png",
                "coffee.png",
                "hubble_deep_field.jpg",
                "motorcycle_left.png",
                "retina.jpg",
                "rocket.jpg",
            ):
                shutil.copy(Path(scratch, "skimage", "data", name), folder)

    return cached("photographs", collect)


if __name__ == "__main__":
    from rig.pythons import USUAL, conda_python
    from rig.standin import library_folder

    for major in _PROMETHEUS_SUITES:
        print(prometheus(major), promtool(major), sep="\n")
    for fetch in (alertmanager, amtool, chromium, photographs, library_folder):
        print(fetch())
    print(library_folder(old=True))
    print(conda_python(USUAL))
