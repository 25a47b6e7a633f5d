import itertools
import os
import subprocess

import pytest

from rig.exporter import GPUVITALS


@pytest.fixture
def smi(tmp_path):
    """`smi(*outputs)` is a folder with an nvidia-smi that prints those in turn, then the last."""
    numbers = itertools.count()

    def make(*outputs, then=""):
        folder = tmp_path / f"bin-{next(numbers)}"
        folder.mkdir()
        for place, output in enumerate(outputs):
            (folder / str(place)).write_bytes(output.encode(errors="surrogateescape"))
        (folder / "nvidia-smi").write_text(
            '#!/bin/sh\n[ "$*" = "-q -x" ] || exit 2\ncd "${0%/*}"\n'
            'set -- [0-9]; cat "$1"; [ $# = 1 ] || rm "$1"\n' + then
        )
        (folder / "nvidia-smi").chmod(0o755)
        return folder

    return make


@pytest.fixture
def verify():
    def run(node, folder, *flags):
        """Without a folder there is no nvidia-smi, even on a machine that has one."""
        path = f"{folder}:{os.environ['PATH']}" if folder else "/nonexistent"
        env = os.environ | node.env | {"PATH": path}
        command = [*GPUVITALS, "verify", *map(str, flags)]
        return subprocess.run(command, env=env, text=True, capture_output=True)

    return run
