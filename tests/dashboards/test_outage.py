"""What the dashboards say through a fault, an outage and a reboot, and under Fleet's filters."""

import pytest

from rig.grafana import BOARDS, View, panels, settings, targets
from tests.dashboards import outage
from tests.dashboards.history import END
from tests.dashboards.outage import BACK, DOWN, FAULT, LENGTH, PAGED

pytestmark = pytest.mark.xdist_group("dashboard-outage")
START = END - LENGTH
WELL, JUST_DOWN, LONG_DOWN, REBOOTED = FAULT - 15, DOWN + 60, BACK - 15, BACK + 120
WORST, ALERTS = "GPUs, worst first", "Firing alerts"
PIPELINES = "Pipelines, furthest over their objective first"
ON_THE_NODE = {
    "fleet": {"instance": "crash"},
    "node": {"instance": "crash"},
    "exporter": {"instance": "crash"},
    "gpu": {"uuid": "GPU-crash-1"},
    "memory": {"uuid": "GPU-crash-1"},
    "pipeline": {"pipeline": "train"},
    "job": {"pipeline": "train"},
}


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    with outage.serve(tmp_path_factory.mktemp("outage"), START) as prometheus:

        def open_board(board, at, seconds=3600, **chosen):
            return View(prometheus.url, board, end=START + at, seconds=seconds, **chosen)

        yield open_board


def green(view):
    """The titles of the tiles and tables that show anything in green."""
    titles = (it["title"] for it in panels(view.board) if it["type"] in ("stat", "table"))
    return {title for title in titles if "green" in dict(view.shows(title)).values()}


def alerts(view):
    return {(row["alertname"], row.get("host")) for row in view.table(ALERTS)}


@pytest.mark.parametrize("board", ON_THE_NODE)
@pytest.mark.parametrize("seconds", [180, 3600, 7 * 86_400])
def test_nothing_is_green_while_the_node_is_down(view, board, seconds):
    """The shortest range begins after the node went down, and the longest has long rate windows."""
    chosen = ON_THE_NODE[board]
    # A job is green only with the rules of its ranks, which test_job.py has.
    assert board == "job" or green(view(board, WELL, seconds, **chosen))
    for moment in (JUST_DOWN, LONG_DOWN):
        assert not green(view(board, moment, seconds, **chosen))


@pytest.mark.parametrize("board", ["fleet", "node", "gpu", "pipeline", "job"])
def test_no_table_of_alerts_is_empty_while_the_node_is_down(view, board):
    def listed(moment):
        return alerts(view(board, moment, **ON_THE_NODE[board]))

    assert not listed(WELL)
    assert listed(JUST_DOWN) == {("No readings from the node", "crash")}
    assert listed(PAGED) == {("GpuvitalsDown", "crash")}
    assert not listed(REBOOTED)


@pytest.mark.parametrize(
    ("board", "tile"),
    [("gpu", "Card"), *((board, "Verdict") for board in ("memory", "pipeline", "job", "exporter"))],
)
def test_each_dashboard_names_the_node_that_is_down(view, board, tile):
    opened = view(board, JUST_DOWN, **ON_THE_NODE[board])
    assert opened.says(tile) == ("crash cannot be scraped", "fault")


def test_a_gpu_lists_its_own_alerts_and_its_nodes_and_no_others(view):
    assert alerts(view("gpu", FAULT, uuid="GPU-crash-0")) == {("GpuXidCritical", "crash")}
    assert not alerts(view("gpu", FAULT, uuid="GPU-crash-1"))
    assert not alerts(view("gpu", LENGTH, uuid="GPU-calm-1"))


def test_the_one_alert_of_a_dead_fabric_reaches_the_nodes_gpus(view):
    assert alerts(view("gpu", LENGTH, uuid="GPU-bare-0")) == {("GpuFabricUnhealthy", "bare")}
    fleet = view("fleet", LENGTH, instance="bare")
    assert [row["State"] for row in fleet.table(WORST)] == ["Critical alert"]
    opened = fleet.click(ALERTS, "alertname", fleet.table(ALERTS)[0])
    assert (opened.board, opened.values["node"]) == ("node", "bare")


