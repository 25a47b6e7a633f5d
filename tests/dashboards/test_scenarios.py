"""The dashboards on real Prometheus servers that scrape the demo's scenarios.

Faults that touch different GPUs and jobs share a node, because each demo is four processes.
"""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from gpuvitals.demo.node import (
    GPU_COUNT,
    IDLE_GPU,
    LLM_GPU,
    MIG_GPU,
    NOTEBOOK,
    SERVICE_GPU,
    uuid_of,
)
from rig.demo import start_demo
from rig.exporter import start_serve
from rig.grafana import NAMES, View, queries, variables
from rig.processes import Process, free_port
from rig.prometheus import Prometheus
from rig.standin import StandIn
from rig.waiting import wait_for
from tests.alerts import shipped

pytestmark = pytest.mark.xdist_group("dashboard-scenarios")

DEMOS = {
    "healthy": ["healthy"],
    "hot": [
        "thermal",
        "ecc",
        "oom",
        "starved",
        "bad-images",
        "nvswitch",
        "infiniband",
        "gpu-missing",
    ],
    "slow": ["slow-resize", "leak", "gpu-lost", "hang", "old-driver"],
}
NOT_IN_DEMOS = {
    "job": {"Xids", "Warning alerts", "Data wait: rank {{rank}} on {{instance}}"},
    "fleet": {"namespace", "GPUs in trouble: not seen"},
    "usage": {
        "workload_namespace",
        "GPU-hours by namespace, most idle first: {{column}}",
        "GPUs held against free: held, use unknown",
        "GPUs of the chosen namespaces and users: use unknown",
    },
}
"""Only written histories give these data: no demo has a slow rank, pod or A100, or goes down."""
FASTER = 15
SCRAPE = 2


