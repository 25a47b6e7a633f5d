"""The Usage dashboard's own queries, after promtool has run the rules over a written hour.

Each cluster is one story, and its first node is named node-1. Totals are written in GPU-minutes.
"""

import pytest

from dashboards.kit.palette import NOT_REPORTED
from rig.grafana import View, panels, queries
from tests.alerts import promtool, shipped
from tests.alerts.site import Site, Thing

pytestmark = pytest.mark.xdist_group("usage")

HOLDERS = "GPU-hours by pod and job, most idle first"
NOBODY = "GPU-hours charged to nobody"
STATES = ("Held", "Busy", "Idle", "Unknown")
SITES = {}


def story(write):
    site = SITES[write.__name__] = Site(write.__name__, 61)
    write(site)


def during(start, end, value=1):
    """The first scrape after a change is the first to show it."""
    return {start + 0.5: value, end + 0.5: None}


def card(node, busy=0, watts=600):
    gpu = node.gpu()
    gpu.count("gpu_busy_seconds_total", busy, start=5000)
    gpu.set("gpu_utilization_ratio", busy)
    gpu.count("gpu_energy_joules_total", watts, start=9e6)
    gpu.set("gpu_power_watts", watts)
    return gpu


def hold(device, start=0, end=61, uses=None, **labels):
    device.set("gpu_workload_info", during(start, end), **labels)
    if uses is not None:
        device.set("gpu_workload_utilization_ratio", during(start, end, uses), **labels)


def pod(name, namespace="ml", container="main"):
    return {"workload_namespace": namespace, "workload_pod": name, "workload_container": container}


def run(gpu, user, program, uses):
    gpu.set("gpu_processes", 1, user=user, program=program)
    gpu.set("gpu_process_utilization_ratio", uses, user=user, program=program)


def split(node, name, *instances, watts=420):
    """A GPU in MIG mode. Each instance is a profile and an activity."""
    gpu = card(node, None, watts)
    gpu.set("gpu_info", 1, name=name)
    parts = [Thing(gpu, gpu_instance=number) for number in range(len(instances))]
    for number, (part, (profile, busy)) in enumerate(zip(parts, instances, strict=True)):
        part.set("gpu_mig_info", 1, compute_instance=0, profile=profile, mig_uuid=f"MIG-{number}")
        part.set("gpu_mig_graphics_activity_ratio", busy)
    return gpu, *parts


@story
def reserved(site):
    node = site.node(rack="r1", pod="gpuvitals-x7k", namespace="monitoring")
    for _ in range(8):
        hold(card(node, watts=100), **pod("train"))


@story
def handover(site):
    gpu = card(site.node(), {0: 0.9, 20: 0, 30: 0.2, 32: 0}, {0: 600, 20: 120})
    hold(gpu, 0, 20, **pod("train"))
    hold(gpu, 20, 30, **pod("notebook", "web"))
    hold(gpu, 30, 32, **pod("test", "web"))
    # The counters have the truth about the time between two scrapes.
    gpu.set("gpu_utilization_ratio", 1)
    gpu.set("gpu_power_watts", 700)


@story
def restarts(site):
    node = site.node()
    hold(card(node, 0.5), slurm_job=7, user="ada")
    node.outage(10.5, 20.5)
    node.outage(30.5, 35.5, restart=True)
    node.rewrite("", 45.5, 45.5, restart=True)


@story
def lost(site):
    node = site.node()
    gpu = card(node, {0: 1, 15.5: None}, {0: 600, 15.5: None})
    gpu.set("gpu_up", {0: 1, 15.5: 0})
    hold(gpu, **pod("train"))
    card(node).set("gpu_up", {0: 1, 30.5: None})
    node.outage(50.5, 55.5)


@story
def evicted(site):
    """A driver upgrade replaces node-1's exporter, and node-2 is scaled down for good."""
    for name, away in (("gpuvitals-a", (20.5, 62)), ("gpuvitals-b", (0, 50.5))):
        node = site.node(pod=name)
        hold(card(node, 1), **pod("train"))
        node.leave_discovery(*away)
    node.in_kubernetes(1)
    card(gone := site.node("node-2"))
    gone.in_kubernetes({0: 1, 10.5: None})
    gone.leave_discovery(10.5, 62)


@story
def renamed(site):
    for job, away in (("old", (20.5, 62)), ("gpuvitals", (0, 20.5))):
        node = site.node(job=job)
        hold(card(node, 1), **pod("train"))
        node.leave_discovery(*away)


@story
def dark(site):
    hold(card(node := site.node()), **pod("train"))
    node.outage(0.5, 62)


