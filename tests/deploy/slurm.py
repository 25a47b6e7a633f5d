"""The Slurm scripts, with a script in place of `scontrol`."""

import shlex
import shutil
import sys

from rig.repository import ROOT
from tests.deploy.programs import run

SCONTROL = """#!/bin/sh
[ "$1" != show ] || exec cat "$0.node"
printf '%s\\n' "$@" >> "$0.calls"
[ ! -e "$0.down" ]
"""


class SlurmNode:
    def __init__(self, folder):
        self.folder = folder / "slurm"
        shutil.copytree(ROOT / "deploy/slurm", self.folder)
        self.install("scontrol", SCONTROL)
        self.install("logger", "#!/bin/sh\n")
        self.set_reason(None)
        self.configure()

    def install(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)

    def configure(self, *lines):
        path = f"PATH={shlex.quote(str(self.folder))}:/usr/bin:/bin"
        (self.folder / "gpuvitals.conf").write_text("\n".join([path, *lines]) + "\n")

    def use_real_doctor(self, variables):
        self.install(
            "gpuvitals", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m gpuvitals "$@"\n'
        )
        self.configure(*(f"export {name}={value}" for name, value in variables.items()))

    def doctor_says(self, line, status):
        self.install(
            "gpuvitals", f"#!/bin/sh\necho details\necho {shlex.quote(line)}\nexit {status}\n"
        )

    def set_reason(self, reason):
        line = f"   Reason={reason} [root@2026-01-01T00:00:00]\n" if reason else ""
        (self.folder / "scontrol.node").write_text(f"NodeName=gpu-7 Arch=x86_64\n{line}")

    def run(self, script="healthcheck.sh", status=0, **variables):
        """The words given to `scontrol update`. Like Slurm, it gives the script no PATH."""
        calls = self.folder / "scontrol.calls"
        calls.write_text("")
        jobs = str(self.folder.with_name("slurm-jobs"))
        always = {"SLURMD_NODENAME": "gpu-7", "GPUVITALS_SLURM_JOBS_DIR": jobs}
        done = run(self.folder / script, env=always | variables, check=False)
        assert done.returncode == status, done.stderr
        self.said = done.stderr
        return calls.read_text().splitlines()[1:]