@pytest.mark.parametrize("moment", [JUST_DOWN, LONG_DOWN, REBOOTED])
def test_a_gpus_fault_and_serial_number_outlast_the_outage_and_the_reboot(view, moment):
    gpu = view("gpu", moment, uuid="GPU-crash-0")
    assert gpu.says("Worst Xid in range") == ("79: Fallen off the bus", "fault")
    assert gpu.says("Memory errors") == ("Had an uncorrected error", "warning")
    assert gpu.says("Serial number")[0] == "00crash-0"
    for board in (gpu, view("node", moment, instance="crash")):
        assert [(row["xid"], row["Count"]) for row in board.table("Xids")] == [("79", 1)]
    fleet = view("fleet", moment)
    first = fleet.table(WORST)[0]
    assert (first["uuid"], first["State"]) == ("GPU-crash-0", "Had a critical Xid")
    assert fleet.shows("With errors") == [("Earlier Xid", "orange")]
    assert [row["sxid"] for row in fleet.table("NVSwitch errors")] == ["20034"]


def test_a_range_is_free_of_faults_only_if_all_of_it_was_watched(view):
    def says(seconds):
        gpu, memory = (view(it, LENGTH, seconds, uuid="GPU-crash-1") for it in ("gpu", "memory"))
        return gpu.says("Worst Xid in range")[0], memory.shows("OOMs in range")[0][0]

    assert says(3600) == says(600) == ("None seen, but it restarted", "None seen")
    assert says(300) == ("None", 0)
    unlogged = view("gpu", LENGTH, 300, uuid="GPU-calm-0")
    assert unlogged.says("Worst Xid in range") == ("None seen, but no kernel log", "unknown")
    later = view("gpu", LENGTH, 300, uuid="GPU-crash-0")
    assert {"Worst Xid in range", "Memory errors"} <= green(later)


def test_a_leak_that_a_reboot_has_ended_is_not_called_steady(view):
    before, after = (view("memory", moment, uuid="GPU-crash-0") for moment in (WELL, REBOOTED))
    assert before.says("Verdict")[0].startswith("Leak")
    assert after.says("Verdict")[0] == "No trend yet: train.py has restarted, or freed memory"
    assert after.figure("Time until full") is None


def test_the_nodes_that_answer_do_not_vouch_for_one_that_does_not(view):
    fleet = view("fleet", LONG_DOWN)
    for tile in ("GPUs down", "Throttled"):
        assert fleet.shows(tile)[0][0] == "None seen"
    assert fleet.figure("Nodes unwatched") == 2
    assert fleet.values_of("GPUs in trouble")["not seen"] == 3
    workloads = {
        row["workload"]: (row["Worst GPU"], row["GPUs"]) for row in fleet.table("Workloads")
    }
    assert workloads == {"ml/app": ("Had a critical Xid", 4), "web/app": ("Not seen", 2)}
    assert {"GPUs down", "Throttled"} <= green(view("fleet", LONG_DOWN, instance="calm"))
    assert view("pipeline", WELL, pipeline="serve").says("Verdict")[1] == "good"
    serve = view("pipeline", LONG_DOWN, pipeline="serve")
    assert serve.says("Verdict") == ("No bottleneck seen, but crash cannot be scraped", "unknown")
    assert serve.says("Its GPUs") == ("crash cannot be scraped", "unknown")


def test_a_node_that_left_service_discovery_before_the_range_can_still_be_chosen(view):
    gpu = view("gpu", LENGTH, 300, uuid="GPU-left-0")
    assert "left" in gpu.options("instance")
    assert gpu.options("uuid")["left GPU 0"] == "GPU-left-0"
    assert alerts(gpu) == {("GpuvitalsDown", "left")}
    assert gpu.says("Serial number")[0] == "00left-0"
    assert view("exporter", LENGTH, 300).says("Verdict") == ("left cannot be scraped", "fault")
    (row,) = view("node", LENGTH, 300, instance="left").table("GPUs side by side")
    assert (row["name"], row["State"]) == ("A100", "Not seen")


