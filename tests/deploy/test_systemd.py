"""The units, as systemd reads them. Nothing is installed or started."""

import json
import re
import shlex
import shutil
import sys
from collections import defaultdict

from gpuvitals import folders
from gpuvitals.sources.gpus.control import likely_state_dir
from rig.exporter import Exporter, private_paths
from rig.repository import ROOT
from tests.deploy.programs import run, systemd_analyze

FOLDER = ROOT / "deploy/systemd"
PROGRAM = "/opt/gpuvitals/bin/gpuvitals"


def settings(unit):
    found = defaultdict(list)
    for line in (FOLDER / unit).read_text().splitlines():
        if not line.startswith(("#", "[")):
            name, _, value = line.partition("=")
            found[name].append(value)
    return found


def test_systemd_has_no_complaint(tmp_path):
    shutil.copy(FOLDER / "run-gpuvitals.mount", tmp_path)
    text = (FOLDER / "gpuvitals.service").read_text()
    (tmp_path / "gpuvitals.service").write_text(text.replace(PROGRAM, sys.executable))
    done = run(systemd_analyze(), "verify", "--recursive-errors=no", *tmp_path.iterdir())
    assert done.stdout + done.stderr == ""


def test_the_service_is_hardened_but_for_what_the_exporter_reads():
    command = ["security", "--offline=true", "--threshold=25", "--json=short"]
    report = json.loads(run(systemd_analyze(), *command, FOLDER / "gpuvitals.service").stdout)
    is_on = {row["json_field"]: row["set"] for row in report}
    for blinding in (
        "PrivateDevices",
        "PrivateUsers",
        "ProcSubset",
        "ProtectKernelLogs",
        "ProtectProc",
    ):
        assert not is_on[blinding]
    for guard in ("UserOrDynamicUser", "NoNewPrivileges", "ProtectSystem"):
        assert is_on[guard]


def test_the_command_before_the_start_may_make_the_gpus_device_files():
    """The device list binds every process of the unit, also one that runs with full privileges."""
    service = settings("gpuvitals.service")
    assert re.fullmatch(r"-\+.* nvidia-smi .*", *service["ExecStartPre"])
    allowed = dict(entry.split() for entry in service["DeviceAllow"])
    assert allowed == {"char-195": "rwm", "char-nvidia*": "rwm", "/dev/kmsg": "r"}


def test_the_segment_folder_is_limited_shared_and_the_exporters():
    service, mount = settings("gpuvitals.service"), settings("run-gpuvitals.mount")
    assert mount["Where"] == service["ReadWritePaths"] == [str(folders.DEPLOYED_SEGMENT_DIR)]
    options = dict(option.partition("=")[::2] for option in mount["Options"][0].split(","))
    user = (FOLDER / "gpuvitals.sysusers").read_text().split()[1]
    assert [options["uid"]] == service["User"] == [user]
    assert options["mode"] == "1777"
    assert {"size", "nr_inodes"} <= set(options)


def test_the_command_serves_the_gpus_with_the_documented_settings(workdir, standin):
    program, *arguments = shlex.split(settings("gpuvitals.service")["ExecStart"][0])
    assert program == PROGRAM
    variables = private_paths(workdir) | standin().env | {"GPUVITALS_COMPAT_DCGM": "true"}
    with Exporter(arguments, workdir, variables) as exporter:
        exporter.scrape_until(lambda scrape: len(scrape.samples("DCGM_FI_DEV_GPU_TEMP")) == 8)
        assert exporter.stop() == 0


def test_release_finds_the_services_exporter_unless_the_user_runs_one(tmp_path, monkeypatch):
    variables = settings("gpuvitals.service")["Environment"]
    assert f"GPUVITALS_STATE_DIR={folders.DEPLOYED_STATE_DIR}" in variables
    own, deployed = tmp_path / "gpuvitals", tmp_path / "deployed"
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(folders, "DEPLOYED_STATE_DIR", deployed)
    assert likely_state_dir() == own
    deployed.mkdir()
    own.mkdir()
    assert likely_state_dir() == deployed
    (own / "control.sock").touch()
    assert likely_state_dir() == own
