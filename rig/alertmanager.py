"""A real Alertmanager on loopback, and `gpuvitals webhook` to receive from it."""

import json
import subprocess
from pathlib import Path
from typing import Any

import yaml

from rig import tools
from rig.exporter import Exporter
from rig.processes import Process, fetch, free_port
from rig.waiting import wait_for


def runnable(program: Path) -> list[str | Path]:
    """The words that start Alertmanager or amtool.

    Debian's builds read their default templates from /usr/share, so an unpacked one gets its
    own /usr/share in a private mount namespace.
    """
    if not program.is_relative_to(tools.CACHE):
        return [program]
    script = 'mount --bind "$0" /usr/share && exec "$@"'
    share = program.parents[1] / "share"
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, share, program]


def amtool(*arguments: str | Path) -> str:
    command = [*runnable(tools.amtool()), *arguments]
    done = subprocess.run(command, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Alertmanager(Process):
    def __init__(self, folder: str | Path, config: dict[str, Any]) -> None:
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        command = [
            *runnable(tools.alertmanager()),
            f"--config.file={folder / 'alertmanager.yml'}",
            f"--storage.path={folder / 'data'}",
            f"--web.listen-address={self.address}",
            f"--web.external-url={self.url}",
            "--cluster.listen-address=",
        ]
        super().__init__(command, folder / "alertmanager.log")
        try:
            self.wait_for_log("Listening on")
            wait_for(lambda: fetch(f"{self.url}/-/ready").status == 200)
        except BaseException:
            self.stop()
            raise

    def post(self, alerts: list[dict[str, Any]]) -> None:
        headers = {"Content-Type": "application/json"}
        reply = fetch(f"{self.url}/api/v2/alerts", headers, json.dumps(alerts).encode())
        assert reply.status == 200, reply

    def alerts(self) -> Any:
        return json.loads(fetch(f"{self.url}/api/v2/alerts").body)


class Webhook(Exporter):
    def __init__(self, folder: str | Path) -> None:
        super().__init__(["webhook", "--json"], folder)

    def notifications(self) -> list[dict[str, Any]]:
        whole_lines = self.log.split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if line.startswith("{")]
