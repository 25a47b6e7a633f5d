"""`make stack`: what docker-compose.yml runs, as plain processes on loopback.

It reads the same configuration, with the containers' addresses replaced. Programs that are not
on PATH are unpacked from Debian's packages into ~/.cache/gpuvitals-tests, which needs no root.
"""

import contextlib
import re
import shutil
import signal
import socket
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click

from rig import tools
from rig.alertmanager import runnable
from rig.exporter import GPUVITALS
from rig.processes import Process, fetch, free_port
from rig.waiting import wait_for

ROOT = Path(__file__).parents[1]
PORTS = {
    "exporter": 10445,
    "webhook": 10446,
    "alertmanager": 9093,
    "prometheus": 9090,
    "grafana": 3000,
}
_STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


class Service(NamedTuple):
    name: str
    command: list[object]
    ready_path: str = "/-/ready"
    env: dict[str, object] | None = None


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--free-ports", is_flag=True, help="Take any free ports in place of the usual ones.")
@click.argument("demo_flags", nargs=-1, type=click.UNPROCESSED)
def main(free_ports: bool, demo_flags: tuple[str, ...]) -> None:
    """Run the demo, Prometheus, Alertmanager and, if it is installed, Grafana, until Ctrl-C.

    Other flags go to `gpuvitals demo`. All data is removed at the end.
    """
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt_once)
    ports = {name: free_port() for name in PORTS} if free_ports else PORTS
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpuvitals-stack-")))
        _configure(folder, ports)
        try:
            services = list(_services(folder, ports, demo_flags))
        except RuntimeError as error:
            raise click.ClickException(str(error)) from error
        for service in services:
            _require_free(service.name, ports[service.name])
        running = {
            name: stack.enter_context(Process(command, folder / f"{name}.log", env))
            for name, command, _, env in services
        }
        for service in services:
            url = f"http://127.0.0.1:{ports[service.name]}"
            wait_for(
                lambda ready=url + service.ready_path: (
                    _all_alive(running) and fetch(ready).status == 200
                ),
                120,
                what=service.name,
            )
            if service.name != "webhook":
                click.echo(f"{service.name:<13}{url}/")
        if "grafana" not in running:
            click.echo(f"{'grafana':<13}not installed, so there are no dashboards")
        click.echo(f"{'logs':<13}{folder}\nAlerts are printed here. Ctrl-C stops everything.")
        with running["webhook"].log_path.open(errors="replace") as notifications:
            notifications.read()
            while _all_alive(running):
                click.echo(notifications.read(), nl=False)
                time.sleep(0.5)


def _interrupt_once(*_: object) -> None:
    """A second Ctrl-C must not cut the stopping short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _configure(folder: Path, ports: dict[str, int]) -> None:
    actual = {str(PORTS[name]): port for name, port in ports.items()}
    address = re.compile(rf"[\w.]+:({'|'.join(actual)})\b")
    for part in ("alerts", "deploy/prometheus"):
        shutil.copytree(ROOT / part, folder / part)
        for path in (folder / part).glob("*.yml"):
            path.write_text(
                address.sub(lambda old: f"127.0.0.1:{actual[old[1]]}", path.read_text())
            )


def _services(
    folder: Path, ports: dict[str, int], demo_flags: tuple[str, ...]
) -> Iterator[Service]:
    listen = {name: f"--web.listen-address=127.0.0.1:{port}" for name, port in ports.items()}
    url = {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}
    yield Service("exporter", [*GPUVITALS, "demo", listen["exporter"], *demo_flags])
    yield Service("webhook", [*GPUVITALS, "webhook", listen["webhook"]], "/-/healthy")
    prometheus = [
        shutil.which("prometheus") or tools.prometheus(3),
        f"--config.file={folder}/deploy/prometheus/prometheus.yml",
        f"--storage.tsdb.path={folder}/prometheus",
        f"--web.external-url={url['prometheus']}",
        "--enable-feature=exemplar-storage",
    ]
    yield Service("prometheus", [*prometheus, listen["prometheus"]])
    alertmanager = [
        *runnable(tools.alertmanager()),
        f"--config.file={folder}/alerts/alertmanager.yml",
        f"--storage.path={folder}/alertmanager",
        f"--web.external-url={url['alertmanager']}",
        "--cluster.listen-address=",
    ]
    yield Service("alertmanager", [*alertmanager, listen["alertmanager"]])
    if home := _grafana_home():
        env = {
            "GF_SERVER_HTTP_ADDR": "127.0.0.1",
            "GF_SERVER_HTTP_PORT": ports["grafana"],
            "GF_PATHS_PROVISIONING": ROOT / "deploy/grafana/provisioning",
            "GPUVITALS_DASHBOARDS": ROOT / "dashboards",
            "PROMETHEUS_URL": url["prometheus"],
        } | {
            f"GF_PATHS_{kind.upper()}": folder / f"grafana-{kind}"
            for kind in ("data", "logs", "plugins")
        }
        flags = [f"--homepath={home}", f"--config={ROOT}/deploy/grafana/grafana.ini"]
        yield Service("grafana", [home / "bin/grafana", "server", *flags], "/api/health", env)


def _grafana_home() -> Path | None:
    """That of an unpacked release on PATH, or else that of a package."""
    homes = [Path("/usr/share/grafana")]
    if on_path := shutil.which("grafana"):
        homes.insert(0, Path(on_path).resolve().parents[1])
    parts = ("bin/grafana", "conf/defaults.ini")
    return next((home for home in homes if all((home / part).exists() for part in parts)), None)


def _require_free(name: str, port: int) -> None:
    """Or another program's answer would pass for ours."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        advice = "stop what uses it, or run `make stack ARGS=--free-ports`"
        raise click.ClickException(f"port {port}, for {name}, is taken: {advice}") from error


def _all_alive(running: dict[str, Process]) -> bool:
    for name, process in running.items():
        if process.popen.poll() is not None:
            last_words = "\n".join(process.log.splitlines()[-5:])
            raise click.ClickException(f"{name} has stopped: {last_words}")
    return True


if __name__ == "__main__":
    main()
