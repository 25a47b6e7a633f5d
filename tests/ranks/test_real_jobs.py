"""Ranks as real processes. A stall takes 20 s to show, so all the jobs that stop run at once."""

import itertools
import os
import re
import subprocess
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from gpuvitals.diagnosis.node import NodeDiagnosis
from gpuvitals.settings import Settings
from gpuvitals.sources.pipelines import PipelineSource
from gpuvitals.sources.sampler import Sampler
from rig.alertmanager import Alertmanager, Webhook
from rig.exporter import GPUVITALS, start_serve
from rig.processes import fetch
from rig.prometheus import Prometheus
from rig.standin import StandIn, uuid
from rig.waiting import wait_for
from tests.alerts.shipped import FOLDER, alertmanager_config, faster_rules
from tests.ranks.rig import running, verdict_until

pytestmark = pytest.mark.xdist_group("ranks")

JOBS = (
    *("deadlock:4", "split:4", "gil:2", "stop:2", "die:2", "read:2", "collectives:3"),
    *("suspend:2", "gpu-lost:2", "checkpoint:2", "validate:2", "compile:2"),
    *("parent:2", "gil-checkpoint:2"),
)
FACTOR = 15


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    with ExitStack() as stack:
        driver = StandIn(folder / "nvml")
        first = stack.enter_context(start_serve(folder / "a", standin=driver))
        second = stack.enter_context(start_serve(folder / "b"))
        jobs = stack.enter_context(running(first, *JOBS, OTHER_NODE=second.pipeline_dir))
        yield SimpleNamespace(first=first, second=second, driver=driver, jobs=jobs, folder=folder)


def stalled(site, pipeline):
    return verdict_until(site.first, pipeline, lambda verdict: verdict["state"] == "stalled")


def test_a_deadlocked_rank_is_named_first_with_its_stack(site):
    verdict, [finding] = stalled(site, "deadlock")
    odd, *others = verdict["ranks"]
    assert re.fullmatch(
        rf"rank 3 is in log_metrics \(jobs.py:\d+\), PID {odd['pid']}, GPU 3; "
        r"3 ranks wait in all_reduce \(jobs.py:\d+\)\.",
        verdict["summary"],
    )
    assert (verdict["rank"], odd["rank"], odd["uuid"]) == (3, 3, uuid(3))
    assert [frame.split()[0] for frame in odd["stack"]] == ["log_metrics", "train", "<module>"]
    assert odd["code"][0]["calls"] == "acquire"
    assert {each["state"] for each in others} == {"waiting"}
    assert (finding["alert"], finding["severity"]) == ("JobHung", "warning")
    # Each rank has a job's name of its own, as it would from its own `gpuvitals run`.
    assert verdict["job"] == f"{os.uname().nodename}:29500"


@pytest.mark.parametrize(
    ("pipeline", "rank", "cause", "state", "words"),
    [
        ("gil", 1, "silent", "silent", "rank 1 is silent: it holds the GIL"),
        ("stop", 1, "silent", "stopped", "rank 1 is stopped"),
        ("die", 1, "ended", "ended", "rank 1 has died"),
        ("read", 1, "code", "io", "rank 1 is in read_shard"),
        ("collectives", 2, "collectives", "waiting", "rank 2 waits in broadcast"),
        ("parent", 0, "code", "other", "rank 0 is in log_metrics"),
        ("suspend", None, None, "stopped", "ranks 0 and 1 are stopped"),
    ],
)
def test_each_kind_of_hang(site, pipeline, rank, cause, state, words):
    verdict, _ = stalled(site, pipeline)
    assert (verdict["rank"], verdict["rank_cause"]) == (rank, cause)
    assert verdict["ranks"][0]["state"] == state
    assert verdict["summary"].startswith(words)


def test_a_fault_of_its_gpu_picks_out_a_rank_that_waits_like_the_rest(site):
    assert stalled(site, "gpu-lost")[0]["rank"] is None
    site.driver.append("gpu.5.xid = 79")
    verdict, _ = verdict_until(site.first, "gpu-lost", lambda verdict: verdict["rank"] == 1)
    assert verdict["rank_cause"] == "gpu_fault"
    assert re.search(r"The cause is a fault of its GPU: GPU 5 .*Xid 79", verdict["summary"])


@pytest.mark.parametrize("pipeline", ["checkpoint", "gil-checkpoint", "validate", "compile"])
def test_a_rank_that_shows_a_sign_of_work_is_a_pause(site, pipeline):
    stalled(site, "deadlock")
    verdict, findings = verdict_until(site.first, pipeline, lambda v: "Paused" in v["summary"])
    assert "rank 1 is at work" in verdict["summary"]
    assert (verdict["state"], verdict["rank"], findings) == ("unknown", None, [])


def test_a_rank_whose_stack_keeps_changing_makes_no_new_series(site):
    verdict_until(site.first, "validate", lambda verdict: "Paused" in verdict["summary"])
    scrapes = (site.first.next_scrape() for _ in range(6))
    places = [each.by("stack", "rank_stalled", pipeline="validate", rank=1) for each in scrapes]
    # It may by chance be found in its other place for several seconds on end, but not twice.
    assert sum(one != other for one, other in itertools.pairwise(places)) <= 1
    assert all(places)


