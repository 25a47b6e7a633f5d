"""`gpuvitals run --summary`"""

import os
import re

from tests.run.rig import PYTHON, Node, script, under_run

PROGRAM = """
    import io, multiprocessing, sys, time
    from PIL import Image

    def thumbnail(_=None):
        with Image.open(sys.argv[1]) as image:
            image.resize((1500, 1000), Image.LANCZOS).resize((8, 8), 0).save(io.BytesIO(), "JPEG")

    count = int(sys.argv[2])
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        pool.map(thumbnail, range(count), 1)
    end = time.monotonic() + float(sys.argv[3])
    while time.monotonic() < end:
        thumbnail()
        count += 1
    print(count)
    """


def table(text):
    """Items by stage."""
    rows = re.findall(r"^ +(\w+) +\S+ +\S+ +(\d+) +0(?: +[\d.]+ \S?s){3}", text, re.MULTILINE)
    return {stage: int(items) for stage, items in rows}


def test_with_no_exporter_it_prints_stages_tails_and_the_verdict(workdir, photographs):
    path = script(workdir, "shrink.py", PROGRAM)
    node = Node(workdir)
    done = node.run(*under_run("--summary"), PYTHON, path, photographs / "rocket.jpg", 3, 5)
    count = int(done.stdout)
    items = {"task": 3, "decode": count, "resize": 2 * count, "compress": count}
    assert table(done.stderr) == items
    assert done.stderr.strip().startswith("shrink.py: resize is the bottleneck")
    assert not os.path.exists(node.env["GPUVITALS_DIR"])


def test_beside_an_exporter_both_see_the_run_and_the_summary_no_other(node, tmp_path, photographs):
    photo = photographs / "rocket.jpg"
    other = """
import gpuvitals, time
stage = gpuvitals.Pipeline("bystander").stage("noise")
print("up", flush=True)
while True:
    with stage.time():
        time.sleep(0.1)
"""
    path = script(tmp_path, "brief.py", PROGRAM)
    node.run(*under_run(), PYTHON, path, photo, 20, 0)
    with node.start(PYTHON, "-c", other) as neighbour:
        neighbour.wait_for_log("up")
        done = node.run(*under_run("--summary"), PYTHON, path, photo, 0, 2)
    # The exporter may clear a process away before the summary has had its last look.
    assert 0 < table(done.stderr)["decode"] <= int(done.stdout)
    assert "bystander" not in done.stderr
    assert node.items("brief.py")["decode"] == 20 + int(done.stdout)


def test_a_program_that_records_nothing_is_told_why(workdir):
    done = Node(workdir).run(*under_run("--summary"), PYTHON, "-c", "pass")
    (line,) = done.stderr.splitlines()
    assert "nothing to summarise" in line
