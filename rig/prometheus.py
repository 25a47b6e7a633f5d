"""A real Prometheus on loopback."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlencode

import yaml

from rig import tools
from rig.exporter import Exporter
from rig.processes import Process, fetch, free_port
from rig.waiting import wait_for

Row = tuple[dict[str, str], float | dict[str, Any]]
"""A series' labels, and its value or its native histogram."""


class Prometheus(Process):
    """Scrapes exporters as `job="gpuvitals"`.

    `targets` is a list of exporters or addresses, or a dictionary of them by `instance`.
    `histograms` is what it stores: "classic", "native", or "both" (Prometheus 3 only).
    `job` and `config` are merged into the scrape job and into the whole configuration.
    """

    def __init__(
        self,
        folder: str | Path,
        targets: Iterable[Exporter | str] | dict[str, Exporter | str],
        *,
        version: int = 2,
        histograms: Literal["classic", "native", "both"] = "classic",
        interval: str = "1s",
        job: dict[str, Any] | None = None,
        config: dict[str, Any] | None = None,
        flags: Iterable[str] = (),
    ) -> None:
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        if not isinstance(targets, dict):
            targets = {f"node-{number}": target for number, target in enumerate(targets, 1)}
        scrape_job: dict[str, Any] = {
            "job_name": "gpuvitals",
            "static_configs": [
                {"targets": [getattr(target, "address", target)], "labels": {"instance": name}}
                for name, target in targets.items()
            ],
        }
        features = ["exemplar-storage"]
        if histograms != "classic":
            features.append("native-histograms")
            if tools.prometheus_version(version) >= (3, 8):
                scrape_job["scrape_native_histograms"] = True
        if histograms == "both":
            scrape_job["always_scrape_classic_histograms"] = True
        whole = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "scrape_configs": [scrape_job | (job or {})],
        }
        (folder / "prometheus.yml").write_text(yaml.safe_dump(whole | (config or {})))
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        command = [
            tools.prometheus(version),
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address={self.address}",
            f"--enable-feature={','.join(features)}",
            # Hidden, and by default 5 s: how long the first scrape waits.
            "--scrape.discovery-reload-interval=100ms",
            *flags,
        ]
        super().__init__(command, folder / "prometheus.log")
        try:
            self.wait_for_log("Server is ready")
            wait_for(lambda: fetch(f"{self.url}/-/ready").status == 200)
        except BaseException:
            self.stop()
            raise

    def api(self, path: str, **parameters: object) -> Any:
        """The `data` of a call to /api/v1/PATH. A refused query raises RuntimeError."""
        query = urlencode(parameters, doseq=True)
        answer = json.loads(fetch(f"{self.url}/api/v1/{path}?{query}").body)
        if answer["status"] != "success":
            raise RuntimeError(f"{answer['error']}: {parameters}")
        return answer["data"]

    def query(self, expression: str, **parameters: object) -> list[Row]:
        """An instant vector, as a list of (labels, value)."""
        result = self.api("query", query=expression, **parameters)["result"]
        return [
            (row["metric"], float(row["value"][1]) if "value" in row else row["histogram"][1])
            for row in result
        ]

    def value(self, expression: str) -> float | dict[str, Any] | None:
        """The value of a query with one result, or None if it has none."""
        rows = self.query(expression)
        if len(rows) > 1:
            raise LookupError(f"{expression} gives {len(rows)} series")
        return rows[0][1] if rows else None

    def query_until(self, expression: str, timeout: float = 60) -> list[Row]:
        """The first result that is not empty."""
        return wait_for(lambda: self.query(expression), timeout, 0.2, expression)