def test_doctor_warns_and_prints_the_stack(site):
    stalled(site, "deadlock")
    command = [*GPUVITALS, "doctor", "--check=pipelines", f"--url={site.first.url}"]
    env = os.environ | {"COLUMNS": "200"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 1
    assert "JobHung: deadlock has stalled: rank 3 is in log_metrics" in done.stdout
    assert re.search(r"The stack of rank 3, .*\n +log_metrics \(jobs.py:\d+\)", done.stdout)


def test_a_hang_that_began_before_the_first_reading_is_found_at_once(site):
    stalled(site, "deadlock")
    settings = Settings(pipeline_dir=site.first.pipeline_dir, state_dir=site.folder / "unused")
    with closing(PipelineSource(settings, read_only=True)) as source:
        report = NodeDiagnosis(settings).report(Sampler([source], 1).refresh())
    [verdict] = [each for each in report.pipelines if each.pipeline == "deadlock"]
    assert (verdict.state, verdict.rank) == ("stalled", 3)


def test_without_the_stacks_collector_no_code_is_shown(site):
    stalled(site, "deadlock")
    settings = Settings(
        pipeline_dir=site.first.pipeline_dir,
        state_dir=site.folder / "unused",
        collectors=frozenset({"pipelines"}),
    )
    with closing(PipelineSource(settings, read_only=True)) as source:
        snapshot = Sampler([source], 1).refresh()
    report = NodeDiagnosis(settings).report(snapshot)
    assert [each.rank for each in report.pipelines if each.pipeline == "deadlock"] == [3]
    assert "log_metrics" not in f"{report}{snapshot}"


def test_the_status_page_groups_the_ranks_with_the_odd_one_first(site, browser):
    stalled(site, "deadlock")
    with browser.new_page() as page:
        page.goto(site.first.url)
        card = page.locator(".pipeline", has=page.get_by_role("heading", name="deadlock"))
        expect(card.locator(".ranks .who")).to_have_text(["Rank 3", "Ranks 0, 1, 2"])
        expect(card.locator(".ranks .odd")).to_contain_text("log_metrics")


def test_one_page_names_the_rank_on_the_other_node(site, stack):
    """Time runs fifteen times as fast in the rules, so the 15-minute page would take a minute."""
    stalled(site, "split")
    folder, nodes = site.folder, {"node-1": site.first, site.second.address: site.second}
    webhook = stack.enter_context(Webhook(folder / "webhook"))
    manager = stack.enter_context(Alertmanager(folder / "m", alertmanager_config(webhook, FACTOR)))
    files = [FOLDER / f"{name}.rules.yml" for name in ("ranks", "links")]
    config = {
        "rule_files": faster_rules(folder, FACTOR, files),
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [manager.address]}]}]},
    }
    prometheus = stack.enter_context(Prometheus(folder / "p", nodes, interval="2s", config=config))

    def pages():
        found = {}
        for each in webhook.notifications():
            found.setdefault(each["groupLabels"]["pipeline"], []).append(each["alerts"])
        return found

    soon = {"deadlock", "split", "gil", "stop", "die", "collectives", "gpu-lost", "parent"}
    wait_for(lambda: pages().keys() >= soon, 90, 0.5)
    [[alert]] = pages()["split"]
    labels, notes = alert["labels"], alert["annotations"]
    assert (labels["alertname"], labels["severity"]) == ("JobHung", "critical")
    assert (labels["rank"], labels["instance"], labels["slurm_job"]) == (
        "3",
        site.second.address,
        "41",
    )
    assert re.search(
        rf"Rank 3 on {site.second.address}, PID \d+, stands still in log_metrics \(jobs.py:\d+\)\. "
        "Each of 3 ranks waits in all_reduce",
        notes["description"],
    )
    assert "log_metrics" in fetch(notes["stacks_url"] + "api/v1/diagnosis").text
    assert pages().keys() <= soon | {"read", "suspend"}
    assert "failed" not in prometheus.log
    # The node of the ranks that only wait blames none of them.
    assert stalled(site, "split")[0]["rank"] is None


@pytest.mark.parametrize(
    ("job", "cause", "function"),
    [
        ("loader:4", "loader", "batches"),
        ("code:2", "code", "augment"),
        ("spin:2", "loader", "batches"),
    ],
)
def test_a_slow_rank_is_named_with_its_cause_and_cost(site, job, cause, function):
    pipeline, size = job.split(":")
    gain = re.compile(r"would be ([\d.]+) times faster")
    with running(site.second, job):
        verdict, _ = verdict_until(site.second, pipeline, lambda v: v["rank"] is not None)
        sure, _ = verdict_until(site.second, pipeline, lambda v: gain.search(v["summary"]))
    assert (verdict["rank"], verdict["rank_cause"]) == (int(size) - 1, cause)
    assert verdict["code"][0]["function"] == function
    assert 2 < float(gain.search(sure["summary"])[1]) < 6.5