def prompt_rules(folder):
    """The rules, sped up and with no `for`: on a loaded machine each late scrape restarts it."""
    copies = shipped.faster_rules(folder, FASTER)
    for copy in map(Path, copies):
        copy.write_text(re.sub(r"(?m)^ +for: .*\n", "", copy.read_text()))
    return copies


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Prometheus servers by the histograms that they store. The classic one has every node."""
    folder = tmp_path_factory.mktemp("site")
    with ExitStack() as stack:

        def demo(name):
            flags = [f"--scenario={scenario}" for scenario in DEMOS[name]]
            return stack.enter_context(start_demo(folder / name, "--collect.interval=1s", *flags))

        with ThreadPoolExecutor() as pool:
            nodes = dict(zip(DEMOS, pool.map(demo, DEMOS), strict=True))

        # A GeForce with a bad sensor, under an application that misbehaves.
        driver = StandIn(folder / "nvml", "rtx4080", "gpu.0.temperature = 644245923")
        odd = nodes["odd"] = stack.enter_context(start_serve(folder / "odd", standin=driver))
        (card,) = odd.scrape_until(lambda scrape: scrape.value("gpu_up")).samples("gpu_up")
        job = [sys.executable, Path(__file__).with_name("awkward_job.py"), card.labels["uuid"]]
        stack.enter_context(Process(job, folder / "job.log", {"GPUVITALS_DIR": odd.pipeline_dir}))
        job = [sys.executable, Path(__file__).with_name("rare_slow_job.py")]
        stack.enter_context(Process(job, folder / "rare.log", {"GPUVITALS_DIR": odd.pipeline_dir}))

        def prometheus(histograms, version, targets, **options):
            return stack.enter_context(
                Prometheus(
                    folder / histograms,
                    targets,
                    version=version,
                    histograms=histograms,
                    interval=f"{SCRAPE}s",
                    **options,
                )
            )

        rules = {"rule_files": prompt_rules(folder)}
        # Every demo's training job has the same name, and only ranks of one cluster are one job.
        apart = {"relabel_configs": [{"source_labels": ["instance"], "target_label": "cluster"}]}
        everyone = nodes | {"gone": f"127.0.0.1:{free_port()}"}
        few = {name: nodes[name] for name in ("slow", "odd")}
        servers = {
            "classic": prometheus("classic", 3, everyone, job=apart, config=rules),
            "native": prometheus("native", 2, few),
            "both": prometheus("both", 3, few),
        }
        driver.append("gpu.0.xid = 31")
        odd.scrape_until(lambda scrape: scrape.value("gpu_xid_errors_total", xid=31))
        driver.append("crash_once = segv")
        (odd.pipeline_dir / "garbage.seg").write_text("not a segment")
        yield servers


@pytest.fixture(scope="module")
def view(site):
    def open_board(board, histograms="classic", **chosen):
        if board == "memory":
            chosen = {"trend": "6"} | chosen
        return View(site[histograms].url, board, seconds=900, scrape=SCRAPE, **chosen)

    return open_board


def eventually(check):
    """Runs a function of assertions until they hold."""
    wait_for(lambda: check() or True, timeout=120, interval=1, what=check.__name__)


def test_a_healthy_node_shows_no_fault(view):
    """Its pipelines are real, and slow on a loaded machine: test_answers.py has a healthy one."""

    @eventually
    def all_is_well():
        fleet = view("fleet", instance="healthy")
        states = {int(row["gpu"]): row.get("State") for row in fleet.table("GPUs, worst first")}
        assert len(states) == GPU_COUNT
        assert [states[index] for index in (LLM_GPU, MIG_GPU, IDLE_GPU)] == ["OK"] * 3
        for tile in ("GPUs down", "Throttled", "With errors", "Nodes unwatched"):
            assert fleet.figure(tile) == 0, tile
        gpu = view("gpu", instance="healthy", uuid=uuid_of(LLM_GPU))
        assert gpu.says("Throttling") == ("At its power cap (normal)", "good")
        assert {gpu.says(tile)[1] for tile in ("Memory errors", "Worst Xid in range", "Links")} == {
            "good"
        }
        assert "simulated" in gpu.says("Card")[0].lower()
        assert "simulated" in view("exporter", instance="healthy").says("Verdict")[0]


def worst_gpus(view, node):
    fleet = view("fleet", instance=node)
    return fleet, {row.get("State"): row for row in fleet.table("GPUs, worst first")}


@pytest.mark.parametrize(
    ("node", "state", "tile", "sentence"),
    [
        ("hot", "Throttled by heat", "Throttling", "Throttled by heat"),
        ("hot", "Uncorrected ECC", "Memory errors", "Uncorrected ECC error"),
        ("hot", "Uncorrected ECC", "Worst Xid in range", "48: "),
        ("hot", "Critical alert", "Links", "The fabric is unhealthy"),
        ("slow", "Down", "Card", "Down"),
        ("slow", "Down", "Worst Xid in range", "79: "),
    ],
)
def test_one_click_leads_from_the_fleet_to_a_gpus_fault(view, node, state, tile, sentence):
    @eventually
    def the_cause_is_named():
        fleet, rows = worst_gpus(view, node)
        assert state in rows
        text, color = fleet.click("GPUs, worst first", "gpu", rows[state]).says(tile)
        assert (text[: len(sentence)], color) == (sentence, "fault")


def test_the_fleet_shows_faults_that_belong_to_no_gpu_that_answers(view):
    @eventually
    def each_has_a_row():
        fleet = view("fleet", instance="hot")
        assert [row["reason"] for row in fleet.table("Missing GPUs")] == ["failed_to_start"]
        assert fleet.figure("GPUs down") == 1
        assert [row["sxid"] for row in fleet.table("NVSwitch errors")] == ["20034"]
        ports = fleet.table("InfiniBand and RoCE ports in trouble")
        assert [(row["device"], row["State"]) for row in ports] == [("mlx5_1", "Down")]


def test_one_click_leads_from_the_fleet_to_the_slow_stage(view):
    title = "Pipelines, furthest over their objective first"

    @eventually
    def resize_is_named():
        fleet = view("fleet", instance="slow")
        rows = fleet.table(title)
        assert rows
        assert rows[0]["limit"].startswith("resize")
        pipeline = fleet.click(title, "pipeline", rows[0])
        text, color = pipeline.says("Verdict")
        assert (text.partition(",")[0], color) == ("resize is the bottleneck", "fault")
        assert pipeline.table("Stages, busiest first")[0]["stage"] == "resize"


def test_a_pipeline_names_the_hot_gpu_that_slows_it(view):
    @eventually
    def the_gpu_is_named():
        pipeline = view("pipeline", instance="hot", pipeline="thumbnails")
        assert pipeline.says("Its GPUs") == ("hot GPU 0: throttled by heat", "fault")
        assert pipeline.says("Verdict") == ("infer is the bottleneck, on a throttled GPU", "fault")
        assert "GPU throttled" in pipeline.values_of("End-to-end latency")


def test_a_late_pipeline_with_room_to_spare_names_the_call_that_its_slow_items_wait_in(view):
    @eventually
    def the_call_is_named():
        late = view("pipeline", instance="odd", pipeline="lookups")
        assert late.says("Verdict") == ("Slow items wait for I/O or a lock in lookup", "fault")
        assert "refill_cache (rare_slow_job.py:" in late.says("Slow items")[0]
        assert "wait" in late.values_of("Slow items' extra time, by cause")


def test_a_hung_job_is_not_called_idle_or_healthy(view):
    @eventually
    def the_stage_is_named():
        hung = view("pipeline", instance="slow", pipeline="training")
        assert hung.says("Verdict")[0] == "Nothing moves: an item is held in step"
        assert hung.says("Its GPUs")[0] == "Spinning, with no progress"


def test_one_click_leads_from_the_fleet_to_the_hung_rank(view):
    @eventually
    def the_rank_is_named():
        fleet = view("fleet", instance="slow")
        alerts = {row["alertname"]: row for row in fleet.table("Firing alerts")}
        assert "JobHung" in alerts
        assert alerts["JobHung"]["subject"].startswith("rank 2 GPU 3")
        opened = fleet.click("Firing alerts", "alertname", alerts["JobHung"])
        text, color = opened.says("Verdict")
        assert text.startswith("Hung: rank 2 on slow stands still in log_metrics (train.py:")
        assert color == "fault"
        job = view("job", instance="slow")
        assert job.table("Ranks, oddest first")[0]["rank"] == "2"
        assert [row["Ranks"] for row in job.table("Stalled ranks by stack, rarest first")] == [1, 3]


def test_starved_gpus_are_not_called_healthy(view):
    @eventually
    def the_loader_is_named():
        starved = view("pipeline", instance="hot", pipeline="training")
        assert starved.says("Verdict")[0].startswith("dataloader is the bottleneck")
        assert starved.says("Its GPUs") == ("Starved: they wait for input", "warning")
        text, _ = view("job", instance="hot").says("Verdict")
        assert text.startswith("No rank stands out, but the median rank waits for its data")


def test_a_fragmentation_alert_opens_the_memory_dashboard_which_says_so(view):
    @eventually
    def fragmentation_is_named():
        fleet = view("fleet", instance="hot")
        alerts = {row["alertname"]: row for row in fleet.table("Firing alerts")}
        assert "GpuMemoryFragmented" in alerts
        memory = fleet.click("Firing alerts", "alertname", alerts["GpuMemoryFragmented"])
        assert memory.says("Verdict")[0].startswith("Fragmentation: ")


def test_a_leak_is_called_a_leak(view):
    @eventually
    def the_leak_is_named():
        text, _ = view("memory", instance="slow", uuid=uuid_of(SERVICE_GPU)).says("Verdict")
        assert text == "Leak: the tensors of thumbnail_service.py keep growing"


def test_a_geforce_and_a_dead_node_say_what_they_lack(view):
    @eventually
    def nothing_passes_for_healthy():
        assert view("gpu", instance="odd").says("Memory errors") == (
            "ECC is off or not fitted",
            "unknown",
        )
        assert view("exporter").says("Verdict") == ("gone cannot be scraped", "fault")
        assert view("fleet").figure("Nodes unwatched") == 1


def test_the_exporter_dashboard_shows_each_kind_of_loss(view):
    @eventually
    def each_is_counted():
        exporter = view("exporter", instance="odd")
        for title in (
            "Worker restarts",
            "Impossible readings",
            "Dropped by applications",
            "Skipped segments",
        ):
            assert any(exporter.values_of(f"{title}, since start").values()), title


def test_a_workload_on_many_nodes_is_never_more_than_fully_busy(view):
    @eventually
    def shares_are_means():
        # Every demo has the same UUIDs and Slurm jobs, as two exporters of one node would.
        busy = [row.get("Busy, per GPU", 0) for row in view("fleet").table("Workloads")]
        assert 0.5 < max(busy, default=0) <= 1


def test_the_demos_forgotten_notebook_holds_a_gpu_and_uses_none(view):
    @eventually
    def its_job_is_named():
        usage = view("usage", instance="healthy")
        rows = usage.table("Holding GPUs and using none, now")
        idle = [(row["holder"].partition(" (")[0], row["GPUs"]) for row in rows]
        assert idle == [(f"healthy: job {NOTEBOOK.slurm_job}", 1)]
        assert sum(usage.values_of("GPUs held against free").values()) == pytest.approx(GPU_COUNT)


@pytest.mark.parametrize("histograms", ["classic", "native", "both"])
def test_latency_panels_work_however_histograms_are_stored(view, histograms):
    pipeline = partial(view, "pipeline", histograms)

    @eventually
    def latency_is_right():
        slow = pipeline(instance="slow", pipeline="thumbnails", stage="resize")
        lines = slow.values_of("Latency of $stage")
        # The scenario makes resize take about 0.4 s.
        assert 0.3 < lines.get("p50", 0) < 0.6
        assert lines["p50"] <= lines["p95"] <= lines["p99"]
        assert slow.values_of("End to end, now").get("p50", 0) > lines["p50"]
        assert slow.exemplars("End-to-end distribution")
        for query in queries("pipeline"):
            if "istribution" in query.name:
                kinds = {"histograms" in row for row in slow.run(query)}
                assert kinds == {histograms == "native"}

        p99 = pipeline(instance="odd", pipeline="renders").values_of("End to end, now").get("p99")
        assert p99 == (float("inf") if histograms == "classic" else pytest.approx(600, rel=0.1))


def selections(board):
    """Choices of variables that between them show everything."""
    if board in {"fleet", "usage", "exporter"}:
        return [{}]
    if board in {"job", "node"}:
        return [{"instance": node} for node in ("slow", "hot")]
    if board == "pipeline":
        return [
            *({"instance": node, "pipeline": "thumbnails", "stage": "resize"} for node in DEMOS),
            {"instance": "hot", "pipeline": "training"},
            *({"instance": "odd", "pipeline": name} for name in ("renders", "shop", "lookups")),
        ]
    gpus = [uuid_of(index) for index in (SERVICE_GPU, LLM_GPU, MIG_GPU)]
    return [
        *({"instance": node, "uuid": uuid} for node in DEMOS for uuid in gpus),
        {"instance": "odd"},
    ]


@pytest.mark.parametrize("board", NAMES)
def test_every_query_has_data_in_some_scenario_and_fails_in_none(view, site, board):
    empty = {query for query in queries(board) if query.name not in NOT_IN_DEMOS.get(board, ())}

    @eventually
    def all_have_had_data():
        views = [view(board, **chosen) for chosen in selections(board)]
        empty.difference_update([q for q in empty if any(one.run(q) for one in views)])
        assert not [query.name for query in empty]

    for histograms in site:
        for chosen in selections(board) if histograms == "classic" else [{}]:
            one = view(board, histograms, **chosen)
            for query in queries(board):
                one.run(query)

    for name, variable in variables(board).items():
        if variable["type"] == "query" and name not in NOT_IN_DEMOS.get(board, ()):
            assert view(board, **selections(board)[0]).options(name), name
