"""A report in plain words, for a preview that runs no script."""

from collections.abc import Iterator

from gpuvitals.diagnosis.report import Incident
from gpuvitals.diagnosis.words import moment
from gpuvitals.doctor.decode import decode
from gpuvitals.node_report.origins import Json
from gpuvitals.terminal.incidents import how_long
from gpuvitals.text import printable

_IDENTITY = ("name", "uuid", "serial", "pci_bus_id", "vbios_version", "driver_version")


def subject(content: Json) -> str:
    if "uuid" not in content:
        return str(content["node"] or "the node")
    return f"{content['uuid']} in {content['node']}" if content["node"] else str(content["uuid"])


def title(content: Json) -> str:
    return f"Report on {subject(content)}, {moment(content['timestamp'])}"


def plain_text(content: Json) -> str:
    return "\n".join(map(printable, _lines(content)))


def _lines(content: Json) -> Iterator[str]:
    yield from content["notes"]
    yield content["beginning"]
    if content["simulated"]:
        yield "These GPUs are simulated."
    history = content.get("history", {})
    for each in content["gpus"] or history.get("identities", [])[-1:]:
        yield f"GPU {each['gpu']}: " + ", ".join(f"{k} {each[k]}" for k in _IDENTITY if k in each)
    yield from _section("Now", [f"{f['alert']}: {f['summary']}" for f in content["findings"]])
    incidents = []
    for each in content["incidents"]:
        incident = decode(Incident, each)
        incidents.append(f"{moment(incident.started)}  {incident.alert} {how_long(incident)}")
        evidence = each["evidence"] or {"pipelines": [], "xid_lines": []}
        said = [f"{verdict['pipeline']}: {verdict['summary']}" for verdict in evidence["pipelines"]]
        said += [line["text"] for line in evidence["xid_lines"]]
        incidents += (f"  {line}" for line in (incident.summary, incident.next_step, *said) if line)
    yield from _section("Incidents", incidents)
    xids = [f"{moment(x['time'])}  Xid {x['xid']} ({x['name']})" for x in history.get("xids", ())]
    yield from _section("Xids", xids)
    counters = [
        f"{moment(each['time'])}  {', '.join(_raised(each['readings'])) or 'all are 0'}"
        for each in history.get("counters", ())
    ]
    yield from _section("Memory errors and repairs", counters)


def _section(heading: str, lines: list[str]) -> list[str]:
    return ["", heading, *(f"  {line}" for line in lines)] if lines else []


def _raised(readings: Json) -> Iterator[str]:
    for name, reading in readings.items():
        for series in reading if isinstance(reading, list) else [{"value": reading}]:
            labels = [text for key, text in series.items() if key != "value"]
            if series["value"] and name != "ecc_mode":
                yield " ".join((name, *labels, f"{series['value']:.0f}"))
