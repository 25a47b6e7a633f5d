"""A child's CPU time as a sign of work, where the child seldom gets a core."""

import subprocess
import sys

import pytest

RANK = """
import os, subprocess, sys, time
from gpuvitals.client.ranks.signs import Signs

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
code = f"import time\\nprint(flush=True)\\nwhile True: {sys.argv[1]}"
child = subprocess.Popen([sys.executable, "-S", "-c", code], stdout=subprocess.PIPE)
try:
    child.stdout.readline()
    # The rank spins on the same core, which leaves the child a twentieth of it at most.
    os.setpriority(os.PRIO_PROCESS, child.pid, os.nice(0) + 14)
    signs = Signs()
    for _ in range(int(sys.argv[2])):
        signs.look(None, waiting=True)
        if signs.worked_at:
            break
        until = time.monotonic() + 0.5
        while time.monotonic() < until:
            pass
    print(bool(signs.worked_at))
finally:
    child.kill()
"""


@pytest.mark.parametrize(
    ("child", "looks", "works"), [("pass", 120, True), ("time.sleep(0.2)", 6, False)]
)
def test_a_child_is_judged_by_the_time_in_which_it_could_run(child, looks, works):
    command = [sys.executable, "-c", RANK, child, str(looks)]
    assert subprocess.check_output(command, text=True).strip() == str(works)
