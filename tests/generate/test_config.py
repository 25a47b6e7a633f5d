"""--alerts.config: what it takes, and what it says of a mistake."""

from pathlib import Path

import pytest

from gpuvitals import alert_config
from gpuvitals.catalog.alerts.config import DEFAULTS, AlertConfig, Changes
from gpuvitals.settings import SetupError

SAMPLE = Path(__file__).with_name("samples") / "v1-alerts.yml"
MARGIN = "alerts: {GpuThermalMarginLow: %s}"


@pytest.fixture
def load(tmp_path):
    def read(content):
        path = tmp_path / "alerts.yml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return alert_config.load(path)

    return read


def test_the_sample_of_version_1_reads_as_it_always_has():
    assert alert_config.load(SAMPLE) == AlertConfig(
        job="nvidia-dcgm-exporter",
        links={"grafana": "https://grafana.example", "runbooks": "https://gpus.example/runbooks"},
        labels={"team": "ml"},
        alerts={
            "GpuThermalMarginLow": Changes(
                limits={"margin_celsius": 10}, wait="5m", severity="critical", labels={"team": "dc"}
            ),
            "GpuStraggler": Changes(enabled=False),
        },
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    text = f"# Température\n{SAMPLE.read_text()}".replace("\n", " \r\n").rstrip()
    assert load(text.encode(encoding)) == alert_config.load(SAMPLE)


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\nalerts:\nlabels: {}\nlinks: ~\n"])
def test_an_empty_file_changes_nothing(load, text):
    assert load(text) == DEFAULTS


@pytest.mark.parametrize(("given", "wait"), [("0", "0s"), ("90", "1m30s"), ("1.5h", "1h30m")])
def test_a_wait_is_written_as_prometheus_wants_it(load, given, wait):
    assert load(MARGIN % f"{{for: {given}}}").alerts["GpuThermalMarginLow"].wait == wait


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (
            "alerts: {GpuTermalMarginLow: }",
            ["GpuTermalMarginLow", "nearest is GpuThermalMarginLow"],
        ),
        ("alerts: {gpudown: {}}", ["gpudown is not a known alert", "nearest is GpuDown"]),
        (MARGIN % "{limits: {margin: 1}}", ["limits.margin is not", "nearest is margin_celsius"]),
        (MARGIN % "{limit: {}}", ["GpuThermalMarginLow.limit is", "nearest is limits"]),
        ("alerts: {GpuDown: {limits: {x: 1}}}", ["GpuDown.limits.x", "has no limits"]),
        (MARGIN % "{margin_celsius: 3}", ["margin_celsius is a limit", "under limits"]),
        ("alerts: {GpuDown: false}", ["alerts.GpuDown must", "such as enabled: false"]),
        ("job: a\n---\njob: b", ["line 2", "expected a single document"]),
        ("alert: {}", ["alert is not a known key", "nearest is alerts"]),
        ("links: {graphana: 'http://g'}", ["graphana", "nearest is grafana"]),
        ("links: {grafana: grafana.example}", ["links.grafana must be an address"]),
        (MARGIN % "{limits: {margin_celsius: ten}}", ["margin_celsius must be a number", "'ten'"]),
        (MARGIN % "{limits: {margin_celsius: true}}", ["margin_celsius must be a number"]),
        (MARGIN % "{limits: {margin_celsius: nan}}", ["margin_celsius must be a number"]),
        (MARGIN % "{limits: {margin_celsius: }}", ["margin_celsius must be a number"]),
        (MARGIN % "{limits: {margin_celsius: [1]}}", ["margin_celsius must be a single value"]),
        (MARGIN % "{limits: 10}", ["limits must hold keys"]),
        ("alerts: {QueueSaturated: {limits: {full_ratio: 80}}}", ["full_ratio", "from 0 to 1"]),
        ("alerts: {HostSwapping: {limits: {bytes_per_second: inf}}}", ["of 0 or more"]),
        ("alerts: {GpuXidCritical: {limits: {age_seconds: 90.5}}}", ["a whole number"]),
        (MARGIN % "{for: soon}", ["GpuThermalMarginLow.for must be a duration", "'soon'"]),
        (MARGIN % "{for: 999d}", ["up to 30d"]),
        (MARGIN % "{severity: critcal}", ["severity must be", "nearest is critical"]),
        (MARGIN % "{enabled: maybe}", ["enabled must be true or false"]),
        ("alerts: [GpuDown]", ["alerts must hold keys"]),
        ("labels: {on-call: x}", ["labels.on-call is not a label's name"]),
        ("labels: {owner: x}", ["labels.owner is a label that the alerts have already"]),
        ('labels: {team: "a\\nb"}', ["labels.team must be one line"]),
        ("job: [a]", ["job must be a single value"]),
        ("alerts:\n  GpuDown: {}\n  GpuDown: {}", ["line 3", "appears twice"]),
        ("alerts:\n\tGpuDown: {}", ["line 2", "not valid YAML"]),
        pytest.param("[" * 5000, ["nested too deeply"], id="deep"),
        pytest.param("#" * 200_000, ["larger than 128 KiB"], id="large"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(load, text, parts):
    with pytest.raises(SetupError) as error:
        load(text)
    assert "\n" not in str(error.value)
    assert [part for part in ["alerts.yml", *parts] if part not in str(error.value)] == []


def test_what_doctor_sends_to_an_exporter_arrives_whole(load):
    config = load("labels: {team: 'zoë \"x\" 🙂'}\n" + MARGIN % "{enabled: no, for: 0}")
    sample = alert_config.load(SAMPLE)
    for each in config, AlertConfig(labels=sample.labels, alerts=sample.alerts):
        assert alert_config.from_query(alert_config.to_query(each)) == each