@pytest.mark.parametrize(
    ("board", "chosen"),
    [
        *ON_THE_NODE.items(),
        ("fleet", {}),
        ("fleet", {"namespace": "ml"}),
        ("pipeline", {"pipeline": "late"}),
    ],
)
def test_no_share_leaves_0_to_100_percent(view, board, chosen):
    opened, checked = view(board, LENGTH, LENGTH, **chosen), 0
    for panel in (it for it in panels(board) if "percentunit" in str(it["fieldConfig"])):
        for query in targets(panel):
            # Tiles and tables too are asked for at every step of the history.
            for series in opened.run(query._replace(instant=False)):
                column = settings(panel, series["metric"].get("column", ""))
                if (panel["fieldConfig"]["defaults"] | column)["unit"] == "percentunit":
                    checked += 1
                    assert all(0 <= float(it) <= 1 for _, it in series["values"]), query.name
    assert checked or board in ("exporter", "memory")


def test_a_node_that_has_just_gone_is_in_neither_part_of_a_share(view):
    # Of the four GPUs that are left, three are busy.
    for moment in (DOWN, JUST_DOWN):
        use = view("fleet", moment, 900).values_of("Use")
        assert use == pytest.approx({"busy": 0.75, "memory": 0.5})
    stages = view("pipeline", DOWN + 15, pipeline="serve").table("Stages, busiest first")
    assert [row["Saturation"] for row in stages] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("chosen", "gpus", "watts", "pipelines"),
    [
        ({}, "bare-0 calm-0 calm-1 calm-2 crash-0 crash-1 left-0", 2520, "late serve train"),
        ({"cluster": "west"}, "left-0", 300, ""),
        ({"cluster": ""}, "bare-0", 200, ""),
        ({"model": "A100"}, "bare-0 left-0", 500, ""),
        ({"model": "L4 (24 GB)"}, "calm-2", 20, ""),
        ({"namespace": "ml"}, "calm-0 calm-1 crash-0 crash-1", 2000, "late serve train"),
        ({"namespace": "web"}, "calm-0 left-0", 800, "serve"),
        ({"namespace": "web", "model": "H100"}, "calm-0", 500, "serve"),
        (
            {"namespace": ["ml", "web"], "cluster": "east"},
            "calm-0 calm-1 crash-0 crash-1",
            2000,
            "late serve train",
        ),
    ],
)
def test_the_fleets_filters_choose_gpus_and_count_each_once(view, chosen, gpus, watts, pipelines):
    fleet = view("fleet", WELL, 90, **chosen)
    assert sorted(row["uuid"][4:] for row in fleet.table(WORST)) == gpus.split()
    assert sorted(row["pipeline"] for row in fleet.table(PIPELINES)) == pipelines.split()
    count = len(gpus.split())
    assert fleet.values_of("GPUs up") == {"up": count}
    assert fleet.figure("Power") == watts
    assert fleet.values_of("Power draw") == {"draw": watts, "limit": 700 * count}
    assert fleet.figure("Energy in range") == pytest.approx(watts * 90 / 3600)
    busy = (count - ("calm-2" in gpus)) / count
    assert fleet.values_of("Use") == pytest.approx({"busy": busy, "memory": 0.5})
    assert [fleet.figure(it) for it in ("GPUs down", "Throttled", "With errors")] == [0, 0, 0]


def test_the_filters_keep_their_own_faults_also_of_a_node_that_is_down(view):
    ml, web = (view("fleet", FAULT, namespace=name) for name in ("ml", "web"))
    assert (ml.figure("With errors"), web.figure("With errors")) == (1, 0)
    assert (alerts(ml), alerts(web)) == ({("GpuXidCritical", "crash")}, set())
    assert (len(ml.table("NVSwitch errors")), len(web.table("NVSwitch errors"))) == (1, 0)
    assert [(row["workload"], row["GPUs"]) for row in web.table("Workloads")] == [("web/app", 2)]
    for chosen, node in (({"namespace": "ml"}, "crash"), ({"model": "A100"}, "left")):
        fleet = view("fleet", LONG_DOWN, 120, **chosen)
        assert alerts(fleet) == {("GpuvitalsDown", node)}
        assert fleet.figure("Nodes unwatched") == 1
    assert list(fleet.options("cluster")) == ["east", "west"]
    assert list(fleet.options("namespace")) == ["ml", "web"]


