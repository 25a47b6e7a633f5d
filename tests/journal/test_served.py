"""A real exporter's journal, through its routes, `doctor`, `ack` and `gpuvitals report`."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from rig.exporter import GPUVITALS, private_paths, start_serve
from rig.processes import Process
from rig.standin import StandIn, uuid
from rig.waiting import wait_for
from tests.host.node import Node
from tests.segment.test_folder import PRIVATE_MOUNTS

pytestmark = pytest.mark.xdist_group("journal")

LATE = """
import itertools, time, gpuvitals
pipe = gpuvitals.Pipeline("secretpipe", p99=0.05)
stage = pipe.stage("secretstage")
def secretfunction():
    time.sleep(0.15)
for number in itertools.count():
    item = pipe.begin()
    with stage.time():
        time.sleep(0.002)
        if number % 8 == 0:
            secretfunction()
    item.end()
    time.sleep(0.03)
"""


def command(story, *words):
    env = os.environ | private_paths(story.folder) | story.standin.env
    words = [*GPUVITALS, *map(str, words)]
    return subprocess.run(words, env=env, capture_output=True, text=True, cwd=story.folder)


def incidents(exporter, query=""):
    return exporter.json(f"/api/v1/incidents?{query}")["incidents"]


@pytest.fixture(scope="module")
def story():
    """A job was late and has ended, GPU 1 has failed, and the exporter was killed since."""
    folder = Path(tempfile.mkdtemp(prefix="gv"))
    host = Node(folder)
    host.process(4001, "python", "secretscript.py", cgroup="0::/slurm/uid_0/job_987654/step_0")
    standin = StandIn(folder, "h100x8", "gpus = 2", "gpu.1.process.4001 = type=C memory_mib=512")
    options = {"standin": standin, "env": {"NODE_NAME": "secrethost"}}
    flags = ("--collect.interval=200ms", f"--path.procfs={host.procfs}")
    with start_serve(folder, *flags, **options) as first:
        first.scrape_until(lambda scrape: scrape.value("gpu_workload_info", gpu=1))
        (folder / "secretprogram.py").write_text(LATE)
        env = {"GPUVITALS_DIR": first.pipeline_dir}
        with Process([sys.executable, folder / "secretprogram.py"], folder / "job.log", env):
            standin.append(
                "gpu.1.ecc_uncorrected_volatile_dram = 2", "gpu.1.remapped_uncorrectable = 1"
            )
            address = first.json("/api/v1/gpus")["gpus"][1]["pci_bus_id"][4:-2]
            host.log(
                f"NVRM: Xid (PCI:{address}): 48, pid=4001, name=a, secretname, A double-bit error"
            )
            wait_for(lambda: "secretfunction" in json.dumps(incidents(first)), interval=0.3)
        wait_for(lambda: len(incidents(first, "hardware=true")) == 2)
        before = incidents(first)
        first.popen.kill()
    with start_serve(folder, *flags, **options) as exporter:
        exporter.scrape_until(lambda scrape: scrape.value("gpu_recent_faults", gpu=1))
        yield SimpleNamespace(folder=folder, exporter=exporter, standin=standin, before=before)
    shutil.rmtree(folder)


def test_all_is_there_after_the_job_has_ended_and_the_exporter_was_killed(story):
    found = {each["alert"]: each for each in incidents(story.exporter)}
    assert [each["id"] for each in found.values()] == [each["id"] for each in story.before]
    (verdict,) = found["PipelineP99LatencyHigh"]["evidence"]["pipelines"]
    assert "secretfunction" in json.dumps([verdict["tail"]["code"], verdict["code"]])
    (device,) = found["GpuXidCritical"]["evidence"]["gpus"]
    assert "secretscript.py" in [each["program"] for each in device["processes"]]
    assert device["workloads"][0]["slurm_job"] == "987654"
    scrape = story.exporter.scrape()
    assert scrape.by("gpu", "gpu_recent_faults") == {"0": 0, "1": 1}
    assert scrape.value("journal_up") == 1


def test_pages_follow_each_other_and_filters_narrow_them(story):
    get, ids, query = story.exporter.json, [], "limit=1&evidence=false"
    while query:
        page = get(f"/api/v1/incidents?{query}")
        assert ["evidence" in each for each in page["incidents"]] == [False]
        ids.append(page["incidents"][0]["id"])
        query = page["next"] and f"limit=1&evidence=false&before={page['next']}"
    assert ids == sorted((each["id"] for each in story.before), reverse=True)
    assert [each["id"] for each in incidents(story.exporter, f"id={ids[1]}")] == [ids[1]]
    assert len(incidents(story.exporter, f"uuid={uuid(1)}&alert=GpuXidCritical")) == 1
    assert incidents(story.exporter, f"uuid={uuid(0)}") == []


@pytest.mark.parametrize(
    "query",
    [
        *("limit=0", "limit=501", "limit=x", "before=-1", f"before={2**64}", "since=nan"),
        *("alert=Nope", "hardware=1", "page=2", "uuid=%00"),
    ],
)
def test_a_bad_query_is_refused_by_name(story, query):
    reply = story.exporter.get(f"/api/v1/incidents?{query}")
    assert (reply.status, query.partition("=")[0] in reply.text) == (400, True)


def test_doctor_says_what_happened(story):
    done = command(story, "doctor", "--url", story.exporter.url, "--ignore=ecc")
    lately = " ".join(done.stdout.partition("The latest incidents")[2].split())
    assert "PipelineP99LatencyHigh began" in lately
    assert "GPU 1 had Xid 48 (Double-bit ECC error)." in lately
    assert "GpuEccUncorrected" not in lately


def report(story, *flags, name="report.json"):
    done = command(story, "report", name, *flags)
    assert done.returncode == 0, done.stderr
    return (story.folder / name).read_text()


def test_one_flag_leaves_out_every_name(story):
    url = f"--url={story.exporter.url}"
    named = report(story, url)
    names = ("host", "pipe", "stage", "function", "program", "script", "name")
    private = [*(f"secret{each}" for each in names), '"987654"', '"root"']
    assert [each for each in private if each not in named] == []
    for flags in [url], [url, "--gpu=1"]:
        text = report(story, "--anonymous", *flags)
        assert [each for each in (*private, story.exporter.address) if each in text] == []
        assert "48, pid=4001, name=(withheld), A double-bit error" in text
    assert json.loads(text)["gpus"][0]["serial"] == json.loads(named)["gpus"][1]["serial"]


def test_an_anonymous_report_still_says_which_incidents_were_failures(story):
    def failed(*flags):
        content = json.loads(report(story, "--source=journal", "--gpu=1", *flags))
        return {each["id"] for each in content["incidents"] if each.get("failures")}

    assert failed("--anonymous") == failed() != set()


def test_a_gpus_report_needs_neither_the_exporter_nor_the_gpu(story):
    serial = story.exporter.json("/api/v1/gpus")["gpus"][1]["serial"]
    content = json.loads(report(story, "--source=journal", f"--gpu={serial}"))
    history = content["history"]
    assert (content["kind"], content["uuid"], content["gpus"]) == ("gpu", uuid(1), [])
    assert history["identities"][-1]["serial"] == serial
    assert [each["xid"] for each in history["xids"]] == [48]
    remapped = history["counters"][-1]["readings"]["remapped_rows_total"]
    assert {"kind": "uncorrected", "value": 1} in remapped
    assert {each["alert"] for each in content["incidents"]} == {
        "GpuXidCritical",
        "GpuEccUncorrected",
    }


def test_reading_the_node_itself_gives_its_state_and_its_journal(story):
    content = json.loads(report(story, "--source=local"))
    assert "GpuEccUncorrected" in [each["alert"] for each in content["findings"]]
    assert [each["readings"]["recent_faults"] for each in content["gpus"]] == [0, 1]
    assert len(content["incidents"]) == len(story.before)


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["r.pdf"], "must end in .html or .json"),
        (["r.json", "--source=journal", "--gpu=7"], f"knows no GPU '7'; it knows {uuid(0)} and"),
        (["r.json", "--url=127.0.0.1:1"], "cannot be reached"),
        (["r.json", "--source=journal", "--state.dir=absent"], "has no journal"),
    ],
)
def test_a_report_that_cannot_be_made_says_why_and_writes_nothing(story, words, says):
    done = command(story, "report", *words)
    assert (done.returncode, says in done.stderr) == (1, True), done.stderr
    assert not (story.folder / words[0]).exists()


def test_on_the_page_each_incident_opens_to_its_evidence(story, page):
    page.goto(story.exporter.url)
    late = page.locator("#incidents .incident", has_text="PipelineP99LatencyHigh")
    late.locator("> summary").click()
    expect(late.locator(".pipeline")).to_contain_text("secretfunction")
    xid = page.locator("#incidents .incident", has_text="GpuXidCritical")
    xid.locator("> summary").click()
    expect(xid.locator(".log")).to_contain_text("A double-bit error")
    expect(xid).to_contain_text("Slurm job 987654")
    expect(xid.get_by_role("link")).to_have_attribute(
        "href", f"./runbooks/GpuXidCritical?uuid={uuid(1)}"
    )
    with page.expect_response("**/live.json"):
        pass
    expect(late.locator(".pipeline")).to_be_visible()


@pytest.mark.parametrize("flags", [[], ["--anonymous"], ["--gpu=1"]], ids=str)
def test_a_report_is_one_page_that_fits_a_phone_and_reads_without_scripts(story, open_file, flags):
    report(story, f"--url={story.exporter.url}", *flags, name="report.html")
    page = open_file(story.folder / "report.html", viewport={"width": 360, "height": 740})
    expect(page.locator(".incident .log").first).to_contain_text("A double-bit error")
    expect(page.locator("main")).to_contain_text("Rows remapped for uncorrected errors")
    expect(page.locator("main")).to_contain_text("1650000000001")
    assert not re.search(r"undefined|NaN|\[object", page.locator("main").text_content())
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    plain = open_file(story.folder / "report.html", java_script_enabled=False)
    assert "GPU 1 had Xid 48 (Double-bit ECC error)." in plain.locator("main").inner_text()


def test_a_repair_starts_the_count_afresh(story):
    assert "needs the GPU" in command(story, "ack", "--repaired").stderr
    done = command(story, "ack", "--repaired", "1")
    assert (done.returncode, f"{uuid(1)}: its failures are counted" in done.stdout) == (0, True)
    assert story.exporter.next_scrape(5).by("gpu", "gpu_recent_faults") == {"0": 0, "1": 0}


def test_a_full_disk_costs_no_metric_and_no_incident(workdir, serve, standin):
    if subprocess.run([*PRIVATE_MOUNTS, "true"]).returncode:
        pytest.skip("this machine allows no private mount namespace")
    state = workdir / "state"
    state.mkdir()
    fill = f'mount -t tmpfs -o size=512k tmpfs {state}; cat /dev/zero > {state}/filler; exec "$@"'
    exporter = serve(
        "--collect.interval=200ms",
        standin=standin("h100x8", "gpus = 1", "gpu.0.ecc_uncorrected_volatile_dram = 1"),
        program=[*PRIVATE_MOUNTS, "sh", "-c", fill, "-", *GPUVITALS],
    )
    (incident,) = wait_for(lambda: incidents(exporter))
    assert "disk is full" in exporter.json("/api/v1/incidents")["trouble"]
    scrape = exporter.scrape_until(lambda scrape: scrape.value("gpu_recent_faults"))
    assert (scrape.value("journal_up"), scrape.value("gpu_up")) == (0, 1)

    inside = Path(f"/proc/{exporter.pid}/root{state}")
    (inside / "filler").unlink()
    exporter.scrape_until(lambda scrape: scrape.value("journal_up"))
    assert incident["summary"].encode() in (inside / "journal.sqlite3").read_bytes()
