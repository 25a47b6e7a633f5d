"""Turns the declarations into Prometheus rule files.

The YAML is laid out here, since a dumper would drop the comments and break lines inside templates.
"""

import math
import textwrap
from collections.abc import Iterator, Mapping

import yaml

from gpuvitals.catalog.alerts import links, outages
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.catalog.alerts.model import Alert, Record, Rule, RuleFile, RuleGroup

HEADER = "# Written by `gpuvitals generate`. To change it, use --alerts.config: see docs/alerts.md."

# Never empty: for an empty label, Prometheus puts the template's text into ALERTS.
_SIMULATED = """\
{{ if printf "last_over_time(instance:gpuvitals_simulated:bool{cluster=%q, job=%q,
instance=%q}[1d]) == 1" $labels.cluster $labels.job $labels.instance
| query }}true{{ else }}false{{ end }}"""
# The exporter fills the UUID into the runbook's commands, and a static host ignores it.
_UUID_QUERY = "{{ with $labels.uuid }}?uuid={{ urlquery . }}{{ end }}"
_WIDTH = 88


def render(file: RuleFile, config: AlertConfig) -> str:
    groups = "\n".join(text for group in file.groups if (text := _group(group, config)))
    about = "".join(f"# {line}".rstrip() + "\n" for line in file.comment.strip().splitlines())
    return f"{HEADER}\n#\n{about}" + (_nested("groups", groups) if groups else "groups: []\n")


def _group(group: RuleGroup, config: AlertConfig) -> str:
    if not (rules := "\n".join(_rules(group, config))):
        return ""
    head = _pairs({"name": group.name, "interval": group.interval})
    return _item(group.comment, head + _nested("rules", rules))


def _rules(group: RuleGroup, config: AlertConfig) -> Iterator[str]:
    for member in group.members:
        if isinstance(member, Record):
            text = _pairs({"record": member.name}) + _expr(config.fill(member.expr))
            if labels := {**member.labels, **(config.links if member.name == links.RECORD else {})}:
                text += _nested("labels", _pairs(labels))
            yield _item(member.comment, text)
        elif config.is_on(member):
            for declared in member.rules:
                lasts = member.outlasts_outage
                rule = outages.outlasting(member.name, declared) if lasts else declared
                yield _item(rule.comment, _alert(member, config.tuned(member, rule), config))


def _alert(alert: Alert, rule: Rule, config: AlertConfig) -> str:
    # Prometheus would run a label's value as a template.
    labels = {name: text.replace("{{", '{{ "{{" }}') for name, text in rule.labels.items()}
    board, variables = alert.dashboard
    if board == "gpu":  # An alert that several GPUs share has no UUID.
        board = "{{ if $labels.uuid }}gpu{{ else }}node{{ end }}"
    query = "&".join(f"var-{name}={{{{\nurlquery $labels.{name} }}}}" for name in variables)
    of_gpu = _UUID_QUERY if alert.has_uuid else ""
    annotations = {
        "description": "\n".join(
            [config.fill(rule.description), *textwrap.wrap(rule.next_step, _WIDTH)]
        ),
        **alert.annotations,
        "runbook_url": f"{_link('runbooks')}/{alert.name}.md{of_gpu}",
        "dashboard_url": f"{_link('grafana')}/d/gpuvitals-{board}?{query}",
    }
    return (
        _pairs({"alert": alert.name})
        + _expr(config.fill(rule.query))
        + _pairs({"for": rule.wait})
        + _nested(
            "labels",
            _pairs({"severity": rule.severity, **labels}) + _folded({"simulated": _SIMULATED}),
        )
        + _nested("annotations", _pairs({"summary": alert.summary}) + _folded(annotations))
    )


def _link(name: str) -> str:
    return f'{{{{ with query "{links.RECORD}" }}}}{{{{ first . | label "{name}" }}}}{{{{ end\n}}}}'


def _pairs(content: Mapping[str, str]) -> str:
    return yaml.safe_dump(dict(content), sort_keys=False, allow_unicode=True, width=math.inf)


def _expr(text: str) -> str:
    return _nested("expr", f"{text}\n", " |") if "\n" in text else _pairs({"expr": text})


def _folded(texts: Mapping[str, str]) -> str:
    """YAML reads each line break of these as a space."""
    return "".join(_nested(key, f"{text}\n", " >-") for key, text in texts.items())


def _nested(key: str, text: str, style: str = "") -> str:
    return f"{key}:{style}\n{textwrap.indent(text, '  ')}"


def _item(comment: str, text: str) -> str:
    above = "".join(f"# {line}\n" for line in textwrap.wrap(comment, _WIDTH))
    return f"{above}- {textwrap.indent(text, '  ').lstrip()}"
