"""The exporter, in the image. buildah's chroot stands in for a container runtime."""

import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from rig.exporter import Exporter, private_paths
from rig.processes import is_running
from rig.standin import StandIn
from rig.waiting import wait_for
from tests.deploy.image import Image
from tests.deploy.programs import run

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("image"), pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    image = Image(folder)
    yield image
    image.buildah("rm", "--all")
    image.buildah("rmi", "--all", "--force")


@contextmanager
def running(image, folder, arguments, *options, env=None):
    """Yields the exporter and the fields of its /proc/PID/status. It must stop on SIGTERM."""
    hidden = {
        name: f"/absent/{name}"
        for name in private_paths(folder)
        if "_PATH_" in name or "KUBELET" in name
    }
    env = hidden | {"GPUVITALS_WEB_LISTEN_ADDRESS": "127.0.0.1:0"} | (env or {})
    pid_file = folder / "pid"
    pid_file.touch()
    pid_file.chmod(0o666)
    # buildah passes no signal on, so the program says who it is.
    script = ["sh", "-c", 'echo $$ > /pid && exec gpuvitals "$@"', "sh"]
    program = [*image.command(f"--volume={pid_file}:/pid", *options, env=env), *script]
    with Exporter(arguments, folder, program=program) as exporter:
        pid = int(pid_file.read_text())
        try:
            lines = Path(f"/proc/{pid}/status").read_text().splitlines()
            yield (
                exporter,
                {name: text.split() for name, _, text in (line.partition(":") for line in lines)},
            )
        finally:
            os.kill(pid, signal.SIGTERM)
            wait_for(lambda: not is_running(pid))
        assert exporter.popen.wait(60) == 0


def driver_in(folder):
    """Options and variables that add the stand-in, as the NVIDIA runtime adds the driver."""
    driver = StandIn(folder / "nvml")
    library = driver.env["LD_LIBRARY_PATH"]
    (folder / "nvml").chmod(0o777)
    options = [f"--volume={library}:/driver:ro", f"--volume={folder}/nvml:{folder}/nvml"]
    return options, driver.env | {"LD_LIBRARY_PATH": "/driver"}


def test_it_serves_the_gpus_without_root(image, workdir):
    config = json.loads(image.buildah("inspect", "--type=image", "gpuvitals"))["OCIv1"]["config"]
    assert config["Entrypoint"] == ["gpuvitals"]
    options, env = driver_in(workdir)
    with running(image, workdir, config["Cmd"], *options, env=env) as (exporter, status):
        assert status["Uid"] == ["10445"] * 4
        exporter.scrape_until(lambda scrape: len(scrape.samples("gpu_temperature_celsius")) == 8)
        assert exporter.get("/").status == exporter.get("/runbooks/GpuDown").status == 200


def test_it_runs_the_demo(image, workdir):
    with running(image, workdir, ["demo"]) as (exporter, _):
        exporter.scrape_until(lambda scrape: scrape.value("stage_items_total", stage="resize"))


def test_it_has_grpc_and_adds_little_to_its_base(image):
    run(*image.command(), "python", "-c", "import grpc")
    assert int(run(*image.command(), "du", "-sm", "/opt/gpuvitals").stdout.split()[0]) < 100


def test_as_the_chart_runs_it_it_reads_and_clears_another_users_segments(image, workdir):
    """Root with no capability, on folders that the kubelet has made."""
    segments, state = workdir / "segments", workdir / "state"
    for folder in (segments, state):
        folder.mkdir(0o755)
    shared = f"--volume={segments}:/run/gpuvitals"
    options = ["--user=0", "--cap-drop=ALL", shared, f"--volume={state}:/var/lib/gpuvitals"]
    run(*image.command(*options), "chmod", "1777", "/run/gpuvitals")
    with running(image, workdir, ["serve", "--pipeline.trust-owner"], *options) as (
        exporter,
        status,
    ):
        assert (status["Uid"][0], int(status["CapEff"][0], 16)) == ("0", 0)
        before = set(segments.iterdir())
        application = "import gpuvitals; gpuvitals.Pipeline('p').stage('s').observe(0.1)"
        pod = image.command("--user=1234", shared, env={"GPUVITALS_OWNER": "team-a"})
        run(*pod, "python", "-c", application)
        exporter.scrape_until(lambda scrape: scrape.value("stage_items_total", owner="team-a") == 1)
        wait_for(lambda: set(segments.iterdir()) <= before)
