"""The Compose files, as Compose reads them. No engine is needed."""

import configparser
import json
import os
import re
import shutil
import sys
from functools import cache
from pathlib import Path

import pytest
import yaml

from rig import tools
from rig.exporter import Exporter, private_paths
from rig.repository import ROOT
from tests.deploy.programs import compose, run

pytestmark = pytest.mark.xdist_group("compose")
GPUS = "deploy/compose/gpus.yml"


@cache
def services(*overrides, **variables):
    files = [f"--file={name}" for name in ("docker-compose.yml", *overrides)]
    command = [compose(), f"--env-file={os.devnull}", *files, "config", "--format=json"]
    done = run(*command, cwd=ROOT, env={"PATH": os.defpath} | variables)
    assert not done.stderr
    return json.loads(done.stdout)["services"]


def flag(service, name):
    return next(word.partition("=")[2] for word in service["command"] if word.startswith(name))


def files_of(service, folder):
    """A copy of what the container sees of the repository."""
    for mount in service["volumes"]:
        if mount["type"] == "bind":
            source, target = Path(mount["source"]), Path(f"{folder}{mount['target']}")
            target.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, target)
    return lambda path: Path(f"{folder}{path}")


@pytest.mark.parametrize("overrides", [(), (GPUS,)])
def test_every_service_is_pinned_checked_and_on_loopback(overrides):
    found = services(*overrides)
    assert set(found) == {"exporter", "prometheus", "alertmanager", "webhook", "grafana"}
    for service in found.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert service["healthcheck"]["test"]
        assert service["cap_drop"] == ["ALL"]
        assert not service.get("privileged")
    ports = [port for service in found.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 4


def test_prometheus_finds_every_rule_file_and_its_neighbours(tmp_path):
    service = services()["prometheus"]
    config = files_of(service, tmp_path)(flag(service, "--config.file"))
    report = run(tools.promtool(3), "check", "config", config).stdout
    assert f"{len(list(ROOT.glob('alerts/*.rules.yml')))} rule files found" in report
    addresses = re.findall(r'"(\w+):(\d+)"', config.read_text())
    assert len(addresses) == 2
    for name, port in addresses:
        assert services()[name]["ports"][0]["target"] == int(port)


def test_alertmanager_finds_its_template_and_the_webhook(tmp_path):
    service, webhook = services()["alertmanager"], services()["webhook"]
    path = files_of(service, tmp_path)(flag(service, "--config.file"))
    config = yaml.safe_load(path.read_text())
    assert all((path.parent / name).is_file() for name in config["templates"])
    assert webhook["network_mode"] == "service:alertmanager"
    assert webhook["healthcheck"]["test"][-1].startswith(
        config["receivers"][0]["webhook_configs"][0]["url"]
    )


def test_grafana_is_given_what_its_provisioning_names(tmp_path):
    service = services()["grafana"]
    inside, variables = files_of(service, tmp_path), service["environment"]
    texts = [path.read_text() for path in inside("/etc/grafana").rglob("*.*")]
    assert set(re.findall(r"\$\{?(\w+)", "".join(texts))) == {
        "PROMETHEUS_URL",
        "GPUVITALS_DASHBOARDS",
    }
    assert variables["PROMETHEUS_URL"] == "http://prometheus:9090"
    assert (inside(variables["GPUVITALS_DASHBOARDS"]) / "fleet.json").is_file()
    source = yaml.safe_load(
        inside("/etc/grafana/provisioning/datasources/gpuvitals.yml").read_text()
    )
    scraping = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())["global"]
    assert source["datasources"][0]["jsonData"]["timeInterval"] == scraping["scrape_interval"]


def test_grafana_has_an_administrator_only_with_a_password_of_the_users():
    ini = configparser.ConfigParser()
    ini.read(ROOT / "deploy/grafana/grafana.ini")
    assert ini["security"].getboolean("disable_initial_admin_creation")
    assert ini["auth.anonymous"]["org_role"] == "Viewer"
    switch = "GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"
    assert services()["grafana"]["environment"][switch] == ""
    assert services(GRAFANA_ADMIN_PASSWORD="")["grafana"]["environment"][switch] == ""
    chosen = services(GRAFANA_ADMIN_PASSWORD="s3cret")["grafana"]["environment"]
    assert (chosen[switch], chosen["GF_SECURITY_ADMIN_PASSWORD"]) == ("false", "s3cret")


def test_the_switch_trades_the_demo_for_the_gpus():
    assert services(SCENARIO="thermal")["exporter"]["command"] == ["demo", "--scenario=thermal"]
    real = services(GPUS)["exporter"]
    assert (real["command"], real["pid"]) == (["serve"], "host")
    assert real["deploy"]["resources"]["reservations"]["devices"][0]["count"] == -1
    assert real["environment"]["GPUVITALS_STATE_DIR"] in [
        mount["target"] for mount in real["volumes"]
    ]


def test_the_webhooks_health_check_tells_up_from_down(tmp_path):
    service = services()["webhook"]
    _, _, *arguments, url = service["healthcheck"]["test"]
    with Exporter(service["command"], tmp_path, private_paths(tmp_path)) as webhook:
        check = [sys.executable, *arguments, url.replace("127.0.0.1:10446", webhook.address)]
        run(*check)
    assert run(*check, check=False).returncode == 1
