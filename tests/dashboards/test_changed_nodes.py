"""Fleet and Node, when a node comes back from a reboot with other GPUs, or never does."""

from functools import partial

import pytest

from rig.grafana import View
from tests.dashboards import outage
from tests.dashboards.history import END
from tests.dashboards.outage import BACK, DOWN, FAULT, LENGTH, Node

pytestmark = pytest.mark.xdist_group("dashboard-changed-nodes")
START = END - LENGTH
BEFORE, AFTER, OFF = range(DOWN), range(BACK, LENGTH + 1), range(DOWN, BACK)
REBOOTED, OFF_AGAIN = BACK + 120, range(LENGTH - 120, LENGTH + 1)
WORST = "GPUs, worst first"


def card(node, index, name, during=range(LENGTH + 1), model="H100", namespace="ml"):
    add = partial(node.add, gpu=str(index), uuid=f"GPU-{name}", during=during)
    add("gpu_up", 1)
    add("gpu_info", 1, name=model, serial=name)
    add("gpu_power_watts", 500)
    add("gpu_throttled_seconds_total", 0, reason="sw_thermal")
    add("gpu_workload_info", 1, workload_namespace=namespace, workload_pod="app")
    return add


def write_nodes(series, start):
    node = partial(Node, series, start, cluster="east")
    card(node(instance="fine").exporter(), 0, "fine", model="A100", namespace="web")
    card(node(range(DOWN, LENGTH + 1), instance="removed").exporter(BEFORE), 0, "removed")

    evicted = node(OFF, instance="evicted").exporter({*BEFORE, *AFTER})
    evicted.gpu(0, "H100")

    nameless = node(OFF, instance="nameless").exporter()
    card(nameless, 0, "a")
    card(nameless, 1, "b", BEFORE)
    nameless.add("gpu_up", 0, gpu="1", during=AFTER)

    empty = node(OFF, instance="empty").exporter()
    card(empty, 0, "c", BEFORE)
    empty.add("instance:gpuvitals_gpu_missing:count", 1, during=AFTER)

    swapped = node({*OFF, *OFF_AGAIN}, instance="swapped").exporter()
    add = card(swapped, 0, "sick", BEFORE)
    add("gpu_xid_last_timestamp_seconds", start + FAULT, during=range(FAULT, DOWN), xid="79")
    card(swapped, 1, "well", BEFORE)
    card(swapped, 1, "sick", AFTER)
    card(swapped, 0, "well", AFTER)


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    with outage.serve(tmp_path_factory.mktemp("changed"), START, write_nodes) as prometheus:
        yield lambda board, at, **chosen: View(prometheus.url, board, end=START + at, **chosen)


@pytest.mark.parametrize(
    ("chosen", "down"),
    [
        ({}, 1),
        ({"model": "H100"}, 1),
        ({"namespace": "ml"}, 1),
        ({"model": "A100"}, 0),
        ({"namespace": "web"}, 0),
    ],
)
def test_a_gpu_that_gave_no_uuid_goes_by_its_node(view, chosen, down):
    fleet = view("fleet", REBOOTED, instance=["nameless", "fine"], **chosen)
    assert fleet.figure("GPUs down") == fleet.values_of("GPUs in trouble")["down"] == down
    assert [row["State"] for row in fleet.table(WORST)].count("Down") == down


def test_a_node_whose_gpus_are_all_missing_counts(view):
    assert view("fleet", REBOOTED, instance=["empty", "fine"]).figure("GPUs down") == 1


@pytest.mark.parametrize("chosen", [{}, {"model": ["A100", "H100"]}])
def test_a_node_that_leaves_service_discovery_is_unwatched_until_it_is_forgotten(view, chosen):
    def says(moment):
        fleet = view("fleet", moment, instance=["removed", "fine"], **chosen)
        counts = {fleet.shows(it)[0][0] for it in ("GPUs down", "Throttled", "With errors")}
        states = [row["State"] for row in fleet.table(WORST)]
        return states, counts, fleet.figure("Nodes unwatched"), len(fleet.table("Firing alerts"))

    assert says(DOWN + 60) == (["Not seen", "OK"], {"None seen"}, 1, 1)
    assert says(DOWN + 360) == (["OK"], {0}, 0, 0)


def test_a_range_that_begins_while_a_node_is_no_target_is_not_free_of_xids(view):
    def says(moment):
        gpu = view("gpu", moment, seconds=300, uuid="GPU-evicted-0")
        return gpu.says("Worst Xid in range")

    assert says(REBOOTED) == ("None seen, but it restarted", "unknown")
    assert says(LENGTH) == ("None", "good")


@pytest.mark.parametrize(("board", "title"), [("fleet", WORST), ("node", "GPUs side by side")])
def test_a_gpu_whose_index_has_changed_is_listed_once_with_its_xid(view, board, title):
    def rows(moment, *keys):
        table = view(board, moment, instance="swapped").table(title)
        return sorted(tuple(map(row.get, ("uuid", "State", *keys))) for row in table)

    assert rows(REBOOTED, "gpu", "Power") == [
        ("GPU-sick", "Had a critical Xid", "1", 500),
        ("GPU-well", "OK", "0", 500),
    ]
    assert rows(LENGTH) == [("GPU-sick", "Had a critical Xid"), ("GPU-well", "Not seen")]
    assert view("fleet", LENGTH, instance="swapped").values_of("GPUs in trouble")["not seen"] == 2
