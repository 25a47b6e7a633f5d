"""The exporter's configuration, and the error for one that cannot work."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gpuvitals.catalog import COLLECTORS
from gpuvitals.catalog.alerts.config import DEFAULTS, AlertConfig
from gpuvitals.histogram import classic_buckets

DEFAULT_PORT = 10445
SERVICE_ACCOUNT_DIR = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class SetupError(Exception):
    """Something that the user has to put right. Its message is one line that names the cause."""


class Address(NamedTuple):
    host: str
    """Empty for every interface."""
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class DcgmCounter(NamedTuple):
    """A line of one of dcgm-exporter's counters files."""

    line: int
    name: str
    kind: str
    help: str


class Simulation(NamedTuple):
    """What the NVML worker loads in place of the driver's library. Only the demo sets one."""

    factory: str
    """`module:callable`, called in the worker with `argument`."""
    argument: str


@dataclass(frozen=True, kw_only=True)
class JournalLimits:
    size: int = 64 * 2**20
    age: float = 30 * 86400.0
    hardware_age: float = 730 * 86400.0


@dataclass(frozen=True, kw_only=True)
class Settings:
    pipeline_dir: Path
    state_dir: Path
    interval: float = 1.0
    collectors: frozenset[str] = frozenset(COLLECTORS)
    trust_owner: bool = False
    classic_buckets: range = field(default_factory=classic_buckets)
    procfs: Path = Path("/proc")
    sysfs: Path = Path("/sys")
    devfs: Path = Path("/dev")
    kmsg: Path = Path("/dev/kmsg")
    kubelet_socket: Path | None = None
    pod_logs_dir: Path = Path("/var/log/pods")
    slurm_jobs_dir: Path | None = None
    node_condition: bool = False
    service_account_dir: Path = SERVICE_ACCOUNT_DIR
    simulation: Simulation | None = None
    alerts: AlertConfig = DEFAULTS
    journal: JournalLimits = JournalLimits()
    expect_gpus: int | None = None
    expect_all_gpus: bool = False
    expect_pcie_width: int | None = None

    listen_addresses: tuple[Address, ...] = (Address("", DEFAULT_PORT),)
    telemetry_path: str = "/metrics"
    web_config_file: Path | None = None
    lean: bool = False
    compat_dcgm: bool = False
    compat_dcgm_counters: tuple[DcgmCounter, ...] | None = None
    compat_dcgm_exported_labels: bool = False
    compat_dcgm_engine_active: bool = False

    def __post_init__(self) -> None:
        for flag, given in (
            ("counters", self.compat_dcgm_counters),
            ("exported-labels", self.compat_dcgm_exported_labels),
            ("engine-active", self.compat_dcgm_engine_active),
        ):
            if given and not self.compat_dcgm:
                raise SetupError(f"--compat.dcgm-{flag} needs --compat.dcgm")
