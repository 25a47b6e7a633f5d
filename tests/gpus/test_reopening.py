"""A GPU that is opened again and again costs no more memory than one that is opened once."""

import os
import subprocess
import sys

import pytest

from rig.standin import StandIn

# Python's full collections are so rare that what waits for one is as good as leaked.
PROGRAM = """
import gc, os, sys
from gpuvitals.catalog import COLLECTORS
from gpuvitals.nvml.binding import DriverLibrary
from gpuvitals.nvml.calls import Calls
from gpuvitals.nvml.messages import Down, GpuReport, Setup
from gpuvitals.nvml.monitor import Monitor
from gpuvitals.nvml.reading_types import Reading

def refresh_with(line):
    with open(os.environ["NVML_STANDIN_STATE"], "a") as state:
        print(line, file=state)
    return monitor.refresh(whole=True)

gc.disable()
calls = Calls()
calls.begin(0, 0)
setup = Setup(1, frozenset(COLLECTORS), None)
monitor = Monitor(DriverLibrary(calls).device, calls, 0, setup, "570.86.15", lambda message: None)
key, code = sys.argv[1:]
for _ in range(4):
    while not isinstance(refresh_with(f"{key} = 0"), GpuReport):
        pass
    print(sum(isinstance(each, Reading) for each in gc.get_objects()))
    while not isinstance(refresh_with(f"{key} = {code}"), Down):
        pass
    monitor.refresh(whole=True)
"""


@pytest.mark.parametrize("profile", ["h100x8", "h100-mig"])
@pytest.mark.parametrize(
    ("key", "code"),
    [
        ("gpu.0.error", "15"),
        ("gpu.0.error", "999"),
        ("gpu.0.fail.nvmlDeviceGetFieldValues", "15"),
        ("gpu.0.fail.nvmlDeviceGetClockInfo", "15"),
    ],
)
def test_the_readings_of_a_lost_gpu_are_freed_at_once(tmp_path, profile, key, code):
    env = os.environ | StandIn(tmp_path, profile).env
    command = [sys.executable, "-c", PROGRAM, key, code]
    output = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True, timeout=60).stdout
    first, *later = map(int, output.split())
    assert first > 0
    assert later == [first] * 3
