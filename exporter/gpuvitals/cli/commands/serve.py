"""`gpuvitals serve`"""

import os
from typing import Any

import click

from gpuvitals import logs, service
from gpuvitals.catalog import COLLECTORS
from gpuvitals.catalog.alerts.config import DEFAULTS, AlertConfig
from gpuvitals.cli import options
from gpuvitals.cli.options import option
from gpuvitals.cli.values import PATH, Duration, Size
from gpuvitals.durations import format_duration
from gpuvitals.histogram import TOP_BUCKET, ZERO_BUCKET, classic_buckets, upper_edge
from gpuvitals.settings import (
    DEFAULT_PORT,
    SERVICE_ACCOUNT_DIR,
    JournalLimits,
    Settings,
    SetupError,
)

_EDGE = Duration(upper_edge(ZERO_BUCKET), upper_edge(TOP_BUCKET) / 2)
_AGE = Duration(1, 36500 * 86400)
_JOURNAL = JournalLimits()


@click.command("serve")
@options.web(f":{DEFAULT_PORT}")
@options.interval()
@options.alerts()
@options.expectations()
@options.pipeline_dir()
@option(
    "--pipeline.trust-owner",
    "trust_owner",
    is_flag=True,
    help="Believe the owner that an application claims in GPUVITALS_OWNER.",
)
@options.state_dir()
@option(
    "--journal.max-size",
    type=Size(),
    default=f"{_JOURNAL.size // 2**20}MiB",
    help="The most that the journal may take. Hardware faults are the last to go.",
)
@option(
    "--journal.max-age",
    type=_AGE,
    default=format_duration(int(_JOURNAL.age)),
    help="How long the journal keeps the incidents of programs.",
)
@option(
    "--journal.hardware-max-age",
    type=_AGE,
    default=format_duration(int(_JOURNAL.hardware_age)),
    help="How long it keeps those of the hardware, and each GPU's history.",
)
@option(
    "--histogram.lowest-edge",
    type=_EDGE,
    default=2.0**-14,
    show_default="61us",
    help="The first classic bucket edge, rounded down.",
)
@option(
    "--histogram.highest-edge",
    type=_EDGE,
    default="128s",
    help="The last classic bucket edge, rounded up.",
)
@option(
    "--histogram.edges-per-doubling",
    type=click.Choice([1, 2, 4, 8, 16]),
    default=4,
    help="Classic bucket edges for each doubling of the duration.",
)
@options.paths()
@option(
    "--kubelet.socket",
    type=PATH,
    default="/var/lib/kubelet/pod-resources/kubelet.sock",
    help="The kubelet's pod-resources socket, used if it exists.",
)
@option(
    "--kubelet.pod-logs-dir",
    "pod_logs_dir",
    type=PATH,
    default="/var/log/pods",
    help="The folder whose entries name the pods. No log is read.",
)
@option(
    "--slurm.jobs-dir",
    type=PATH,
    default="/run/gpuvitals-slurm",
    help="Where Slurm's prolog notes the GPUs of each job, used if it exists.",
)
@option(
    "--kubernetes.node-condition",
    "node_condition",
    is_flag=True,
    help="Keep the GpuHealthy condition of the Node that $NODE_NAME names, and post its changes.",
)
@option(
    "--kubernetes.service-account-dir",
    "service_account_dir",
    type=PATH,
    default=SERVICE_ACCOUNT_DIR,
    help="The folder with the token and ca.crt for the API server.",
)
@options.logging()
@option(
    "--collector.disable-defaults", is_flag=True, help="Run only the collectors that are named."
)
@options.together(
    *(
        option(f"--collector.{name}/--no-collector.{name}", default=None, help=f"{text}.")
        for name, text in COLLECTORS.items()
    )
)
def command(
    log_level: str,
    log_format: str,
    histogram_lowest_edge: float,
    histogram_highest_edge: float,
    histogram_edges_per_doubling: int,
    journal_max_size: int,
    journal_max_age: float,
    journal_hardware_max_age: float,
    collector_disable_defaults: bool,
    alerts: AlertConfig | None,
    **flags: Any,
) -> None:
    """Serve GPU and pipeline metrics.

    Each flag has a variable named after it: GPUVITALS_STATE_DIR for --state.dir, and
    GPUVITALS_COLLECTOR_ECC=false for --no-collector.ecc.
    """
    if histogram_lowest_edge >= histogram_highest_edge:
        raise SetupError("--histogram.lowest-edge must be below --histogram.highest-edge")
    edges = classic_buckets(
        histogram_lowest_edge, histogram_highest_edge, histogram_edges_per_doubling
    )
    _refuse_unknown_collector_variables()
    chosen = {name: flags.pop(f"collector_{name}") for name in COLLECTORS}
    collectors = frozenset(
        name
        for name, on in chosen.items()
        if (not collector_disable_defaults if on is None else on)
    )
    flags["journal"] = JournalLimits(
        size=journal_max_size, age=journal_max_age, hardware_age=journal_hardware_max_age
    )
    logs.configure(log_level, log_format)
    service.serve(
        Settings(collectors=collectors, classic_buckets=edges, alerts=alerts or DEFAULTS, **flags)
    )


def _refuse_unknown_collector_variables() -> None:
    for variable in os.environ:
        name = variable.removeprefix("GPUVITALS_COLLECTOR_")
        if name != variable and name.lower() not in (*COLLECTORS, "disable_defaults"):
            raise SetupError(f"{variable} names no collector; they are {', '.join(COLLECTORS)}")
