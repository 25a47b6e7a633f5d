"""The faults that `gpuvitals demo` can play, with the alerts that each should raise."""

from gpuvitals.demo.scenarios import EXPECTED_ALERTS, FROM_THE_START, SCENARIOS

_HEAD = """\
# The demo's scenarios

[The demo](../demo.md#scenarios) plays these with `--scenario NAME`.

| Name | What happens | Alerts to expect |
|---|---|---|
"""


def render() -> str:
    rows = []
    for name, scenario in SCENARIOS.items():
        story = " ".join((scenario.__doc__ or "").split())
        if scenario in FROM_THE_START:
            story += " This holds from the start, whatever `--fault-after` says."
        alerts = (f"[`{alert}`](../runbooks/{alert}.md)" for alert in EXPECTED_ALERTS[scenario])
        rows.append(f"| `{name}` | {story} | {', '.join(alerts) or 'None'} |\n")
    return _HEAD + "".join(rows)
