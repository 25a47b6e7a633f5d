"""The rules and the Alertmanager configuration as we ship them, and the same with time sped up."""

import re

import yaml

from gpuvitals.catalog.alerts import FILES
from gpuvitals.durations import parse_duration
from gpuvitals.generate import rules
from rig.repository import ROOT

FOLDER = ROOT / "alerts"
RULE_FILES = sorted(FOLDER.glob("*.rules.yml"))
GROUPS = [group for path in RULE_FILES for group in yaml.safe_load(path.read_text())["groups"]]
RULES = [rule for group in GROUPS for rule in group["rules"]]
ALERTS = [rule for rule in RULES if "alert" in rule]
NAMES = sorted({rule["alert"] for rule in ALERTS})

_DURATION = r"\d+[smhd]\b"
_IN_RULES = re.compile(rf"(\[|offset |\b(?:for|interval): |(?<=\d[smhd]):)({_DURATION})")


def write_rules(folder, config):
    for file in FILES:
        (folder / file.name).write_text(rules.render(file, config))
    return sorted(folder.glob("*.rules.yml"))


def _shorter(duration, factor):
    return f"{round(1000 * parse_duration(duration) / factor)}ms"


def faster_rules(folder, factor, paths=RULE_FILES):
    """Copies of the rule files in which every duration is divided, and nothing else differs."""
    copies = [folder / path.name for path in paths]
    for path, copy in zip(paths, copies, strict=True):
        text = _IN_RULES.sub(lambda found: found[1] + _shorter(found[2], factor), path.read_text())
        copy.write_text(text)
    return [str(copy) for copy in copies]


def alertmanager_config(webhook, factor, edit=lambda text: text):
    text = edit((FOLDER / "alertmanager.yml").read_text())
    text = text.replace("http://127.0.0.1:10446", webhook.url)
    text = re.sub(
        rf"((?:_wait|_interval): )({_DURATION})",
        lambda found: found[1] + _shorter(found[2], factor),
        text,
    )
    config = yaml.safe_load(text)
    config["templates"] = [str(FOLDER / name) for name in config["templates"]]
    return config
