"""The tools that check deployments. Run as a module, it fetches those of `make test`."""

import shutil
import subprocess
from pathlib import Path

from rig import tools


def run(*command, check=True, **options):
    words = [str(word) for word in command]
    done = subprocess.run(words, text=True, capture_output=True, **options)
    assert not (check and done.returncode), f"{words}\n{done.stdout}{done.stderr}"
    return done


def compose():
    """Bookworm's is version 1, which does not know the format."""
    folder = "usr/libexec/docker/cli-plugins"
    installed = shutil.which("docker-compose", path=f"/{folder}")
    return installed or tools.debian_package("docker-compose", "sid") / folder / "docker-compose"


def shellcheck():
    return tools.program("shellcheck")


def systemd_analyze():
    return tools.installed(["systemd-analyze"], "systemd")


def from_conda_forge(name, package):
    """For what Debian does not have."""
    if found := shutil.which(name):
        return Path(found)
    folder = tools.cached(package, lambda folder: tools.conda_create(folder / "env", package))
    return folder / "env/bin" / name


if __name__ == "__main__":
    print(compose(), shellcheck(), systemd_analyze(), sep="\n")
