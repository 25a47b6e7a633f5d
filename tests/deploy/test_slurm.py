"""The Slurm scripts, on the real `doctor`, with a script in place of `scontrol`."""

import pytest

from rig.exporter import private_paths
from rig.repository import ROOT
from tests.deploy.programs import run, shellcheck
from tests.deploy.slurm import SlurmNode


@pytest.fixture
def node(workdir):
    return SlurmNode(workdir)


def test_shellcheck_has_no_complaint():
    run(shellcheck(), *ROOT.glob("deploy/slurm/*.sh"))


def test_a_fault_that_doctor_finds_drains_the_node_by_name(node, workdir, serve, standin):
    driver = standin()
    exporter = serve("--collect.interval=250ms", standin=driver)
    node.use_real_doctor(private_paths(workdir / "doctor") | {"GPUVITALS_URL": exporter.url})
    assert node.run() == []
    assert node.said == ""

    driver.append("gpu.3.ecc_uncorrected_volatile_dram = 1")
    exporter.scrape_until(
        lambda scrape: scrape.value("gpu_ecc_errors_total", gpu=3, kind="uncorrected")
    )
    assert node.run("epilog.sh", SLURM_JOB_ID="41", SLURM_JOB_GPUS="3") == [
        "NodeName=gpu-7",
        "State=DRAIN",
        "Reason=gpuvitals: GpuEccUncorrected (GPU 3). After job 41.",
    ]


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("COULD NOT CHECK: The driver is released.", 3),
        ("ModuleNotFoundError: No module named 'gpuvitals'", 1),
        ("CRITICAL (simulated GPUs): GpuDown (GPU 5).", 2),
    ],
)
def test_only_a_real_finding_changes_the_node(node, line, status):
    node.doctor_says(line, status)
    node.configure("AUTO_RESUME=yes")
    for reason in (None, "gpuvitals: GpuDown"):
        node.set_reason(reason)
        assert node.run() == []
        assert line in node.said


def test_a_reason_that_is_there_is_kept(node):
    node.doctor_says("CRITICAL: GpuDown (GPU 5).", 2)
    node.set_reason("new disks")
    assert node.run() == []


def test_a_node_is_resumed_only_if_asked_and_only_if_we_drained_it(node):
    node.doctor_says("HEALTHY: Nothing is wrong.", 0)
    node.set_reason("gpuvitals: GpuDown (GPU 5).")
    assert node.run() == []
    node.configure("AUTO_RESUME=yes")
    assert node.run() == ["NodeName=gpu-7", "State=UNDRAIN"]
    node.set_reason("do not trust gpuvitals: new disks")
    assert node.run() == []


def test_the_epilog_fails_if_it_cannot_drain_and_skips_jobs_without_gpus(node):
    node.doctor_says("CRITICAL: GpuDown (GPU 5).", 2)
    (node.folder / "scontrol.down").touch()
    assert "State=DRAIN" in node.run("epilog.sh", status=1, SLURM_JOB_ID="41", SLURM_JOB_GPUS="0")
    assert node.run("epilog.sh", SLURM_JOB_ID="42") == []


def test_settings_saved_on_windows_apply(node):
    node.doctor_says("HEALTHY: Nothing is wrong.", 0)
    node.set_reason("gpuvitals: GpuDown (GPU 5).")
    node.configure("AUTO_RESUME=yes")
    path = node.folder / "gpuvitals.conf"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert node.run() == ["NodeName=gpu-7", "State=UNDRAIN"]


def test_a_job_that_uses_none_of_its_gpus_shows_from_prolog_to_epilog(node, serve, standin):
    exporter = serve(
        "--collect.interval=50ms",
        f"--slurm.jobs-dir={node.folder.with_name('slurm-jobs')}",
        standin=standin("h100x8"),
    )
    job = {"SLURM_JOB_ID": "41", "SLURM_JOB_UID": "0", "SLURM_JOB_GPUS": "2,3"}
    node.run("prolog.sh", **job)
    node.run("prolog.sh", SLURM_JOB_ID="42", SLURM_JOB_UID="0")
    scrape = exporter.scrape_until(lambda scrape: scrape.samples("gpu_workload_info"))
    assert scrape.by("gpu", "gpu_workload_info", slurm_job=41, user="root") == {"2": 1, "3": 1}
    assert not scrape.samples("gpu_workload_info", slurm_job=42)
    node.doctor_says("HEALTHY: all is well", 0)
    node.run("epilog.sh", **job)
    exporter.scrape_until(lambda scrape: not scrape.samples("gpu_workload_info"))


def test_a_prolog_that_cannot_write_does_not_drain_the_node(node):
    node.folder.with_name("slurm-jobs").touch()
    node.run("prolog.sh", SLURM_JOB_ID="41", SLURM_JOB_UID="0", SLURM_JOB_GPUS="0")
    assert "slurm-jobs" in node.said
