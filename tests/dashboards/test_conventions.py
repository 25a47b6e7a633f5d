"""What holds for every dashboard, checked on the committed JSON.

These are the conventions of Grafana's dashboard-linter, which itself is not run. Against its
advice, counts of ECC errors, Xids, OOMs and the exporter's own failures are shown as totals, since
a rate misses the first event.
"""

import itertools
import json
import re

import promql_parser
import pytest
import yaml

from dashboards import render
from gpuvitals.catalog import METRICS
from rig.grafana import BOARDS, FOLDER, NAMES, VARIABLE, panels, queries, variables
from tests.alerts import shipped

every_board = pytest.mark.parametrize("board", NAMES)
STOCK_PANELS = {"stat", "table", "timeseries", "state-timeline", "heatmap"}
BUILT_IN = {
    "__range": "1h",
    "__interval": "15s",
    "__rate_interval": "61s",
    "__interval_ms": "15000",
    "__from": "0",
}


def records(file):
    groups = yaml.safe_load((shipped.FOLDER / file).read_text())["groups"]
    return {rule["record"] for group in groups for rule in group["rules"] if "record" in rule}


RECORDS = {
    "fleet": records("fleet.rules.yml") | {"holder:gpuvitals_gpus:unused"},
    "node": records("fleet.rules.yml"),
    "job": records("ranks.rules.yml"),
    "usage": records("usage.rules.yml"),
}
"""The other dashboards work without the rules, which only remind them of a node that has gone."""
FILTERS = {"cluster", "no_such_label", "workload_namespace"}


def selectors(board):
    """Every selector, with its query. An undeclared variable is a KeyError."""
    values = BUILT_IN | {name: f"${name}" for name in variables(board)} | {"trend": "300"}
    values |= {
        name: it["query"] for name, it in variables(board).items() if it["type"] == "textbox"
    }
    found = []
    for query in queries(board):

        def visit(node, query=query):
            node = getattr(node, "vector_selector", node)
            if isinstance(node, promql_parser.VectorSelector):
                found.append((query, node))

        expr = VARIABLE.sub(lambda match: values[match[1] or match[2]], query.expr)
        promql_parser.walk(promql_parser.parse(expr), pre_visit=visit)
    assert found
    return found


def test_every_dashboard_is_a_generated_one():
    assert set(FOLDER.glob("*.json")) < set(render())


@every_board
def test_it_needs_no_plugin_and_no_particular_data_source(board):
    assert {panel["type"] for panel in panels(board)} <= STOCK_PANELS
    sources = set(re.findall(r'"datasource": (\{.*?"\})', json.dumps(BOARDS[board])))
    assert sources == {'{"type": "prometheus", "uid": "${datasource}"}'}
    assert variables(board)["datasource"]["label"] == "Data source"
    assert BOARDS[board]["editable"] is False


@every_board
def test_job_and_instance_are_variables_that_take_many_values(board):
    for name in ("job", "instance"):
        variable = variables(board)[name]
        assert (variable["label"], variable["multi"]) == (name.capitalize(), True)
        assert variable["allValue"] == ".+"
    assert {v["refresh"] for v in variables(board).values() if v["type"] == "query"} == {2}


@every_board
def test_every_panel_explains_itself_and_its_absence(board):
    for panel in panels(board):
        defaults = panel["fieldConfig"]["defaults"]
        assert len(panel["description"]) > 30, panel["title"]
        assert defaults["unit"], panel["title"]
        assert defaults["noValue"].strip("0"), panel["title"]
        assert all(target["legendFormat"] for target in panel["targets"]), panel["title"]


@every_board
def test_panels_tile_the_grid_and_the_first_screen_fits(board):
    everything = BOARDS[board]["panels"]
    assert len({panel["id"] for panel in everything}) == len(everything)
    cells = [
        cell
        for box in (panel["gridPos"] for panel in everything)
        for cell in itertools.product(
            range(box["y"], box["y"] + box["h"]), range(box["x"], box["x"] + box["w"])
        )
    ]
    assert sorted(cells) == list(itertools.product(range(max(cells)[0] + 1), range(24)))
    # 23 grid lines are 874 pixels, which a full-HD browser window shows.
    assert next(panel for panel in everything if panel["type"] == "row")["gridPos"]["y"] <= 23


@every_board
def test_every_selector_follows_the_variables_and_names_what_exists(board):
    for query, selector in selectors(board):
        matchers = [(m.name, m.value.rstrip("|")) for m in selector.matchers.matchers]
        assert {("job", "$job"), ("instance", "$instance")} <= set(matchers), query.name
        if selector.name in {
            "up",
            "ALERTS",
            "gpu:gpuvitals_gpu_unseen:info",
            *RECORDS.get(board, ()),
        }:
            continue
        metric = METRICS[selector.name.removesuffix("_bucket")]
        assert {name for name, _ in matchers} <= {
            "job",
            "instance",
            *metric.labels,
            *(FILTERS if board == "fleet" else ()),
        }, query.name
        assert board != "fleet" or ("cluster", "$cluster") in matchers, query.name


@every_board
def test_it_opens_on_the_default_data_source(board):
    current = variables(board)["datasource"]["current"]
    assert (current["text"], current["value"]) == ("default", "default")


def test_every_fleet_query_follows_the_namespace_and_the_model():
    for query in queries("fleet"):
        assert 'workload_namespace=~"$namespace", name=~"$model"' in query.expr, query.name


def test_every_fleet_record_is_used():
    assert {selector.name for _, selector in selectors("fleet")} >= RECORDS["fleet"]


@every_board
def test_rates_follow_the_zoom(board):
    windows = {w for q in queries(board) for w in re.findall(r"\brate\([^\[]*\[(.*?)\]", q.expr)}
    # Usage reads only records.
    assert windows == (set() if board == "usage" else {"$__rate_interval"})


@every_board
def test_links_keep_the_range_and_set_variables_that_exist(board):
    links = re.findall(r'"url": "(/d/[^"]+)"', json.dumps(BOARDS[board]))
    assert links
    for link in links:
        target = re.match(r"/d/gpuvitals-(.*?)\?", link)[1]
        kept = set(re.findall(r"\$\{(\w+):queryparam\}", link))
        assert "${__url_time_range}" in link
        assert {"datasource", "job"} <= kept <= set(variables(board))
        # The link of an alert goes where its row says.
        known = {
            name for one in ([target] if target in NAMES else NAMES) for name in variables(one)
        }
        assert kept | set(re.findall(r"var-(\w+)=", link)) <= known, link


def test_every_alert_links_to_a_dashboard_and_is_listed_on_the_fleet_one():
    table = next(panel for panel in panels("fleet") if panel["title"] == "Firing alerts")
    listed = re.search(r'alertname=~"(.*?)"', table["targets"][0]["expr"])[1]
    for alert in shipped.ALERTS:
        link = alert["annotations"]["dashboard_url"]
        if "{{ if $labels.uuid }}gpu{{ else }}node{{ end }}?var-instance=" in link:
            assert "instance" in variables("node")
            link = link.replace("{{ if $labels.uuid }}", "")
        target = re.search(r"/d/([\w-]+)", link)[1]
        (board,) = (name for name in NAMES if BOARDS[name]["uid"] == target)
        assert set(re.findall(r"var-(\w+)=", link)) <= set(variables(board)), alert["alert"]
        assert re.fullmatch(listed, alert["alert"])
