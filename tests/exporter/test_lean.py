"""`--metrics.lean`: few series, with which the alerts and dashboards say what they said before."""

import json
import re
from collections import defaultdict
from dataclasses import replace

import pytest

from gpuvitals.catalog import METRICS, health, lean
from gpuvitals.exposition.lean import LeanSeries
from gpuvitals.snapshot import Snapshot
from rig.exporter import start_serve
from rig.grafana import BOARDS, NAMES, View, queries
from rig.standin import StandIn, uuid
from rig.waiting import wait_for
from tests.alerts import promtool, shipped
from tests.alerts.cases import SITES

CARD = ("0", "GPU-a")


def cut(lean_series, metric, family):
    return dict(lean_series.of(Snapshot(0, 0, {metric: family})).get(metric, {}))


def test_eight_h100s_have_at_most_700_series(tmp_path):
    with start_serve(tmp_path, "--metrics.lean", standin=StandIn(tmp_path)) as exporter:
        exporter.scrape_until(lambda scrape: len(scrape.samples("gpu_recent_faults")) == 8)
        assert 600 < len(re.findall(rb"(?m)^\w", exporter.get("/metrics").body)) <= 700
        # The status page and the JSON routes still have everything.
        assert len(exporter.json("/api/v1/gpus")["gpus"][0]["readings"]["nvlink_state"]) == 18


def test_a_sum_of_links_grows_only_by_their_traffic():
    lean_series = LeanSeries()
    counts = [
        {"0": 100, "1": 200},
        {"0": 110, "1": 220},
        {"0": 120},  # One link does not answer,
        {"0": 130, "1": 260},  # comes back,
        {"0": 140, "1": 5},  # and is reset.
        {"0": 150, "1": 5, "2": 9000},  # Another answers for the first time.
    ]
    sums = [
        cut(lean_series, health.NVLINK_TRANSMIT, {(*CARD, link): n for link, n in each.items()})
        for each in counts
    ]
    assert sums == [{(*CARD, ""): total} for total in (300, 330, 340, 390, 405, 415)]


def test_only_links_with_errors_are_listed_and_their_first_errors_show_as_a_rise():
    lean_series = LeanSeries()

    def served(*counts):
        family = {(*CARD, str(link), "crc"): count for link, count in enumerate(counts)}
        return {key[2]: n for key, n in cut(lean_series, health.NVLINK_ERRORS, family).items()}

    assert served(0, 0, 4) == {"": 0, "2": 4}  # Those from before the start are no rise.
    assert served(0, 9000, 4) == {"": 9000, "1": 9000, "2": 4}
    assert served(0, 9001, 6) == {"": 9000, "1": 9001, "2": 6}


def test_no_alert_or_its_text_reads_a_metric_that_is_left_out():
    read = set(re.findall(r"(?<!:)\bgpuvitals_\w+", str(shipped.ALERTS)))
    unread_record = "gpu:gpuvitals_gpu_nvlink_up:avg"
    records = [rule for rule in shipped.RULES if rule.get("record", unread_record) != unread_record]
    read |= set(re.findall(r"(?<!:)\bgpuvitals_\w+", str(records)))
    assert "gpuvitals_gpu_up" in read
    assert unread_record not in str([*shipped.ALERTS, *records, BOARDS])
    assert read & {metric.name for metric in lean.LEFT_OUT} == set()


def as_lean(site):
    """The same case, as a lean exporter on each node would have served it."""
    served, nodes = {}, defaultdict(list)
    for (name, labels), values in site.series.items():
        if (metric := METRICS.get(name)) and metric.name.startswith(
            ("gpuvitals_gpu_", "gpuvitals_xid_")
        ):
            target = tuple(pair for pair in labels if pair[0] not in metric.labels)
            key = tuple(dict(labels).get(label, "") for label in metric.labels)
            nodes[target].append((metric, key, values))
        else:
            served[name, labels] = values
    for target, series in nodes.items():
        lean_series = LeanSeries()
        for index in range(len(site.scrapes)):
            families = defaultdict(dict)
            for metric, key, values in series:
                if values[index] is not None:
                    families[metric][key] = values[index]
            for metric, family in lean_series.of(Snapshot(0, 0, families)).items():
                for key, value in family.items():
                    own = [pair for pair in zip(metric.labels, key, strict=True) if pair[1]]
                    name = metric.name, tuple(sorted([*target, *own]))
                    served.setdefault(name, [None] * len(site.scrapes))[index] = value
    return replace(site, series=served)


@pytest.mark.timeout(600)
def test_every_alert_fires_and_resolves_as_it_does_with_all_the_series(tmp_path):
    """A case whose series are all served has been run with the other tests of the rules."""
    changed = [cut for site in SITES.values() if (cut := as_lean(site)).series != site.series]
    alerts = {firing.alert for site in changed for firing in site.expected}
    assert {"GpuNvlinkDegraded", "GpuXidApplication"} <= alerts
    assert promtool.failures(changed, 3, tmp_path) == {}


FAULTS = (
    "gpu.0.xid = 48",
    "gpu.0.clock_reasons = 0x30",
    "gpu.0.nvlink.3.state = 0",
    "gpu.0.nvlink.5.errors_crc_flit = 900",
)


@pytest.mark.timeout(300)
def test_every_dashboard_shows_what_it_does_with_all_the_series(tmp_path, stack, prometheus):
    driver = StandIn(tmp_path, "h100x8", "gpus = 3")
    nodes = {
        name: stack.enter_context(start_serve(tmp_path / name, *flags, standin=driver))
        for name, flags in {"full": (), "lean": ("--metrics.lean",)}.items()
    }
    for node in nodes.values():
        node.scrape_until(lambda scrape: len(scrape.samples("gpu_nvlinks_expected")) == 3)
    driver.append(*FAULTS)
    for node in nodes.values():
        node.scrape_until(lambda scrape: scrape.samples("gpu_nvlink_missing"))
        node.scrape_until(
            lambda scrape: scrape.value("gpu_nvlink_errors_total", gpu=0, link=5, kind="crc")
        )
        node.scrape_until(lambda scrape: scrape.value("gpu_xid_errors_total", gpu=0, xid=48))
    records = tmp_path / "records.yml"
    groups = [
        {"name": group["name"], "rules": [rule for rule in group["rules"] if "record" in rule]}
        for group in shipped.GROUPS
    ]
    records.write_text(json.dumps({"groups": groups}))
    server = prometheus(nodes, version=3, interval="2s", config={"rule_files": [str(records)]})

    def shown(node, board, query):
        """The labels of each line, tile or cell."""
        view = View(server.url, board, seconds=300, scrape=2, instance=node, uuid=uuid(0))
        return sorted(str(row["metric"]).replace(node, "NODE") for row in view.run(query))

    unlike = {(board, query) for board in NAMES for query in queries(board)}

    def all_agree():
        unlike.difference_update(
            [each for each in unlike if shown("full", *each) == shown("lean", *each)]
        )
        # The count of links that are fitted needs a series for each link.
        assert [query.name for _, query in unlike] == ["NVLinks: fitted"]
        return True

    server.query_until("count(count_over_time(up[1m]) > 4) == 2")
    wait_for(all_agree, timeout=120, interval=1)
    for node in nodes:
        card = View(server.url, "gpu", seconds=300, scrape=2, instance=node, uuid=uuid(0))
        assert card.values_of("NVLinks")["usable"] == 17
        assert card.says("Links")[0] == "An NVLink is missing"
        assert card.says("Worst Xid in range")[0].startswith("48: ")
        assert card.says("Throttling")[0] == "Throttled by heat"
