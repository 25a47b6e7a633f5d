"""`gpuvitals generate`, as a real process. test_packaging.py runs it from a wheel."""

import json
import os
import subprocess

import pytest

from rig.exporter import GPUVITALS
from rig.grafana import settings
from rig.repository import ROOT
from tests.generate.test_config import SAMPLE


def run(*arguments):
    done = subprocess.run([*GPUVITALS, *arguments], text=True, capture_output=True)
    return done.returncode, done.stdout, done.stderr


def contents(folder):
    return {
        str(path.relative_to(folder)): (path.read_bytes(), os.access(path, os.X_OK))
        for pattern in ("alerts/*", "dashboards/*.json", "deploy/systemd/*", "deploy/slurm/*")
        for path in folder.glob(pattern)
    }


def test_with_no_configuration_it_writes_what_the_repository_has(tmp_path):
    assert run("generate", tmp_path / "new/folder")[0] == 0
    assert contents(tmp_path / "new/folder") == contents(ROOT)


def test_a_limit_reaches_a_dashboards_queries_colours_and_words(tmp_path):
    assert run("generate", tmp_path, "--alerts.config", SAMPLE)[0] == 0
    gpu, fleet = ((tmp_path / f"dashboards/{name}.json").read_text() for name in ("gpu", "fleet"))
    assert (
        'thermal_margin_celsius{job=~\\"$job\\", instance=~\\"$instance\\", uuid=\\"$uuid\\"} < 10'
        in gpu
    )
    assert "Under 10 is bad" in gpu
    assert 'job=\\"nvidia-dcgm-exporter\\"' in fleet
    (table,) = (it for it in json.loads(fleet)["panels"] if it["title"] == "GPUs, worst first")
    steps = [
        [step.get("value") for step in each["value"]["steps"]]
        for override in table["fieldConfig"]["overrides"]
        for each in override["properties"]
        if each["id"] == "thresholds"
    ]
    assert [None, 10] in steps
    assert [None, 5] not in steps


def test_the_pipeline_dashboard_colours_fragmentation_by_the_alerts_limit(tmp_path):
    config = tmp_path / "alerts.yml"
    config.write_text("alerts: {GpuMemoryFragmented: {limits: {fragmented_ratio: 0.45}}}")
    assert run("generate", tmp_path, "--alerts.config", config)[0] == 0
    panels = json.loads((tmp_path / "dashboards/pipeline.json").read_text())["panels"]
    (table,) = (it for it in panels if it["title"] == "GPUs")
    assert settings(table, "Fragmented")["thresholds"]["steps"][1]["value"] == 0.45


def test_a_second_run_replaces_the_rules_and_keeps_the_users_receivers(tmp_path):
    run("generate", tmp_path)
    (receivers := tmp_path / "alerts/alertmanager.yml").write_text("mine")
    status, out, _ = run("generate", tmp_path, "--alerts.config", SAMPLE)
    assert (status, receivers.read_text()) == (0, "mine")
    assert out.count("Kept") == 1
    assert "alert: GpuStraggler" not in (tmp_path / "alerts/job.rules.yml").read_text()


def test_rule_files_that_it_did_not_write_stop_it_before_it_changes_anything(tmp_path):
    (tmp_path / "alerts").mkdir()
    (tmp_path / "alerts/node.rules.yml").write_text("groups: []  # mine")
    before = contents(tmp_path)
    status, _, err = run("generate", tmp_path)
    assert (status, contents(tmp_path)) == (1, before)
    assert "node.rules.yml was not written by this command" in err


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "out").touch()
    status, _, err = run("generate", tmp_path / "out")
    assert (status, err.count("\n")) == (1, 1)
    assert "Not a directory" in err


@pytest.mark.parametrize(("command", "status"), [("generate", 1), ("serve", 1), ("doctor", 3)])
def test_each_command_refuses_a_mistake_in_one_line(tmp_path, command, status):
    (config := tmp_path / "alerts.yml").write_text("alerts: {GpuDwn: {enabled: false}}")
    folder = [tmp_path / "out"] if command == "generate" else []
    complaint = f"{config}: alerts.GpuDwn is not a known alert; the nearest is GpuDown\n"
    assert run(command, "--alerts.config", config, *folder) == (
        status,
        "",
        f"gpuvitals: alerts configuration {complaint}",
    )
    assert list(tmp_path.iterdir()) == [config]
