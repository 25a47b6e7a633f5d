"""Runs the cases with `promtool test rules`, under Prometheus 2 and 3."""

import pytest

from tests.alerts import promtool
from tests.alerts.cases import NEAR_MISSES, SITES
from tests.alerts.shipped import ALERTS, NAMES
from tests.alerts.site import Site

VERSIONS = [pytest.param(each, marks=pytest.mark.xdist_group(f"rules-{each}")) for each in (2, 3)]


@pytest.fixture(scope="module", params=VERSIONS, ids="prometheus-{}".format)
def failures(request, tmp_path_factory):
    return promtool.failures(SITES.values(), request.param, tmp_path_factory.mktemp("rules"))


# The first case waits for promtool to run them all, on its share of a crowded core.
@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", SITES)
def test_case(failures, name):
    if name in failures:
        pytest.fail(failures[name], pytrace=False)


def test_every_rule_fires_with_its_text_checked_and_resolves():
    proved = [
        promtool.rule_of(firing)
        for site in SITES.values()
        for firing in site.expected
        if firing.annotations and firing.end <= site.minutes
    ]
    assert [rule["alert"] for rule in ALERTS if rule not in proved] == []


def test_every_alert_has_a_case_just_short_of_its_threshold():
    assert sorted(NEAR_MISSES) == NAMES


@pytest.mark.parametrize("version", [2, 3])
def test_a_wrong_expectation_fails_its_own_case_only(version, tmp_path):
    sites = [Site(name, 6) for name in ("right", "unexpected", "late", "misworded")]
    for site in sites:
        node = site.node()
        node.outage(1, 5)
        if site.name != "unexpected":
            says = "Something else." if site.name == "misworded" else None
            node.fires("GpuvitalsDown", 4 if site.name == "late" else 3, 5, says)
    assert set(promtool.failures(sites, version, tmp_path)) == {"unexpected", "late", "misworded"}