@story
def borrowed(site):
    node = site.node()
    hold(gpu := card(node, 0.5), **pod("hog"))
    hold(gpu, uses=0.5, **pod("guest"))
    hold(gpu := card(node, 0.9), **pod("hog"))
    run(gpu, "bob", "train.py", 0.9)
    hold(gpu := card(node, 0.9), uses=0.3, **pod("third"))
    run(gpu, "root", "serve.py", 0.3)
    run(gpu, "bob", "train.py", 0.6)


@story
def unattributed(site):
    """Each of these may be at work, with no utilisation of its own."""
    node = site.node()
    hold(gpu := card(node, 1), slurm_job=8, user="eve")
    run(gpu, "eve", "over_ssh.py", 1)
    hold(gpu := card(node, 1), slurm_job=9, user="eve")
    run(gpu, "unknown", "unknown", 1)
    hold(gpu := card(node, 1), uses=0, **pod("client"))
    hold(gpu, uses=1, **pod("mps"))
    run(gpu, "root", "nvidia-cuda-mps-server", 1)
    hold(gpu := card(node, 1), **pod("either"))
    hold(gpu, **pod("or"))
    run(gpu, "root", "serve.py", 1)
    hold(card(node, 1), uses=1, slurm_job=10, user="eve", **pod("slurmd"))
    hold(card(node), **pod("slurmd"))


@story
def shared(site):
    node = site.node()
    gpu = card(node, 0.7)
    hold(gpu, uses=0.4, **pod("two"))
    hold(gpu, uses=0.2, **pod("two", container="sidecar"))
    hold(gpu, uses=0.1, **pod("one"))
    hold(gpu, **pod("none"))
    run(gpu, "root", "serve.py", 0.7)
    # Under MPS the processes' own figures overlap.
    gpu = card(node, 1)
    for name in ("mps-a", "mps-b"):
        hold(gpu, uses=0.9, **pod(name))


@story
def h100(site):
    _, large, small, _ = split(
        site.node(), "NVIDIA H100", ("1c.3g.40gb", 0.5), ("1g.10gb", 1), ("2g.20gb", 0)
    )
    large.set("gpu_mig_info", 1, compute_instance=1, profile="2c.3g.40gb", mig_uuid="MIG-9")
    hold(large, **pod("large"))
    hold(small, **pod("small-a"))
    hold(small, **pod("small-b"))


@story
def ampere(site):
    node = site.node()
    gpu, large, _ = split(node, "NVIDIA A100-SXM4-80GB", ("4g.40gb", None), ("1g.10gb+me", None))
    hold(large, **pod("large"))
    hold(gpu, **pod("claim"))
    _, half = split(node, "NVIDIA A30", ("2g.12gb", None), watts=60)
    hold(half, **pod("half"))
    gpu, whole = split(node, "NVIDIA A100-SXM4-80GB", ("7g.80gb", None), watts=80)
    hold(whole, **pod("whole"))
    hold(gpu, **pod("too-many"))


@story
def slurm(site):
    for name, busy in (("node-1", 1), ("node-2", 0)):
        gpu = card(site.node(name), busy)
        hold(gpu, 0, 30, slurm_job=7, user="ada")


@story
def desktop(site):
    node = site.node()
    gpu = card(node, 0.5, 300)
    gpu.count("gpu_energy_joules_total", None)
    run(gpu, "ada", "train.py", 0.25)
    run(gpu, "ada", "eval.py", 0.25)
    run(gpu, "bob", "ipykernel_launcher", 0)
    run(gpu, "gdm", "Xorg", 0)
    run(card(node, 0, 20), "root", "Xorg", 0)


@story
def unmetered(site):
    hold(card(site.node(), 1, None), **pod("train"))


