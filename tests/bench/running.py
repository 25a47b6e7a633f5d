"""Runs `gpuvitals bench` to its end."""

import os
import subprocess

from rig.demo import confined, leftovers
from rig.exporter import GPUVITALS


def bench(folder, *flags, program=GPUVITALS):
    done = subprocess.run(
        [*program, "bench", *map(str, flags)],
        env=os.environ | confined(folder),
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert "Traceback" not in done.stderr
    assert leftovers(folder) == []
    return done
