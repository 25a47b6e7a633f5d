"""Starts the pipelines of programs.py beside an exporter."""

import sys
from pathlib import Path

from rig.processes import Process

PROGRAMS = Path(__file__).with_name("programs.py")


def start_pipelines(exporter, *names, env=None):
    env = {"GPUVITALS_DIR": exporter.pipeline_dir} | (env or {})
    log = exporter.log_path.with_name(f"{names[0]}.log")
    program = Process([sys.executable, PROGRAMS, *names], log, env)
    try:
        program.wait_for_log("running")
    except BaseException:
        program.stop()
        raise
    return program
