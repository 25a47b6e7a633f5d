"""Programs that only start the ranks of a distributed job."""

from tests.run.rig import PYTHON, script, under_run

WAITS = """
    import time
    deadline = time.monotonic() + 2
    while time.monotonic() < deadline:
        time.sleep(0.1)
    """


def test_a_launcher_that_waits_shows_no_pipeline_where_another_program_does(node, tmp_path):
    for name in ("torchrun", "waits.py"):
        node.run(*under_run(), PYTHON, script(tmp_path, name, WAITS))
    shown = node.settled().by("pipeline", "pipeline_processes")
    assert shown.keys() & {"torchrun", "waits.py"} == {"waits.py"}
