"""The commands on conda-forge's Python. tests/demo/test_end_to_end.py has the main job on it."""

import json
import re
import subprocess

from rig.exporter import Scrape
from rig.pythons import ENV
from rig.repository import ROOT
from rig.waiting import wait_for
from tests.gpus.watching import all_up
from tests.web.credentials import TLS, Site

# What these offer depends on the C library for which Python was built.
SYSTEM_NAME = re.compile(r"(?<![\w.`])(os|fcntl|mmap|resource|select|signal|socket|time)\.(\w+)")
LACKING = """
import importlib, json, sys
names = json.load(sys.stdin)
print(json.dumps([n for n in names if not hasattr(importlib.import_module(n[0]), n[1])]))
"""


def test_it_has_every_system_call_that_we_name(conda_python):
    names = {("os", "memfd_create")}  # to show that the check finds what is lacking
    for path in (ROOT / "exporter").rglob("*.py"):
        text = path.read_text()
        used = {name for name in SYSTEM_NAME.findall(text) if f"\nimport {name[0]}\n" in text}
        assert ("os", "memfd_create") not in used, path
        names |= used
    assert len(names) > 50
    done = subprocess.run(
        [conda_python, "-c", LACKING],
        input=json.dumps(sorted(names)),
        text=True,
        capture_output=True,
    )
    assert json.loads(done.stdout) == [["os", "memfd_create"]]


def test_it_serves_over_tls_and_knows_which_gpu_crashed(conda_python, serve, standin, workdir):
    site, node = Site(workdir).write(tls_server_config=TLS), standin()
    program = [conda_python, "-m", "gpuvitals"]
    exporter = serve(site.flags[0], standin=node, env=ENV, program=program)

    def scrape():
        return Scrape(exporter.get("/metrics", context=site.context()).text)

    wait_for(lambda: all_up(scrape()))
    node.append("gpu.3.crash = segv")
    wait_for(lambda: scrape().value("gpu_error", gpu=3, reason="crashed"))
    assert "Traceback" not in exporter.log
