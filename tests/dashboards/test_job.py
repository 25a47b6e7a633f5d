"""The Job dashboard on a written history, in which two jobs have 1,024 ranks on 128 nodes."""

import pytest

from rig.grafana import View, panels, queries, targets
from tests.dashboards import jobs
from tests.dashboards.history import END

pytestmark = pytest.mark.xdist_group("dashboard-job")
RANKS, STACKS = "Ranks, oddest first", "Stalled ranks by stack, rarest first"
IN_ALL_REDUCE = "waits in torch.distributed.all_reduce"


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    with jobs.serve(tmp_path_factory.mktemp("jobs"), END) as prometheus:

        def open_board(name, board="job", *, rules=True, **chosen):
            chosen |= {"owner": "ada", "pipeline": "llm", "rank_job": name}
            timing = {"end": END + rules, "seconds": 120, "scrape": jobs.STEP}
            return View(prometheus.url, board, **timing, **chosen)

        yield open_board


def test_the_hung_rank_of_1024_comes_first_although_another_has_a_rarer_stack(view):
    job = view("hung")
    assert job.says("Verdict") == (
        "Hung: rank 613 on hung-076 stands still in log_metrics (log.py:7). "
        "Likely cause: GpuXidCritical",
        "fault",
    )
    rows = job.table(RANKS)
    assert len(rows) == 50
    assert [(row["rank"], row["Behind"]) for row in rows[:3]] == [("613", 1), ("614", 0), ("9", 0)]
    assert (rows[0]["gpu"], rows[0]["PID"], rows[0]["Last progress"]) == ("5", 100_613, 301)
    assert job.click(RANKS, "gpu", rows[0]).values["uuid"] == "GPU-hung-613"
    assert [(row["Ranks"], row["doing"]) for row in job.table(STACKS)] == [
        (1, f"{IN_ALL_REDUCE} (train.py:95)"),
        (2, "stands still in log_metrics (log.py:7)"),
        (1021, f"{IN_ALL_REDUCE} (train.py:88)"),
    ]
    assert {row["alertname"] for row in job.table("Firing alerts")} == {"JobHung", "GpuXidCritical"}


def test_the_slow_rank_of_1024_comes_first_and_no_graph_has_a_line_for_each(view):
    job = view("slow")
    assert job.says("Verdict") == (
        "Slow: rank 777 on slow-097 costs 40% of each step. It waits longer for its data",
        "warning",
    )
    assert [row["rank"] for row in job.table(RANKS)[:2]] == ["777", "5"]
    nodes = job.table("Nodes, oddest first")
    assert (len(nodes), nodes[0]["instance"]) == (50, "slow-097")
    assert job.values_of("Ranks") == {"report": 1024, "size": 1024}
    assert job.figure("Step time") == pytest.approx(2)
    lines = {
        panel["title"]: [row["metric"].get("rank") for q in targets(panel) for row in job.run(q)]
        for panel in panels("job")
        if panel["type"] == "timeseries"
    }
    assert max(map(len, lines.values())) <= 6
    assert lines["Sync wait"] == lines["Data wait"] == [None, None, None, "777"]


@pytest.mark.parametrize(
    ("name", "sentence", "color"),
    [
        ("even", "No rank stands out", "good"),
        (
            "clock",
            "Slow: rank 3 on clock-001 costs 40% of each step. The cause is its GPU's clock",
            "warning",
        ),
        (
            "unexplained",
            "Slow: rank 1 on unexplained-000 costs 9% of each step. The cause is not known",
            "plain",
        ),
        (
            "starved",
            "No rank stands out, but the median rank waits for its data 70% of the time",
            "warning",
        ),
        ("apart", "The ranks are not in step, so they are not compared across nodes", "unknown"),
        ("short", "Only 2 of 4 ranks report, and the others cannot be judged", "unknown"),
        (
            "saving",
            "Paused: rank 0 on saving-000 shows signs of work in save (ckpt.py:31)",
            "warning",
        ),
        ("reading", "Stalled: rank 1 on reading-000 waits for I/O in save (ckpt.py:31)", "warning"),
        (
            "fabric",
            "Hung: rank 3 on fabric-001 stands still in log_metrics (log.py:7). "
            "Likely cause: GpuFabricUnhealthy",
            "fault",
        ),
        ("alike", "Hung, and no one rank stands out", "fault"),
        ("partly", "Stalled ranks: 1 of 4. The others still run", "warning"),
        ("idle", "Idle: no rank has work", "unknown"),
        ("over", "The job has ended", "unknown"),
        ("absent", "No such job is reported", "unknown"),
    ],
)
def test_the_verdict_claims_no_more_than_is_known(view, name, sentence, color):
    assert view(name).says("Verdict") == (sentence, color)


def test_the_ranks_of_a_node_that_has_gone_come_first_with_their_gpus(view):
    job = view("lost")
    assert job.says("Verdict")[0].endswith(" on lost-002 (one of 2) no longer reports")
    first = {(row["uuid"], row["doing"]) for row in job.table(RANKS)[:2]}
    assert first == {(f"GPU-lost-{rank}", "no longer reports") for rank in (4, 5)}
    assert [row["Ranks"] for row in job.table(STACKS)] == [2, 4]


def test_a_node_without_the_odd_rank_does_not_say_that_there_is_none(view):
    for name, node, sentence in (
        ("reading", "reading-001", "Stalled: choose all instances to see the odd rank"),
        ("clock", "clock-000", "Only 2 of 4 ranks report, and the others cannot be judged"),
    ):
        assert view(name, instance=node).says("Verdict")[0] == sentence


@pytest.mark.parametrize(
    ("name", "rank", "sentence"),
    [
        ("reading", "1", "Stalled, and no rule names a rank: see the stacks"),
        ("unexplained", "1", "No node finds a slow rank, but no rule compares the nodes"),
        ("clock", "3", "Slow: rank 3 on clock-001"),
    ],
)
def test_without_the_rules_the_odd_rank_still_comes_first(view, name, rank, sentence):
    job = view(name, rules=False)
    assert job.says("Verdict")[0].startswith(sentence)
    assert job.table(RANKS)[0]["rank"] == rank


def test_a_jobs_alert_names_its_rank_and_opens_the_job_on_all_its_nodes(view):
    fleet = view("", "fleet")
    rows = {row["rank_job"]: row for row in fleet.table("Firing alerts")}
    for name, node, about in (
        ("hung", "hung-076", "rank 613 GPU 5 llm"),
        ("slow", "slow-097", "rank 777 GPU 1 llm"),
    ):
        assert (rows[name]["host"], " ".join(rows[name]["subject"].split())) == (node, about)
        job = fleet.click("Firing alerts", "alertname", rows[name])
        assert (job.board, job.values["rank_job"], job.values["instance"]) == ("job", name, ".+")


def test_the_jobs_warnings_and_its_gpus_xids_are_marked(view):
    marks = {query.name: query for query in queries("job")}
    assert [row["metric"]["rank"] for row in view("clock").run(marks["Warning alerts"])] == ["3"]
    assert [row["metric"]["uuid"] for row in view("hung").run(marks["Xids"])] == ["GPU-hung-613"]
    assert not view("clock").run(marks["Xids"])


def test_the_pipeline_dashboard_names_a_slow_rank(view):
    assert view("", "pipeline", stage="step").says("Verdict") == (
        "Rank 3 on clock-001 is slow, because of its GPU's clock: see the Job dashboard",
        "warning",
    )
