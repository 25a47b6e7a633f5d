"""`gpuvitals run --report` and `--baseline`, on real programs."""

import os
import re
import signal

import pytest

from gpuvitals.reports.document import read
from rig.standin import uuid
from rig.waiting import wait_for
from tests.run.rig import PYTHON, Node, script, under_run

# Its items have the times that it is given, however busy the machine is.
PROGRAM = """
    import os, signal, sys, time
    import gpuvitals

    stage = gpuvitals.Pipeline("job").stage("work")
    for _ in range(50):
        stage.observe(float(sys.argv[1]))
    """


@pytest.fixture
def node(workdir):
    return Node(workdir)


def items(report):
    (verdict,) = report["pipelines"]
    return verdict["stages"][0]["latency"]["count"]


def test_a_ci_job(node, workdir):
    """The same file is the baseline and the report, and the program's own failure comes first."""
    program = script(workdir, "job.py", PROGRAM, "os.chdir('/'); sys.exit(int(sys.argv[2]))")

    def run(seconds, code, *flags, status):
        command = [*under_run("--report=r.html", *flags), PYTHON, program, seconds, code, "s3cret"]
        done = node.run(*command, status=status, cwd=workdir, env={"TOKEN": "s3cret"})
        return done.stderr, read(workdir / "r.html")

    said, first = run(0.1, 0, status=0)
    assert said == f"gpuvitals: wrote the report {workdir}/r.html\n"
    assert (first["kind"], first["format"], items(first)) == ("run", 1, 50)
    assert "s3cret" not in (workdir / "r.html").read_text()

    said, slower = run(0.5, 0, "--baseline=r.html", status=3)
    assert "Regression: the mean of work is 500 ms, and was 100 ms" in said
    assert re.search(r"mean of work +100 ms +500 ms +\+400% +worse", said)
    assert slower["comparison"]["outcome"] == "worse"

    run(0.8, 0, "--baseline=r.html", "--tolerance=0.9", status=0)
    _, failed = run(9, 7, "--baseline=r.html", status=7)
    assert (failed["comparison"]["outcome"], failed["ending"]["exit_code"]) == ("worse", 7)

    done = node.run(*under_run(f"--baseline={workdir}/r.html"), "true", status=1)
    assert done.stderr.strip().startswith("Cannot compare with the baseline: this run timed")


@pytest.mark.parametrize(
    ("number", "send"), [(signal.SIGTERM, os.kill), (signal.SIGHUP, os.killpg)], ids=["term", "hup"]
)
def test_an_interrupted_program(node, workdir, number, send):
    program = script(workdir, "job.py", PROGRAM, "print('ready', flush=True); input()")
    command = [*under_run(f"--report={workdir}/r.json"), PYTHON, program, 0.1]
    with node.start(*command, start_new_session=True) as running:
        running.wait_for_log("ready")
        send(running.pid, number)
        assert running.popen.wait(60) == -number
    report = read(workdir / "r.json")
    assert report["ending"]["summary"] == f"The command was interrupted by {number.name}."
    assert items(report) == 50


def test_ctrl_c_again_and_again(node, workdir):
    body = (
        "signal.signal(signal.SIGINT, lambda *_: os._exit(5)); print('ready', flush=True); input()"
    )
    program = script(workdir, "job.py", PROGRAM, body)
    command = [*under_run(f"--report={workdir}/r.json"), PYTHON, program, 0.1]
    with node.start(*command, start_new_session=True) as running:
        running.wait_for_log("ready")
        wait_for(lambda: os.killpg(running.pid, signal.SIGINT) or running.popen.poll(), 60, 0.03)
        assert running.popen.returncode == 5
    report = read(workdir / "r.json")
    assert (report["ending"]["interrupted_by"], items(report)) == ("SIGINT", 50)


def test_a_killed_program_beside_an_exporter(node, workdir, serve):
    exporter = serve("--collector.disable-defaults", "--collector.pipelines")
    body = """
        while not os.path.exists(sys.argv[2]):
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGKILL)
        """
    program = script(workdir, "job.py", PROGRAM, body)
    command = [*under_run(f"--report={workdir}/r.json"), PYTHON, program, 0.1, workdir / "end"]
    with node.start(*command) as running:
        exporter.scrape_until(lambda s: s.by("stage", "stage_items_total") == {"work": 50})
        # Stopped, the exporter cannot clear the segment away before the report's last look.
        os.kill(exporter.pid, signal.SIGSTOP)
        try:
            (workdir / "end").touch()
            assert running.popen.wait(60) == -signal.SIGKILL
        finally:
            os.kill(exporter.pid, signal.SIGCONT)
    report = read(workdir / "r.json")
    assert (report["ending"]["signal"], items(report)) == ("SIGKILL", 50)


def test_a_command_that_cannot_start_gives_away_no_secret(node, workdir):
    node.run(*under_run(f"--report={workdir}/r.json"), "TOKEN=s3cret", "python", status=127)
    report = read(workdir / "r.json")
    assert (report["program"], report["ending"]["exit_code"]) == ("TOKEN", 127)


def test_a_write_that_fails_at_the_end_loses_nothing(node, workdir):
    (workdir / "out").mkdir()
    program = script(workdir, "job.py", PROGRAM, "os.rmdir('out')")
    command = [*under_run("--report=out/r.json"), PYTHON, program, 0.1]
    said = node.run(*command, cwd=workdir, env={"TMPDIR": workdir}).stderr
    assert re.search(r"work .* 50 ", said)
    (spare,) = workdir.glob("gpuvitals-report-*/r.json")
    assert said.endswith(f"out/r.json: No such file or directory; it is in {spare} instead\n")
    assert items(read(spare)) == 50


@pytest.mark.parametrize(
    ("flag", "status", "cause"),
    [
        ("--report=missing/r.html", 1, "there is no folder"),
        ("--baseline=missing.json", 1, "cannot read the baseline missing.json: No such file"),
        ("--tolerance=0.1", 2, "--tolerance needs a --baseline"),
    ],
)
def test_a_mistake_is_refused_before_the_program_starts(node, workdir, flag, status, cause):
    done = node.run(*under_run(flag), "echo", "started", status=status, cwd=workdir)
    (line,) = done.stderr.splitlines()
    assert (cause in line, done.stdout) == (True, "")


def test_the_gpu_of_a_program_that_is_not_python_is_found_by_its_process(node, workdir, standin):
    gpus = standin("h100x8", "gpu.5.util_gpu = 37")
    command = [
        *under_run(f"--report={workdir}/r.json"),
        "sh",
        "-c",
        "sh -c 'echo pid $$; read x'; :",
    ]
    with node.start(*command, env=gpus.env) as running:
        pid = running.wait_for_log(r"pid (\d+)\n")[1]
        gpus.append(f"gpu.5.process.{pid} = type=C memory_mib=512")

        def listings():
            return sum(n for name, n in gpus.calls().items() if "ComputeRunningProcesses" in name)

        wait_for(lambda: gpus.calls_path.stat().st_size)
        enough = listings() + 3 * 8
        wait_for(lambda: listings() >= enough, interval=0.3)
        running.finish()
    (use,) = read(workdir / "r.json")["gpus"]
    assert (use["uuid"], use["gpu"], use["utilization_ratio"]) == (
        uuid(5),
        "5",
        pytest.approx(0.37),
    )
    assert use["peak_memory_bytes"] > 0
