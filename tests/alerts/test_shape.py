"""The rules agree with the catalog, the runbooks and the manual."""

import re
import subprocess
from pathlib import Path

import pytest

from gpuvitals.catalog.alerts import FILES, LIMITS
from gpuvitals.catalog.alerts.config import DEFAULTS, RESERVED_LABELS, AlertConfig, Changes
from gpuvitals.generate import rules
from rig import tools
from rig.repository import ROOT
from tests.alerts.labels import UnknownName, labels_of, require, series_of
from tests.alerts.shipped import ALERTS, FOLDER, NAMES, RULE_FILES, RULES, faster_rules

RUNBOOKS = ROOT / "docs" / "runbooks"
REFERENCE = ROOT / "docs/reference/alerts.md"
PAGES = [
    *(ROOT / "docs" / f"{name}.md" for name in ("alerts", "routing", "usage", "dashboards")),
    REFERENCE,
    *sorted(RUNBOOKS.glob("*.md")),
]
CRITICAL = {
    *("StageP95LatencyHigh", "StageP99LatencyHigh"),
    *("PipelineP95LatencyHigh", "PipelineP99LatencyHigh"),
    *("PipelineStalled", "GpuJobHung", "JobHung", "GpuThermalThrottling", "GpuPowerBrake"),
    *("GpuEccUncorrected", "GpuRowRemapFailed", "GpuXidCritical", "GpuRecoveryActionRequired"),
    *("GpuDown", "GpuDriverUnavailable", "GpuvitalsDown", "GpuMissing"),
    *("GpuSramThresholdExceeded", "GpuMemoryUnrepairable"),
    *("GpuFabricUnhealthy", "NvswitchSxidFatal"),
}


@pytest.fixture(scope="module")
def known():
    return series_of(RULES)


def check_text(text, known):
    """For queries that are not whole: those in templates, and in prose."""
    for name, matchers in re.findall(r"((?:\w+:)?gpuvitals[_:][\w:]+)(?:\{(.*?)\})?", text):
        if name not in known:
            raise UnknownName(f"no metric {name}")
        require(re.findall(r"(\w+)(?:=|!=|=~|!~)", matchers), known[name], name)


def check_alert(rule, known):
    labels = labels_of(rule["expr"], known)
    for text in [*rule["labels"].values(), *rule["annotations"].values()]:
        check_text(text.replace(":%s_", ":p95_"), known)
        require(re.findall(r"\.Labels\.(\w+)", text), known["ALERTS"], rule["alert"])
        # Alerts share their dashboard links, in which a variable may stay empty.
        if "/d/" not in text:
            require(re.findall(r"\$labels\.(\w+)", text), labels, rule["alert"])


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_alert_names_only_what_the_catalog_has(rule, known):
    check_alert(rule, known)


@pytest.mark.parametrize(
    ("expression", "description"),
    [
        ("gpuvitals_gpu_upp == 0", ""),
        ('gpuvitals_gpu_up{card="0"}', ""),
        ("sum by (stage) (gpuvitals_gpu_up)", ""),
        ("gpuvitals_gpu_up and on (uuid) gpuvitals_nvml_up", ""),
        ("gpu:gpuvitals_gpu_busy_seconds:rate9m", ""),
        ("instance:gpuvitals_gpu_up:count", "{{ $labels.uuid }}"),
        ("up", '{{ query "gpuvitals_gpu_errors" }}'),
        ("up", '{{ printf "gpuvitals_gpu_error{card=%q}" }}'),
    ],
)
def test_a_name_that_the_catalog_lacks_is_caught(expression, description, known):
    rule = {"alert": "A", "expr": expression, "labels": {}, "annotations": {"a": description}}
    with pytest.raises(UnknownName):
        check_alert(rule, known)
    if not description:
        with pytest.raises(UnknownName):
            series_of([*RULES, {"record": "a:b:c", "expr": expression}])