# Each holder's held, busy, idle and unknown GPU-minutes and its watt-hours, and then the
# cluster's free, down and unscraped GPU-minutes.
TOTALS = {
    "reserved": ({"ml/train": (480, 0, 480, 0, 800)}, (0, 0, 0)),
    "handover": (
        {
            "ml/train": (20, 18, 2, 0, 200),
            "web/notebook": (10, 0, 10, 0, 20),
            "web/test": (2, 0.4, 1.6, 0, 4),
        },
        (28, 0, 0),
    ),
    "restarts": ({"job 7 (ada)": (45, 22.5, 22.5, 0, 450)}, (0, 0, 15)),
    "lost": ({"ml/train": (15, 15, 0, 0, 150)}, (30, 40 + 25, 10)),
    "evicted": ({"ml/train": (30, 30, 0, 0, 300)}, (10, 0, 30)),
    "renamed": ({"ml/train": (60, 60, 0, 0, 600)}, (0, 0, 0)),
    "borrowed": (
        {
            "ml/hog": (75, 0, 75, 0, 750),
            "ml/guest": (45, 30, 15, 0, 450),
            "ml/third": (60, 18, 42, 0, 600),
        },
        (0, 0, 0),
    ),
    "unattributed": (
        {
            "job 8 (eve)": (60, 60, 0, 0, 600),
            "job 9 (eve)": (60, 60, 0, 0, 600),
            "ml/client": (30, 30, 0, 0, 300),
            "ml/mps": (30, 30, 0, 0, 300),
            "ml/either": (30, 30, 0, 0, 300),
            "ml/or": (30, 30, 0, 0, 300),
            "ml/slurmd job 10 (eve)": (60, 60, 0, 0, 600),
            "ml/slurmd": (60, 0, 60, 0, 600),
        },
        (0, 0, 0),
    ),
    "shared": (
        {
            "ml/two": (42, 36, 6, 0, 420),
            "ml/one": (12, 6, 6, 0, 120),
            "ml/none": (6, 0, 6, 0, 60),
            "ml/mps-a": (30, 30, 0, 0, 300),
            "ml/mps-b": (30, 30, 0, 0, 300),
        },
        (0, 0, 0),
    ),
    "h100": (
        {
            "ml/large": (180 / 7, 90 / 7, 90 / 7, 0, 315),
            "ml/small-a": (30 / 7, 30 / 7, 0, 0, 52.5),
            "ml/small-b": (30 / 7, 30 / 7, 0, 0, 52.5),
        },
        (180 / 7, 0, 0),
    ),
    "ampere": (
        {
            "ml/large": (240 / 7, None, None, 240 / 7, 336),
            "ml/claim": (60 / 7, None, None, 60 / 7, 84),
            "ml/half": (30, None, None, 30, 60),
            "ml/whole": (30, None, None, 30, 40),
            "ml/too-many": (30, None, None, 30, 40),
        },
        (120 / 7 + 30, 0, 0),
    ),
    "slurm": ({"job 7 (ada)": (60, 30, 30, 0, 600)}, (60, 0, 0)),
    "desktop": ({"ada": (45, 30, 15, 0, 225), "bob": (15, 0, 15, 0, 75)}, (60, 0, 0)),
    "unmetered": ({"ml/train": (60, 60, 0, 0, None)}, (0, 0, 0)),
}
GPUS = {dict(labels).get("uuid") for site in SITES.values() for _, labels in site.series} - {None}
PARTS = ((0, 1), (1, 17), (17, 33), (33, 60))
VIEWS = {
    "all": {},
    **{name: {"cluster": name} for name in SITES},
    **{(start, end): {"minutes": (start, end)} for start, end in PARTS},
    "day": {"minutes": (60 - 1440, 60)},
    "nobody": {"cluster": "reserved", "workload_namespace": "web"},
    "web": {"workload_namespace": "web"},
    "priced": {"cluster": "reserved", "gpu_hour_price": "3.5", "kwh_price": "0.25"},
    "unpriced": {"cluster": "reserved", "gpu_hour_price": "", "kwh_price": "1"},
}


class Replayed(View):
    """Takes its answers from promtool, which gives a graph's last point only."""

    def __init__(self, minutes=(0, 60), **chosen):
        start, end = minutes
        super().__init__("", "usage", seconds=60 * (end - start), end=60 * end + 20, **chosen)
        self.answers = {}

    def question(self, query):
        return self.filled(query.expr), self.end

    def run(self, query):
        rows = self.answers[self.question(query)]
        return [{"metric": dict(labels), "value": (self.end, value)} for labels, value in rows]


def replay(sites, views, version, folder):
    asked = {view.question(query) for view in views for query in queries("usage")}
    rules = [shipped.FOLDER / f"{name}.rules.yml" for name in ("outages", "usage")]
    answers = promtool.answers(sites, asked, rules, version, folder)
    for view in views:
        view.answers = answers


@pytest.fixture(scope="module", params=[2, 3], ids="prometheus-{}".format)
def views(request, tmp_path_factory):
    opened = {name: Replayed(**chosen) for name, chosen in VIEWS.items()}
    replay(SITES.values(), opened.values(), request.param, tmp_path_factory.mktemp("usage"))
    return opened


def totals(row):
    minutes = (60 * row[state] if state in row else None for state in STATES)
    return pytest.approx((*minutes, row.get("Energy")), abs=1e-5)


def total(column, namespace=""):
    rows = (row for held, _ in TOTALS.values() for name, row in held.items() if namespace in name)
    return sum(row[column] or 0 for row in rows)


def as_tile(minutes):
    return pytest.approx(minutes / 60, abs=0.0051)


@pytest.mark.parametrize("cluster", TOTALS)
def test_each_holder_has_its_own_totals_and_the_rest_is_nobodys(views, cluster):
    held, rest = TOTALS[cluster]
    rows = {row["holder"]: totals(row) for row in views[cluster].table(HOLDERS)}
    assert rows == {f"{cluster}: {name}": row for name, row in held.items()}
    assert list(views[cluster].values_of(NOBODY).values()) == [as_tile(each) for each in rest]


