"""A store on loopback that takes remote writes and answers PromQL."""

import json
import re
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from benchmarks.fleet.series import Series, write_request
from rig import tools
from rig.processes import Process, fetch, free_port
from rig.waiting import wait_for

_PATIENCE_SECONDS = 900


class Store(Process):
    def __init__(self, command: list[Any], address: str, folder: Path) -> None:
        self.url, self.data = f"http://{address}", folder / "data"
        super().__init__(command, folder / "store.log")
        try:
            wait_for(self._ready, _PATIENCE_SECONDS)
        except BaseException:
            self.stop()
            raise

    def _ready(self) -> bool:
        if self.popen.poll() is not None:
            raise RuntimeError(f"the store did not start:\n{self.log}")
        return fetch(f"{self.url}/-/ready").status == 200

    def request(
        self, path: str, body: bytes | None, headers: dict[str, str] | None = None
    ) -> bytes:
        reply = fetch(self.url + path, headers, body, timeout=_PATIENCE_SECONDS)
        if reply.status >= 300:
            raise RuntimeError(f"{path}: {reply.status} {reply.text[:2000]}")
        return reply.body

    def write(self, rows: list[tuple[dict[str, str], Series]]) -> None:
        if rows:
            headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}
            self.request("/api/v1/write", write_request(rows), headers)

    def api(self, path: str, **parameters: Any) -> Any:
        return json.loads(self.request(f"/api/v1/{path}", urlencode(parameters).encode() or None))[
            "data"
        ]

    def flush(self) -> None:
        """Makes all that was written visible to queries."""

    def peak_resident_bytes(self) -> int:
        return 1024 * int(
            re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]
        )


class Prometheus(Store):
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "prometheus.yml").touch()
        address = f"127.0.0.1:{free_port()}"
        command = [
            tools.prometheus(3),
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address={address}",
            "--web.enable-remote-write-receiver",
            # It takes samples up to half of this before its newest, and we send an hour at once.
            "--storage.tsdb.min-block-duration=4h",
        ]
        super().__init__(command, address, folder)


class VictoriaMetrics(Store):
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        address = f"127.0.0.1:{free_port()}"
        command = [
            shutil.which("victoria-metrics")
            or tools.debian_package("victoria-metrics", "sid") / "usr/bin/victoria-metrics",
            f"-storageDataPath={folder / 'data'}",
            f"-httpListenAddr={address}",
            "-memory.allowedBytes=6GiB",
            "-search.disableCache",  # a repeated query must be worked out again
            "-search.maxQueryDuration=5m",
            "-search.maxUniqueTimeseries=10000000",
        ]
        super().__init__(command, address, folder)

    def flush(self) -> None:
        self.request("/internal/force_flush", b"")


STORES = {"victoriametrics": VictoriaMetrics, "prometheus": Prometheus}