@pytest.mark.parametrize("version", [2, 3])
def test_promtool_accepts_the_rules(version):
    command = [tools.promtool(version), "check", "rules", "--lint-fatal", *RULE_FILES]
    done = subprocess.run(command, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_alerts_have_one_shape():
    for rule in ALERTS:
        assert rule["for"]
        assert rule["labels"]["severity"] in ("critical", "warning")
        assert rule["labels"]["simulated"] == ALERTS[0]["labels"]["simulated"]
        assert {"summary", "description", "dashboard_url"} <= set(rule["annotations"])
        assert "{{" not in rule["annotations"]["summary"]
        # The cases check that the alerts with a UUID, and only those, have it in their link.
        of_gpu = "{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}"
        link = rule["annotations"]["runbook_url"].removesuffix(of_gpu)
        assert link.endswith(f"/{rule['alert']}.md")


def test_each_limit_moves_a_rule_and_has_the_window_that_its_rule_has():
    # A record may read its own last result.
    records = {it["record"]: it["expr"].replace(it["record"], "") for it in RULES if "record" in it}

    def with_records(text):
        read = (records[name] for name in re.findall(r"\w+:[\w:]+", text) if name in records)
        return " ".join([text, *map(with_records, read)])

    shipped = {file.name: rules.render(file, DEFAULTS) for file in FILES}
    for limit in LIMITS.values():
        config = AlertConfig(alerts={limit.alert: Changes(limits={limit.name: 0.123456})})
        own_first = sorted(
            FILES, key=lambda file: all(it.name != limit.alert for it in file.alerts)
        )
        assert any(rules.render(file, config) != shipped[file.name] for file in own_first), (
            limit.key
        )
        text = with_records(" ".join(it["expr"] for it in ALERTS if it["alert"] == limit.alert))
        assert not limit.window or f"[{limit.window}]" in text, limit.key


def test_no_alerts_own_label_can_be_overwritten_by_an_extra_one(known):
    for rule in ALERTS:
        labels = labels_of(rule["expr"], known) | set(rule["labels"])
        if "slurm_job" in labels:
            labels -= {"user"}  # A job has one user, so losing that label merges no alerts.
        # The clause that bridges a failed scrape reads ALERTS, which may have any label at all.
        if rule["alert"] != "PipelineStalled":
            assert labels - RESERVED_LABELS == set(), rule["alert"]


def test_only_these_page():
    assert {
        rule["alert"] for rule in ALERTS if rule["labels"]["severity"] == "critical"
    } == CRITICAL


def test_the_verdict_is_never_a_condition_or_a_label():
    for rule in ALERTS:
        assert "bottleneck" not in rule["expr"] + str(rule["labels"])


def test_each_alert_has_a_runbook_and_each_runbook_an_alert():
    assert sorted(path.stem for path in RUNBOOKS.glob("*.md")) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_runbook_has_its_sections_and_something_to_paste(name):
    text = (RUNBOOKS / f"{name}.md").read_text()
    assert text.startswith(f"# {name}\n")
    sections = re.findall(r"^## (.*)", text, re.MULTILINE)
    assert sections == ["Meaning", "Impact", "Diagnosis", "Mitigation"]
    assert re.search("```(sh|promql)", text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages_name_real_metrics_and_files(page, known):
    text = page.read_text()
    check_text(text, known)
    for query in re.findall(r"```promql\n(.*?)```", text, re.DOTALL):
        for line in query.splitlines():
            labels_of(line, known)
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_the_manual_lists_every_alert_with_its_severity_and_wait():
    manual = REFERENCE.read_text()
    for rule in ALERTS:
        row = f"(../runbooks/{rule['alert']}.md) | {rule['labels']['severity']} | {rule['for']} |"
        assert row in manual


def test_rules_and_routes_name_only_alerts_that_exist():
    for path in [*RULE_FILES, FOLDER / "alertmanager.yml"]:
        for names in re.findall(r'alertname(?:=~|!=|=)"(.*?)"', path.read_text()):
            for pattern in [names] if "(" in names else names.split("|"):
                assert any(re.fullmatch(pattern, name) for name in NAMES), pattern


def test_the_faster_rules_of_other_tests_differ_in_durations_alone(tmp_path):
    for path, copy in zip(RULE_FILES, faster_rules(tmp_path, 30), strict=True):
        shipped = re.sub(r"(?<=[\[ :])\d+[smhd]\b", "DURATION", path.read_text())
        assert re.sub(r"\d+ms\b", "DURATION", Path(copy).read_text()) == shipped
