"""A journal of format 1 must open whole in every release. Never regenerate the sample."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gpuvitals.node_report import content, text
from gpuvitals.node_report.origins import FromJournal
from gpuvitals.reports import document
from gpuvitals.snapshot import GpuProcess
from gpuvitals.sources.journal.store import FILE_NAME, Store
from gpuvitals.sources.xid.messages import without_process_name
from rig.standin import uuid
from tests.journal.software import late, verdict

SAMPLE = Path(__file__).with_name("samples") / "format-1.sqlite3"
SAMPLED_AT = 1_798_709_900
MARKUP = "</script><img src=x onerror=alert(1)><b id=planted>\"'&amp;"


def write_report(state_dir, path, gpu=None):
    found = content.gather(FromJournal(Store(state_dir), None, 0), gpu, None)
    document.write(
        path, found, script="node_report.js", title=text.title(found), text=text.plain_text(found)
    )
    return path


def test_an_exporter_takes_the_sample_over(node):
    shutil.copy(SAMPLE, node.store.path)
    node.time = SAMPLED_AT
    node.start()
    node.run(15)
    found = node.incidents()
    assert [(each["alert"], each["gpu_fault"], bool(each["ended"])) for each in found] == [
        ("PipelineP99LatencyHigh", False, True),
        ("GpuEccUncorrected", True, True),
        *[("GpuXidCritical", True, True)] * 3,
        ("GpuFaultsRecurring", False, False),
    ]
    assert found[0]["evidence"]["pipelines"][0]["tail"]["code"][0]["function"] == "refill_cache"
    assert [each["xid"] for each in node.history(1)["xids"]] == [48, 63]
    assert not list(node.store.path.parent.glob("*unread*"))


def test_the_samples_evidence_is_drawn(tmp_path, open_file):
    shutil.copy(SAMPLE, tmp_path / FILE_NAME)
    page = open_file(write_report(tmp_path, tmp_path / "node.html"))
    expect(page.locator(".incident").last).to_contain_text("refill_cache")
    expect(page.locator(".incident").nth(4).locator(".chart")).to_have_count(6)
    page = open_file(write_report(tmp_path, tmp_path / "gpu.html", "0000:11:00.0"))
    expect(page.locator("h1")).to_have_text("NVIDIA H100 80GB HBM3, serial 1650000000001")
    expect(page.locator("main")).to_contain_text("Uncorrected ECC errors in its life: 0 → 2")
    saved = json.loads(write_report(tmp_path, tmp_path / "gpu.json", "1").read_text())
    assert (saved["kind"], saved["format"], saved["uuid"]) == ("gpu", 1, uuid(1))


def test_users_text_stays_text(node, tmp_path, open_file):
    name = f"{MARKUP}\udcff\x1b[2J"
    node.processes = (GpuProcess(uuid(1), 7, 1, 1.0, "", name, name),)
    node.log_xid(1, 48, f"pid=7, name={MARKUP}")
    node.add_findings(late(name), pipelines=(verdict(pipeline=name),))
    node.run()
    path = write_report(node.settings.state_dir, tmp_path / "node.html")
    for scripts in True, False:
        page = open_file(path, java_script_enabled=scripts)
        assert page.locator("main").inner_text().count(MARKUP) >= 4
        assert page.locator("#planted").count() == 0


@pytest.mark.parametrize(
    "name", ["python", "a, b, secret", "fifteen-letters", r"\xd7\x90" * 7, "name=x,", "<unknown>"]
)
def test_a_process_name_is_withheld_whole(name):
    line = (
        f"NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name={name}, Channel 00000008 has faulted, intr 0"
    )
    assert without_process_name(line) == line.replace(name, "(withheld)", 1)
