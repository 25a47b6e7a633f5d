"""Reads the committed JSON, and asks Prometheus what Grafana would."""

import json
import re
import time
from typing import Any, NamedTuple
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from rig.processes import fetch
from rig.repository import ROOT

FOLDER = ROOT / "dashboards"
NAMES = ("fleet", "node", "gpu", "pipeline", "job", "memory", "usage", "exporter")
BOARDS = {name: json.loads((FOLDER / f"{name}.json").read_text()) for name in NAMES}
VARIABLE = re.compile(r"\$([a-z_]\w*)|\$\{([a-z_]\w*)\}")

Json = dict[str, Any]


class Query(NamedTuple):
    name: str
    expr: str
    instant: bool
    points: int = 500
    """The most steps that Grafana asks for. Without a setting it is the width in pixels."""


def panels(board: str) -> list[Json]:
    return [panel for panel in BOARDS[board]["panels"] if panel["type"] != "row"]


def variables(board: str) -> dict[str, Json]:
    return {variable["name"]: variable for variable in BOARDS[board]["templating"]["list"]}


def targets(panel: Json) -> list[Query]:
    return [
        Query(
            f"{panel['title']}: {target['legendFormat']}",
            target["expr"],
            target["instant"],
            panel.get("maxDataPoints", 500),
        )
        for target in panel["targets"]
    ]


def queries(board: str) -> list[Query]:
    """The queries of every panel and annotation."""
    marks = BOARDS[board]["annotations"]["list"]
    return [
        *(query for panel in panels(board) for query in targets(panel)),
        *(Query(mark["name"], mark["expr"], False, 60) for mark in marks),
    ]


def settings(panel: Json, field: str) -> Json:
    """What the panel's overrides set for a field."""
    return {
        setting["id"]: setting["value"]
        for override in panel["fieldConfig"]["overrides"]
        if override["matcher"]["options"] == field
        for setting in override["properties"]
    }


def _mapped(value: float, config: Json) -> Json | None:
    """The text and colour that a value mapping gives, if one does."""
    key = "Infinity" if value == float("inf") else f"{value:.15g}"
    named = (rule["options"] for rule in config.get("mappings", ()) if rule["type"] == "value")
    return next((options[key] for options in named if key in options), None)