def test_a_gpu_with_an_xid_keeps_its_namespace_and_model_when_its_pod_or_itself_has_gone(view):
    def errors(moment, **chosen):
        fleet = view("fleet", moment, **chosen)
        had = [row["uuid"] for row in fleet.table(WORST) if row["State"] == "Had a critical Xid"]
        return fleet.shows("With errors")[0][0], had

    assert errors(REBOOTED, cluster="east", namespace="ml") == ("Earlier Xid", ["GPU-crash-0"])
    assert errors(REBOOTED, cluster="east", namespace="web") == (0, [])
    for name, inside, outside in (("model", "H100", "L4 (24 GB)"), ("namespace", "web", "ml")):
        assert errors(LENGTH, instance="calm", **{name: inside}) == ("Earlier Xid", ["GPU-calm-3"])
        assert errors(LENGTH, instance="calm", **{name: outside}) == (0, [])


def test_a_ticket_that_names_no_node_goes_by_its_workloads_gpus_and_opens_usage(view):
    def listed(board="fleet", **chosen):
        return ("WorkloadGpusIdle", None) in alerts(view(board, LENGTH, **chosen))

    assert listed()
    for name, inside, outside in (
        ("namespace", "web", "ml"),
        ("model", "H100", "A100"),
        ("instance", "calm", "crash"),
    ):
        assert (listed(**{name: inside}), listed(**{name: outside})) == (True, False), name
    assert not listed("node")
    web = view("fleet", LENGTH, namespace="web")
    (row,) = (row for row in web.table(ALERTS) if row["alertname"] == "WorkloadGpusIdle")
    opened = web.click(ALERTS, "alertname", row)
    assert (opened.board, opened.values["workload_namespace"]) == ("usage", "web")


def test_a_stages_alert_opens_that_stage_and_links_keep_it(view):
    fleet = view("fleet", LENGTH)
    rows = {row["alertname"]: row for row in fleet.table(ALERTS)}
    opened = fleet.click(ALERTS, "alertname", rows["StageP99LatencyHigh"])
    assert (opened.board, opened.values["stage"]) == ("pipeline", "infer")
    for title, key in (("Nodes, slowest first", "instance"), ("Variants side by side", "variant")):
        assert opened.click(title, key, opened.table(title)[0]).values["stage"] == "infer"
    assert "stage" not in fleet.click(ALERTS, "alertname", rows["PipelineP99LatencyHigh"]).chosen
    assert fleet.click(PIPELINES, "pipeline", fleet.table(PIPELINES)[0]).values["stage"] == "infer"


def test_a_nodes_gpus_side_by_side_are_one_click_from_the_fleet_and_from_each_of_them(view):
    fleet = view("fleet", WELL, model="L4 (24 GB)")
    node = fleet.click(WORST, "instance", fleet.table(WORST)[0])
    rows = node.table("GPUs side by side")
    assert [(row["gpu"], row["serial"], row["Power"]) for row in rows] == [
        ("0", "00calm-0", 500),
        ("1", "00calm-1", 500),
        ("2", "00calm-2", 20),
    ]
    assert node.values_of("Power") == {"GPU 0": 500, "GPU 1": 500, "GPU 2": 20}
    assert node.click("GPUs side by side", "gpu", rows[2]).values["uuid"] == "GPU-calm-2"
    back = BOARDS["gpu"]["links"][0]["url"]
    assert back.startswith("/d/gpuvitals-node?")
    assert back.endswith("var-instance=${node:percentencode}")
    assert view("gpu", WELL, uuid="GPU-calm-2").values["node"] == "calm"
