"""Flags that several commands share. An argument is named after its field in `Settings`."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from gpuvitals import folders
from gpuvitals.catalog.alerts.config import AlertConfig
from gpuvitals.cli.values import PATH, Duration, ListenAddress
from gpuvitals.reports.baselines import REGRESSION_EXIT_CODE
from gpuvitals.settings import DEFAULT_PORT, DcgmCounter

_F = TypeVar("_F", bound=Callable[..., Any])


def option(flag: str, name: str | None = None, **attributes: Any) -> Callable[[_F], _F]:
    """`--state.dir` with the variable GPUVITALS_STATE_DIR, passed as `state_dir` or `name`."""
    words = re.sub(r"[.-]", "_", flag.partition("/")[0].removeprefix("--"))
    attributes.setdefault("show_default", True)
    return click.option(flag, name or words, envvar=f"GPUVITALS_{words.upper()}", **attributes)


def together(*options: Callable[[Any], Any]) -> Callable[[_F], _F]:
    def decorate(command: _F) -> _F:
        for each in reversed(options):
            command = each(command)
        return command

    return decorate


def web(default_address: str) -> Callable[[_F], _F]:
    return together(
        option(
            "--web.listen-address",
            "listen_addresses",
            type=ListenAddress(),
            multiple=True,
            default=[default_address],
            help="Where to listen. May be repeated; port 0 takes a free one.",
        ),
        option(
            "--web.config.file",
            type=PATH,
            help="TLS and authentication, in the exporter-toolkit format.",
        ),
        option(
            "--web.telemetry-path",
            "telemetry_path",
            default="/metrics",
            callback=_check_telemetry_path,
            help="The path that serves the metrics.",
        ),
        option(
            "--metrics.lean",
            "lean",
            is_flag=True,
            help="Serve only the GPU and host series that the alerts and dashboards need.",
        ),
        option(
            "--compat.dcgm",
            is_flag=True,
            help="Also serve dcgm-exporter's metrics, under its names.",
        ),
        option(
            "--compat.dcgm-counters",
            type=PATH,
            metavar="FILE",
            callback=_load_counters,
            help="Serve only the names in this counters file of dcgm-exporter.",
        ),
        option(
            "--compat.dcgm-exported-labels",
            is_flag=True,
            help="Also name workloads in exported_pod, exported_namespace and exported_container.",
        ),
        option(
            "--compat.dcgm-engine-active",
            is_flag=True,
            help="On GPUs without GPM, serve utilisation as DCGM_FI_PROF_GR_ENGINE_ACTIVE.",
        ),
    )


def _load_counters(
    _: click.Context, __: click.Parameter, path: Path | None
) -> tuple[DcgmCounter, ...] | None:
    if path is None:
        return None
    from gpuvitals.exposition.dcgm import counters_file

    return counters_file.load(path)


def _check_telemetry_path(_: click.Context, __: click.Parameter, path: str) -> str:
    if not re.fullmatch(r"(/[\w.~-]+)+", path, re.ASCII):
        raise click.BadParameter(f"{path!r} is not a path such as /metrics")
    if path.split("/")[1] in ("-", "api", "runbooks", "static"):
        raise click.BadParameter(f"{path!r} is among the exporter's other routes")
    return path


def exporter_url() -> Callable[[_F], _F]:
    return option(
        "--url",
        metavar="URL",
        default=f"http://127.0.0.1:{DEFAULT_PORT}",
        help="The exporter's address. Give one that holds a password in GPUVITALS_URL.",
    )


def interval() -> Callable[[_F], _F]:
    return option(
        "--collect.interval",
        "interval",
        type=Duration(0.01, 3600),
        default="1s",
        help="Time between refreshes.",
    )


def alerts() -> Callable[[_F], _F]:
    return option(
        "--alerts.config",
        "alerts",
        type=PATH,
        metavar="FILE",
        callback=_load_alerts,
        help="Your own limits, waits, severities and labels for the alerts and their findings.",
    )


def _load_alerts(_: click.Context, __: click.Parameter, path: Path | None) -> AlertConfig | None:
    if path is None:
        return None
    from gpuvitals import alert_config  # Most runs are spared the import of YAML.

    return alert_config.load(path)


def state_dir(default: Callable[[], Path] | None = None) -> Callable[[_F], _F]:
    return option(
        "--state.dir",
        type=PATH,
        default=default or folders.state_dir,
        show_default=(
            "yours if an exporter uses it, else /var/lib/gpuvitals"
            if default
            else "$XDG_STATE_HOME/gpuvitals, else ~/.local/state/gpuvitals"
        ),
        help="Where the inventory, saved totals and the control socket live.",
    )


def pipeline_dir() -> Callable[[_F], _F]:
    return option(
        "--pipeline.dir",
        type=PATH,
        default=folders.segment_dir,
        show_default="$GPUVITALS_DIR, else /run/gpuvitals if it exists, else /dev/shm/gpuvitals",
        help="The folder that applications write their segments to.",
    )


def paths() -> Callable[[_F], _F]:
    return together(
        option("--path.procfs", "procfs", type=PATH, default="/proc", help="The host's /proc."),
        option("--path.sysfs", "sysfs", type=PATH, default="/sys", help="The host's /sys."),
        option(
            "--path.devfs",
            "devfs",
            type=PATH,
            default="/dev",
            help="Where the GPUs' device files are.",
        ),
        option("--path.kmsg", "kmsg", type=PATH, default="/dev/kmsg", help="The kernel log."),
    )


def expectations() -> Callable[[_F], _F]:
    return together(
        option(
            "--expect.gpus",
            type=click.IntRange(0, 1024),
            metavar="COUNT",
            help="How many GPUs there should be, in place of what the bus and the inventory say.",
        ),
        option(
            "--expect.all-gpus",
            is_flag=True,
            help="This container has been given every GPU, so one that it lacks is missing.",
        ),
        option(
            "--expect.pcie-width",
            type=click.Choice([1, 2, 4, 8, 16]),
            help="The lanes that each GPU should have, in place of what its slot and history say.",
        ),
    )


def against_baseline(what: str) -> Callable[[_F], _F]:
    return together(
        click.option(
            "--baseline",
            type=PATH,
            metavar="FILE",
            help=f"{what} A regression gives exit status {REGRESSION_EXIT_CODE}.",
        ),
        click.option(
            "--tolerance",
            type=click.FloatRange(0, 1, max_open=True),
            callback=a_number,
            default=0.2,
            show_default=True,
            help="The share by which a figure may be worse than the baseline's.",
        ),
    )


def a_number(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):  # click's range check lets NaN through.
        raise click.BadParameter("nan is not a number")
    return value


def logging() -> Callable[[_F], _F]:
    """Pass the arguments `log_level` and `log_format` to `logs.configure`."""
    return together(
        option(
            "--log.level",
            type=click.Choice(["debug", "info", "warn", "error"]),
            default="info",
            help="The least severe messages to log.",
        ),
        option(
            "--log.format",
            type=click.Choice(["logfmt", "json"]),
            default="logfmt",
            help="The log's format.",
        ),
    )
