"""Builds the Dockerfile with buildah, on a base made here, so that no registry is needed."""

import os
import ssl
from pathlib import Path

from rig import tools
from rig.repository import ROOT
from tests.deploy.programs import run


def _base():
    """Debian with Python 3.11, which is what the default base is."""

    def bootstrap(folder):
        debootstrap = tools.installed(["debootstrap"], "debootstrap")
        packages = "--include=python3,python3-venv,ca-certificates"
        run(debootstrap, "--variant=minbase", packages, "bookworm", folder, tools.debian_mirror())

    return tools.cached("bookworm-python", bootstrap)


class Image:
    def __init__(self, folder):
        if os.geteuid():
            raise RuntimeError("building the image's base needs root")
        storage = [
            f"--root={folder / 'root'}",
            f"--runroot={folder / 'run'}",
            "--storage-driver=vfs",
        ]
        self._buildah = [tools.installed(["buildah"], "buildah"), *storage]
        base = self.buildah("from", "scratch")
        self.buildah("add", base, _base(), "/")
        self._trust_as_this_machine_does(base, folder)
        self.buildah("commit", "--rm", base, "base")
        options = ["--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/base"]
        self.buildah("build", *options, "--tag=gpuvitals", ROOT)
        self._container = self.buildah("from", "--pull-never", "localhost/gpuvitals")

    def _trust_as_this_machine_does(self, container, folder):
        """For a network whose package index has a certificate authority of its own."""
        if bundle := os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile:
            self.buildah("copy", container, Path(bundle).resolve(), "/etc/pip-ca.pem")
            (folder / "pip.conf").write_text("[global]\ncert = /etc/pip-ca.pem\n")
            self.buildah("copy", container, folder / "pip.conf", "/etc/pip.conf")

    def buildah(self, *arguments):
        return run(*self._buildah, *arguments).stdout.strip()

    def command(self, *options, env=None):
        """The words that run a program in the image, on this machine's network."""
        variables = [f"--env={name}={value}" for name, value in (env or {}).items()]
        return [
            *self._buildah,
            "run",
            "--isolation=chroot",
            *options,
            *variables,
            self._container,
            "--",
        ]