class View:
    """A dashboard over the last `seconds`. `chosen` sets variables; the rest take their default."""

    def __init__(
        self,
        url: str,
        board: str,
        /,
        *,
        seconds: int = 3600,
        scrape: int = 15,
        end: float | None = None,
        **chosen: Any,
    ) -> None:
        self.url, self.board, self.chosen = url, board, chosen
        self.timing: Json = {"seconds": seconds, "scrape": scrape, "end": end}
        self.end = end or time.time()
        self.start = self.end - seconds
        self.values = {"__range": f"{seconds}s", "__from": str(int(1000 * self.start))}
        for name, variable in variables(board).items():
            if variable["type"] == "datasource":
                continue
            if chosen.get(name, "All") != "All":
                self.values[name] = _escaped(chosen[name], variable.get("multi"))
            elif variable.get("includeAll"):
                self.values[name] = variable["allValue"]
            elif variable["type"] in ("custom", "textbox"):
                self.values[name] = variable["current"]["value"]
            else:
                self.values[name] = _escaped(next(iter(self.options(name).values()), ""))

    def _api(self, path: str, **parameters: object) -> Any:
        reply = fetch(f"{self.url}/api/v1/{path}", data=urlencode(parameters).encode())
        answer = json.loads(reply.body)
        if answer["status"] != "success":
            raise RuntimeError(f"{answer['error']}: {parameters}")
        return answer["data"]

    def _step(self, points: int) -> int:
        return int(max(self.timing["scrape"], round(self.timing["seconds"] / points)))

    def filled(self, expr: str, points: int = 500) -> str:
        step, scrape = self._step(points), self.timing["scrape"]
        values = self.values | {
            "__interval": f"{step}s",
            "__interval_ms": str(1000 * step),
            "__rate_interval": f"{max(step + scrape, 4 * scrape)}s",
        }
        return VARIABLE.sub(lambda found: values[found[1] or found[2]], expr)

    def options(self, name: str) -> dict[str, str]:
        """A query variable's values, by the text that it shows for them."""
        variable = variables(self.board)[name]
        call = re.fullmatch(r"(\w+)\((.*)\)", variable["query"])
        assert call, variable["query"]
        kind, inner = call.groups()
        if kind == "label_values":
            selector, label = self.filled(inner).rsplit(", ", 1)
            series = self._api("series", start=self.start, end=self.end, **{"match[]": selector})
            values = sorted(labels[label] for labels in series if label in labels)
            return {value: value for value in values}
        pattern = variable["regex"].strip("/").replace("(?<", "(?P<")
        lines = (
            ", ".join(f'{label}="{value}"' for label, value in row["metric"].items())
            for row in self.run(Query(name, inner, True))
        )
        options = []
        for line in lines:
            found = re.search(pattern, line)
            assert found, f"{pattern} does not match {line}"
            options.append((found.groupdict().get("text", found["value"]), found["value"]))
        return dict(sorted(options))

    def run(self, query: Query) -> Any:
        expr = self.filled(query.expr, query.points)
        if query.instant:
            return self._api("query", query=expr, time=self.end)["result"]
        span = {"start": self.start, "end": self.end, "step": self._step(query.points)}
        return self._api("query_range", query=expr, **span)["result"]

    def exemplars(self, title: str) -> Any:
        expr = self.filled(self.panel(title)["targets"][0]["expr"])
        return self._api("query_exemplars", query=expr, start=self.start, end=self.end)

    def panel(self, title: str) -> Json:
        (found,) = (panel for panel in panels(self.board) if panel["title"] == title)
        return found

    def values_of(self, title: str) -> dict[str, float]:
        """A tile's values, or the last of each line of a graph, by legend."""
        panel = self.panel(title)
        return {
            _legend(target["legendFormat"], row["metric"]): float(
                (row.get("value") or row["values"][-1])[1]
            )
            for target, query in zip(panel["targets"], targets(panel), strict=True)
            for row in self.run(query)
        }

    def figure(self, title: str) -> float | None:
        """The value of a tile that has one, or None if it shows none."""
        return self.values_of(title).get(title)

    def says(self, title: str) -> tuple[str, str]:
        """The sentence on a tile, and the name of its colour."""
        ((text, value),) = self.values_of(title).items()
        state = _mapped(value, self.panel(title)["fieldConfig"]["defaults"])
        assert state, f"{title} has no mapping for {value}"
        return text, state["text"]

    def shows(self, title: str) -> list[tuple[str | float, str]]:
        """Each value of a tile or cell of a table, in its words if it has any, with its colour."""
        panel = self.panel(title)
        shown: list[tuple[str | float, str]] = []
        for series in (row for query in targets(panel) for row in self.run(query)):
            labels, value = series["metric"], float(series["value"][1])
            config = panel["fieldConfig"]["defaults"] | settings(panel, labels.get("column", ""))
            if state := _mapped(value, config):
                shown.append((labels.get("text", state["text"]), state["color"]))
            else:
                base, *steps = config["thresholds"]["steps"]
                reached = [base, *(step for step in steps if value >= step["value"])]
                shown.append((value, reached[-1]["color"]))
        return shown

    def table(self, title: str) -> list[Json]:
        """Rows in the order shown: labels by name, and cells by heading."""
        panel = self.panel(title)
        rows: dict[str, Json] = {}
        for series in self.run(targets(panel)[0]):
            labels = series["metric"]
            column = labels.pop("column")
            rows.setdefault(str(labels), labels)[column] = float(series["value"][1])
        first = panel["options"]["sortBy"][0]
        headings = {
            settings(panel, label).get("displayName"): label
            for row in rows.values()
            for label in row
        }
        by = headings.get(first["displayName"], first["displayName"])
        ordered = sorted(rows.values(), key=lambda row: row.get(by, -1), reverse=first["desc"])
        return [
            {
                name: state["text"]
                if isinstance(value, float) and (state := _mapped(value, settings(panel, name)))
                else value
                for name, value in row.items()
            }
            for row in ordered
        ]

    def click(self, title: str, field: str, row: Json) -> "View":
        """The view that a cell's link opens."""
        link = settings(self.panel(title), field)["links"][0]["url"]
        link = re.sub(r"\$\{__data\.fields\.(\w+):\w+\}", lambda m: quote(row[m[1]], ""), link)
        link = re.sub(
            r"\$\{(\w+):queryparam\}",
            lambda m: urlencode({f"var-{m[1]}": self.chosen.get(m[1], "All")}),
            link,
        )
        parts = urlsplit(link)
        chosen: Json = {k.removeprefix("var-"): v[0] for k, v in parse_qs(parts.query).items()}
        return View(self.url, parts.path.removeprefix("/d/gpuvitals-"), **self.timing, **chosen)


def _legend(template: str, labels: dict[str, str]) -> str:
    return re.sub(r"\{\{(\w+)\}\}", lambda found: labels[found[1]], template)


def _escaped(value: Any, in_pattern: bool | None = False) -> str:
    if isinstance(value, list):
        return f"({'|'.join(_escaped(each, in_pattern) for each in value)})"
    text = re.sub(r"[\\^$*+?.()|[\]{}]", r"\\\g<0>", value) if in_pattern else str(value)
    return text.replace("\\", "\\\\")