def test_the_tiles_and_tables_add_up_the_clusters(views):
    view = views["all"]
    for column, title in enumerate(
        ("GPU-hours held", "GPU-hours busy", "GPU-hours idle", "Use unknown")
    ):
        assert view.figure(title) == as_tile(total(column)), title
    assert view.figure("Energy") == pytest.approx(total(4))
    assert len(view.table(HOLDERS)) == sum(len(held) for held, _ in TOTALS.values())
    namespaces = view.table("GPU-hours by namespace, most idle first")
    assert [(row["workload_namespace"], totals(row)) for row in namespaces] == [
        (name, tuple(total(column, f"{name}/") for column in range(5))) for name in ("ml", "web")
    ]
    assert [
        (row["user"], totals(row)) for row in view.table("GPU-hours by user, most idle first")
    ] == [
        ("ada", (150, 82.5, 67.5, 0, 1275)),
        ("bob", (15, 0, 15, 0, 75)),
        ("eve", (180, 180, 0, 0, 1800)),
    ]
    assert views["web"].figure("GPU-hours held") == as_tile(12)


def test_in_any_range_a_gpu_gives_exactly_one_hour_an_hour(views):
    def held(view):
        return 60 * sum(row["Held"] for row in view.table(HOLDERS))

    for start, end in PARTS:
        view = views[start, end]
        hours = held(view) / 60 + sum(view.values_of(NOBODY).values())
        # One of them is scaled down after ten minutes.
        minutes = (len(GPUS) - 1) * (end - start) + min(end, 10) - min(start, 10)
        assert hours == pytest.approx(minutes / 60, abs=0.016)
        now = sum(view.values_of("GPUs held against free").values())
        assert now == pytest.approx(len(GPUS) - (end > 10))
    assert sum(held(views[part]) for part in PARTS) == pytest.approx(total(0))
    assert views["day"].figure("Energy") == pytest.approx(total(4), rel=0.01)


def test_a_range_that_the_records_do_not_cover_says_so(views):
    assert views["all"].figure("Range recorded") == 1
    assert views["day"].figure("Range recorded") == pytest.approx(61 / 1440)


def test_hours_that_were_not_seen_are_not_called_nobodys(views):
    dark = views["dark"]
    assert dark.values_of(NOBODY) == {"not seen": 1}
    assert dark.figure("GPU-hours held") is None
    assert views["nobody"].figure("GPU-hours held") == 0
    for panel in panels("usage"):
        absent = panel.get("fieldConfig", {}).get("defaults", {}).get("noValue", "")
        assert "seen" in absent or absent in ("", "n/a", NOT_REPORTED), panel["title"]


def test_power_is_held_or_free(views):
    assert views["desktop"].values_of("Power, held against free") == {"held": 300, "free": 20}


def test_costs_follow_the_viewers_prices(views):
    view = views["priced"]
    assert view.figure("Cost") == pytest.approx(8 * 3.5 + 0.8 * 0.25)
    assert view.table(HOLDERS)[0]["Cost"] == pytest.approx(view.figure("Cost"))
    assert view.figure("Cost of idle hours") == 8 * 3.5
    assert views["unpriced"].figure("Cost") == 0.8
    assert views["unmetered"].table(HOLDERS)[0]["Cost"] == pytest.approx(2)


def test_a_pod_that_touches_none_of_its_eight_gpus_comes_first(views):
    assert views["all"].table(HOLDERS)[0]["holder"] == "reserved: ml/train"
    idle = views["all"].table("Holding GPUs and using none, now")
    assert [(row["holder"], row["GPUs"]) for row in idle] == [
        ("reserved: ml/train", 8),
        ("borrowed: ml/hog", 1.25),
        ("desktop: bob", 0.25),
        ("shared: ml/none", 0.1),
    ]


def test_series_that_end_with_no_staleness_marker_count_for_one_more_minute(tmp_path, monkeypatch):
    """So they end when Prometheus restarts, or when an agent that feeds it stops."""
    marked = promtool._values
    monkeypatch.setattr(promtool, "_values", lambda values: marked(values).replace("stale", "_"))
    site = Site("", 21)
    hold(card(site.node(), 1), 0, 10, **pod("ended"))
    hold(card(node := site.node("node-2"), 1), slurm_job=7, user="ada")
    node.outage(5.5, 22)
    view = Replayed((0, 20))
    replay([site], [view], 3, tmp_path)
    held = {row["holder"]: 60 * row["Held"] for row in view.table(HOLDERS)}
    assert held == pytest.approx({"ml/ended": 11, "job 7 (ada)": 6})
